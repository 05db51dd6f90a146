"""PSNR and SSIM of pictures (B, C, H, W) with a peak of 1: one figure for each picture.

`valid`, (B, 1, H, W), is 1 at the pixels that count.
"""

import torch
from torch import Tensor

SSIM_RADIUS, SSIM_SIGMA = 5, 1.5


def masked_mean(errors: Tensor, valid: Tensor) -> Tensor:
    return (errors.mean(1, keepdim=True) * valid).sum((1, 2, 3)) / valid.sum((1, 2, 3)).clamp(min=1)


def psnr_db(image: Tensor, truth: Tensor, valid: Tensor) -> Tensor:
    return -10 * masked_mean((image - truth).square(), valid).clamp(min=1e-12).log10()


def ssim(image: Tensor, truth: Tensor, valid: Tensor) -> Tensor:
    """Wang et al. 2004, at one scale, with a Gaussian window that stays inside the picture."""
    moments = torch.stack([image, truth, image.square() + truth.square(), image * truth])
    ours, theirs, squares, product = gaussian_means(moments, SSIM_RADIUS, SSIM_SIGMA)
    means, power = 2 * ours * theirs, ours.square() + theirs.square()
    similarity = (means + 0.01**2) * (2 * product - means + 0.03**2) / ((power + 0.01**2) * (squares - power + 0.03**2))
    return masked_mean(similarity, trim(valid, SSIM_RADIUS))


def gaussian_means(image: Tensor, radius: int, sigma: float) -> Tensor:
    """Of every window that lies inside: (..., H, W) to (..., H − 2 radius, W − 2 radius)."""
    taps = (torch.arange(-radius, radius + 1, dtype=torch.float64) / sigma).square().mul(-0.5).softmax(0).tolist()
    for axis in (-2, -1):
        shifted = image.unfold(axis, len(taps), 1).unbind(-1)
        image = taps[0] * shifted[0]
        for tap, each in zip(taps[1:], shifted[1:]):
            image.add_(each, alpha=tap)
    return image


def trim(image: Tensor, border: int) -> Tensor:
    return image[..., border : image.shape[-2] - border, border : image.shape[-1] - border]
