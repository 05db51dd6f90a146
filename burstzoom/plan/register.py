"""From frames to layers: align each to the reference, measure the noise, and find how far each can be trusted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.core.progress import Progress
from burstzoom.imaging.filters import dilate, pool
from burstzoom.imaging.formation import PEER_CEILING
from burstzoom.imaging.noise import Noise, stack_noises
from burstzoom.plan.bracket import BLACK_ERROR, caution, climb, cover, evenness, headroom, ladders, peaks
from burstzoom.plan.guide import Template
from burstzoom.plan.layers import FULL_TRUST, Layer
from burstzoom.plan.motion.aligner import Motion, parts
from burstzoom.plan.motion.coarse import Match
from burstzoom.plan.motion.lucas_kanade import Comparison
from burstzoom.plan.noise_level import noise_at_iso, noise_of_burst
from burstzoom.plan.selection import ALIKE, DIRECT_STOPS, SAME_EXPOSURE
from burstzoom.plan.source import Source
from burstzoom.plan.trust import TrustModel
from burstzoom.runtime.bands import in_batches
from burstzoom.runtime.workers import in_parallel

LEAST_AREA, LEAST_DETAIL = 0.25, 0.05  # shares of the reference, of which a frame of its scene confirms one
NOISE_FRAMES = 2  # frames from which the noise is measured

Batch = tuple[int, ...]  # frames that are taken together
_Aligned = tuple[list[Motion], Comparison, Tensor]  # the last is their colour, on the reference


def register(
    sources: Sequence[Source], matches: Sequence[Match], area: Box, noise: Noise, floored: bool, progress: Progress
) -> tuple[list[Layer | None], Noise]:
    """The first source is the reference, and `noise` a first estimate of its noise. Returns a better one too.

    A frame of another scene gets no layer.
    """
    burst = _Registration(sources, matches, area, noise, progress)
    burst.measure_noise(floored)
    burst.add(burst.peers, burst.own, TrustModel(burst.own, burst.noise))
    if burst.is_bracket:
        burst.add_ladder(burst.longer)
        burst.add_ladder(burst.shorter)
        burst.keep_uncovered()
        burst.even_out()
    return [burst.layers.get(index) for index in range(len(sources))], burst.noise


class _Registration:
    def __init__(
        self, sources: Sequence[Source], matches: Sequence[Match], area: Box, noise: Noise, progress: Progress
    ) -> None:
        self.sources, self.matches, self.noise, self.progress = sources, matches, noise, progress
        self.device = sources[0].device
        self.ceilings = [source.white / match.gain for source, match in zip(sources, matches)]
        self.peers, self.longer, self.shorter = ladders(self.ceilings)
        self.is_bracket = bool(self.longer or self.shorter)
        self.own = Template.of(sources[0], area, self.ceilings[0])
        self.layers: dict[int, Layer | None] = {}
        self._aligned: dict[Batch, _Aligned] = {}

    def measure_noise(self, floored: bool) -> None:
        equals = [index for index in self.peers[1:] if abs(np.log(self.matches[index].gain)) < np.log(SAME_EXPOSURE)]
        likest, own = sorted(equals, key=lambda index: -self.matches[index].likeness)[:NOISE_FRAMES], self.own
        batches = self._batches(likest)
        self._aligned = dict(zip(batches, in_parallel(partial(self._align, own, self.noise), batches, self.device)))
        comparisons, peak = [comparison for _, comparison, _ in self._aligned.values()], own.colour.amax(0)
        self.noise = noise_of_burst(self.sources[0], self.noise, own.aligner.levels[0], peak, comparisons, floored)

    def add(self, rung: list[int], template: Template, model: TrustModel, blown: Tensor | None = None) -> list[Layer]:
        """`blown` is what only a shorter exposure can still show."""
        batches: list[Batch] = [(0,), *self._aligned] if 0 in rung else []
        batches += self._batches([index for index in rung if not any(index in each for each in batches)])
        work = partial(self._layers, template, model, blown)
        for batch, layers in zip(batches, in_parallel(work, batches, self.device)):
            self.layers.update(zip(batch, layers))
            self.progress.advance("Aligning", len(self.layers), len(self.sources))
        return [layer for index in rung if (layer := self.layers[index])]

    def add_ladder(self, ladder: list[list[int]]) -> None:
        """The template is redrawn only when it must be, since each step adds its own error and hides slow movement."""
        template, noise, base, last = self.own, self.noise, None, None
        for rung in ladder:
            lowest, blown = min(self.ceilings[index] for index in rung), None
            if abs(np.log2(lowest / (base.ceiling if base else self.own.ceiling))) > DIRECT_STOPS:
                base = last
            ceiling = min(lowest, base.ceiling if base else self.own.ceiling)
            if ceiling != template.ceiling and base:
                template, noise = climb(template, noise, base, ceiling)
            elif ceiling != template.ceiling:
                template = Template.of(self.sources[0], template.area, ceiling)
            if lowest > self.own.ceiling:
                blown = 1 - cover(self.layers.values())
            layers = self.add(rung, template, TrustModel(template, noise, BLACK_ERROR), blown)
            last = max(layers, key=lambda layer: float(layer.trust.sum()), default=last)

    def keep_uncovered(self) -> None:
        """The reference fades out only where other frames take its place."""
        reference = self.layers.pop(0)
        assert reference and reference.fade is not None
        self.layers[0] = replace(reference, fade=reference.fade.maximum(1 - cover(self.layers.values())))

    def even_out(self) -> None:
        def evened(layer: Layer | None) -> Layer | None:
            if layer and layer.fade is not None and layer.weight > SAME_EXPOSURE:
                return replace(layer, fade=layer.fade * evenness(layer, self.own, self.noise))
            return layer

        self.layers = dict(zip(self.layers, in_parallel(evened, self.layers.values(), self.device)))

    def _noise_of(self, index: int) -> Noise:
        return noise_at_iso(self.noise, self.sources[0], self.sources[index]).times(1 / self.matches[index].gain)

    def _batches(self, indices: Sequence[int]) -> list[Batch]:
        return in_batches(indices, self.sources[0].area.width * self.sources[0].area.height, self.device)

    def _align(self, template: Template, noise: Noise, batch: Batch) -> _Aligned:
        guides = (template.guide(self.sources[index], self.matches[index].gain) for index in batch)
        lumas, colours = map(torch.stack, zip(*guides))
        noise = noise.plus(stack_noises([self._noise_of(index) for index in batch], self.device))
        wholes = [self.matches[index].motion for index in batch]
        black_error = BLACK_ERROR * (batch[0] not in self.peers)
        motions, comparison = template.aligner.align(lumas, wholes, noise, black_error)
        return motions, comparison, template.aligner.warp(colours, motions).movedim(0, 1)

    def _layers(self, template: Template, model: TrustModel, blown: Tensor | None, batch: Batch) -> list[Layer | None]:
        noises = [self._noise_of(index) for index in batch]
        if batch == (0,):
            motions, trust = [Motion(self.matches[0].motion)], torch.ones_like(template.texture)[None]
            fade = self._headrooms(0, motions[0], template)[0][None]
        else:
            aligned = self._aligned.pop(batch, None) or self._align(template, model.noise, batch)
            (motions, comparison, colour), noise = aligned, stack_noises(noises, self.device)
            fade, clear = map(torch.stack, zip(*(self._headrooms(*each, template) for each in zip(batch, motions))))
            trust = model.trust(comparison, colour, parts(motions)[1], model.noise.plus(noise), clear)
        belong = self._belong(batch, trust, model.detail)
        if blown is not None:  # where both are too bright to compare, this frame is all that there is
            trust = trust.maximum(blown * (1 - clear) * (pool(comparison.inside, 2) > 0.99))
        elif batch[0] not in self.peers:
            fade = fade * caution(trust, model.noise.variance(model.brightness) / noise.variance(model.brightness))
        maps = zip((trust * FULL_TRUST).round_().byte(), list(fade) if self.is_bracket else [None] * len(batch))
        layers = (
            Layer(self.sources[index], self.matches[index].gain, own, self.noise.typical / own.typical, motion, *rest)
            for index, own, motion, rest in zip(batch, noises, motions, maps)
        )
        return [layer if belongs else None for layer, belongs in zip(layers, belong)]

    def _belong(self, batch: Batch, trust: Tensor, detail: Tensor) -> list[bool]:
        """Which frames show the reference's scene."""
        alike = [self.matches[index].likeness > ALIKE for index in batch]
        if all(alike):
            return alike
        confirm = (trust.mean((1, 2)) > LEAST_AREA) | ((trust * detail).sum((1, 2)) > LEAST_DETAIL * detail.sum())
        return [any(each) for each in zip(alike, confirm.tolist())]

    def _headrooms(self, index: int, motion: Motion, template: Template) -> tuple[Tensor, Tensor]:
        """Under the frame's own clip level, and well clear of the template's. They are 1 if no frame clips later."""
        source, top, ones = self.sources[index], PEER_CEILING * max(self.ceilings), torch.ones_like(template.texture)
        if not self.is_bracket or template.ceiling >= top:
            return ones, ones
        peak = peaks(source)
        clear = 1 - dilate(dilate(1 - headroom(peak, template.ceiling * self.matches[index].gain, motion, template)))
        return headroom(peak, source.white, motion, template) if self.ceilings[index] < top else ones, clear
