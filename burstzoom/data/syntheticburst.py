"""Training on the SyntheticBurst protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from burstzoom.data import protocol
from burstzoom.data.batch import Batch, Conformed, bayer_patch
from burstzoom.data.photos import Photos
from burstzoom.data.protocol_fit import fit
from burstzoom.imaging.warp import lattice
from burstzoom.methods.base import Method

ERROR_QUADS = 0.01, 0.08  # the range of the error of a frame's shift, along each axis


@dataclass(frozen=True)
class SyntheticBurst:
    """Batches of `bursts` bursts. `sizes` lists the scales to take in turn, each with a side in sensor pixels.

    Frames come as alignment would hand them over, or, for a method that `aligns_alone`, as the generator makes them.
    """

    photos: Photos
    device: torch.device
    bursts: int
    sizes: Sequence[tuple[float, int]]
    method: Method

    def batch(self, rng: np.random.Generator, step: int) -> Batch:
        pictures = [_turned(self.photos.pick(rng, step), rng) for _ in range(self.bursts)]
        return self._shoot(pictures, rng, *self.sizes[step % len(self.sizes)])

    def validation(self, count: int) -> list[Batch]:
        rng, pictures = np.random.default_rng(0), cycle(self.photos.held_out())
        sizes = islice(cycle(sorted(set(self.sizes))), count)
        return [self._shoot(list(islice(pictures, self.bursts)), rng, *size) for size in sizes]

    def _shoot(self, pictures: Sequence[np.ndarray], rng: np.random.Generator, scale: float, side: int) -> Batch:
        scale, aligns_alone = round(scale), self.method.aligns_alone
        bursts = protocol.generate(
            pictures, rng, self.device, scale=scale, truth_px=scale * side, placed=not aligns_alone
        )
        flow = torch.zeros_like(bursts.flow) if aligns_alone else _misjudged(bursts.flow, bursts.shot, rng)
        balance = flow.new_tensor([protocol.BALANCE] * len(pictures))[..., None, None]
        patch = bayer_patch(bursts.values, flow, balance, bursts.shot, bursts.read)
        patch, grid, finish = fit(self.method, patch, protocol.truth_grid(scale * side, scale * side, scale))
        return Batch(patch, grid, bursts.truth, conform=lambda image: Conformed.whole(finish(image)))


def _turned(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.rot90(picture[:, :: int(rng.choice([-1, 1]))], int(rng.integers(4)))


def _misjudged(flow: Tensor, shot: Tensor, rng: np.random.Generator) -> Tensor:
    """With an error of shift and roll in all frames but the reference, which is larger in noisier bursts."""
    bursts, frames, _, height, width = flow.shape
    x, y = lattice(height, width, flow.device) / width - 0.5
    errors = rng.normal(size=(bursts, frames, 3, 1, 1)) * np.exp(rng.normal(0, 0.5, (bursts, 1, 1, 1, 1)))
    errors[:, 0] = 0
    shift, roll = flow.new_tensor(errors).split([2, 1], 2)
    size = (ERROR_QUADS[1] * (shot[..., None] / 0.012).sqrt()).clamp(min=ERROR_QUADS[0])
    return flow + size * (shift + roll * torch.stack([-y, x]))
