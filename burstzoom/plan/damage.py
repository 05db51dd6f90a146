"""Whether a frame is unfit to be the reference. Trust drops damage from any other frame, but the reference is believed.

Something that moves makes every frame differ from the rest, by about as much. Damage makes only one differ, or leaves
samples that no lens could have drawn. The thresholds were set on the damaged bursts of the tests.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, dilate, pool
from burstzoom.imaging.warp import lattice, nearest, sample
from burstzoom.plan.motion.coarse import DETAIL_BLOCK, Match, Thumbnail
from burstzoom.plan.motion.global_motion import Cells
from burstzoom.plan.source import Source
from burstzoom.runtime.device import upload

VOTERS = 4
LEAST_CELL = 4  # quads. In smaller cells, a sharp frame would differ from blurred ones
SLIGHT, PLAIN, GROSS = 0.025, 0.08, 0.25  # of the brightness: differences worth a look, along a line, and anywhere
LEAST_AREA, LEAST_LINE = 0.002, 0.4  # the shares of the picture, or of one row or column, that count as damage
RUN = 24  # quads of a line that are tested for being light
MOST_CORRELATION = 0.15  # between neighbouring samples of junk
LEAST_SWING = 0.15  # of white: their median deviation, which is 0.25 for random counts
MOST_SUSPECTS = 256


class _View(NamedTuple):
    """A frame on the cells of the candidate, and at its exposure."""

    luma: Tensor
    variance: Tensor
    gain: float
    clipped: Tensor
    inside: Tensor


def is_damaged(source: Source, thumbnails: Sequence[Thumbnail], matches: Sequence[Match]) -> bool:
    """The first thumbnail is the source's, the others are of the voters, and all are matched with the first."""
    own, side = thumbnails[0], max(LEAST_CELL, thumbnails[0].side)
    views = [_view(*each, side) for each in zip(thumbnails, matches)]
    suspects = _squares(source, own.detail.sum(0), DETAIL_BLOCK)  # damage is detailed, even where no voter reaches
    if len(views) > 1:
        unusual = torch.stack([_excess(views[0], each, torch.minimum) for each in views[1:]]).median(0).values
        disputed = _squares(source, unusual - SLIGHT, side)
        if _is_outvoted(views) or _is_filled(disputed, source):
            return True
        suspects = torch.cat([suspects, disputed])
    return _is_unnatural(suspects, own)


def _view(thumbnail: Thumbnail, match: Match, side: int) -> _View:
    (height, width), device, factor = thumbnail.luma.shape, thumbnail.luma.device, side // thumbnail.side
    flow = match.motion.flow(Cells(0, 0, thumbnail.side, height, width), device) / thumbnail.side
    at = flow + lattice(height, width, device)
    luma, peak = sample(torch.stack([thumbnail.luma / match.gain, thumbnail.peak])[None], at[None])[0]
    luma, clipped, inside = pool(torch.stack([luma, (peak > 0.6).float(), nearest(at, height, width)[2][0]]), factor)
    variance = thumbnail.noise.times(1 / match.gain).variance(luma) / factor**2
    return _View(luma, variance, match.gain, dilate(clipped) > 0, inside > 0.99)


def _excess(first: _View, second: _View, choose: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The difference that noise and the chosen one's contrast do not explain, as a share of the brightness."""
    shorter, longer = sorted((first, second), key=lambda view: view.gain)
    difference = shorter.luma - longer.luma
    if longer.gain > 1.05 * shorter.gain:  # where it clips, it gives only a lower bound
        difference = difference.where(~longer.clipped, difference.clamp(max=0))
    contrast = choose(*(dilate(each.luma) + dilate(-each.luma) for each in (first, second)))
    explained = 0.3 * contrast + 4 * (first.variance + second.variance).sqrt()
    return (difference.abs() - explained) / (first.luma.maximum(second.luma).abs() + 1e-6)


def _is_outvoted(views: Sequence[_View]) -> bool:
    """Whether the first loses far more than the rest do, where some agree. All are blurred, as some may be anyway."""
    views = [view._replace(luma=blur(view.luma, 2)) for view in views]
    thresholds = upload([PLAIN, GROSS], views[0].luma.device)[:, None, None]
    against, cast = views[0].luma.new_zeros(2, len(views), 2, *views[0].luma.shape)
    for first, second in combinations(range(len(views)), 2):
        seen = views[first].inside & views[second].inside
        pair = slice(first, second + 1, second - first)
        against[pair] += seen & (_excess(views[first], views[second], torch.maximum) > thresholds)
        cast[pair] += seen
    disputed = 2 * against > cast
    plain, gross = (disputed & ((cast > 0) & ~disputed).any(0)).float().unbind(1)
    areas, lines = gross.mean((1, 2)), plain.mean(1).amax(1).maximum(plain.mean(2).amax(1))
    usual_area, usual_line = (each[1:].quantile(0.5, interpolation="higher") for each in (areas, lines))
    return bool((areas[0] > (3 * usual_area).clamp(LEAST_AREA)) | (lines[0] > (1.5 * usual_line).clamp(LEAST_LINE)))


def _squares(source: Source, scores: Tensor, side: int) -> Tensor:
    """The samples around the cells, of `side` quads, that score highest above 0: (n, P, RUN, RUN)."""
    best, places = scores.flatten().topk(min(MOST_SUSPECTS, scores.numel()))
    places, run = places[best > 0], min(RUN, min(source.area[2:]) - 1)
    corners = torch.stack([places % scores.shape[1], places // scores.shape[1]], 1) * side + (side - run) // 2
    limits = upload(source.area[2:], corners.device, None) - run
    return source.squares(corners.clamp(min=0).minimum(limits).float(), run, 1)


def _is_filled(squares: Tensor, source: Source) -> bool:
    """With a line of zeros, or with one value all over."""
    highest = squares.amax((2, 3))
    constant = (highest == squares.amin((2, 3))).all(1) & (highest.amax(1) < 0.9 * source.white)
    zeros = torch.cat([squares.amax(2), squares.amax(3)]) <= 0
    return bool(constant.any() | (zeros.sum(1) > 1).any())


def _is_unnatural(squares: Tensor, thumbnail: Thumbnail) -> bool:
    """Whether a line of the sensor is junk, whose samples tell nothing of the next, or zeros between lit lines."""
    quads = squares[:, :4].unflatten(1, (2, 2))
    lines = torch.cat([quads.permute(0, 1, 3, 4, 2), quads.permute(0, 2, 4, 3, 1)])  # (n, 2, lines, quads, 2)
    level = lines.mean(3, keepdim=True)
    noise = 4 * thumbnail.side * (squares.shape[1] * thumbnail.noise.variance(level)).sqrt()
    lit, zeros = (lines.median(3, keepdim=True).values > noise).flatten(3).all(3), lines.amax((3, 4)) <= 0
    wild = (lines - level).abs().median(3, keepdim=True).values > noise.clamp(min=LEAST_SWING)
    scaled = ((lines - level) / ((lines - level).square().mean(3, keepdim=True) + 1e-18).sqrt()).flatten(3)
    correlation = torch.stack([(scaled[..., lag:] * scaled[..., :-lag]).mean(3).abs() for lag in (1, 2)]).amax(0)
    clipped = (lines > 0.995 * lines.amax(3, keepdim=True)).sum((3, 4)) > 4  # glitter is wild too, but it clips
    junk = wild.flatten(3).all(3) & (correlation < MOST_CORRELATION) & ~clipped
    return bool(junk.any() | (zeros[..., 1:-1] & lit[..., :-2] & lit[..., 2:]).any())
