"""The burst's own noise, put back as grain: what its samples say and the merged image does not."""

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, enlarge, pool
from burstzoom.imaging.formation import Sums, aperture, cell_errors, spread, sum_colours
from burstzoom.imaging.least_squares import tint_of
from burstzoom.imaging.patch import Patch

_LIMIT = 2.5  # standard deviations; a larger misfit is detail or movement, not noise


def grain(image: Tensor, sums: Sums, patch: Patch) -> Tensor:
    """What to add to a white-balanced image on the fine grid, (B, 3, 4h, 4w). It changes only the brightness."""
    level, exposure = blur(pool(image, 4)).relu_(), sums.exposure
    variance = patch.balance * (patch.shot * level + patch.balance * patch.read / exposure) / exposure
    sigma = (variance * sums.share).sqrt_().add_(1e-9)
    errors = cell_errors(aperture(image).clamp(max=sums.clip), sums.weight, sums.value, sums.offset_x, sums.offset_y)
    # Each colour's errors count in its own standard deviations and about its own mean, or the mosaic would show.
    errors -= sums.weight * enlarge(blur(pool(errors, 4), 2) / blur(pool(sums.weight, 4), 2).add_(1e-6), 4)
    scores = _softened(spread(sum_colours(errors.div_(enlarge(sigma, 4)))))
    weight = _softened(spread(sum_colours(sums.weight))).add_(0.01)
    limit = weight.rsqrt().mul_(_LIMIT / 2)
    own = sigma.mean(1, keepdim=True) * (
        1 - (level / sums.clip).amin(1, keepdim=True).clamp_(0, 1) ** 8
    )  # blown areas have none
    return torch.clamp(scores.div_(weight), -limit, limit) * enlarge(own * tint_of(level, own / 4 + 1e-9), 4)


def _softened(plane: Tensor) -> Tensor:
    """Half way to a blur, which rounds the square pixels of a single frame."""
    return plane.lerp_(blur(plane), 0.5)
