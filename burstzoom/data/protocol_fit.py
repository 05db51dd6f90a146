"""How SyntheticBurst's frames, which are not a camera's, are put to a method, in training and in benchmarks alike.

They lie off centre, which `protocol.truth_grid` makes up for. They are slightly too dark. And their aperture is about
two pixels of the truth at any scale, so at ×3 and ×4 it is about half of the sensor pixel that `formation` assumes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from burstzoom.imaging.filters import enlarge, pad
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Axis, Grid
from burstzoom.methods.base import Estimate, Method

FEWEST_FRAMES = 4  # on half pixels, fewer would be sparser than the single frame that a method has met


class Fitted(NamedTuple):
    patch: Patch
    grid: Grid
    finish: Callable[[Tensor], Tensor]  # from the method's picture to what is set against the truth


def fit(method: Method, patch: Patch, grid: Grid) -> Fitted:
    """A method whose samples may lie anywhere is given the same ones on a sensor with pixels half as wide."""
    scale = round(grid.scale)
    if method.aligns_alone:  # it has no formation model to correct
        return Fitted(patch, grid, partial(brighten, scale=scale))
    if not method.sums_only or scale == 2 or sum(group.values.shape[1] for group in patch.groups) < FEWEST_FRAMES:
        return Fitted(patch, grid, partial(_finish, scale=scale, aperture_px=scale))
    # A sample stays centred on its pixel, which is now the first of a quad. All frames are then moved alike, so that
    # the fine grid starts where the truth does and needs no resampling at ×4.
    nudge_quads = 0.25 - 0.5 / scale
    groups = [_on_half_pixels(group, nudge_quads) for group in patch.groups]
    return Fitted(
        replace(patch, groups=groups, quads=(2 * patch.quads[0], 2 * patch.quads[1])),
        Grid(*(Axis(2 * axis.start - 0.5 - 2 * nudge_quads, 2 * axis.step, axis.length) for axis in grid)),
        partial(_finish, scale=scale, aperture_px=scale / 2),
    )


class OnProtocol(Method):
    """A method, fitted to the protocol."""

    def __init__(self, method: Method) -> None:
        super().__init__(method.config)
        self.method, self.halo_px = method, method.halo_px

    def forward(self, patch: Patch, grid: Grid) -> Estimate:
        patch, grid, finish = fit(self.method, patch, grid)
        return Estimate(finish(self.method(patch, grid).image))


def brighten(image: Tensor, scale: int) -> Tensor:
    """Give back what truncation to 8 bits took from the frames, less what a mean of four gained by rounding up."""
    return image + (0.5 if scale % 2 else 0.375) / 255


def _on_half_pixels(group: Group, nudge_quads: float) -> Group:
    values, colours = (F.pixel_shuffle(each, 2) for each in (group.values, group.colours.expand_as(group.values)))
    return Group(values, colours, 2 * enlarge(group.flow, 2) + nudge_quads, enlarge(group.trust, 2), group.ceiling)


def _finish(image: Tensor, scale: int, aperture_px: float) -> Tensor:
    """Give back the variance of the aperture that was undone, less that of the protocol's warp and shrink.

    The filter has five taps on each axis, in two passes: three would invert the finest detail at ×4.
    """
    variance = (aperture_px**2 - 1) / 12 - (1 / 6 + (0 if scale % 2 else 1 / 4))
    for _ in range(4):
        padded = pad(image, 0, 0, 1, 1)
        image = image.lerp(0.5 * (padded[..., 2:, :] + padded[..., :-2, :]), variance / 2).mT
    return brighten(image, scale)
