"""Regularised least squares on the sums of a burst: the first image of both slim methods."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from burstzoom.imaging.filters import blur, enlarge, pool, roughness
from burstzoom.imaging.formation import Sums, spread
from burstzoom.imaging.patch import Patch


class Solution(NamedTuple):
    image: Tensor  # (B, 3, 4h, 4w), white-balanced
    density: Tensor  # (B, 3, 4h, 4w): the weight of the samples that cover each fine pixel
    level: Tensor  # (B, 3, h, w): the local mean colour
    backdrop: Tensor  # (B, 3, 4h, 4w): `level`, enlarged
    coverage: Tensor  # (B, 3, h, w): the local mean weight of a cell


class LinearSolver(nn.Module):
    """Preconditioned gradient steps with momentum on ½‖y − Ax‖²_W + ½λ‖∇luma‖² + ½χ‖∇chroma‖².

    The steps are learned constants. Conjugate gradients would take theirs from the whole tile, so tiles would disagree.
    """

    def __init__(self, steps: int) -> None:
        super().__init__()
        # All as logarithms. The prior is λ and χ for a clean burst, and how fast each grows with the noise.
        self.prior = nn.Parameter(torch.tensor([0.04, 0.7, 2500.0, 1500.0]).log())
        self.damping = nn.Parameter(torch.tensor([7.0, 3.5]).log())
        self.steps = nn.Parameter(torch.tensor([1.5, 1.4, 0.3] * steps).log())  # luma, chroma, momentum

    def forward(self, sums: Sums, patch: Patch) -> Solution:
        coverage = blur(pool(sums.weight, 4))
        level = blur(pool(sums.value, 4)) / (coverage + 1e-9)
        backdrop, density = enlarge(level, 4), spread(sums.weight)
        total_density = _sum_colours(density)
        # Every colour's samples show the luma, once the local colour is taken from them.
        detail = spread(_sum_colours(torch.addcmul(sums.value, sums.weight, backdrop, value=-1)))
        image = backdrop + detail / (total_density + 0.05)

        prior, damping, noise = self.prior.exp(), self.damping.exp(), patch.shot + 20 * patch.read
        luma, chroma = prior[0] * (1 + prior[2] * noise), prior[1] * (1 + prior[3] * noise)
        luma_reach = 1 / (total_density + 3 * damping[0] * luma)
        chroma_reach = 1 / (0.5 * total_density + damping[1] * chroma)
        change = None
        for luma_step, chroma_step, momentum in self.steps.exp().view(-1, 3):
            mixed = image + _sum_colours(image) * ((luma / chroma - 1) / 3)
            descent = torch.addcmul(sums.misfit(image), roughness(mixed), -chroma)
            reach = chroma_step * chroma_reach
            step = torch.addcmul(_sum_colours(descent) * (luma_step * luma_reach - reach / 3), descent, reach)
            change = step if change is None else step.addcmul_(change, momentum)
            image = image + change
        return Solution(image, density, level, backdrop, coverage)


def _sum_colours(image: Tensor) -> Tensor:
    red, green, blue = image.split(1, 1)
    return (red + green).add_(blue)
