"""A first look at every frame, before any is aligned: its exposure, its sharpness, and whether it belongs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.imaging.filters import pad, pool
from burstzoom.imaging.noise import Noise
from burstzoom.plan.damage import VOTERS, is_damaged
from burstzoom.plan.motion.coarse import DETAIL_BLOCK, LONGEST_SIDE, Match, Thumbnail, match
from burstzoom.plan.motion.global_motion import GlobalMotion
from burstzoom.plan.source import Source, rough_exposures
from burstzoom.runtime.bands import ROW_MULTIPLE, by_bands, in_batches
from burstzoom.runtime.device import upload
from burstzoom.runtime.workers import in_parallel

IN_FOCUS = 0.015  # the share of the picture by which sharpness is judged
MOST_CANDIDATES = 12  # if so many seem damaged, it is the scene
DIRECT_STOPS = 2.3  # exposures this near share enough tones to be compared
ALIKE = 0.5  # the likeness above which thumbnails show one scene
SAME_EXPOSURE = 1.2  # the ratio of gains that flicker stays within


def make_thumbnail(source: Source, noise: Noise) -> Thumbnail:
    height, width = source.area.height, source.area.width
    side = 2 ** max(0, math.ceil(math.log2(max(height, width) / LONGEST_SIDE)))
    first, planes = min(side, ROW_MULTIPLE), len(source.frame.colours)
    gap = source.frame.colours.shape[-1]  # quads between those with the same colours

    def band(rows: slice) -> list[Tensor]:
        values = source.values(rows)
        luma, peak = values.mean(0), values.amax(0)
        padded, inner = pad(luma, gap, gap, gap, gap), slice(gap, -gap)
        bends = torch.stack(
            [padded[inner, 2 * gap :] + padded[inner, : -2 * gap], padded[2 * gap :, inner] + padded[: -2 * gap, inner]]
        )
        detail = pool(bends.sub_(luma, alpha=2).square_(), DETAIL_BLOCK)
        return [pool(luma, first), pool(peak, first), detail, pool(luma, DETAIL_BLOCK)]

    luma, peak, detail, brightness = by_bands(band, height, width, source.device)
    share = 1 / (planes * side**2)
    detail -= 6 / planes * noise.variance(brightness)
    luma, peak = pool(luma, side // first), pool(peak, side // first) / source.white
    return Thumbnail(luma, peak, side, Noise(noise.shot * share, noise.read * share), detail, brightness)


@dataclass(frozen=True)
class ContactSheet:
    sources: Sequence[Source]
    thumbnails: Sequence[Thumbnail]
    _known: dict[int, dict[int, Match]] = field(default_factory=dict)

    def matches(self, reference: int) -> list[Match]:
        """Every frame against one. Those of a far exposure are reached through the nearest that is known to belong."""
        stops = np.log2(rough_exposures(self.sources))
        distances = abs(stops - stops[reference])
        near = np.flatnonzero(distances <= DIRECT_STOPS).tolist()
        found = dict(zip(near, self.match(reference, near)))
        for index in distances.argsort(kind="stable")[len(near) :].tolist():
            known = [each for each, match in found.items() if match.likeness > ALIKE]
            via = min(known, key=lambda each: abs(stops[each] - stops[index]))
            first, (then,) = found[via], self.match(via, [index])
            found[index] = Match(first.motion.then(then.motion), first.gain * then.gain, then.likeness)
        return [found[index] for index in range(len(stops))]

    def match(self, reference: int, indices: Sequence[int]) -> list[Match]:
        """The gain is measured where that can be done, and taken from Exif where not."""
        source, own = self.sources[reference], self.thumbnails[reference]
        still, ours = GlobalMotion(source.area.height, source.area.width), source.frame.exposure
        known = self._known.setdefault(reference, {reference: Match(still, 1.0, 1.0)})

        def work(batch: Sequence[int]) -> list[Match]:
            exposures = (self.sources[index].frame.exposure for index in batch)
            stated = [theirs / ours if ours and theirs else None for theirs in exposures]
            return match(own, [self.thumbnails[index] for index in batch], still, stated)

        batches = in_batches([index for index in indices if index not in known], own.luma.numel(), source.device)
        for batch, matches in zip(batches, in_parallel(work, batches, source.device)):
            known.update(zip(batch, matches))
        return [known[index] for index in indices]

    def sound_reference(self, gains: Mapping[int, float], sharpness: Sequence[float]) -> int:
        """The first choice among the frames in `gains` that is not damaged, if there is one."""
        left = dict(gains)
        for _ in range(min(len(gains), MOST_CANDIDATES)):
            chosen = choose_reference(left, sharpness)
            stops = {index: abs(round(math.log2(gain / gains[chosen]))) for index, gain in gains.items()}
            nearest = sorted(gains, key=lambda index: (stops[index], abs(index - chosen)))[: VOTERS + 1]
            matches = self.match(chosen, nearest)
            if not is_damaged(self.sources[chosen], [self.thumbnails[index] for index in nearest], matches):
                return chosen
            del left[chosen]
        return choose_reference(gains, sharpness)

    @cached_property
    def typical(self) -> list[Match]:
        """The matches of all frames with one that most of them resemble."""
        count, tried, area = len(self.sources), {}, self.sources[0].area._replace(x=0, y=0)
        # The likely reference comes first, so that its matches are at hand.
        means = torch.stack([each.brightness for each in self.thumbnails]).mean((1, 2)).abs_().add_(1e-9).tolist()
        likely = choose_reference(dict(enumerate(means)), self.sharpness([1] * count, [area] * count))
        for index in dict.fromkeys((likely, count // 2, 0, count - 1, count // 4)):
            tried[index] = self.matches(index)
            if 2 * sum(each.likeness > ALIKE for each in tried[index]) > count:
                return tried[index]
        return max(tried.values(), key=lambda matches: sum(each.likeness > ALIKE for each in matches))

    def sharpness(self, gains: Sequence[float], within: Sequence[Box]) -> list[float]:
        """Each frame's contrast in the most detailed blocks within some quads. Shake in either direction lowers it."""
        device = self.sources[0].device
        exposure = upload(gains, device)[:, None, None, None]
        brightness = torch.stack([each.brightness[None] for each in self.thumbnails]).relu_() / exposure
        contrasts = torch.stack([each.detail for each in self.thumbnails]) / exposure**2 / (brightness + 0.05)

        def highest(contrast: Tensor, box: Box) -> Tensor:
            rows, columns = (
                slice(each.start // DETAIL_BLOCK, -(-each.stop // DETAIL_BLOCK)) for each in (box.rows, box.columns)
            )
            contrast = contrast[:, rows, columns].flatten(1)
            return contrast.topk(min(contrast.shape[1], max(8, round(IN_FOCUS * contrast.shape[1])))).values.mean(1)

        return (torch.stack(list(map(highest, contrasts, within))).clamp_(min=1e-12).prod(1) ** 0.25).tolist()


def choose_reference(gains: Mapping[int, float], sharpness: Sequence[float]) -> int:
    """The sharpest of the frames in `gains`.

    In a bracket it is of the shortest exposure, which has the highlights, unless that is far below the middle one:
    whatever moves comes from the reference alone, and would be noise.
    """
    darkest = float(np.median(np.log2(list(gains.values())))) - DIRECT_STOPS
    shortest = min(gain for gain in gains.values() if math.log2(gain) > darkest)
    return max((index for index in gains if 1 <= gains[index] / shortest < SAME_EXPOSURE), key=sharpness.__getitem__)
