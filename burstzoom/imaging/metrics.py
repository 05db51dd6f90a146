"""PSNR and SSIM of pictures (B, C, H, W) with a peak of 1: one figure for each picture.

`valid`, (B, 1, H, W), is 1 at the pixels that count.
"""

import torch
from torch import Tensor

from burstzoom.imaging.filters import gaussian_means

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


def trim(image: Tensor, border: int) -> Tensor:
    return image[..., border : image.shape[-2] - border, border : image.shape[-1] - border]
