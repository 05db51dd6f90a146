"""Small filters over the last two axes.

On a CPU, sums of slices are several times faster than torch's pooling and interpolation. On a GPU, where each
operation costs a launch, one of those is faster.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F


def pad(image: Tensor, left: int, right: int, top: int, bottom: int) -> Tensor:
    """Repeat the edges of (..., H, W)."""
    return _by_planes(F.pad, image, (left, right, top, bottom), mode="replicate")


def _by_planes(function: Callable[..., Tensor], image: Tensor, *arguments: object, **options: object) -> Tensor:
    result = function(image.reshape(1, -1, *image.shape[-2:]), *arguments, **options)
    return result.view(*image.shape[:-2], *result.shape[-2:])


def box_mean(image: Tensor) -> Tensor:
    """The mean of every 2×2 block: (..., H, W) to (..., H − 1, W − 1)."""
    if not image.is_cpu:
        return _by_planes(F.avg_pool2d, image, 2, stride=1)
    rows = image[..., 1:, :].lerp(image[..., :-1, :], 0.5)
    return rows[..., 1:].lerp(rows[..., :-1], 0.5)


def blur(image: Tensor, times: int = 1) -> Tensor:
    """A binomial blur of variance `times / 2` along each axis."""
    image = pad(image, times, times, times, times)
    for _ in range(2 * times):
        image = box_mean(image)
    return image


def gaussian_means(image: Tensor, radius: int, sigma: float) -> Tensor:
    """A Gaussian filter over every window that lies inside: (..., H, W) to (..., H − 2 radius, W − 2 radius)."""
    taps = (torch.arange(-radius, radius + 1, dtype=torch.float64) / sigma).square().mul(-0.5).softmax(0).tolist()
    for axis in (-2, -1):
        shifted = image.unfold(axis, len(taps), 1).unbind(-1)
        image = taps[0] * shifted[0]
        for tap, each in zip(taps[1:], shifted[1:]):
            image.add_(each, alpha=tap)
    return image


def smooth(image: Tensor) -> Tensor:
    """The filter [1 3 3 1] / 8 on both axes. Pixel `j` of the result lies between pixels `j` and `j + 1`.

    It cancels a Bayer mosaic's colour carriers, and every second pixel of it is the next level of a pyramid.
    """
    return box_mean(box_mean(box_mean(pad(image, 1, 2, 1, 2))))


def halve(smoothed: Tensor) -> Tensor:
    return smoothed[..., ::2, ::2].contiguous()


def pool(image: Tensor, factor: int) -> Tensor:
    """The mean of blocks of a power of two; the edges are repeated to fill the last ones."""
    height, width = image.shape[-2:]
    if height % factor or width % factor:
        image = pad(image, 0, -width % factor, 0, -height % factor)
    if factor > 1 and not image.is_cpu:
        return _by_planes(F.avg_pool2d, image, factor)
    halvings = factor.bit_length() - 1
    for _ in range(halvings):
        image = image[..., 0::2, :].lerp(image[..., 1::2, :], 0.5)
    for _ in range(halvings):
        image = image[..., 0::2].lerp(image[..., 1::2], 0.5)
    return image


def enlarge(image: Tensor, factor: int, size: tuple[int, int] | None = None) -> Tensor:
    """Bilinear enlargement by an even factor, edges on edges, cut to `size` if one is given."""
    height, width = size or (factor * image.shape[-2], factor * image.shape[-1])
    if not image.is_cpu:
        return _by_planes(F.interpolate, image, scale_factor=factor, mode="bilinear")[..., :height, :width]
    share = (torch.arange(factor, dtype=image.dtype)[:, None] + 0.5) / factor

    def enlarge_rows(image: Tensor, length: int) -> Tensor:
        image = image.contiguous()
        image = torch.lerp(image[..., :-1, None, :], image[..., 1:, None, :], share).flatten(-3, -2)
        return image[..., factor // 2 : factor // 2 + length, :]

    image = pad(image, 1, 1, 1, 1)
    if factor == 2:
        left, right = (image[..., 1:-1].lerp(side, 0.25) for side in (image[..., :-2], image[..., 2:]))
        return enlarge_rows(interleave(left, right)[..., :width], height)
    return enlarge_rows(enlarge_rows(image.mT, width).mT, height)


def interleave(even: Tensor, odd: Tensor) -> Tensor:
    """Columns of two float32 images in turn. As complex numbers, that is several times as fast as a stack."""
    return torch.view_as_real(torch.complex(even, odd)).flatten(-2)


def repeat(image: Tensor, factor: int, size: tuple[int, int]) -> Tensor:
    """Enlargement by repeating each pixel, cut to `size`."""
    wide = torch.stack([image] * factor, -1).flatten(-2)
    return torch.stack([wide] * factor, -2).flatten(-3, -2)[..., : size[0], : size[1]]


def dilate(image: Tensor) -> Tensor:
    """The largest value in each 3×3 neighbourhood."""
    if not image.is_cpu:
        return _by_planes(F.max_pool2d, image, 3, stride=1, padding=1)
    image = pad(image, 1, 1, 1, 1)
    rows = image[..., :-2, :].maximum(image[..., 1:-1, :]).maximum(image[..., 2:, :])
    return rows[..., :-2].maximum(rows[..., 1:-1]).maximum(rows[..., 2:])


def differences(padded: Tensor) -> tuple[Tensor, Tensor]:
    """Twice the x and y gradients of an image with a margin of one pixel: each (..., H − 2, W − 2)."""
    return padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]


def roughness(image: Tensor) -> Tensor:
    """Each pixel less the mean of its four neighbours: the gradient of ⅛ of their differences' summed squares."""
    padded = pad(image, 1, 1, 1, 1)
    around = (padded[..., :-2, 1:-1] + padded[..., 2:, 1:-1]).add_(padded[..., 1:-1, :-2]).add_(padded[..., 1:-1, 2:])
    return torch.sub(image, around, alpha=0.25)
