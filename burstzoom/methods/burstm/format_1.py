"""The slim BurstM that weights files of format 1 hold: the published layers, small, over the least-squares image."""

import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.imaging.filters import blur, enlarge, pool
from burstzoom.imaging.formation import accumulate
from burstzoom.imaging.least_squares import solve_linear
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Grid, resample
from burstzoom.methods.base import Conv, Estimate, to_features
from burstzoom.methods.burstm.paper import BurstMPaperConfig, PaperLayers, aligned
from burstzoom.methods.burstm.queries import at_queries
from burstzoom.methods.context import FACTS, describe
from burstzoom.methods.correction import Hints, Reader, Writer

FORMAT_1_CONFIG = BurstMPaperConfig((16, 16), 0.1, (16, 1), (48, 3), (64,), frequency_limit=2, aligns_alone=False)


class BurstMFormat1(PaperLayers):
    halo_px, tile_px, period_quads = 24, 256, 4

    def __init__(self, config: BurstMPaperConfig) -> None:
        super().__init__(config, 1)
        self.read, self.read_facts = Reader(config.blender[0], 2, 6), Conv(FACTS + 1, config.blender[0], 1)
        self.correct = Writer(config.decoder[-1], 2)

    def answer(self, patch: Patch, grid: Grid, queries: Tensor) -> Estimate:
        sums = accumulate(patch)
        solution = solve_linear(sums)
        context = describe(solution, sums, patch)
        usual = _usual_contrast(solution.level)

        reference = None
        total = weights = photometric = queries.new_zeros(())
        for group in patch.groups:
            frames = _detail(group, patch)
            moved = pool(aligned(frames, group.flow), 2)
            holds_reference, reference = reference is None, moved[:, :1] if reference is None else reference
            correction = enlarge(self.config.flow_reach * self.fnet(reference, moved), 2, patch.quads)
            if holds_reference:
                correction = F.pad(correction[:, 1:], (0,) * 6 + (1, 0))
            flow = group.flow + correction
            trust = at_queries(group.trust[:, :, 0], queries)[:, :, None]
            total = total + (self.warp_features(frames, flow, queries, 1 / grid.scale) * trust).sum(1)
            weights = weights + trust.sum(1)
            if self.training:
                error = pool(aligned(frames, flow), 2) - reference
                photometric = photometric + (error.square() * pool(group.trust, 2).clamp(max=1)).mean()
        merged = total * (at_queries(usual / context.contrast, queries) / (weights + 0.5))

        hints = Hints(*(resample(each, 2, grid) for each in Hints.of(context.detail, sums, context)))
        facts = at_queries(F.pad(context.facts, (0, 0, 0, 0, 0, 1), value=grid.scale - 2.5), queries)
        known = self.read(hints.detail, hints.misfit, self.read_facts(to_features(facts)))
        change = self.correct(hints, self.decoder(self.blender(to_features(merged), known)))
        image = torch.addcmul(resample(solution.image, 2, grid), change, resample(context.unit, 2, grid))
        return Estimate(image / patch.balance, photometric, sums=sums)


def _usual_contrast(level: Tensor) -> Tensor:
    """What detail amounts to at a brightness: (..., C, h, w) to (..., 1, h, w)."""
    return 0.1 * (level.mean(-3, keepdim=True).clamp(min=0) + 0.003).sqrt()


def _detail(group: Group, patch: Patch) -> Tensor:
    """Each site's white-balanced value less its colour's local mean, which is alike for any mosaic: (B, N, 4, H, W)."""
    colours = group.colours.expand(
        len(group.values), *(group.colours.shape[1:] if group.colours.ndim == 5 else (1, -1, 1, 1))
    )
    gains = patch.balance.flatten(1).gather(1, colours.flatten(1)).view_as(colours)
    values = group.values.clamp(max=patch.clip[..., None]) * gains
    if colours.shape[-1] == 1:
        level = blur(values)
    else:
        masks = torch.stack([colours == colour for colour in range(3)]).float()
        level = (masks * blur((masks * values).sum(3, keepdim=True)) / blur(masks.sum(3, keepdim=True))).sum(0)
    detail = (values - level).div_(_usual_contrast(level))
    return detail if detail.shape[2] == 4 else detail.unflatten(2, (3, 4)).mean(2)
