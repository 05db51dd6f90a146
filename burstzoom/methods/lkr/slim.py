"""Lucas-Kanade Reloaded (Lecouat, Ponce and Mairal, 2021), in the slim form that ships. See docs/lkr.md."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from burstzoom.imaging.formation import Sums, accumulate
from burstzoom.imaging.least_squares import solve_linear
from burstzoom.imaging.patch import Patch
from burstzoom.imaging.resample import Grid, resample
from burstzoom.methods.base import Conv, Estimate, Method, inverted_residuals, to_features, unfold_blocks
from burstzoom.methods.context import FACTS, Context, describe
from burstzoom.methods.correction import Hints, Reader, Writer


@dataclass(frozen=True)
class LkrConfig:
    width: int = 64
    stages: tuple[int, ...] = (4, 7)  # the blocks of each
    coarse_width: int = 96
    coarse_blocks: int = 4
    finest_blocks: int = 3


class Lkr(Method):
    """Data steps alternate with a learned prior: each stage sees how far the samples still disagree with the image."""

    halo_px = 12
    tile_px = 320
    sums_only = True

    def __init__(self, config: LkrConfig) -> None:
        super().__init__(config)
        width = config.width
        self.read_density, self.read_facts = Conv(3, width, 4, stride=4), Conv(FACTS, width, 1)
        blocks = [inverted_residuals(width, count) for count in config.stages]
        blocks[0].insert(1, Coarse(width, config.coarse_width, config.coarse_blocks))
        self.stages = nn.ModuleList(Stage(width, each) for each in blocks)
        self.finest = _Finest(width, config.finest_blocks)

    def forward(self, patch: Patch, grid: Grid) -> Estimate:
        sums = accumulate(patch)
        context = describe(solve_linear(sums), sums, patch)
        state, detail = self.solve(sums, context)
        return Estimate(self.draw(state, detail, sums, context, grid) / patch.balance, sums=sums)

    def solve(self, sums: Sums, context: Context) -> tuple[Tensor, Tensor]:
        """The features and the detail after the last stage."""
        state = self.read_facts(to_features(context.facts))
        state = state + self.read_density(context.density.to(state.dtype))
        detail = context.detail
        for stage in self.stages:
            state, detail = stage(Hints.of(detail, sums, context), state)
        return state, detail

    def draw(self, state: Tensor, detail: Tensor, sums: Sums, context: Context, grid: Grid) -> Tensor:
        """The white-balanced picture on a grid."""
        image = context.image(detail)
        picture = resample(image, 2, grid)
        if grid.scale > 2:
            luma = resample(self.finest(detail, sums.pulls(image, context.reach), state), 4, grid)
            picture = torch.addcmul(picture, luma, resample(context.unit, 2, grid), value=min(1, 2 * (grid.scale - 2)))
        return picture


class Stage(nn.Module):
    def __init__(self, width: int, blocks: nn.Sequential) -> None:
        super().__init__()
        self.read, self.blocks, self.write = Reader(width, 4, 4), blocks, Writer(width, 4)

    def forward(self, hints: Hints, state: Tensor) -> tuple[Tensor, Tensor]:
        state = self.blocks(self.read(hints.detail, hints.misfit, state))
        return state, self.write(hints, state).add_(hints.detail)


class _Finest(nn.Module):
    """Luma on a grid four times as fine as the sensor, from the finished image and what the samples still say."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.read = Reader(width, 4, 4)
        self.blocks, self.write = inverted_residuals(width, blocks), Conv(width, 8 * 8, 1, gain=0)

    def forward(self, detail: Tensor, pulls: Tensor, state: Tensor) -> Tensor:
        return unfold_blocks(self.write(self.blocks(self.read(detail, pulls, state))) * 0.5, 8)


class Coarse(nn.Module):
    """Blocks at half the resolution: they see twice as far, which noisy bursts need, for a quarter of the cost."""

    def __init__(self, width: int, coarse_width: int, blocks: int) -> None:
        super().__init__()
        self.down = Conv(width, coarse_width, 2, stride=2)
        self.blocks = inverted_residuals(coarse_width, blocks)
        self.up = Conv(coarse_width, 4 * width, 1, gain=0.5)

    def forward(self, state: Tensor) -> Tensor:
        height, width = state.shape[-2:]
        coarse = self.blocks(self.down(F.pad(state, (0, width % 2, 0, height % 2))))
        # A pixel shuffle that moves whole runs of channels.
        blocks = self.up(coarse).permute(0, 2, 3, 1).unflatten(-1, (2, -1)).transpose(2, 3)
        fine = blocks.reshape(len(state), 2 * coarse.shape[-2], 2 * coarse.shape[-1], -1).permute(0, 3, 1, 2)
        return state + fine[..., :height, :width]
