"""From frames to layers: align each to the reference, judge it, and refine the motions against the merged image."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from burstzoom.alignment.aligner import Aligner, Alignment, Motion, step
from burstzoom.alignment.coarse import Match
from burstzoom.alignment.guide import grey_mosaic, halve, mean_colour, smooth
from burstzoom.alignment.lucas_kanade import BLOCK
from burstzoom.alignment.motion import Cells
from burstzoom.alignment.refine import motion_equations
from burstzoom.alignment.trust import Judge
from burstzoom.geometry import Box
from burstzoom.imaging.bands import by_bands, widened
from burstzoom.imaging.filters import blur, pad, pool
from burstzoom.imaging.formation import accumulate, locate
from burstzoom.imaging.noise import Noise
from burstzoom.methods.linear import solve_linear
from burstzoom.pipeline.layers import FULL_TRUST, Layer, Stack
from burstzoom.pipeline.noise_level import noise_at_iso, noise_of_burst
from burstzoom.pipeline.source import Source
from burstzoom.pipeline.survey import SAME_EXPOSURE
from burstzoom.pipeline.workers import in_parallel
from burstzoom.progress import Progress

REFINED_QUADS = 2**17  # a larger area has so many blocks that the first alignment leaves no error to speak of
WITNESSES = 2  # frames from which the noise is measured


class Registered(NamedTuple):
    layer: Layer
    motion: Motion
    agreement: float  # the share of the reference's area or of its detail, whichever is more, that the frame confirms


class _Guide(NamedTuple):
    luma: Tensor
    colour: Tensor


def register(
    sources: Sequence[Source], matches: Sequence[Match], area: Box, noise: Noise, floored: bool, progress: Progress
) -> tuple[list[Registered], Noise]:
    """The first source is the reference, and `noise` a first estimate of its noise. Returns a better one too."""
    reference, device = sources[0], sources[0].device
    smoothed, colour, texture = _reference_guide(reference, area)
    planes = len(reference.frame.colours)
    aligner = Aligner(smoothed, Cells(area.x, area.y, 1, area.height, area.width), planes)
    finest = aligner.levels[0]

    def own_noise(index: int) -> Noise:
        return noise_at_iso(noise, reference, sources[index]).times(1 / matches[index].gain)

    def align(index: int) -> tuple[Alignment, Tensor]:
        guide = _guide(sources[index], matches[index].gain, reference.white)
        return aligner.align(guide.luma, matches[index].motion, noise.plus(own_noise(index))), guide.colour

    peers = [index for index in range(1, len(sources)) if abs(np.log(matches[index].gain)) < np.log(SAME_EXPOSURE)]
    witnesses = sorted(peers, key=lambda index: -matches[index].likeness)[:WITNESSES]
    aligned = dict(zip(witnesses, in_parallel(align, witnesses, device)))
    comparisons = [alignment.comparison for alignment, _ in aligned.values()]
    noise = noise_of_burst(reference, noise, finest, colour.amax(0), comparisons, floored)
    judge = Judge(finest.image, colour, texture, finest.noise_share, planes, noise)

    def finish(index: int) -> Registered:
        if index == 0:
            motion, trust = Motion(matches[0].motion), torch.ones_like(texture)
        else:
            (motion, comparison), theirs = aligned.pop(index, None) or align(index)
            trust = judge.trust(comparison, aligner.warp(theirs, motion), noise.plus(own_noise(index)))
        flow = motion.flow(finest.blocks, device).cpu().numpy()
        weight = noise.typical / own_noise(index).typical
        layer = Layer(
            sources[index], matches[index].gain, weight, flow, (trust * FULL_TRUST).round().byte().cpu().numpy()
        )
        detail = (trust * judge.luma_slack).sum() / (judge.luma_slack.sum() + 1e-20)
        return Registered(layer, motion, max(float(trust.mean()), float(detail)))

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
    blocks = Cells(area.x, area.y, 1, area.height, area.width).coarser(BLOCK)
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


def _guide(source: Source, gain: float, ceiling: float) -> _Guide:
    """Of a whole frame, clipped where the reference would be."""
    height, width = source.area.height, source.area.width

    def band(rows: slice) -> list[Tensor]:
        wide, inner = widened(rows, 2, height)
        values, colours = source.values(wide, gain=gain).clamp_(max=ceiling), source.colours(wide)
        colour = mean_colour(values, colours)[:, inner.start // 2 : (inner.stop + 1) // 2]
        return [halve(smooth(grey_mosaic(values, colours)))[inner], colour]

    return _Guide(*by_bands(band, height, width, source.device))


def _reference_guide(source: Source, area: Box) -> list[Tensor]:
    """Of the area: its smoothed mosaic, its colour, and the variance between neighbouring samples of one colour."""
    gap = source.frame.colours.shape[-1]

    def band(rows: slice) -> list[Tensor]:
        wide, inner = widened(rows, 4, area.height)
        cut = slice(area.y + wide.start, area.y + wide.stop), area.columns
        values, colours = source.values(*cut).clamp_(max=source.white), source.colours(*cut)
        padded, middle = pad(values, gap, gap, gap, gap), slice(gap, -gap)
        sides = (
            padded[:, : -2 * gap, middle]
            + padded[:, 2 * gap :, middle]
            + padded[:, middle, : -2 * gap]
            + padded[:, middle, 2 * gap :]
        )
        texture = pool(sides.sub_(values, alpha=4).square_().mean(0), 2) / 20
        if gap == 1 and len(values) == 4:  # stripes two pixels apart show only between a quad's diagonal sites
            texture += pool(blur(values[1] - values[2]).square_(), 2)
        halved = slice(inner.start // 2, (inner.stop + 1) // 2)
        smoothed = smooth(grey_mosaic(values, colours))[2 * inner.start : 2 * inner.stop]
        return [smoothed, mean_colour(values, colours)[:, halved], texture[halved]]

    return by_bands(band, area.height, area.width, source.device)
