"""Lucas-Kanade steps, taken through the normal equations of small blocks.

With g the image gradient and e the residual, a block's *equations* are the five sums gx², gx·gy, gy², gx·e and gy·e,
over the variance of e. They add up, so the same equations serve a global fit, a local one, and both kinds of residual:
against the reference's guide, and against the merged image. Frames are taken N at a time, on the axis before the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, differences, halve, pad, pool
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.warp import enlarge_flow, lattice, nearest, sample
from burstzoom.plan.motion.global_motion import MODELS, Cells, GlobalMotion, global_flows
from burstzoom.runtime.bands import by_bands
from burstzoom.runtime.device import upload

BLOCK = 4  # cells a side
INDEPENDENT = 6  # of a block's 16 residuals, once the guide's filter has mixed them
PARAMETER_COST = 12  # the fall in χ² that one more parameter of a global motion must bring
FIT_BLOCKS = 1500  # a global fit joins blocks until there are no more than this


@dataclass(frozen=True, eq=False)
class Level:
    """One level of the reference's luma pyramid."""

    cells: Cells
    smoothed: Tensor  # (2h, 2w), or one for each frame: before halving, so that it can be read between cells
    noise_share: float

    @cached_property
    def image(self) -> Tensor:
        return halve(self.smoothed)

    @cached_property
    def blocks(self) -> Cells:
        return self.cells.coarser(BLOCK)

    @cached_property
    def brightness(self) -> Tensor:
        """Of each block."""
        return pool(self.image, BLOCK)

    def variance(self, noise: Noise) -> Tensor:
        """Of a cell, in each block."""
        return noise.variance(self.brightness) * self.noise_share + 1e-14

    def indices(self, cells: Cells, flow: Tensor) -> Tensor:
        """Where in the frames' images of this level `flow` takes the cells: (N, 2, h, w), as `sample` wants them."""
        corner = upload([cells.x / cells.side, cells.y / cells.side], flow.device)[:, None, None]
        places = lattice(cells.height, cells.width, flow.device) + corner
        return places.add(flow.movedim(0, 1), alpha=1 / cells.side)


class Comparison(NamedTuple):
    equations: Tensor  # (5, N, blocks down, blocks across), for the flow that is left after the global motion
    residual: Tensor  # (N, h, w): reference minus frame, and 0 outside the frame
    inside: Tensor  # (N, h, w)
    detail: Tensor  # (2, N, blocks down, blocks across): the mean of gx² and gy², per cell
    lost: Tensor  # like `detail`: as much of it as the frame lacks


def compare(
    level: Level, frames: Tensor, motions: Sequence[GlobalMotion], local: Tensor | None, noise: Noise
) -> Comparison:
    """Set frames' images (N, H, W) of a level against the reference's. `noise` is that of their difference.

    A frame is not interpolated: its nearest cells are fetched, and the reference is read where those lie.
    """
    cells, device, smoothed = level.cells, frames.device, level.smoothed.expand(len(frames), -1, -1)[:, None]
    if local is not None:
        local = enlarge_flow(local.movedim(0, 1), BLOCK, (cells.height, cells.width)).movedim(1, 0)

    def band(rows: slice) -> list[Tensor]:
        flow = global_flows(motions, cells.band(rows), device)
        flow = flow if local is None else flow.add_(local[:, :, rows])
        index, offsets, inside = nearest(level.indices(cells.band(rows), flow), *frames.shape[1:])
        at, inside = offsets.add_(lattice(offsets.shape[2], cells.width, device)).mul_(2), inside[:, 0]
        at[:, 1].add_(2 * rows.start)
        seen = sample(smoothed, at)[:, 0]
        residual = (seen - frames.flatten(1).gather(1, index.flatten(1).long()).view_as(seen)).mul_(inside)
        gx, gy = (each.mul_(inside) for each in differences(pad(seen, 1, 1, 1, 1)))
        ex, ey = differences(pad(residual, 1, 1, 1, 1))
        target = residual
        if local is not None:
            target = residual.addcmul(gx, local[0, :, rows], value=0.5 / cells.side)
            target = target.addcmul_(gy, local[1, :, rows], value=0.5 / cells.side)
        pairs = (gx, gx), (gx, gy), (gy, gy), (gx, target), (gy, target), (residual, residual), (gx, ex), (gy, ey)
        return [block_means(pairs), residual, inside]

    means, residual, inside = by_bands(band, cells.height, cells.width, device)
    variance, detail = level.variance(noise), means[0:3:2] / 4
    # A gradient that is only noise says nothing about motion, and would slow the steps.
    signal = (1 - 0.6 * variance / (blur(detail.sum(0)) + 1e-14)).relu_().square_()
    weight = INDEPENDENT * signal / (0.5 * (means[5] + blur(means[5]))).maximum(variance)
    per_quad = 0.5 / cells.side
    equations = torch.cat([means[:3] * per_quad**2, means[3:5] * per_quad]) * weight
    return Comparison(equations, residual, inside, detail, means[6:] / 4)


