"""What a method is given: one tile of a real burst, or a batch of training bursts.

`B` counts bursts, `N` frames and `P` the planes of `burstzoom.core.frame`. Values are linear, not white-balanced, and
at the reference's exposure, with its black at 0 and its white at 1.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Group:
    """Some frames, each cut to a window of H × W quads that holds what it saw of the reference's h × w."""

    values: Tensor  # (B, N, P, H, W)
    colours: Tensor  # int64: (P, 1, 1), or (B, N, P, H, W) where the mosaic is larger than a quad
    flow: Tensor  # (B, N, 2, h, w), in quads, from the reference's patch to each window
    trust: Tensor  # (B, N, 1, h, w): the weight of a sample, which is 1 for the reference's
    ceiling: Tensor  # (B, N, 1, 1, 1): the value at which each frame clips
    roll: Tensor | None = None  # (B, N, 1, 1, 1), in radians, if any frame is turned so far that a quad's shape matters

    @property
    def first(self) -> "Group":
        """Its first frame alone, which must not be rolled."""
        colours = self.colours[:, :1] if self.colours.ndim == 5 else self.colours
        return Group(self.values[:, :1], colours, self.flow[:, :1], self.trust[:, :1], self.ceiling[:, :1])


@dataclass(frozen=True)
class Patch:
    groups: Iterable[Group]  # can be read more than once; the first frame of the first is the reference
    quads: tuple[int, int]  # h, w
    balance: Tensor  # (B, 3, 1, 1) white balance gains
    shot: Tensor  # (B, 1, 1, 1): a sample of weight 1 has variance shot × value + read
    read: Tensor  # (B, 1, 1, 1)
    clip: Tensor  # (B, 1, 1, 1): no frame tells values above this apart
    floored: Tensor  # (B, 1, 1, 1): 1 where the camera cut off the noise below black
    monochrome: bool = False
    # (B, 1, h, w) in a bracket: `shot`, `read` and the weights hold for values times this, so that shadows and
    # highlights each look like an ordinary burst at the exposure that suits them.
    exposure: Tensor | float = 1.0
    lateral: Tensor | None = None  # (B, 2, 2, h, w): how far from green the lens draws red and blue, in quads
