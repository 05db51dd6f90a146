"""Shot and read noise, and how to measure them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.filters import pool
from burstzoom.runtime.device import upload

WINDOW = 8  # variances are taken over squares of this many samples a side
DARK_TONE = 0.05  # of white: the dark middle tone at which noise levels are compared
Value = TypeVar("Value", float, Tensor)


def typical_variance(shot: Value, read: Value) -> Value:
    return DARK_TONE * shot + read


class Noise(NamedTuple):
    """variance = shot × signal + read, with white at 1."""

    shot: float
    read: float

    def variance(self, signal: Tensor) -> Tensor:
        return signal.clamp(min=0) * self.shot + self.read

    def times(self, gain: float) -> "Noise":
        """The noise of the signal once it is multiplied by `gain`."""
        return Noise(self.shot * gain, self.read * gain**2)

    def plus(self, other: "Noise") -> "Noise":
        return type(self)(self.shot + other.shot, self.read + other.read)

    @property
    def typical(self) -> float:
        return typical_variance(*self)


def stack_noises(noises: Sequence[Noise], device: torch.device) -> Noise:
    """For signals (..., N, h, w) of as many frames."""
    return Noise._make(upload(np.array(noises).T[..., None, None], device))


class NoiseMap(Noise):
    """Noise whose terms are images. They are halved until they fit the signal."""

    def variance(self, signal: Tensor) -> Tensor:
        terms = torch.stack([torch.as_tensor(each) for each in self])
        while terms.shape[-2:].numel() > signal.shape[-2:].numel():
            terms = pool(terms, 2)
        return Noise(*terms).variance(signal)


def spatial_variances(planes: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the finest detail's variance in each window of planes (..., H, W) of one colour each."""
    rows = planes[..., :-2, :] - 2 * planes[..., 1:-1, :] + planes[..., 2:, :]
    finest = (rows[..., :-2] - 2 * rows[..., 1:-1] + rows[..., 2:]) / 6
    return pool(planes[..., 1:-1, 1:-1], WINDOW), pool(finest.square(), WINDOW)


def fit_noise(means: np.ndarray, variances: np.ndarray, *, floored: bool) -> Noise | None:
    """The lower envelope of windows' variances: detail and movement only ever add to them."""
    usable = variances > 1e-13
    stride = max(1, usable.sum() // 20_000)
    means, variances = means[usable][::stride].clip(0), variances[usable][::stride]
    if len(means) < 4:
        return None
    if floored:  # noise cut off at black keeps a third of its variance there; the curve is fitted to a cut Gaussian
        variances = variances / (1 - 0.66 * np.exp(-1.7 * (means / np.sqrt(variances) - 0.68).clip(0)))

    def fit(ratio: float) -> tuple[float, Noise]:
        shots = variances / (means + ratio)
        shot = np.quantile(shots, 0.1) * 1.25
        for _ in range(3):
            shot = shots[shots < 1.4 * shot].mean() / 0.95
        agreeing = np.exp(-0.5 * (np.log(shots / shot) / 0.25) ** 2).sum()
        return agreeing * (1 - 0.01 * abs(np.log(ratio / 0.01))), Noise(float(shot), float(shot * ratio))

    return max(fit(ratio) for ratio in np.geomspace(2e-4, 2, 17))[1]
