"""Regularised least squares on the sums of a burst: the first image of both slim methods.

The image is `tint × luma + colour`. Shading and texture scale all three colours alike, so with a smooth tint every
sample shows the one plane of luma, which holds the detail. What colour is left over is smooth.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, enlarge, pool, roughness
from burstzoom.imaging.formation import Sums, aperture, cell_errors, dot, spread

# These are fitted to simulated bursts by back-propagation. Conjugate gradients would take their steps from the whole
# tile, so tiles would disagree.
STEPS, STEP_SIZE = 2, 2.28
LUMA, LUMA_PER_NOISE = 0.09, 410  # λ, the weight of a smooth luma, and how it grows in a noisy burst
COLOUR, COLOUR_PER_NOISE = 0.008, 82  # likewise the weight of the local mean colour
TINT_POWER = 0.93


class Solution(NamedTuple):
    image: Tensor  # (B, 3, 4h, 4w), white-balanced
    level: Tensor  # (B, 3, h, w): the local mean colour
    backdrop: Tensor  # (B, 3, 4h, 4w): `level`, enlarged
    coverage: Tensor  # (B, 3, h, w): the local mean weight of a cell


def local_mean(value: Tensor, weight: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """The mean colour around each quad, and the mean weight behind it, from sums with `side` cells to a quad."""
    coverage = blur(pool(weight, side))
    return blur(pool(value, side)) / (coverage + 1e-9), coverage


def tint_of(level: Tensor, floor: Tensor) -> Tensor:
    """Each colour's share of a change in brightness. It is 1 for grey, and for what is darker than `floor`."""
    lifted = level.clamp(min=0) + floor
    return (lifted / lifted.mean(1, keepdim=True)) ** TINT_POWER


@torch.no_grad()
def solve_linear(sums: Sums) -> Solution:
    """Colour is a local mean of what a first luma leaves. Then luma descends ½‖y − Ax‖²_W + ⅛λ‖∇luma‖²."""
    pixel_weight, pixel_value = pool(sums.weight, 2), pool(sums.value, 2)
    level, coverage = local_mean(pixel_value, pixel_weight, 2)
    grey, coarse_tint = level.mean(1, keepdim=True), tint_of(level, (1.2 * sums.noise + 1e-4) / sums.exposure)
    backdrop, tint = enlarge(level, 4), enlarge(coarse_tint, 4)

    tinted, squared = sums.weight * tint, tint.square()
    weight, value = dot(tinted, tint), dot(sums.value, tint)
    offsets = dot(sums.offset_x, squared), dot(sums.offset_y, squared)
    density = spread(weight)
    luma = enlarge(grey, 4).addcdiv(spread(value - dot(tinted, backdrop)), density + 0.05)

    colour_prior = COLOUR + COLOUR_PER_NOISE * sums.noise
    left_over = blur(pixel_value - pool(tinted * aperture(luma)[..., 1:-1, 1:-1], 2))
    left_over += enlarge((level - coarse_tint * grey) * colour_prior, 2)
    colour = enlarge(left_over.div_(blur(pixel_weight).add_(colour_prior)), 2)

    luma_prior = LUMA + LUMA_PER_NOISE * sums.noise
    value -= dot(tinted, colour)
    density += 0.04 + 6.8 * luma_prior
    for _ in range(STEPS):
        misfit = spread(cell_errors(aperture(luma), weight, value, *offsets))
        luma.addcdiv_(misfit.addcmul_(roughness(luma), -luma_prior), density, value=STEP_SIZE)
    return Solution(colour.addcmul(tint, luma), level, backdrop, coverage)
