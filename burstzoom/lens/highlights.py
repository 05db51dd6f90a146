"""Restraint beside blown areas, where the samples no longer follow the light and deconvolution magnifies the fault."""

from torch import Tensor

from burstzoom.imaging.filters import blur, differences, dilate, enlarge, pad, pool

NEARLY_CLIPPED = 0.9  # of the clip level


def restrained(change: Tensor, image: Tensor, clip: Tensor) -> Tensor:
    """A `change` to an image on the fine grid, without ringing inside lights or a zipper along their edges."""
    red, green, blue = (image / clip).split(1, 1)
    peak = red.maximum(green).maximum(blue)
    if peak.is_cpu and peak.max() < NEARLY_CLIPPED:  # asking a GPU would make it wait
        return change
    blown = peak.sub_(NEARLY_CLIPPED).mul_(1 / (0.99 - NEARLY_CLIPPED)).clamp_(0, 1)
    change = change.addcmul_(change.clamp(max=0), blown, value=-1)

    # The mosaic shows as a period of two pixels along rows or columns. Along an edge, removing that costs no sharpness.
    near = dilate(pool(blown, 4).mul_(8).clamp_(max=1))
    gx, gy = (blur(each.square()) for each in differences(pad(pool(image.sum(1, keepdim=True), 4), 1, 1, 1, 1)))
    result = image + change
    for axis, across in ((-2, gx), (-1, gy)):
        change = change.addcmul_(_two_pixel_wave(result, axis), enlarge(near * across / (gx + gy + 1e-12), 4), value=-1)
    return change


def _two_pixel_wave(image: Tensor, axis: int) -> Tensor:
    """A filter along one axis that passes all at the sensor's limit, and a quarter at half of that."""
    padded = pad(image, *((4, 4, 0, 0) if axis == -1 else (0, 0, 4, 4)))
    first, second, _, fourth, fifth = (padded.narrow(axis, start, image.shape[axis]) for start in range(0, 9, 2))
    return (first + fifth).sub_(second + fourth, alpha=4).add_(image, alpha=6).div_(16)
