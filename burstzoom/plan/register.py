"""From frames to layers: align each to the reference, judge it, and refine the motions against the merged image."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.core.progress import Progress
from burstzoom.imaging.filters import pool
from burstzoom.imaging.formation import PEER_CEILING, accumulate, locate
from burstzoom.imaging.least_squares import solve_linear
from burstzoom.imaging.noise import Noise
from burstzoom.plan.guides import Yardstick
from burstzoom.plan.layers import FULL_TRUST, Layer, Stack
from burstzoom.plan.motion.aligner import Alignment, Motion, step
from burstzoom.plan.motion.coarse import Match
from burstzoom.plan.motion.lucas_kanade import BLOCK
from burstzoom.plan.motion.refine import motion_equations
from burstzoom.plan.noise_level import noise_at_iso, noise_of_burst
from burstzoom.plan.source import Source
from burstzoom.plan.survey import SAME_EXPOSURE
from burstzoom.plan.trust import Judge
from burstzoom.runtime.workers import in_parallel

REFINED_QUADS = 2**17  # a larger area has so many blocks that the first alignment leaves no error to speak of
LEAST_AREA, LEAST_DETAIL = 0.25, 0.05
WITNESSES = 2  # frames from which the noise is measured


class Registered(NamedTuple):
    layer: Layer
    motion: Motion
    agrees: bool  # whether the frame confirms a fair share of the reference's area, or of its detail


def register(
    sources: Sequence[Source], matches: Sequence[Match], area: Box, noise: Noise, floored: bool, progress: Progress
) -> tuple[list[Registered], Noise]:
    """The first source is the reference, and `noise` a first estimate of its noise. Returns a better one too."""
    reference, device = sources[0], sources[0].device
    ceilings = _ceilings(sources, matches)
    yardsticks = {ceiling: Yardstick(reference, area, ceiling) for ceiling in set(ceilings)}
    own = yardsticks[ceilings[0]]
    finest = own.aligner.levels[0]

    def noise_of(index: int) -> Noise:
        return noise_at_iso(noise, reference, sources[index]).times(1 / matches[index].gain)

    def align(index: int) -> tuple[Alignment, Tensor]:
        yardstick = yardsticks[ceilings[index]]
        guide = yardstick.guide(sources[index], matches[index].gain)
        return yardstick.aligner.align(guide.luma, matches[index].motion, noise.plus(noise_of(index))), guide.colour

    peers = [index for index in range(1, len(sources)) if abs(np.log(matches[index].gain)) < np.log(SAME_EXPOSURE)]
    witnesses = sorted(peers, key=lambda index: -matches[index].likeness)[:WITNESSES]
    aligned = dict(zip(witnesses, in_parallel(align, witnesses, device)))
    comparisons = (alignment.comparison for alignment, _ in aligned.values())
    noise = noise_of_burst(reference, noise, finest, own.colour.amax(0), list(comparisons), floored)
    judges = {
        ceiling: Judge(each.aligner.levels[0], each.colour, each.texture, len(reference.frame.colours), noise)
        for ceiling, each in yardsticks.items()
    }

    def finish(index: int) -> Registered:
        yardstick, judge = yardsticks[ceilings[index]], judges[ceilings[index]]
        if index == 0:
            motion, trust = Motion(matches[0].motion), torch.ones_like(own.texture)
        else:
            (motion, comparison), colour = aligned.pop(index, None) or align(index)
            trust = judge.trust(
                comparison, yardstick.aligner.warp(colour, motion), motion.local, noise.plus(noise_of(index))
            )
        detail = float((trust * judge.detail).sum() / (judge.detail.sum() + 1e-20))
        stored = (trust * (FULL_TRUST * yardstick.headroom)).round_().byte().cpu().numpy()
        flow, weight = motion.flow(finest.blocks, device).cpu().numpy(), noise.typical / noise_of(index).typical
        layer = Layer(sources[index], matches[index].gain, weight, flow, stored)
        return Registered(layer, motion, float(trust.mean()) > LEAST_AREA or detail > LEAST_DETAIL)

    registered = []
    for each in in_parallel(finish, range(len(sources)), device):
        registered.append(each)
        progress.advance("Aligning", len(registered), len(sources))
    return registered, noise


@torch.no_grad()
def refine(stack: Stack, motions: Sequence[Motion], rounds: int = 2) -> tuple[Stack, list[Motion]]:
    """Gauss-Newton steps on every frame's motion against the least-squares image of them all."""
    area, device, motions = stack.area, stack.layers[0].source.device, list(motions)
    if area.height * area.width > REFINED_QUADS or len(motions) < 3:
        return stack, motions
    blocks = stack.blocks
    for _ in range(rounds):
        patch = stack.cut(Box(0, 0, area.width, area.height), every_frame=True)
        solution = solve_linear(accumulate(patch))
        image = solution.image / patch.balance
        variance = stack.noise.variance(pool((solution.level / patch.balance).mean(1), BLOCK))
        equations = torch.cat(
            [motion_equations(image, locate(group, patch.clip), variance)[:, 0] for group in patch.groups], 1
        )
        motions = [
            step(_from_global(each, motion), blocks, motion) for each, motion in zip(equations.unbind(1), motions)
        ]
        # The image is held by the reference, not the other way round: what moved that, moves all the others back.
        drift = motions[0].whole.parameters
        motions = [Motion(each.whole.plus(-drift), each.local if index else None) for index, each in enumerate(motions)]
        layers = [
            replace(layer, flow=each.flow(blocks, device).cpu().numpy()) for layer, each in zip(stack.layers, motions)
        ]
        stack = replace(stack, layers=layers)
    return stack, motions


def _from_global(equations: Tensor, motion: Motion) -> Tensor:
    """Equations for a further flow, as equations for all of the flow that the global motion leaves."""
    if motion.local is None:
        return equations
    return torch.cat(
        [equations[:3], equations[3:] + equations[:2] * motion.local[0] + equations[1:3] * motion.local[1]]
    )


def _ceilings(sources: Sequence[Source], matches: Sequence[Match]) -> list[float]:
    """The level up to which each frame is compared with the reference. Frames of nearly one exposure share it."""
    levels = [source.white / match.gain for source, match in zip(sources, matches)]
    shared, lowest = {}, 0.0
    for level in sorted(levels):
        lowest = level if level > SAME_EXPOSURE * lowest else lowest
        shared[level] = lowest if level < PEER_CEILING * levels[0] else levels[0]
    return [shared[level] for level in levels]
