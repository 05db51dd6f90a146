"""A tile with the lens undone: colours are placed where they belong, merged by any method, and then restored."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from burstzoom.core.frame import Frame
from burstzoom.core.geometry import Box
from burstzoom.imaging.formation import Sums, accumulate
from burstzoom.imaging.patch import Patch
from burstzoom.imaging.resample import Axis, Grid, resample
from burstzoom.imaging.warp import lattice
from burstzoom.lens.blur import GREEN
from burstzoom.lens.measure import Measurement
from burstzoom.lens.network import LensNetworks
from burstzoom.lens.restorer import describe_merge
from burstzoom.lens.restraint import in_proportion, restrained
from burstzoom.lens.squares import from_centre
from burstzoom.methods.base import Method
from burstzoom.plan.layers import Stack

# An amount, and what to add for each unit of it to a white-balanced merge on the fine grid.
Change = tuple[float, Callable[[Tensor, Sums, Patch], Tensor]]


@dataclass(frozen=True)
class Deblur:
    networks: LensNetworks
    lens: Measurement
    amount: float

    def halo_px(self, model: Method) -> int:
        """The two reaches add like independent errors, since each fades with distance."""
        own = self.networks.halo_px if self.lens.blur.belief else 0
        return 2 * math.ceil(math.hypot(model.halo_px, own) / 2)

    def of_reference(self) -> "Deblur":
        """For a stack of the reference alone."""
        blur = replace(self.lens.blur, frames=self.lens.blur.frames[:1])
        return replace(self, lens=replace(self.lens, blur=blur))

    def reconstruct(self, model: Method, stack: Stack, window: Box, grid: Grid, more: Sequence[Change] = ()) -> Tensor:
        """Like `changed(model, stack.cut(window), grid, more)`."""
        patch, source = stack.cut(window), stack.layers[0].source
        x, y = lattice(window.height, window.width, source.device) + 0.5
        points = from_centre(torch.stack([x + stack.area.x + window.x, y + stack.area.y + window.y]), source.area)
        if self.lens.lateral:
            patch = replace(patch, lateral=self.lens.lateral.at(points)[None] / 2)
        if not self.lens.blur.belief:
            return changed(model, patch, grid, more)
        blur = self.lens.blur.at(points) + stack.mean(window, self.lens.blur.frames)
        blur[:, GREEN].relu_()

        def restore(image: Tensor, sums: Sums, patch: Patch) -> Tensor:
            merged = describe_merge(image, sums, patch)
            change = in_proportion(lambda: self.networks.restorer(merged, blur), merged.context)
            return restrained(change, image, sums.clip)

        return changed(model, patch, grid, [(self.amount * self.lens.blur.belief, restore), *more])


def changed(model: Method, patch: Patch, grid: Grid, changes: Sequence[Change]) -> Tensor:
    """A method's image with changes that are made on the fine grid. Above that scale, its own finer detail is kept."""
    if not changes:
        return model(patch, grid).image
    fine = Grid.covering(2 * patch.quads[0], 2 * patch.quads[1], 2)
    wide = Grid(*(_widened(*each) for each in zip(grid, fine))) if grid.scale > 2 else fine
    estimate = model(patch, wide)
    picture, sums = estimate.image.minimum(patch.clip), estimate.sums or accumulate(patch)
    image, picture = _onto(picture, wide, fine) * patch.balance, _onto(picture, wide, grid)
    for amount, change in changes:
        picture = torch.addcmul(picture, _onto(change(image, sums, patch), fine, grid), amount / patch.balance)
    return picture


def without_lateral_colour(frame: Frame) -> Frame:
    """A DNG's warp for each plane would move red and blue a second time, so green's serves for all."""
    lens = frame.camera.lens
    if lens.warp is None or len(lens.warp.terms) == 1:
        return frame
    warp = replace(lens.warp, terms=lens.warp.terms[1:2], tangential=lens.warp.tangential[1:2])
    return replace(frame, camera=replace(frame.camera, lens=replace(lens, warp=warp)))


def _widened(axis: Axis, within: Axis) -> Axis:
    """By pairs of pixels, which BurstM decodes together."""
    before, after = (2 * max(0, math.floor(room / (2 * axis.step))) for room in (axis.start, within.stop - axis.stop))
    return axis.part(-before, before + axis.length + after)


def _onto(image: Tensor, old: Grid, new: Grid) -> Tensor:
    return resample(
        image, 1, Grid(*(Axis((b.start - a.start) / a.step, b.step / a.step, b.length) for a, b in zip(old, new)))
    )
