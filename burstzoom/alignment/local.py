"""Local motion: what is left of each block's flow after the global motion, (2, blocks down, blocks across), in quads.

It is exactly zero wherever it does not explain the frame clearly better, so still scenes lose nothing by it.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.alignment.lucas_kanade import BLOCK, Level, compare, significance, solve
from burstzoom.alignment.motion import GlobalMotion
from burstzoom.imaging.filters import blur, differences, pad, pool
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.warp import sample

AROUND = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]
WIDE_REACH, REACH = 7, 1  # cells that are searched on the coarsest level, and on the others
PREFERENCE = 1.5  # how many times better than the global motion a local one must match
SAME_CHI2 = 25  # neighbours whose flows differ by less share their equations
REAL_CHI2 = 8  # a local flow starts to count here


def search(
    level: Level, frame: Tensor, motion: GlobalMotion, coarser: Tensor | None, noise: Noise, *, wide: bool
) -> Tensor | None:
    """Follow what the global motion misses on one coarse level, starting from the level above. None if nothing moves."""
    matcher = _Matcher(level, frame, motion, noise)
    none = frame.new_zeros(2, level.blocks.height, level.blocks.width)
    still = matcher.cost(matcher.warp(none))
    if coarser is None and (still > 3 * matcher.tolerance).sum() < 3:
        return None
    if wide:
        starts = [none]
        if (panned := -motion.flow(level.blocks, frame.device)).abs().max() > WIDE_REACH * level.cells.side / 2:
            starts.append(panned)  # a subject that the camera follows stays put in the frame
        local = matcher.best([matcher.explore(start, WIDE_REACH) for start in starts])
    else:
        local = none if coarser is None else matcher.best(_proposals(_repeat(coarser, 2, none.shape[1:])))
        local = matcher.explore(local, REACH)
    local = settle(compare(level, frame, motion, local, noise).equations, local, level.cells.side, (1,))
    better = PREFERENCE * matcher.cost(matcher.warp(local)) + matcher.tolerance < still
    return local * better if better.any() else None


def descend(local: Tensor, level: Level) -> Tensor:
    """The local motion of the level above, on the blocks of this one."""
    return _repeat(local, 2, (level.blocks.height, level.blocks.width))


def settle(equations: Tensor, local: Tensor, side: int, steps: tuple[int, ...]) -> Tensor:
    """A Lucas-Kanade step in which each block's window grows, by `steps`, over the neighbours that move as it does."""
    height, width = local.shape[1:]
    for number, step in enumerate(steps):
        padded, total = F.pad(torch.cat([equations, local]), (step,) * 4), equations.clone()
        for dy, dx in AROUND:
            other = padded[:, step + dy * step :, step + dx * step :][:, :height, :width]
            apart = other[5:] - local
            distance = torch.addcmul(apart[0].square(), apart[1], apart[1]).mul_(
                (1.5 if number == 0 else 0.7) ** -2 / side**2
            )
            if number:
                distance.add_(significance(equations, apart), alpha=1 / SAME_CHI2)
            total.addcmul_(other[:5], distance.neg_().add_(1).relu_(), value=0.25 if dy and dx else 0.5)
        equations = total
        local = local + (solve(equations, local, 1 / side**2) - local).clamp_(-side, side)
    if len(steps) == 1:
        return local
    size = local.square().sum(0) / side**2
    return (
        local * (significance(equations, local) / REAL_CHI2 - 1 + size).clamp_(0, 1) * (size / 0.02**2 - 1).clamp_(0, 1)
    )


def _proposals(local: Tensor) -> list[Tensor]:
    """Each block's own flow, its neighbours', none, and the commonest."""
    height, width = local.shape[1:]
    padded, moving = pad(local, 2, 2, 2, 2), local[:, local.abs().sum(0) > 0]
    shifted = [padded[:, top : top + height, left : left + width] for top, left in ((0, 2), (4, 2), (2, 0), (2, 4))]
    return [torch.zeros_like(local), local, *shifted, moving.median(1).values[:, None, None].expand_as(local)]


class _Matcher:
    """Block matching between the reference and one frame on one level."""

    def __init__(self, level: Level, frame: Tensor, motion: GlobalMotion, noise: Noise) -> None:
        self.level, self.frame = level, frame
        self.indices = level.indices(level.cells, motion.flow(level.cells, frame.device))
        gx, gy = differences(pad(level.image, 1, 1, 1, 1))
        slope = blur(pool(gx.square_().addcmul_(gy, gy), BLOCK))
        self.tolerance = 0.5 * level.variance(noise) + 0.003 * slope + (0.005 * level.brightness).square()

    def warp(self, local: Tensor) -> Tensor:
        at = torch.add(self.indices, _repeat(local, BLOCK, self.indices.shape[1:]), alpha=1 / self.level.cells.side)
        return sample(self.frame[None, None], at[None])[0, 0]

    def cost(self, warped: Tensor) -> Tensor:
        own = pool((warped - self.level.image).square_(), BLOCK)
        return own.lerp_(blur(own), 0.5)

    def best(self, candidates: list[Tensor]) -> Tensor:
        """For each block, the candidate that matches best; the first, unless another is clearly better."""
        costs = torch.stack([self.cost(self.warp(each)) for each in candidates], -1)
        costs[..., 0] -= 0.5 * self.tolerance
        choice = costs.argmin(-1)[None, None].expand(1, 2, -1, -1)
        return torch.stack(candidates).gather(0, choice)[0]

    def explore(self, local: Tensor, reach: int) -> Tensor:
        """Try every whole shift within `reach` cells."""
        height, width = self.level.image.shape
        padded, span = pad(self.warp(local), reach, reach, reach, reach), 2 * reach + 1
        costs = torch.cat(
            [self.cost(padded[top : top + height].unfold(1, width, 1).transpose(0, 1)) for top in range(span)]
        )
        offsets = torch.arange(-reach, reach + 1, device=local.device, dtype=local.dtype)
        shifts = torch.cartesian_prod(offsets, offsets).flip(1)
        distance = shifts.norm(dim=1)[:, None, None]
        costs = costs * (1 + 0.04 * distance) + self.tolerance * distance.sqrt()
        return local + self.level.cells.side * shifts[costs.permute(1, 2, 0).contiguous().argmin(-1)].permute(2, 0, 1)


def _repeat(local: Tensor, factor: int, size: tuple[int, ...]) -> Tensor:
    wide = local.repeat_interleave(factor, 2)[:, :, None].expand(-1, -1, factor, -1)
    return wide.flatten(1, 2)[:, : size[0], : size[1]]
