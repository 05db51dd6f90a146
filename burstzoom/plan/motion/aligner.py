"""Coarse-to-fine alignment of frames to a region of the reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from burstzoom.imaging.filters import halve, pad, smooth
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.warp import enlarge_flow, sample
from burstzoom.plan.motion.global_motion import Cells, GlobalMotion, global_flows
from burstzoom.plan.motion.local import settle
from burstzoom.plan.motion.lucas_kanade import BLOCK, Comparison, Level, compare, fit_global
from burstzoom.plan.motion.search import propagate, search
from burstzoom.plan.motion.second import fill_in, second_motions

COARSEST_SIDE = 80  # cells along the longer side
GLOBAL_CELLS = 250_000  # larger levels would add nothing to the global motion before the finest does


@dataclass(frozen=True)
class Motion:
    """Where a frame shows each quad of the region."""

    whole: GlobalMotion
    local: Tensor | None = None  # for each block of the finest level

    def flow(self, blocks: Cells, device: torch.device) -> Tensor:
        return flows([self], blocks, device)[:, 0]


def flows(motions: Sequence[Motion], blocks: Cells, device: torch.device) -> Tensor:
    """At the centres of the blocks and of a ring around them, so that they can be interpolated up to the edges."""
    side, (wholes, local) = blocks.side, parts(motions)
    ringed = Cells(blocks.x - side, blocks.y - side, side, blocks.height + 2, blocks.width + 2)
    flow = global_flows(wholes, ringed, device)
    return flow if local is None else flow + pad(local.to(device), 1, 1, 1, 1)


def parts(motions: Sequence[Motion]) -> tuple[list[GlobalMotion], Tensor | None]:
    """The global motions, and the local ones as (2, N, h, w) if there are any."""
    wholes = [each.whole for each in motions]
    some = next((each.local for each in motions if each.local is not None), None)
    if some is None:
        return wholes, None
    none = torch.zeros_like(some)
    return wholes, torch.stack([none if each.local is None else each.local for each in motions], 1)


def _motions(wholes: Sequence[GlobalMotion], local: Tensor | None) -> list[Motion]:
    """The inverse of `parts`."""
    if local is None:
        return [Motion(each) for each in wholes]
    moving = local.any((0, 2, 3)).tolist()
    return [Motion(whole, own if moves else None) for whole, own, moves in zip(wholes, local.unbind(1), moving)]


class Aligner:
    def __init__(self, smoothed: Tensor, cells: Cells, planes: int) -> None:
        """`smoothed` is the region of the reference's mosaic after `smooth`, and `cells` are its quads."""
        self.levels = [Level(cells, smoothed, noise_share(0, planes))]
        while len(self.levels) < 2 or max(cells.height, cells.width) > COARSEST_SIDE:
            cells = cells.coarser(2)
            self.levels.append(Level(cells, smooth(self.levels[-1].image), noise_share(len(self.levels), planes)))

    def align(
        self, lumas: Tensor, wholes: Sequence[GlobalMotion], noise: Noise, black_error: float = 0
    ) -> tuple[list[Motion], Comparison]:
        """Align whole frames' luma from a first guess. `noise` is that of their difference from the reference.

        Their blacks may differ by `black_error` times the read noise. The comparison is that on the finest level, just
        before the last small step. No frame's result depends on the others.
        """
        level, motions = self.levels[0], self._roughly(lumas, wholes, noise, black_error)
        before, settled = motions, [False] * len(motions)
        for _ in range(3):
            before = [old if stays else new for old, new, stays in zip(before, motions, settled)]  # these repeat a step
            comparison = compare(level, lumas, *parts(before), noise)
            motions = step(comparison.equations, level.blocks, before)
            moved = flows(motions, level.blocks, lumas.device) - flows(before, level.blocks, lumas.device)
            settled = ((moved.abs().amax(0) > 0.1).float().mean((1, 2)) < 0.005).tolist()
            if all(settled):
                break
        wholes, local = parts(motions)
        if local is None:
            return motions, comparison
        if seconds := second_motions(comparison.equations, level.blocks, [each.whole for each in before], local):
            filled = fill_in(level, lumas, wholes, local, [seconds.get(*each) for each in enumerate(wholes)], noise)
            for frame in seconds:
                before[frame] = motions[frame] = Motion(wholes[frame], filled[:, frame])
            comparison = compare(level, lumas, *parts(before), noise)
        return motions, comparison

    def _roughly(self, lumas: Tensor, wholes: Sequence[GlobalMotion], noise: Noise, black_error: float) -> list[Motion]:
        """On all levels but the finest."""
        pyramid = [lumas]
        while len(pyramid) < len(self.levels):
            pyramid.append(halve(smooth(pyramid[-1])))
        coarse = list(zip(self.levels, pyramid))[:0:-1]
        for level, images in coarse:
            if level.image.numel() <= GLOBAL_CELLS:
                for _ in range(2 if level.image.numel() < GLOBAL_CELLS / 4 else 1):
                    wholes = fit_global(compare(level, images, wholes, None, noise).equations, level.blocks, wholes)
        local = None
        for depth, (level, images) in enumerate(coarse):
            # In a large, still picture, the costliest search finds little that the finest steps do not.
            anew = not depth == len(coarse) - 1 > 3
            local = search(level, images, wholes, local, noise, depth, black_error, anew=anew)
        return _motions(wholes, None if local is None else propagate(self.levels[0], lumas, wholes, local, noise))

    def warp(self, images: Tensor, motions: Sequence[Motion]) -> Tensor:
        """Bring images (N, C, h, w), with a cell for every 2×2 quads of a frame, onto the region."""
        level = self.levels[1]
        flow = enlarge_flow(flows(motions, self.levels[0].blocks, images.device).movedim(0, 1), BLOCK // 2)
        flow = flow[..., BLOCK // 2 :, BLOCK // 2 :][..., : level.cells.height, : level.cells.width]
        return sample(images, level.indices(level.cells, flow.movedim(1, 0)))


def noise_share(level: int, planes: int) -> float:
    """The share of a sample's noise variance that is left in a level of the luma pyramid."""
    return 0.098 * 4 / planes * 0.22**level


def step(equations: Tensor, blocks: Cells, motions: Sequence[Motion]) -> list[Motion]:
    """One Gauss-Newton step on each global motion, and then on what it leaves."""
    before, local = parts(motions)
    local = torch.zeros_like(equations[:2]) if local is None else local
    follows = local.abs().amax(0) < 0.3
    wholes = fit_global(equations * follows, blocks, before, simplest=True)
    change = global_flows([new.plus(-old.parameters) for new, old in zip(wholes, before)], blocks, local.device)
    explained = equations[:2] * change[0] + equations[1:3] * change[1]
    local = settle(torch.cat([equations[:3], equations[3:] - explained]), local - change * ~follows, 1, (1, 2, 4))
    return _motions(wholes, local)
