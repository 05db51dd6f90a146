"""Grids of output pixels, and resampling onto them."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.runtime.device import upload


class Axis(NamedTuple):
    """`length` pixels, of which pixel `i` covers `[start + i × step, start + (i + 1) × step)` in sensor pixels."""

    start: float
    step: float
    length: int

    @property
    def stop(self) -> float:
        return self.start + self.step * self.length

    def part(self, first: int, length: int) -> "Axis":
        return Axis(self.start + first * self.step, self.step, length)

    def moved(self, distance: float) -> "Axis":
        return Axis(self.start + distance, self.step, self.length)

    def centres(self, device: torch.device) -> Tensor:
        return (torch.arange(self.length, device=device) + 0.5) * self.step + self.start


class Grid(NamedTuple):
    x: Axis
    y: Axis

    @classmethod
    def covering(cls, height: int, width: int, scale: float) -> "Grid":
        """The pixels that cover `height` × `width` sensor pixels at `scale`, edges on edges."""
        return cls(*(Axis(0, side / round(scale * side), round(scale * side)) for side in (width, height)))

    @property
    def scale(self) -> float:
        return round(2 / (self.x.step + self.y.step), 6)


def resample(image: Tensor, scale: float, grid: Grid) -> Tensor:
    """Carry (..., H, W), which has `scale` pixels to a sensor pixel, onto `grid`.

    Pixels on both sides are means over their area. So the running sum is interpolated, and then differenced: that is
    exact for whole ratios, and neither blurs nor aliases more than the new pixels would have.
    """
    across = _resample_rows(image.mT, scale, grid.x).mT
    return _resample_rows(across, scale, grid.y)


def _resample_rows(image: Tensor, scale: float, axis: Axis) -> Tensor:
    start, step, height = axis.start * scale, axis.step * scale, image.shape[-2]
    if abs(step - 1) < 1e-9 and abs(start - round(start)) < 1e-6 and 0 <= round(start) <= height - axis.length:
        return image[..., round(start) : round(start) + axis.length, :]
    rows, weights = _taps(round(start, 7), step, axis.length)
    planes = math.prod(image.shape[:-2])
    index = upload(rows.clip(0, height - 1) + height * np.arange(planes)[:, None, None], image.device, None)
    shares = upload(np.tile(weights, (planes, 1)), image.device, image.dtype)
    lines = image.reshape(-1, image.shape[-1]).contiguous()
    mixed = F.embedding_bag(index.flatten(0, 1), lines, per_sample_weights=shares, mode="sum")
    return mixed.view(*image.shape[:-2], axis.length, -1)


@lru_cache(256)  # most tiles have the same
def _taps(start: float, step: float, length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new row, the old rows that it draws on, and their weights."""
    edges = start + step * np.arange(length + 1)[:, None]
    rows = np.floor(edges[:-1]).astype(int) + np.arange(-2, math.ceil(step) + 3)
    return rows, (_included(edges[1:] - rows) - _included(edges[:-1] - rows)) / step


def _included(distance: np.ndarray) -> np.ndarray:
    """How much of a pixel the running sum holds at `distance` past its leading edge, by Keys' six-point cubic."""
    t = np.abs(distance.clip(-2, 3)[..., None] - np.arange(1, 7))
    pieces = [(4 / 3, -7 / 3, 0, 1), (-7 / 12, 3, -59 / 12, 5 / 2), (1 / 12, -2 / 3, 7 / 4, -3 / 2)]
    return np.select([t < 1, t < 2, t < 3], [np.polyval(piece, t) for piece in pieces]).sum(-1)
