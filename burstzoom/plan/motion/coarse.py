"""A first motion, exposure and likeness for a frame, from thumbnails. It needs no starting guess."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, dilate, halve, smooth
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.warp import lattice, sample
from burstzoom.plan.motion.global_motion import Cells, GlobalMotion
from burstzoom.plan.motion.lucas_kanade import Level, compare, fit_global
from burstzoom.runtime.device import upload

ROLLS_DEG = (0, -2.5, 2.5, -5, 5, -7.5, 7.5)
GAIN_SPREAD, ROUGH_GAIN_SPREAD = 1.08, 1.5  # how far tones may disagree on a gain: aligned, and to the nearest cell
LONGEST_SIDE = 320  # of a thumbnail
DETAIL_BLOCK = 8  # quads


class Thumbnail(NamedTuple):
    luma: Tensor  # (h, w)
    peak: Tensor  # (h, w): the brightest plane, as a share of the clip level
    side: int  # quads to a pixel
    noise: Noise  # of a pixel
    detail: Tensor  # (2, blocks down, blocks across): fine contrast along x and y, net of noise
    brightness: Tensor  # of the same blocks


class Match(NamedTuple):
    motion: GlobalMotion
    gain: float  # the frame's exposure over the reference's
    likeness: float  # the correlation of their detail; 1 if the reference has none


def match(reference: Thumbnail, frame: Thumbnail, still: GlobalMotion, stated_gain: float | None) -> Match:
    """`stated_gain`, from Exif, stands unless the frames share enough usable tones to tell otherwise."""
    smoothed, image = smooth(reference.luma), halve(smooth(frame.luma))
    cells, stated_gain = Cells(0, 0, 2 * reference.side, *image.shape), stated_gain or _gain_by_rank(reference, frame)

    def exposed_alike(gain: float) -> tuple[Level, Tensor]:
        top = torch.minimum(smoothed.max(), image.max() / gain)  # the longer exposure shows nothing above this
        return Level(cells, smoothed.clamp(max=top), 0.1), (image / gain).clamp(max=top)

    level, alike = exposed_alike(stated_gain)
    lift = max(1, stated_gain)
    motion = _correlate(_detail(level.image * lift), _detail(alike * lift), cells, still)
    gain = _gain(reference, frame, motion, ROUGH_GAIN_SPREAD) or stated_gain
    level, image = exposed_alike(gain)
    noise = reference.noise.plus(frame.noise.times(1 / gain))
    for _ in range(4):
        motion = fit_global(compare(level, image, motion, None, noise).equations, level.blocks, motion)

    found = compare(level, image, motion, None, noise)
    ours, theirs = (_detail(each) * found.inside for each in (level.image, level.image - found.residual))
    unseen = (noise.variance(level.image) * 0.1 / (4 * level.image.clamp(min=0) + 0.004) * found.inside).sum() + 1e-12
    likeness = ((ours * theirs).sum() + 2 * unseen) / (0.5 * (ours.square() + theirs.square()).sum() + 2 * unseen)
    gain = _gain(reference, frame, motion, GAIN_SPREAD) or stated_gain
    gain = stated_gain if abs(gain / stated_gain - 1) < 0.004 else gain
    return Match(motion, gain, float(likeness) if found.inside.mean() > 0.1 else 0)


def _detail(luma: Tensor) -> Tensor:
    tone = (luma.clamp(min=0) + 0.001).sqrt()
    return tone - blur(tone, 8)


def _correlate(reference: Tensor, frame: Tensor, cells: Cells, still: GlobalMotion) -> GlobalMotion:
    """Phase correlation at each of a few rolls. Of equal peaks, as on a fence, the smallest motion wins."""
    height, width = reference.shape
    device = reference.device
    turns = [
        still.plus(still.radius * np.array([0, 0, math.sin(a), math.cos(a) - 1, 0, 0, 0, 0]))
        for a in np.radians(ROLLS_DEG)
    ]
    at = lattice(height, width, device) + torch.stack([turn.flow(cells, device) for turn in turns]) / cells.side
    turned = sample(frame.expand(len(turns), 1, -1, -1), at, outside="zeros")[:, 0]
    size = (height + height // 2, width + width // 2)
    cross = torch.fft.rfft2(turned, size) * torch.fft.rfft2(reference, size).conj()
    peaks = torch.fft.irfft2(cross / (cross.abs() + 0.3 * cross.abs().mean() + 1e-20), size)
    dy, dx = (torch.fft.fftfreq(side, 1 / side, device=device) for side in size)
    reach = (dy[:, None].square() + dx.square()).sqrt() / max(height, width)
    rolls = upload(ROLLS_DEG, peaks.device).abs()[:, None, None]
    peaks = (peaks + 2 * peaks.std() + 1e-20) / (1 + reach + 0.02 * rolls)
    turn, row, column = np.unravel_index(int(peaks.argmax()), peaks.shape)
    down, across = (float(np.fft.fftfreq(side, 1 / side)[at]) for side, at in zip(size, (row, column)))
    x, y, angle = across * cells.side, down * cells.side, math.radians(ROLLS_DEG[turn])
    shift = [x * math.cos(angle) - y * math.sin(angle), x * math.sin(angle) + y * math.cos(angle)]
    return turns[turn].plus(np.array(shift + [0] * 6))


def _gain(reference: Thumbnail, frame: Thumbnail, motion: GlobalMotion, spread: float) -> float | None:
    """The median ratio of the tones that neither frame clips or loses in noise, if most of them agree on it."""
    height, width = reference.luma.shape
    flow = motion.flow(Cells(0, 0, reference.side, height, width), reference.luma.device) / reference.side
    both = torch.stack([blur(frame.luma, 3), 1 - dilate(dilate(frame.peak))])
    theirs, headroom = sample(both[None], (flow + lattice(height, width, flow.device))[None], outside="zeros")[0]
    ours = blur(reference.luma, 3)
    usable = (headroom > 0.15) & (dilate(dilate(reference.peak)) < 0.85)
    usable &= (ours > 3 * reference.noise.variance(ours).sqrt()) & (theirs > 3 * frame.noise.variance(theirs).sqrt())
    if usable.sum() < max(16, 0.01 * usable.numel()):
        return None
    theirs, ours = torch.stack([theirs, ours])[:, usable]
    ratios, order = (theirs / ours).sort()
    weights = (theirs * ours)[order].sqrt().cumsum(0)  # a black level that is off matters less up here
    low, middle, high = ratios[
        torch.searchsorted(weights, weights[-1] * upload([0.3, 0.5, 0.7], weights.device))
    ].tolist()
    return middle if high < spread * low else None


def _gain_by_rank(reference: Thumbnail, frame: Thumbnail) -> float:
    """A guess that needs no motion: the ratio of the tones that neither clips. It is 1 if it is near that."""
    count = min(int((each.peak < 0.85).sum()) for each in (reference, frame))
    ours, theirs = (float(each.luma.flatten().sort().values[:count].sum()) for each in (reference, frame))
    return theirs / ours if 0 < 2 * min(ours, theirs) < max(ours, theirs) else 1.0
