"""BurstM (Kang, Lee, Im and Jin, 2024), as published and in the slim form that ships. See docs/burstm.md.

Frames are encoded, warped onto a grid of *queries*, blended and decoded. Each query gives 2×2 pixels of the output.
"""

import math
from dataclasses import dataclass
from itertools import cycle, islice, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from burstzoom.core.errors import BurstError
from burstzoom.imaging.filters import blur, enlarge, pool
from burstzoom.imaging.formation import accumulate
from burstzoom.imaging.least_squares import solve_linear
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Axis, Grid, resample
from burstzoom.imaging.warp import sample, warp
from burstzoom.methods.base import Conv, Estimate, Method, residuals, to_features, unfold_blocks
from burstzoom.methods.burstm.fnet import FNet
from burstzoom.methods.burstm.neural_warp import BilinearWarp, FourierWarp
from burstzoom.methods.context import FACTS, describe
from burstzoom.methods.correction import Hints, Reader, Writer


@dataclass(frozen=True)
class BurstMConfig:
    flow_widths: tuple[int, ...] = (16, 16)
    flow_reach: float = 0.1  # quads, when FNet's output is 1
    encoder: tuple[int, int] = (16, 1)  # width and residual blocks
    blender: tuple[int, int] = (48, 3)
    decoder: tuple[int, ...] = (64,)
    warping: str = "fourier"
    frequency_limit: float = 2
    aligns_alone: bool = False  # as published: FNet finds all motion, the frames are stacked, and the skip is learned


PAPER = BurstMConfig((32, 64, 128, 256), 24, (128, 16), (128, 16), (256,) * 3, frequency_limit=0, aligns_alone=True)
PAPER_FRAMES = 14


