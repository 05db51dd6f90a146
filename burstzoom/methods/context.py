"""What a network is told about the linear solution, and the unit in which it sees and corrects it."""

from typing import NamedTuple

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, enlarge, pool
from burstzoom.imaging.formation import Sums, spread, sum_colours
from burstzoom.imaging.least_squares import Solution, tint_of
from burstzoom.imaging.patch import Patch

FACTS = 25  # channels of the maps that `describe` names: three each, or one where marked


class Context(NamedTuple):
    """All but the first two are (B, 3, 4h, 4w)."""

    contrast: Tensor  # (B, 1, h, w), noise included
    facts: Tensor  # (B, FACTS, h, w), each of about unit size
    backdrop: Tensor  # the local mean colour
    unit: Tensor  # the contrast, tinted like the backdrop
    detail: Tensor  # the linear solution less the backdrop, in that unit
    density: Tensor  # of the samples, from 0 to 1
    reach: Tensor  # turns a misfit into a step of the detail

    def image(self, detail: Tensor) -> Tensor:
        return torch.addcmul(self.backdrop, detail, self.unit)


@torch.no_grad()
def describe(solution: Solution, sums: Sums, patch: Patch) -> Context:
    """Corrections are in units of the local contrast. So they serve any brightness, and vanish where all is flat."""
    level, exposure = solution.level.clamp(min=0), sums.exposure
    variance = patch.balance * (patch.shot * level + patch.balance * patch.read / exposure) / exposure
    sigma = (variance * sums.share / (4 * solution.coverage + 0.1)).sqrt()
    detail = solution.image - solution.backdrop
    contrast = blur(pool(sum_colours(detail).square_(), 4), 2) / 9
    expected = 0.03 * (blur(level.mean(1, keepdim=True)) * contrast).sqrt()  # between what is there and what is usual
    unit = (expected + blur(sigma.square().mean(1, keepdim=True)) + 1e-10 / exposure**2).sqrt()
    grey = level.mean(1, keepdim=True) + unit
    saturated = pool(torch.addcmul(sums.value, sums.weight, sums.clip, value=-0.96).relu_(), 4)
    near = blur(solution.level, 3)
    far = enlarge(blur(pool(solution.level, 2), 4), 2, patch.quads)
    maps = {  # in the order in which the weights know them
        "noise": sigma / unit,
        "chroma": level / grey - 1,
        "height above black": solution.level / (solution.level.abs() + 2 * variance.sqrt() + 1e-9),
        "clipped share": saturated / (0.04 * sums.clip * solution.coverage + 1e-3),
        "coverage": (solution.coverage + 0.01).log() / 2,
        "unit over brightness (1)": (unit / grey).log() / 2 + 1,
        "unit (1)": (unit * exposure).log() / 4 + 1,
        "contrast over unit (1)": (contrast / unit.square() + 0.01).log() / 3,
        "small blotches": 3 * torch.tanh((solution.level - near) / unit),  # too coarse to show in the detail
        "large blotches": 3 * torch.tanh((near - far) / unit),
        "noise cut off at black (1)": patch.floored.expand_as(unit),
    }
    tinted, density = enlarge(unit * tint_of(level, 2 * unit), 4), spread(sums.weight)
    damped = density + 0.25
    density, reach = density.div_(damped), damped.mul_(tinted).reciprocal_().mul_(4)
    return Context(unit, torch.cat([*maps.values()], 1), solution.backdrop, tinted, detail.div_(tinted), density, reach)
