"""The network that undoes a known blur in a merged image on the fine grid.

Deconvolution multiplies the image by something that depends on the lens, which layers that only add learn slowly. So
a few short filters are applied to the image, and the network gives each a gain at every pixel: high where the signal
stands above the noise, low where it would ring. More blocks then mend what that leaves.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from burstzoom.imaging.filters import blur, enlarge, pool, roughness
from burstzoom.imaging.formation import Sums, sum_colours
from burstzoom.imaging.least_squares import Solution
from burstzoom.imaging.patch import Patch
from burstzoom.lens.blur import NUMBERS
from burstzoom.methods.base import Conv, fold_blocks, inverted_residuals, pointwise, to_features, unfold_blocks
from burstzoom.methods.context import FACTS, Context, describe
from burstzoom.methods.correction import Reader

SIDE, CELLS = 4, 16  # of a quad on the fine grid
LUMA_FILTERS = 6


class Merged(NamedTuple):
    """A method's result on the fine grid, as the restorer sees it. The tensors are (B, 3, 4h, 4w)."""

    image: Tensor  # white-balanced
    context: Context
    rough: Tensor  # its finest detail, in the context's unit
    misfit: Tensor  # where the samples pull it, which tells of each colour's own blur


def describe_merge(image: Tensor, sums: Sums, patch: Patch) -> Merged:
    level = blur(pool(image, SIDE))
    context = describe(Solution(image, level, enlarge(level, SIDE), blur(pool(sums.weight, SIDE))), sums, patch)
    return Merged(image, context, roughness(image).div_(context.unit).mul_(4), sums.misfit(image).mul_(context.reach))


class Restorer(nn.Module):
    def __init__(self, width: int, blocks: tuple[int, ...]) -> None:
        super().__init__()
        self.read_facts, self.read_density = Conv(FACTS + NUMBERS, width, 1), Conv(1, width, SIDE, stride=SIDE)
        self.read, self.read_rough = Reader(width, SIDE, SIDE), Conv(3, width, SIDE, stride=SIDE)
        self.before, self.after = (inverted_residuals(width, count) for count in blocks)
        self.luma_filters, self.colour_filter = nn.Parameter(_first_filters()), nn.Parameter(_first_filters()[1:2])
        self.luma_gains = Conv(width, LUMA_FILTERS * CELLS, 1, gain=0)
        self.colour_gains = Conv(width, 3 * CELLS, 1, gain=0)
        self.read_change = Conv(3 * CELLS, width, 1)
        self.kept, self.free = Conv(width, 3 * CELLS, 1, gain=0), Conv(width, 3 * CELLS, 1, gain=0)

    def forward(self, merged: Merged, lens_blur: Tensor) -> Tensor:
        """What to add to the merged image. `lens_blur` is (B, NUMBERS, h, w)."""
        context = merged.context
        state = self.read_facts(to_features(context.facts, 4 * lens_blur))
        rough, density = merged.rough.to(state.dtype), context.density[:, 1:2].to(state.dtype)
        state = self.read_rough(rough).add_(self.read_density(density)).add_(state)
        state = self.before(self.read(context.detail, merged.misfit, state))

        # Products and sums of whole feature maps only: in bfloat16, broadcasting is many times as slow.
        luma = _filtered(sum_colours(rough), self.luma_filters / 3).mul_(self.luma_gains(state))
        colours = _filtered(rough, self.colour_filter).mul_(self.colour_gains(state))
        to_colours = torch.eye(CELLS, dtype=luma.dtype, device=luma.device).repeat(3, LUMA_FILTERS)
        change = pointwise(luma, to_colours).add_(colours)

        state = self.after(self.read_change(change).add_(state))
        return unfold_blocks(self.free(state).add_(change).addcmul_(change, self.kept(state)), SIDE) * context.unit


def _filtered(planes: Tensor, filters: Tensor) -> Tensor:
    """(B, C, 4h, 4w) through K filters of 9×9, as (B, C × K × CELLS, h, w). Convolving whole quads is far faster."""
    shifted = F.pad(filters, (SIDE - 1,) * 4).unfold(1, 3 * SIDE, 1).unfold(2, 3 * SIDE, 1).flip(1, 2)
    kernel = shifted.reshape(-1, 3, SIDE, 3, SIDE).permute(0, 1, 3, 2, 4).flatten(3).to(planes.dtype)
    count = planes.shape[1]
    return F.conv2d(
        fold_blocks(planes, SIDE), kernel.repeat(count, 1, 1, 1).permute(0, 3, 1, 2), padding=1, groups=count
    )


def _first_filters() -> Tensor:
    """Where training starts: a narrow and a wide blur, two of them elongated, and two slopes. Each is (9, 9)."""
    y, x = np.mgrid[-SIDE : SIDE + 1, -SIDE : SIDE + 1]  # on torch's meta device, this would import its compiler
    narrow, wide = (np.exp(-(x * x + y * y) / (2 * sigma**2)) / (2 * np.pi * sigma**2) for sigma in (0.7, 1.6))
    filters = [narrow, 2 * wide, wide * (x * x - y * y) / 3, wide * x * y / 1.5, wide * x, wide * y]
    return torch.from_numpy(np.stack(filters, dtype=np.float32))
