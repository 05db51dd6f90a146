"""How a network sees an image that is being solved, and how it changes it. All is in units of the local contrast."""

from typing import NamedTuple

from torch import Tensor, nn

from burstzoom.imaging.filters import roughness
from burstzoom.imaging.formation import Sums
from burstzoom.methods.base import Conv, unfold_blocks
from burstzoom.methods.context import Context


class Hints(NamedTuple):
    """Each (B, 3, H, W)."""

    detail: Tensor  # the image less its local mean
    misfit: Tensor  # where the samples pull it
    rough: Tensor  # its finest detail

    @classmethod
    def of(cls, detail: Tensor, sums: Sums, context: Context) -> "Hints":
        return cls(detail, sums.misfit(context.image(detail)).mul_(context.reach), roughness(detail))


class Reader(nn.Module):
    """From blocks of `side` × `side` pixels to features."""

    def __init__(self, width: int, side: int, size: int) -> None:
        super().__init__()
        self.detail, self.misfit = Conv(3, width, size, stride=side), Conv(3, width, size, stride=side)

    def forward(self, detail: Tensor, misfit: Tensor, state: Tensor) -> Tensor:
        return self.detail(detail.to(state.dtype)).add_(self.misfit(misfit.to(state.dtype))).add_(state)


class Writer(nn.Module):
    """From features to a change of the detail: a free part, and for each pixel a step of its own along each hint.

    The steps are the data step and two kinds of smoothing. Without them, a network spends its width on passing noise
    through in order to subtract it.
    """

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.side = side
        self.free, self.steps = Conv(width, 3 * side**2, 1, gain=0), Conv(width, 3 * side**2, 1, gain=0)

    def forward(self, hints: Hints, state: Tensor) -> Tensor:
        change, steps = unfold_blocks(self.free(state), self.side), unfold_blocks(self.steps(state), self.side)
        for hint, step, size in zip(hints, steps.split(1, 1), (0.5, 0.5, 1)):
            change = change.addcmul_(hint, step, value=size)
        return change
