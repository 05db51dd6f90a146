"""What every form of BurstM shares. It works on a grid of *queries*, each of which gives 2×2 pixels of the output."""

import math

import torch
from torch import Tensor

from burstzoom.imaging.patch import Patch
from burstzoom.imaging.resample import Axis, Grid
from burstzoom.imaging.warp import sample
from burstzoom.methods.base import Estimate, Method


class QueryMethod(Method):
    margin: int  # queries that its blender sees to each side

    def forward(self, patch: Patch, grid: Grid) -> Estimate:
        (x, left), (y, top) = (_padded(*each, self.margin) for each in zip(grid, patch.quads[::-1]))
        device = patch.balance.device
        centres = [Axis(axis.start, 2 * axis.step, axis.length // 2).centres(device) / 2 - 0.5 for axis in (x, y)]
        queries = torch.stack(torch.meshgrid(*centres, indexing="xy")) + 3e-4  # so that every tile breaks ties alike
        estimate = self.answer(patch, Grid(x, y), queries)
        return estimate._replace(image=estimate.image[..., top : top + grid.y.length, left : left + grid.x.length])

    def answer(self, patch: Patch, grid: Grid, queries: Tensor) -> Estimate:
        """`queries` is (2, H / 2, W / 2): where they lie among the reference's quads."""
        raise NotImplementedError


def at_queries(maps: Tensor, queries: Tensor) -> Tensor:
    return sample(maps, queries.expand(len(maps), -1, -1, -1))


def _padded(axis: Axis, quads: int, margin: int) -> tuple[Axis, int]:
    """An even number of pixels with up to `margin` more queries on each side, and how many pixels come before."""
    before, after = (
        2 * min(margin, max(0, math.floor(room / (2 * axis.step)))) for room in (axis.start, 2 * quads - axis.stop)
    )
    return axis.part(-before, before + axis.length + axis.length % 2 + after), before
