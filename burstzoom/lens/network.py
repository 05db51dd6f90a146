"""Both networks of the lens stage, which are trained together and stored in one file."""

from dataclasses import dataclass

import torch
from torch import Tensor

from burstzoom.imaging.formation import accumulate
from burstzoom.imaging.least_squares import solve_linear
from burstzoom.imaging.patch import Patch
from burstzoom.imaging.resample import Grid
from burstzoom.lens.blur import GREEN, NUMBERS
from burstzoom.lens.estimator import Estimator, Squares
from burstzoom.lens.restorer import Merged, Restorer, describe_merge
from burstzoom.methods.base import Estimate, Network
from burstzoom.runtime.device import upload

SQUARES_A_LENS = 4  # in training
# What an error in each number of the blur costs, roughly as much as it does in the picture.
ERROR_WEIGHTS = (2, 2, 1.5, 0.7, 0.3, 1, 1, 1.5, 1.5, 1.5, 1.5, 0.02)
SOFT_LENS = (0.2, 0.4, 0.6, 0.8, 0.95)  # green's losses


@dataclass(frozen=True)
class LensConfig:
    width: int = 64
    blocks: tuple[int, ...] = (3, 4)  # before and after the filters
    estimator_width: int = 48
    estimator_blocks: tuple[int, ...] = (3, 3)  # on quads, and on 2×2 quads


class LensNetworks(Network):
    halo_px = 8  # of the restorer alone

    def __init__(self, config: LensConfig) -> None:
        super().__init__(config)
        self.estimator = Estimator(config.estimator_width, config.estimator_blocks)
        self.restorer = Restorer(config.width, config.blocks)

    def forward(self, merged: Merged, told: Tensor, balance: Tensor, squares: Squares, true: Tensor) -> Estimate:
        """A step of training: restore a merge from the blur that is `told`, and read the `true` one in `squares`."""
        blur, confidence = (each.unflatten(0, (len(true), -1)) for each in self.estimator(squares))
        error = (blur * confidence).sum(1) / confidence.sum(1) - true
        # Less than no loss of contrast is taken as none, so it is hardly an error where there is none.
        green = error[:, GREEN].where((error[:, GREEN] > 0) | (true[:, GREEN] > 0), 0.2 * error[:, GREEN])
        costs = torch.cat([green, error[:, GREEN.stop :]], 1).square() * upload(ERROR_WEIGHTS, error.device)
        # Green's errors are far larger than the others, which would not be learned under one root.
        loss = (torch.stack([costs[:, GREEN].sum(1), costs[:, GREEN.stop :].sum(1)]) + 0.002).sqrt().sum(0).mean()
        return Estimate((merged.image + self.restorer(merged, told)) / balance, loss)

    def probe(self, patch: Patch, grid: Grid) -> Tensor:
        sums = accumulate(patch)
        image, blur = solve_linear(sums).image, patch.clip.new_zeros(len(patch.clip), NUMBERS, *patch.quads)
        blur[:, GREEN] = upload(SOFT_LENS, blur.device)[:, None, None]
        return image + self.restorer(describe_merge(image, sums, patch), blur)