class BurstM(Method):
    def __init__(self, config: BurstMConfig) -> None:
        super().__init__(config)
        (width, blocks), (blend_width, blend_blocks) = config.encoder, config.blender
        self.halo_px, self.tile_px, self.period_quads = (72, 96, 8) if config.aligns_alone else (24, 256, 4)
        self.fnet = FNet(config.flow_widths)
        self.encoder = _Edsr(4, width, blocks)
        self.warp = FourierWarp(width, config.frequency_limit) if config.warping == "fourier" else BilinearWarp(width)
        self.blender = _Edsr(width * (PAPER_FRAMES if config.aligns_alone else 1), blend_width, blend_blocks)
        widths = (blend_width, *config.decoder)
        self.decoder = nn.Sequential(*(nn.Sequential(Conv(*pair, 1), nn.ReLU()) for pair in pairwise(widths)))
        if config.aligns_alone:
            self.write = Conv(widths[-1], 12, 1, gain=0.1)
            self.skip = nn.Sequential(Conv(1, width), nn.LeakyReLU(0.1), Conv(width, 12))
        else:
            self.read, self.read_facts = Reader(blend_width, 2, 6), Conv(FACTS + 1, blend_width, 1)
            self.correct = Writer(widths[-1], 2)

    def forward(self, patch: Patch, grid: Grid) -> Estimate:
        margin = 2 * self.config.blender[1] + 3  # queries that the blender sees to each side
        (x, left), (y, top) = (_padded(*each, margin) for each in zip(grid, patch.quads[::-1]))
        device = patch.balance.device
        centres = [Axis(axis.start, 2 * axis.step, axis.length // 2).centres(device) / 2 - 0.5 for axis in (x, y)]
        queries = torch.stack(torch.meshgrid(*centres, indexing="xy")) + 3e-4  # so that every tile breaks ties alike
        estimate = (self._published if self.aligns_alone else self._slim)(patch, Grid(x, y), queries)
        return estimate._replace(image=estimate.image[..., top : top + grid.y.length, left : left + grid.x.length])

    def _published(self, patch: Patch, grid: Grid, queries: Tensor) -> Estimate:
        frames = _fourteen_frames(patch)
        flow = F.pad(self.config.flow_reach * self.fnet(frames[:, :1], frames[:, 1:]), (0,) * 6 + (1, 0))
        warped = self._warp_features(frames, flow, queries, grid.scale / 192)
        stacked = to_features(warped.flatten(1, 2))
        mosaic = sample(F.pixel_shuffle(frames[:, 0], 2), (2 * queries + 0.5).expand(len(frames), -1, -1, -1))
        image = unfold_blocks(self.write(self.decoder(self.blender(stacked)).float()) + self.skip(mosaic), 2)
        aligned = _aligned(frames[:, 1:], flow[:, 1:], outside="zeros")
        return Estimate(image, (aligned - frames[:, :1]).square().mean())

    def _slim(self, patch: Patch, grid: Grid, queries: Tensor) -> Estimate:
        sums = accumulate(patch)
        solution = solve_linear(sums)
        context = describe(solution, sums, patch)
        usual = _usual_contrast(solution.level)

        def at_queries(maps: Tensor) -> Tensor:
            return sample(maps, queries.expand(len(maps), -1, -1, -1))

        reference = None
        total = weights = photometric = queries.new_zeros(())
        for group in patch.groups:
            frames = _detail(group, patch)
            aligned = pool(_aligned(frames, group.flow), 2)
            holds_reference, reference = reference is None, aligned[:, :1] if reference is None else reference
            correction = enlarge(self.config.flow_reach * self.fnet(reference, aligned), 2, patch.quads)
            if holds_reference:
                correction = F.pad(correction[:, 1:], (0,) * 6 + (1, 0))
            flow = group.flow + correction
            trust = at_queries(group.trust[:, :, 0])[:, :, None]
            total = total + (self._warp_features(frames, flow, queries, 1 / grid.scale) * trust).sum(1)
            weights = weights + trust.sum(1)
            if self.training:
                error = pool(_aligned(frames, flow), 2) - reference
                photometric = photometric + (error.square() * pool(group.trust, 2).clamp(max=1)).mean()
        merged = total * (at_queries(usual / context.contrast) / (weights + 0.5))

        hints = Hints(*(resample(each, 2, grid) for each in Hints.of(context.detail, sums, context)))
        facts = at_queries(F.pad(context.facts, (0, 0, 0, 0, 0, 1), value=grid.scale - 2.5))
        known = self.read(hints.detail, hints.misfit, self.read_facts(to_features(facts)))
        change = self.correct(hints, self.decoder(self.blender(to_features(merged), known)))
        image = torch.addcmul(resample(solution.image, 2, grid), change, resample(context.unit, 2, grid))
        return Estimate(image / patch.balance, photometric, sums=sums)

    def _warp_features(self, frames: Tensor, flow: Tensor, queries: Tensor, cell: float) -> Tensor:
        """Encode (B, N, 4, H, W), and read it at the queries (2, h, w) moved by the flow: (B, N, C, h, w)."""
        flow = flow.flatten(0, 1)
        at = queries + sample(flow, queries.expand(len(flow), -1, -1, -1))
        return self.warp(self.encoder(to_features(frames.flatten(0, 1))), at, cell).unflatten(0, frames.shape[:2])


class _Edsr(nn.Module):
    """EDSR (Lim et al., 2017) without its upsampler."""

    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.head, self.body = Conv(inputs, width), nn.Sequential(residuals(width, blocks), Conv(width, width))

    def forward(self, features: Tensor, known: Tensor | None = None) -> Tensor:
        features = self.head(features) if known is None else self.head(features) + known
        return features + self.body(features)


def _padded(axis: Axis, quads: int, margin: int) -> tuple[Axis, int]:
    """An even number of pixels with up to `margin` more queries on each side, and how many pixels come before."""
    before, after = (
        2 * min(margin, max(0, math.floor(room / (2 * axis.step)))) for room in (axis.start, 2 * quads - axis.stop)
    )
    return axis.part(-before, before + axis.length + axis.length % 2 + after), before


def _aligned(frames: Tensor, flow: Tensor, mode: str = "bilinear", outside: str = "border") -> Tensor:
    return warp(frames.flatten(0, 1), flow.flatten(0, 1), mode, outside).unflatten(0, frames.shape[:2])


def _fourteen_frames(patch: Patch) -> Tensor:
    """(B, 14, 4, h, w), each frame placed by its mean shift in whole quads. A shorter burst is repeated."""
    frames: list[Tensor] = []
    for group in patch.groups:
        if group.colours.shape != (4, 1, 1) or patch.monochrome:
            raise BurstError("BurstM's paper preset takes Bayer frames only.")
        shifts = group.flow.mean((-2, -1), keepdim=True).round().expand_as(group.flow)
        frames += _aligned(group.values, shifts, "nearest").unbind(1)
    return torch.stack(list(islice(cycle(frames), PAPER_FRAMES)), 1)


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
