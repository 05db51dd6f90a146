"""Coarse-to-fine alignment of frames to a region of the reference."""

from dataclasses import dataclass

import torch
from torch import Tensor

from burstzoom.imaging.filters import halve, pad, smooth
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.warp import enlarge_flow, sample
from burstzoom.plan.motion.global_motion import Cells, GlobalMotion
from burstzoom.plan.motion.local import settle
from burstzoom.plan.motion.lucas_kanade import BLOCK, Comparison, Level, compare, fit_global
from burstzoom.plan.motion.search import propagate, search
from burstzoom.plan.motion.second import fill_in, second_motion

COARSEST_SIDE = 80  # cells along the longer side
GLOBAL_CELLS = 250_000  # larger levels would add nothing to the global motion before the finest does


@dataclass(frozen=True)
class Motion:
    """Where a frame shows each quad of the region."""

    whole: GlobalMotion
    local: Tensor | None = None  # for each block of the finest level

    def flow(self, blocks: Cells, device: torch.device) -> Tensor:
        """At the centres of the blocks and of a ring around them, so that it can be interpolated up to the edges."""
        side = blocks.side
        flow = self.whole.flow(
            Cells(blocks.x - side, blocks.y - side, side, blocks.height + 2, blocks.width + 2), device
        )
        return flow if self.local is None else flow + pad(self.local.to(device), 1, 1, 1, 1)


class Aligner:
    def __init__(self, smoothed: Tensor, cells: Cells, planes: int) -> None:
        """`smoothed` is the region of the reference's mosaic after `smooth`, and `cells` are its quads."""
        self.levels = [Level(cells, smoothed, noise_share(0, planes))]
        while len(self.levels) < 2 or max(cells.height, cells.width) > COARSEST_SIDE:
            cells = cells.coarser(2)
            self.levels.append(Level(cells, smooth(self.levels[-1].image), noise_share(len(self.levels), planes)))

    def align(
        self, luma: Tensor, whole: GlobalMotion, noise: Noise, black_error: float = 0
    ) -> tuple[Motion, Comparison]:
        """Align a whole frame's luma, from a first guess. `noise` is that of its difference from the reference.

        Their blacks may differ by `black_error` times the read noise. The comparison is that on the finest level, just
        before the last small step.
        """
        pyramid = [luma]
        while len(pyramid) < len(self.levels):
            pyramid.append(halve(smooth(pyramid[-1])))
        coarse = list(zip(self.levels, pyramid))[:0:-1]
        for level, image in coarse:
            if level.image.numel() <= GLOBAL_CELLS:
                for _ in range(2 if level.image.numel() < GLOBAL_CELLS / 4 else 1):
                    whole = fit_global(compare(level, image, whole, None, noise).equations, level.blocks, whole)
        local = None
        for depth, (level, image) in enumerate(coarse):
            if local is None and depth == len(coarse) - 1 > 3:
                break  # in a large, still picture, this costliest search finds little that the steps below do not
            local = search(level, image, whole, local, noise, depth, black_error)

        level = self.levels[0]
        motion = Motion(whole, None if local is None else propagate(level, luma, whole, local, noise))
        for _ in range(3):
            comparison = compare(level, luma, motion.whole, motion.local, noise)
            before, motion = motion, step(comparison.equations, level.blocks, motion)
            moved = (motion.flow(level.blocks, luma.device) - before.flow(level.blocks, luma.device)).abs().amax(0)
            if (moved > 0.1).float().mean() < 0.005:
                break
        second = second_motion(comparison.equations, level.blocks, before.whole, motion.local)
        if second:
            motion = Motion(motion.whole, fill_in(level, luma, motion.whole, motion.local, second, noise))
            comparison = compare(level, luma, motion.whole, motion.local, noise)
        return motion, comparison

    def warp(self, colour: Tensor, motion: Motion) -> Tensor:
        """Bring an image with a cell for every 2×2 quads of a frame onto the region."""
        level = self.levels[1]
        flow = enlarge_flow(motion.flow(self.levels[0].blocks, colour.device), BLOCK // 2)
        flow = flow[:, BLOCK // 2 :, BLOCK // 2 :][:, : level.cells.height, : level.cells.width]
        return sample(colour[None], level.indices(level.cells, flow)[None])[0]


def noise_share(level: int, planes: int) -> float:
    """The share of a sample's noise variance that is left in a level of the luma pyramid."""
    return 0.098 * 4 / planes * 0.22**level


def step(equations: Tensor, blocks: Cells, motion: Motion) -> Motion:
    """One Gauss-Newton step on the global motion, and then on what it leaves."""
    local = equations.new_zeros(2, blocks.height, blocks.width) if motion.local is None else motion.local
    follows = local.abs().amax(0) < 0.3
    whole = fit_global(equations * follows, blocks, motion.whole, simplest=True)
    change = whole.flow(blocks, local.device) - motion.whole.flow(blocks, local.device)
    explained = equations[:2] * change[0] + equations[1:3] * change[1]
    local = settle(torch.cat([equations[:3], equations[3:] - explained]), local - change * ~follows, 1, (1, 2, 4))
    return Motion(whole, local if local.any() else None)
