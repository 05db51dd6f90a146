"""Lucas-Kanade steps, taken through the normal equations of small blocks.

With g the image gradient and e the residual, a block's *equations* are the five sums gx², gx·gy, gy², gx·e and gy·e,
over the variance of e. They add up, so the same equations serve a global fit, a local one, and both kinds of residual:
against the reference's guide, and against the merged image.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, differences, halve, pad, pool
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.warp import enlarge_flow, lattice, nearest, sample
from burstzoom.plan.motion.global_motion import MODELS, Cells, GlobalMotion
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
    smoothed: Tensor  # (2h, 2w): before halving, so that it can be read between cells without aliasing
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
        """Where in a frame's image of this level `flow` takes the cells."""
        corner = upload([cells.x, cells.y], flow.device)[:, None, None] / cells.side
        return torch.add(lattice(cells.height, cells.width, flow.device) + corner, flow, alpha=1 / cells.side)


class Comparison(NamedTuple):
    equations: Tensor  # (5, blocks down, blocks across), for the flow that is left after the global motion
    residual: Tensor  # (h, w): reference minus frame, and 0 outside the frame
    inside: Tensor  # (h, w)
    detail: Tensor  # (2, blocks down, blocks across): the mean of gx² and gy², per cell
    lost: Tensor  # like `detail`: as much of it as the frame lacks


def compare(level: Level, frame: Tensor, motion: GlobalMotion, local: Tensor | None, noise: Noise) -> Comparison:
    """Set a frame's image (H, W) of a level against the reference's. `noise` is that of their difference.

    The frame is not interpolated: its nearest cells are fetched, and the reference is read where those lie.
    """
    cells, device = level.cells, frame.device
    local = None if local is None else enlarge_flow(local, BLOCK, (cells.height, cells.width))

    def band(rows: slice) -> list[Tensor]:
        flow = motion.flow(cells.band(rows), device)
        flow = flow if local is None else flow.add_(local[:, rows])
        index, offsets, inside = nearest(level.indices(cells.band(rows), flow), *frame.shape)
        at = offsets.add_(lattice(offsets.shape[1], cells.width, device)).mul_(2)
        at[1] += 2 * rows.start
        seen = sample(level.smoothed[None, None], at[None])[0, 0]
        residual = (seen - frame.view(-1).index_select(0, index.view(-1)).view_as(seen)).mul_(inside[0])
        gx, gy = (each.mul_(inside[0]) for each in differences(pad(seen, 1, 1, 1, 1)))
        ex, ey = differences(pad(residual, 1, 1, 1, 1))
        target = residual
        if local is not None:
            target = residual.addcmul(gx, local[0, rows], value=0.5 / cells.side)
            target = target.addcmul_(gy, local[1, rows], value=0.5 / cells.side)
        pairs = (gx, gx), (gx, gy), (gy, gy), (gx, target), (gy, target), (residual, residual), (gx, ex), (gy, ey)
        return [block_means(pairs), residual, inside[0]]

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
    """Each block's own flow, (2, h, w), which stays at `prior` in the directions that it cannot see."""
    xx, xy, yy = equations[0] + damping, equations[1], equations[2] + damping
    x, y = torch.add(equations[3:], prior, alpha=damping)
    return torch.stack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy).clamp_(min=damping**2)


def significance(equations: Tensor, flow: Tensor) -> Tensor:
    """How many squared standard errors a difference in flow amounts to: (h, w)."""
    x, y = flow
    return torch.addcmul(equations[0] * x, equations[1], y, value=2).mul_(x).addcmul_(equations[2] * y, y)


def fit_global(equations: Tensor, blocks: Cells, motion: GlobalMotion, *, simplest: bool = False) -> GlobalMotion:
    """One robust Gauss-Newton step on the global motion.

    With `simplest`, parameters that the data do not call for are dropped: they would only add their own error.
    """
    while blocks.height * blocks.width > FIT_BLOCKS:
        equations, blocks = 4 * pool(equations, 2), blocks.coarser(2)
    xx, xy, yy, x, y = equations.flatten(1).cpu().numpy().astype(float)
    basis = motion.basis(*blocks.centres()).reshape(8, 2, -1)
    pulled = np.stack([xx * basis[:, 0] + xy * basis[:, 1], xy * basis[:, 0] + yy * basis[:, 1]], 1)
    prior = np.diag(1 / (np.array([10, 10, 0.1, 0.03, 0.01, 0.01, 0.01, 0.01]) * motion.radius) ** 2)
    ridge = 1e-3 * (xx + yy) + 1e-9
    change, weights = np.zeros(8), np.ones(len(xx))
    for _ in range(4):
        normal = (pulled * weights).reshape(8, -1) @ basis.reshape(8, -1).T + prior
        change = np.linalg.solve(
            normal, basis.reshape(8, -1) @ (weights * np.stack([x, y])).ravel() - prior @ motion.parameters
        )
        left_x, left_y = np.stack([x, y]) - np.tensordot(change, pulled, 1)
        misfit = ((yy + ridge) * left_x**2 - 2 * xy * left_x * left_y + (xx + ridge) * left_y**2) / (
            (xx + ridge) * (yy + ridge) - xy**2
        )
        weights = 1 / (1 + misfit / max(4, 2 * float(np.median(misfit)))) ** 2
    best = motion.parameters + change

    def restricted(count: int) -> tuple[float, np.ndarray]:
        fewer = np.zeros(8)
        fewer[:count] = np.linalg.solve(normal[:count, :count], normal[:count] @ best)
        return (fewer - best) @ normal @ (fewer - best) + PARAMETER_COST * count, fewer

    chosen = min(map(restricted, MODELS), key=lambda each: each[0])[1] if simplest else best
    return motion.plus(chosen - motion.parameters)
