"""From frames to layers: align each to the reference, measure the noise, and find how far each can be trusted."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.core.progress import Progress
from burstzoom.imaging.formation import PEER_CEILING
from burstzoom.imaging.noise import Noise
from burstzoom.plan.guide import Template
from burstzoom.plan.layers import FULL_TRUST, Layer
from burstzoom.plan.motion.aligner import Motion
from burstzoom.plan.motion.coarse import Match
from burstzoom.plan.motion.lucas_kanade import Comparison
from burstzoom.plan.noise_level import noise_at_iso, noise_of_burst
from burstzoom.plan.selection import ALIKE, SAME_EXPOSURE
from burstzoom.plan.source import Source
from burstzoom.plan.trust import TrustModel
from burstzoom.runtime.workers import in_parallel

LEAST_AREA, LEAST_DETAIL = 0.25, 0.05  # shares of the reference, of which a frame of its scene confirms one
NOISE_FRAMES = 2  # frames from which the noise is measured


def register(
    sources: Sequence[Source], matches: Sequence[Match], area: Box, noise: Noise, floored: bool, progress: Progress
) -> tuple[list[Layer | None], Noise]:
    """The first source is the reference, and `noise` a first estimate of its noise. Returns a better one too.

    A frame of another scene gets no layer.
    """
    reference, device = sources[0], sources[0].device
    ceilings = _ceilings(sources, matches)
    templates = {ceiling: Template(reference, area, ceiling) for ceiling in set(ceilings)}
    own = templates[ceilings[0]]
    finest = own.aligner.levels[0]

    def noise_of(index: int) -> Noise:
        return noise_at_iso(noise, reference, sources[index]).times(1 / matches[index].gain)

    def align(index: int) -> tuple[Motion, Comparison, Tensor]:
        template = templates[ceilings[index]]
        luma, colour = template.guide(sources[index], matches[index].gain)
        return *template.aligner.align(luma, matches[index].motion, noise.plus(noise_of(index))), colour

    peers = [index for index in range(1, len(sources)) if abs(np.log(matches[index].gain)) < np.log(SAME_EXPOSURE)]
    likest = sorted(peers, key=lambda index: -matches[index].likeness)[:NOISE_FRAMES]
    aligned = dict(zip(likest, in_parallel(align, likest, device)))
    comparisons = [comparison for _, comparison, _ in aligned.values()]
    noise = noise_of_burst(reference, noise, finest, own.colour.amax(0), comparisons, floored)
    models = {
        ceiling: TrustModel(each.aligner.levels[0], each.colour, each.texture, len(reference.frame.colours), noise)
        for ceiling, each in templates.items()
    }

    def finish(index: int) -> Layer | None:
        template, model = templates[ceilings[index]], models[ceilings[index]]
        if index == 0:
            motion, trust = Motion(matches[0].motion), torch.ones_like(own.texture)
        else:
            motion, comparison, colour = aligned.pop(index) if index in aligned else align(index)
            colour = template.aligner.warp(colour, motion)
            trust = model.trust(comparison, colour, motion.local, noise.plus(noise_of(index)))
        detail = float((trust * model.detail).sum() / (model.detail.sum() + 1e-20))
        if matches[index].likeness <= ALIKE and trust.mean() <= LEAST_AREA and detail <= LEAST_DETAIL:
            return None
        stored = (trust * (FULL_TRUST * template.headroom)).round_().byte().cpu().numpy()
        flow, weight = motion.flow(finest.blocks, device).cpu().numpy(), noise.typical / noise_of(index).typical
        return Layer(sources[index], matches[index].gain, weight, motion, flow, stored)

    layers = []
    for each in in_parallel(finish, range(len(sources)), device):
        layers.append(each)
        progress.advance("Aligning", len(layers), len(sources))
    return layers, noise


def _ceilings(sources: Sequence[Source], matches: Sequence[Match]) -> list[float]:
    """The level up to which each frame is compared with the reference. Frames of nearly one exposure share it."""
    levels = [source.white / match.gain for source, match in zip(sources, matches)]
    shared, lowest = {}, 0.0
    for level in sorted(levels):
        lowest = level if level > SAME_EXPOSURE * lowest else lowest
        shared[level] = lowest if level < PEER_CEILING * levels[0] else levels[0]
    return [shared[level] for level in levels]
