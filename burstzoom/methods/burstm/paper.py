"""BurstM (Kang, Lee, Im and Jin, 2024), as published. See docs/burstm.md."""

from dataclasses import dataclass
from itertools import cycle, islice, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from burstzoom.core.errors import BurstError
from burstzoom.imaging.patch import Patch
from burstzoom.imaging.resample import Grid
from burstzoom.imaging.warp import warp
from burstzoom.methods.base import Conv, Estimate, residuals, to_features, unfold_blocks
from burstzoom.methods.burstm.fnet import FNet
from burstzoom.methods.burstm.neural_warp import neural_warp
from burstzoom.methods.burstm.queries import QueryMethod, at_queries

FRAMES = 14


@dataclass(frozen=True)
class BurstMPaperConfig:
    flow_widths: tuple[int, ...] = (32, 64, 128, 256)
    flow_reach: float = 24  # quads, when FNet's output is 1
    encoder: tuple[int, int] = (128, 16)  # width and residual blocks
    blender: tuple[int, int] = (128, 16)
    decoder: tuple[int, ...] = (256, 256, 256)
    warping: str = "fourier"
    frequency_limit: float = 0
    aligns_alone: bool = True


class PaperLayers(QueryMethod):
    """FNet, the encoder, the warp, the blender and the decoder. The blender reads `stacked` frames side by side."""

    def __init__(self, config: BurstMPaperConfig, stacked: int) -> None:
        super().__init__(config)
        (width, blocks), (blend_width, blend_blocks) = config.encoder, config.blender
        self.margin = 2 * blend_blocks + 3
        self.fnet = FNet(config.flow_widths)
        self.encoder = _Edsr(4, width, blocks)
        self.warp = neural_warp(config.warping, width, config.frequency_limit)
        self.blender = _Edsr(width * stacked, blend_width, blend_blocks)
        widths = (blend_width, *config.decoder)
        self.decoder = nn.Sequential(*(nn.Sequential(Conv(*pair, 1), nn.ReLU()) for pair in pairwise(widths)))

    def warp_features(self, frames: Tensor, flow: Tensor, queries: Tensor, cell: float) -> Tensor:
        """Encode (B, N, 4, H, W), and read it at the queries (2, h, w) moved by the flow: (B, N, C, h, w)."""
        flow = flow.flatten(0, 1)
        at = queries + at_queries(flow, queries)
        return self.warp(self.encoder(to_features(frames.flatten(0, 1))), at, cell).unflatten(0, frames.shape[:2])


class BurstMPaper(PaperLayers):
    halo_px, tile_px, period_quads = 72, 96, 8

    def __init__(self, config: BurstMPaperConfig) -> None:
        super().__init__(config, FRAMES)
        self.write = Conv(config.decoder[-1], 12, 1, gain=0.1)
        self.skip = nn.Sequential(Conv(1, config.encoder[0]), nn.LeakyReLU(0.1), Conv(config.encoder[0], 12))

    def answer(self, patch: Patch, grid: Grid, queries: Tensor) -> Estimate:
        frames = _fourteen_frames(patch)
        flow = F.pad(self.config.flow_reach * self.fnet(frames[:, :1], frames[:, 1:]), (0,) * 6 + (1, 0))
        warped = self.warp_features(frames, flow, queries, grid.scale / 192)
        stacked = to_features(warped.flatten(1, 2))
        mosaic = at_queries(F.pixel_shuffle(frames[:, 0], 2), 2 * queries + 0.5)
        image = unfold_blocks(self.write(self.decoder(self.blender(stacked)).float()) + self.skip(mosaic), 2)
        moved = aligned(frames[:, 1:], flow[:, 1:], outside="zeros")
        return Estimate(image, (moved - frames[:, :1]).square().mean())


class _Edsr(nn.Module):
    """EDSR (Lim et al., 2017) without its upsampler."""

    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.head, self.body = Conv(inputs, width), nn.Sequential(residuals(width, blocks), Conv(width, width))

    def forward(self, features: Tensor, known: Tensor | None = None) -> Tensor:
        features = self.head(features) if known is None else self.head(features) + known
        return features + self.body(features)


def aligned(frames: Tensor, flow: Tensor, mode: str = "bilinear", outside: str = "border") -> Tensor:
    return warp(frames.flatten(0, 1), flow.flatten(0, 1), mode, outside).unflatten(0, frames.shape[:2])


def _fourteen_frames(patch: Patch) -> Tensor:
    """(B, 14, 4, h, w), each frame placed by its mean shift in whole quads. A shorter burst is repeated."""
    frames: list[Tensor] = []
    for group in patch.groups:
        if group.colours.shape != (4, 1, 1) or patch.monochrome:
            raise BurstError("BurstM's paper preset takes Bayer frames only.")
        shifts = group.flow.mean((-2, -1), keepdim=True).round().expand_as(group.flow)
        frames += aligned(group.values, shifts, "nearest").unbind(1)
    return torch.stack(list(islice(cycle(frames), FRAMES)), 1)
