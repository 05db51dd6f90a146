"""Frames of several exposures.

Exposures far apart share few tones, and those are noise in the shorter one. So the frames form two *ladders*, of ever
longer and of ever shorter exposures than the reference's, and a *rung* that is far from the reference is compared
with one between them.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.imaging.filters import blur, dilate, pool
from burstzoom.imaging.formation import PEER_CEILING
from burstzoom.imaging.noise import Noise, NoiseMap
from burstzoom.plan.guide import Template, texture
from burstzoom.plan.layers import FULL_TRUST, Layer
from burstzoom.plan.motion.aligner import Motion
from burstzoom.plan.selection import SAME_EXPOSURE
from burstzoom.plan.source import Source
from burstzoom.runtime.bands import by_bands, widened

FADE_FROM = 0.92  # of the clip level
BLACK_ERROR = 0.4  # of the read noise, by which cutting it off at black lifts a frame. A gain magnifies that
ALIASING = 0.15  # of the variance between neighbouring samples, what counts as noise that no exposure lessens
NOISE_MARGIN = 2.5  # times the noise, what that variance seldom passes where all is plain
SURE, UNSURE = 0.9, 0.3  # the trust at which a cleaner frame counts in full, and at which no more than the template


def ladders(ceilings: Sequence[float]) -> tuple[list[int], list[list[int]], list[list[int]]]:
    """The frames that clip about where the first does, and the rungs of longer and of shorter exposures."""
    peers: list[int] = []
    longer: list[list[int]] = []
    shorter: list[list[int]] = []
    distances = [max(each / ceilings[0], ceilings[0] / each) for each in ceilings]
    for index in sorted(range(len(ceilings)), key=distances.__getitem__):
        ladder = longer if ceilings[index] < ceilings[0] else shorter
        if distances[index] * PEER_CEILING < 1:
            peers.append(index)
        elif ladder and distances[index] < SAME_EXPOSURE * distances[ladder[-1][0]]:
            ladder[-1].append(index)
        else:
            ladder.append([index])
    return sorted(peers), longer, shorter


def climb(template: Template, noise: Noise, layer: Layer, ceiling: float) -> tuple[Template, Noise]:
    """The template for the rung after `layer`'s, and its noise."""
    trust = layer.trust / FULL_TRUST
    # What the template blew out, and the layer cannot vouch for, may be anything.
    unknown = (template.colour.amax(0) > FADE_FROM * template.ceiling) * ceiling**2 * (ceiling > template.ceiling)
    kept = (1 - trust).square()
    terms = kept * noise.shot + trust * layer.noise.shot, kept * (noise.read + unknown) + trust * layer.noise.read
    return template.renewed(layer, ceiling), NoiseMap._make(terms)


def peaks(source: Source) -> Tensor:
    """The brightest sample of each 2×2 quads: (1, h / 2, w / 2)."""

    def band(rows: slice) -> list[Tensor]:
        return [F.max_pool2d(source.values(rows).amax(0, keepdim=True), 2, ceil_mode=True)]

    return by_bands(band, source.area.height, source.area.width, source.device)[0]


def headroom(peak: Tensor, level: float, motion: Motion, template: Template) -> Tensor:
    """Falls from 1 to 0 wherever a sample nears `level`. Dropping clipped samples alone would bias the rest."""
    near = ((peak / level - FADE_FROM) / (1 - FADE_FROM)).clamp_(0, 1)
    return (1 - 2 * template.aligner.warp(near[None], [motion])[0, 0]).relu_()


def caution(trust: Tensor, advantage: Tensor) -> Tensor:
    """A factor on the weight of a frame that has `advantage` times less noise than its template.

    Even slight trust would let it outweigh the reference, ghosts and all.
    """
    return advantage.clamp(min=1) ** ((trust - SURE) / (SURE - UNSURE)).clamp_(-1, 0)


def evenness(layer: Layer, own: Template, noise: Noise) -> Tensor:
    """A factor on the weight of a frame that is cleaner than the reference, whose template and noise are given.

    In strong detail the mosaic's aliasing outweighs the noise, and all frames are needed alike to cancel it.
    """
    source, brightness = layer.source, pool(own.aligner.levels[0].image, 2)
    gap, height = source.frame.colours.shape[-1], source.area.height

    def band(rows: slice) -> list[Tensor]:
        wide, inner = widened(rows, 4, height)
        return [texture(source.values(wide, gain=layer.gain), gap)[None, inner.start // 2 : (inner.stop + 1) // 2]]

    seen = own.aligner.warp(by_bands(band, height, source.area.width, source.device)[0][None], [layer.motion])[0, 0]
    ours, theirs = noise.variance(brightness), layer.noise.variance(brightness)
    detail = torch.maximum(blur(seen) - NOISE_MARGIN * theirs, blur(own.texture) - NOISE_MARGIN * ours)
    aliasing = ALIASING * dilate(detail.relu_())
    aliasing *= aliasing / (aliasing + ours)  # a reference that is lost in noise could cancel none of it
    return ((1 + aliasing / ours) / (1 + aliasing / theirs)).clamp_(max=1)


def cover(layers: Iterable[Layer | None]) -> Tensor:
    """How far any of the layers is both trusted and unclipped."""
    shares = (each.trust * (2 / FULL_TRUST) * each.fade for each in layers if each and each.fade is not None)
    return reduce(torch.maximum, shares, torch.zeros(())).clamp(max=1)
