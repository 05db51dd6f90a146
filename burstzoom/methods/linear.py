"""Regularised least squares on the sums of a burst: the first image of both slim methods."""

from typing import NamedTuple

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, enlarge, pool, roughness
from burstzoom.imaging.formation import Sums, spread

LUMA, CHROMA = 0.01, 0.3  # λ and χ: luma may vary freely, and colour differences are smooth
LUMA_PER_NOISE, CHROMA_PER_NOISE = 30, 360  # how both grow in a noisy burst

# Luma step, chroma step and momentum. With the preconditioner's damping, they are fitted to simulated bursts by
# back-propagation. Conjugate gradients would take their steps from the whole tile, so tiles would disagree.
STEPS = ((1.46, 1.13, 0), (1.8, 2.24, 0.53), (1.8, 1.26, 0), (1.74, 2.08, 0.44))


class Solution(NamedTuple):
    image: Tensor  # (B, 3, 4h, 4w), white-balanced
    density: Tensor  # (B, 3, 4h, 4w): the weight of the samples that cover each fine pixel
    level: Tensor  # (B, 3, h, w): the local mean colour
    backdrop: Tensor  # (B, 3, 4h, 4w): `level`, enlarged
    coverage: Tensor  # (B, 3, h, w): the local mean weight of a cell


@torch.no_grad()
def solve_linear(sums: Sums) -> Solution:
    """Preconditioned gradient steps with momentum on ½‖y − Ax‖²_W + ½λ‖∇luma‖² + ½χ‖∇chroma‖²."""
    coverage = blur(pool(sums.weight, 4))
    level = blur(pool(sums.value, 4)) / (coverage + 1e-9)
    backdrop, density = enlarge(level, 4), spread(sums.weight)
    total_density = _sum_colours(density)
    # Every colour's samples show the luma, once the local colour is taken from them.
    detail = spread(_sum_colours(torch.addcmul(sums.value, sums.weight, backdrop, value=-1)))
    image = backdrop + detail.div_(total_density + 0.05)

    luma_prior, chroma_prior = LUMA + LUMA_PER_NOISE * sums.noise, CHROMA + CHROMA_PER_NOISE * sums.noise
    luma_reach = 1 / (total_density + (0.28 + 30 * luma_prior))
    chroma_reach = 2 / (total_density + (27.4 * chroma_prior - 4.8))
    change = image
    for luma_step, chroma_step, momentum in STEPS:
        mixed = image + _sum_colours(image).mul_((luma_prior / chroma_prior - 1) / 3)
        descent = sums.misfit(image).addcmul_(roughness(mixed), -chroma_prior)
        luma = _sum_colours(descent).mul_(torch.add(luma_reach, chroma_reach, alpha=-chroma_step / 3 / luma_step))
        step = torch.addcmul(luma.mul_(luma_step), descent, chroma_reach, value=chroma_step)
        change = step.add_(change, alpha=momentum) if momentum else step
        image += change
    return Solution(image, density, level, backdrop, coverage)


def _sum_colours(image: Tensor) -> Tensor:
    red, green, blue = image.split(1, 1)
    return (red + green).add_(blue)