def block_means(pairs: tuple[tuple[Tensor, Tensor], ...]) -> Tensor:
    """The mean of each product over each block: (len(pairs), ..., h / BLOCK, w / BLOCK)."""
    return torch.stack([pool(first * second, BLOCK) for first, second in pairs])


def solve(equations: Tensor, prior: Tensor, damping: float) -> Tensor:
    """Each block's own flow, (2, ...), which stays at `prior` in the directions that it cannot see."""
    xx, xy, yy = equations[0] + damping, equations[1], equations[2] + damping
    x, y = torch.add(equations[3:], prior, alpha=damping)
    return torch.stack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy).clamp_(min=damping**2)


def significance(equations: Tensor, flow: Tensor) -> Tensor:
    """How many squared standard errors a difference in flow amounts to."""
    x, y = flow
    return torch.addcmul(equations[0] * x, equations[1], y, value=2).mul_(x).addcmul_(equations[2] * y, y)


def fit_global(
    equations: Tensor, blocks: Cells, motions: Sequence[GlobalMotion], *, simplest: bool = False
) -> list[GlobalMotion]:
    """One robust Gauss-Newton step on each global motion.

    With `simplest`, parameters that the data do not call for are dropped: they would only add their own error.
    """
    while blocks.height * blocks.width > FIT_BLOCKS:
        equations, blocks = 4 * pool(equations, 2), blocks.coarser(2)
    sums = equations.flatten(2).movedim(0, 1).cpu().numpy().astype(float)
    (xx, xy, yy, x, y), (basis, products) = sums.swapaxes(0, 1), _basis(blocks, motions[0].height, motions[0].width)
    prior = np.diag(1 / (np.array([10, 10, 0.1, 0.03, 0.01, 0.01, 0.01, 0.01]) * motions[0].radius) ** 2)
    before, ridge = np.stack([each.parameters for each in motions]), 1e-3 * (xx + yy) + 1e-9
    weights, count = np.ones_like(xx), len(motions)
    for _ in range(4):
        weighted = sums * weights[:, None]
        normal = (weighted[:, :3].reshape(count, -1) @ products).reshape(count, 8, 8) + prior
        pull = weighted[:, 3:].reshape(count, -1) @ basis.T - before @ prior
        change = np.linalg.solve(normal, pull[..., None])[..., 0]
        across, down = np.hsplit(change @ basis, 2)
        left_x, left_y = x - xx * across - xy * down, y - xy * across - yy * down
        misfit = ((yy + ridge) * left_x**2 - 2 * xy * left_x * left_y + (xx + ridge) * left_y**2) / (
            (xx + ridge) * (yy + ridge) - xy**2
        )
        weights = 1 / (1 + misfit / np.maximum(4, 2 * np.median(misfit, 1, keepdims=True))) ** 2
    chosen = map(_simplest, before + change, normal) if simplest else before + change
    return [replace(motion, parameters=parameters) for motion, parameters in zip(motions, chosen)]


@lru_cache(16)
def _basis(blocks: Cells, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's flow at the K blocks, (8, 2K), and what their first three sums add to the normal matrix."""
    basis = GlobalMotion(height, width).basis(*blocks.centres()).reshape(8, 2, -1)
    (xx, xy), (yx, yy) = np.einsum("iak,jbk->abkij", basis, basis)
    return basis.reshape(8, -1), np.concatenate([xx, xy + yx, yy]).reshape(-1, 64)


def _simplest(best: np.ndarray, normal: np.ndarray) -> np.ndarray:
    def restricted(count: int) -> tuple[float, np.ndarray]:
        fewer = np.zeros(8)
        fewer[:count] = np.linalg.solve(normal[:count, :count], normal[:count] @ best)
        return (fewer - best) @ normal @ (fewer - best) + PARAMETER_COST * count, fewer

    return min(map(restricted, MODELS), key=lambda each: each[0])[1]
