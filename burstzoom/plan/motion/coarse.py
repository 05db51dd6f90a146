"""A first motion, exposure and likeness for a frame, from thumbnails. It needs no starting guess."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, dilate, halve, smooth
from burstzoom.imaging.noise import Noise, stack_noises
from burstzoom.imaging.warp import lattice, sample
from burstzoom.plan.motion.global_motion import Cells, GlobalMotion, global_flows
from burstzoom.plan.motion.lucas_kanade import Comparison, Level, compare, fit_global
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


def match(
    reference: Thumbnail, frames: Sequence[Thumbnail], still: GlobalMotion, stated: Sequence[float | None]
) -> list[Match]:
    """A gain that Exif has `stated` stands unless the frames share enough usable tones to tell otherwise."""
    lumas, peaks = torch.stack([each.luma for each in frames]), torch.stack([each.peak for each in frames])
    smoothed, images, device = smooth(reference.luma), halve(smooth(lumas)), lumas.device
    cells = Cells(0, 0, 2 * reference.side, *images.shape[1:])
    noises = stack_noises([each.noise for each in frames], device)
    guesses = np.array([each or 0.0 for each in stated])
    guesses = guesses if guesses.all() else np.where(guesses, guesses, _gains_by_rank(reference, lumas, peaks))

    def exposed_alike(gains: np.ndarray) -> tuple[Level, Tensor]:
        alike = images / upload(gains, device)[:, None, None]
        top = alike.amax((1, 2), keepdim=True).minimum(smoothed.max())  # the longer exposure shows nothing above this
        return Level(cells, smoothed.minimum(top), 0.1), alike.minimum(top)

    def measured(motions: Sequence[GlobalMotion], spread: float) -> np.ndarray:
        low, middle, high = _ratios(reference, lumas, peaks, noises, motions)
        return np.where(high < spread * low, middle, guesses)

    (level, alike), lift = exposed_alike(guesses), upload(guesses.clip(min=1), device)[:, None, None]
    motions = _correlate(_detail(level.image * lift), _detail(alike * lift), cells, still)
    gains = measured(motions, ROUGH_GAIN_SPREAD)
    level, alike = exposed_alike(gains)
    theirs = stack_noises([each.noise.times(1 / gain) for each, gain in zip(frames, gains)], device)
    noise = reference.noise.plus(theirs)
    for _ in range(4):
        motions = fit_global(compare(level, alike, motions, None, noise).equations, level.blocks, motions)

    gains = measured(motions, GAIN_SPREAD)
    gains = np.where(abs(gains / guesses - 1) < 0.004, guesses, gains)
    likeness = _likeness(level, compare(level, alike, motions, None, noise), noise)
    return list(map(Match, motions, gains.tolist(), likeness.tolist()))


def _likeness(level: Level, found: Comparison, noise: Noise) -> Tensor:
    ours, theirs = _detail(torch.stack([level.image, level.image - found.residual])) * found.inside
    unseen = noise.variance(level.image) * 0.1 / (4 * level.image.clamp(min=0) + 0.004) * found.inside
    shared, each = torch.stack([ours * theirs, (ours.square() + theirs.square()) / 2]).add_(unseen, alpha=2).sum((2, 3))
    return (shared + 2e-12) / (each + 2e-12) * (found.inside.mean((1, 2)) > 0.1)


def _detail(luma: Tensor) -> Tensor:
    tone = (luma.clamp(min=0) + 0.001).sqrt()
    return tone - blur(tone, 8)


def _correlate(references: Tensor, frames: Tensor, cells: Cells, still: GlobalMotion) -> list[GlobalMotion]:
    """Phase correlation at each of a few rolls. Of equal peaks, as on a fence, the smallest motion wins."""
    (height, width), device = frames.shape[1:], frames.device
    turns = [
        still.plus(still.radius * np.array([0, 0, math.sin(a), math.cos(a) - 1, 0, 0, 0, 0]))
        for a in np.radians(ROLLS_DEG)
    ]
    at = lattice(height, width, device) + global_flows(turns, cells, device).movedim(0, 1) / cells.side
    turned = sample(frames.expand(len(turns), -1, -1, -1), at, outside="zeros").movedim(0, 1)
    size, each_frame = (height + height // 2, width + width // 2), (1, 2, 3)
    cross = torch.fft.rfft2(turned, size) * torch.fft.rfft2(references[:, None], size).conj()
    strength = cross.abs()
    peaks = torch.fft.irfft2(cross / (strength + 0.3 * strength.mean(each_frame, keepdim=True) + 1e-20), size)
    dy, dx = (np.fft.fftfreq(side, 1 / side) for side in size)
    costs = 1 + np.hypot(dy[:, None], dx) / max(height, width) + 0.02 * np.abs(ROLLS_DEG)[:, None, None]
    peaks = (peaks + 2 * peaks.std(each_frame, keepdim=True) + 1e-20) / upload(costs, device)

    def motion(peak: int) -> GlobalMotion:
        turn, row, column = np.unravel_index(peak, costs.shape)
        shift = complex(dx[column], dy[row]) * cells.side * np.exp(1j * math.radians(ROLLS_DEG[turn]))
        return turns[turn].plus(np.array([shift.real, shift.imag] + [0] * 6))

    return [motion(peak) for peak in peaks.flatten(1).argmax(1).tolist()]


def _ratios(
    reference: Thumbnail, lumas: Tensor, peaks: Tensor, noise: Noise, motions: Sequence[GlobalMotion]
) -> np.ndarray:
    """Three quantiles of the ratio of the tones that neither frame clips or loses in noise: (3, N). NaN if too few."""
    (height, width), device = reference.luma.shape, lumas.device
    flow = global_flows(motions, Cells(0, 0, reference.side, height, width), device).movedim(0, 1) / reference.side
    both = torch.stack([blur(lumas, 3), 1 - dilate(dilate(peaks))], 1)
    theirs, headroom = sample(both, flow + lattice(height, width, device), outside="zeros").unbind(1)
    ours = blur(reference.luma, 3)
    usable = (headroom > 0.15) & (dilate(dilate(reference.peak)) < 0.85)
    usable &= (ours > 3 * reference.noise.variance(ours).sqrt()) & (theirs > 3 * noise.variance(theirs).sqrt())
    ratios, order = (theirs / ours).where(usable, torch.inf).flatten(1).sort()
    # A black level that is off matters less in bright tones.
    weights = (theirs * ours * usable).flatten(1).gather(1, order).sqrt_().cumsum(1)
    found = ratios.gather(1, torch.searchsorted(weights, weights[:, -1:] * upload([0.3, 0.5, 0.7], device)))
    return found.T.where(usable.sum((1, 2)) >= max(16, 0.01 * height * width), torch.nan).cpu().numpy().astype(float)


def _gains_by_rank(reference: Thumbnail, lumas: Tensor, peaks: Tensor) -> np.ndarray:
    """A guess that needs no motion: the ratio of the tones that neither clips. It is 1 if it is near that."""
    counts = (peaks < 0.85).sum((1, 2)).minimum((reference.peak < 0.85).sum())
    darkest = torch.arange(reference.luma.numel(), device=lumas.device) < counts[:, None]
    sums = [(each.flatten(-2).sort().values * darkest).sum(1) for each in (reference.luma, lumas)]
    pairs = torch.stack(sums, 1).tolist()
    return np.array([theirs / ours if 0 < 2 * min(ours, theirs) < max(ours, theirs) else 1 for ours, theirs in pairs])
