"""Lucas-Kanade Reloaded (Lecouat, Ponce and Mairal, 2021), in the slim form that ships. See docs/lkr.md."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from burstzoom.imaging.filters import enlarge
from burstzoom.imaging.formation import accumulate
from burstzoom.imaging.patch import Patch
from burstzoom.imaging.resample import Grid, resample
from burstzoom.methods.base import Conv, Estimate, Method, feature_dtype, residuals, to_features, unfold_blocks
from burstzoom.methods.context import FACTS, describe
from burstzoom.methods.correction import Hints, Reader, Writer
from burstzoom.methods.linear import solve_linear


@dataclass(frozen=True)
class LkrConfig:
    width: int = 64
    blocks: tuple[int, ...] = (1, 1, 2)  # residual blocks in each stage
    coarse_width: int = 96


class Lkr(Method):
    """Data steps alternate with a learned prior: each stage sees how far the samples still disagree with the image."""

    halo_px = 16
    tile_px = 320
    sums_only = True

    def __init__(self, config: LkrConfig) -> None:
        super().__init__(config)
        width = config.width
        self.read_density, self.read_facts = Conv(3, width, 4, stride=4), Conv(FACTS, width, 1)
        blocks = [residuals(width, count) for count in config.blocks]
        blocks[0].insert(0, _Coarse(width, config.coarse_width))
        self.stages = nn.ModuleList(_Stage(width, each) for each in blocks)
        self.finest = Conv(width, 8 * 8, gain=0)

    def forward(self, patch: Patch, grid: Grid) -> Estimate:
        sums = accumulate(patch)
        solution = solve_linear(sums)
        context = describe(solution, sums, patch)
        image, unit = solution.image, enlarge(context.unit, 4)
        reach = 1 / (solution.density + 0.25)
        dtype = feature_dtype(image.device)

        state = self.read_facts(to_features(context.facts)) + self.read_density((solution.density * reach).to(dtype))
        reach = reach.mul_(4).div_(unit)
        for stage in self.stages:
            hints = Hints.of((image - solution.backdrop).div_(unit), sums.misfit(image).mul_(reach))
            state, correction = stage(hints, state)
            image = torch.addcmul(image, correction, unit)

        picture = resample(image, 2, grid)
        if grid.scale > 2:
            luma = unfold_blocks(self.finest(state) * (0.3 * context.unit).to(dtype), 8)
            picture = picture + min(1, 2 * (grid.scale - 2)) * resample(luma, 4, grid)
        return Estimate(picture / patch.balance)


class _Stage(nn.Module):
    def __init__(self, width: int, blocks: nn.Sequential) -> None:
        super().__init__()
        self.read, self.blocks, self.write = Reader(width, 4, 4), blocks, Writer(width, 4, 3)

    def forward(self, hints: Hints, state: Tensor) -> tuple[Tensor, Tensor]:
        state = self.blocks(self.read(hints, state))
        return state, self.write(hints, state)


class _Coarse(nn.Module):
    """One block at half the resolution: it sees twice as far, which noisy bursts need, for a quarter of the cost."""

    def __init__(self, width: int, coarse_width: int) -> None:
        super().__init__()
        self.down = Conv(width, coarse_width, 2, stride=2)
        self.block = residuals(coarse_width, 1)
        self.up = Conv(coarse_width, 4 * width, 1, gain=0.5)

    def forward(self, state: Tensor) -> Tensor:
        height, width = state.shape[-2:]
        coarse = self.block(self.down(F.pad(state, (0, width % 2, 0, height % 2))))
        return state + F.pixel_shuffle(self.up(coarse), 2)[..., :height, :width]
