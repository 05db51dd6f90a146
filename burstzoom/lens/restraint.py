"""Restraint where deconvolution magnifies the merge's faults: in plain and blown areas, and along strong edges."""

from collections.abc import Callable

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, differences, dilate, enlarge, pad, pool
from burstzoom.imaging.formation import sum_colours
from burstzoom.methods.context import Context

MOST_GAIN = 3
PLAIN, DETAILED = 0.2, 0.3  # in the context's unit. The noise that a merge leaves in a sky seldom reaches the first
NEARLY_CLIPPED = 0.9  # of the clip level
# These two were set by eye, as the least that leaves no zipper in a phone's burst of stained glass.
ZIPPER = 0.04  # of an edge's height: a wave along it that is stronger is the scene's own
STRAIGHT = 0.75, 0.9  # the share of the gradient's energy that lies across a row or column, for a part and for all


def in_proportion(restore: Callable[[], Tensor], context: Context) -> Tensor:
    """Deconvolution only magnifies detail. Where there is none, or the change is many times as large, it fades out."""
    detail = pad(_strength(context.detail)[..., 2:-2, 2:-2], 2, 2, 2, 2).clamp_(min=PLAIN)  # a patch's rim is noisier
    if detail.is_cpu and (detail == PLAIN).all():  # asking a GPU would make it wait
        return torch.zeros_like(context.detail)
    change = restore()
    gain = _strength(change / context.unit) / detail
    share = torch.minimum((detail - PLAIN) / (DETAILED - PLAIN), 2 - gain / MOST_GAIN)
    return change.mul_(enlarge(share.clamp_(0, 1), 4))


def _strength(image: Tensor) -> Tensor:
    """The root mean square around each quad."""
    return (blur(pool(sum_colours(image.square()), 4)) / 3).sqrt_()


def restrained(change: Tensor, image: Tensor, clip: Tensor) -> Tensor:
    """A `change` to an image on the fine grid, without ringing inside lights or a zipper along edges."""
    red, green, blue = (image / clip).split(1, 1)
    blown = red.maximum(green).maximum(blue).sub_(NEARLY_CLIPPED).mul_(1 / (0.99 - NEARLY_CLIPPED)).clamp_(0, 1)
    change = change.addcmul_(change.clamp(max=0), blown, value=-1)

    # The mosaic shows as a period of two pixels along rows or columns. Along an edge, removing that costs no sharpness.
    near = dilate(pool(blown, 4).mul_(8).clamp_(max=1))
    gx, gy = (blur(sum_colours(each.square_())) for each in differences(pad(pool(image, 4), 1, 1, 1, 1)))
    result = image + change
    for axis, across in ((-2, gx), (-1, gy)):
        share = across / (gx + gy + 1e-12)
        straight = ((share - STRAIGHT[0]) / (STRAIGHT[1] - STRAIGHT[0])).clamp_(0, 1)
        most = enlarge(across.sqrt() * (ZIPPER * straight + near * share), 4)
        change = change.sub_(_two_pixel_wave(result, axis).clamp_(-most, most))
    return change


def _two_pixel_wave(image: Tensor, axis: int) -> Tensor:
    """A filter along one axis that passes all at the sensor's limit, and a quarter at half of that."""
    padded = pad(image, *((4, 4, 0, 0) if axis == -1 else (0, 0, 4, 4)))
    first, second, _, fourth, fifth = (padded.narrow(axis, start, image.shape[axis]) for start in range(0, 9, 2))
    return (first + fifth).sub_(second + fourth, alpha=4).add_(image, alpha=6).div_(16)
