"""How each preset is trained unless the user says otherwise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from burstzoom.core.settings import LENS
from burstzoom.data.batch import Batch
from burstzoom.training.losses import displayed_loss, l1_loss, restoring_loss
from burstzoom.training.muon import Muon
from burstzoom.training.settings import TrainSettings

Optimisers = list[torch.optim.Optimizer]


def muon(model: nn.Module, rate: float) -> Optimisers:
    """Muon for the kernels, and Adam for the biases."""
    kernels = [each for each in model.parameters() if each.ndim == 2]
    others = [each for each in model.parameters() if each.ndim != 2]
    return [Muon(kernels, rate, weight_decay=0.01), torch.optim.Adam(others, rate / 3)]


def adam(model: nn.Module, rate: float) -> Optimisers:
    return [torch.optim.Adam(model.parameters(), rate)]


def adamw(model: nn.Module, rate: float) -> Optimisers:
    return [torch.optim.AdamW(model.parameters(), rate, weight_decay=0.01)]


def ramp(step: int, done: float) -> float:
    """A short warm-up, a plateau, and a straight line to zero."""
    return min((step + 1) / 30, 1, (1 - done) / 0.8)


def cosine(step: int, done: float) -> float:
    return 0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2


def halved(step: int, done: float) -> float:
    return 1 if done < 0.5 else 0.5


@dataclass(frozen=True)
class Recipe:
    sizes: tuple[tuple[float, int], ...]  # (scale, side in sensor pixels), taken in turn
    frames: range = range(1, 31)
    batch: int = 8
    steps: int = 20_000
    optimisers: Callable[[nn.Module, float], Optimisers] = muon
    rate: float = 0.005
    schedule: Callable[[int, float], float] = ramp  # the share of `rate`, from the step and the share of the run done
    gradient_limit: float = 0.1
    loss: Callable[[Tensor, Batch], Tensor] = displayed_loss
    side_weight: float = 0.0
    validation_batches: int = 8


RECIPES = {
    ("lkr", "slim"): Recipe(((2, 48), (2, 48), (4, 48)), batch=12),
    ("lkr", "paper"): Recipe(
        ((4, 96),),
        frames=range(14, 15),
        batch=10,
        steps=100_000,
        optimisers=adam,
        rate=3e-5,
        schedule=halved,
        gradient_limit=1.0,
        loss=l1_loss,
        validation_batches=4,
    ),
    (LENS, "slim"): Recipe(((2, 56),), rate=0.004, loss=restoring_loss, side_weight=0.1),
    ("burstm", "slim"): Recipe(
        ((1, 40), (2, 36), (2, 36), (2, 36), (2, 36), (2.5, 32), (3, 28), (4, 24)),
        frames=range(1, 23),
        rate=0.003,
    ),
    ("burstm", "paper"): Recipe(
        ((2, 192), (3, 128), (4, 96)),
        frames=range(14, 15),
        batch=4,
        steps=3_500_000,
        optimisers=adamw,
        rate=1e-4,
        schedule=cosine,
        gradient_limit=0.01,
        loss=l1_loss,
        side_weight=1,
        validation_batches=3,
    ),
}


def choose_recipe(settings: TrainSettings, preset: str) -> Recipe:
    recipe = RECIPES[settings.method, preset]
    if settings.dataset == "syntheticburst" and preset == "slim":  # its paper's scales, on its own small patches
        published = RECIPES[settings.method, "paper"].sizes
        recipe = replace(recipe, sizes=tuple((scale, dict(recipe.sizes)[scale]) for scale, _ in published))
    if settings.dataset == "burstsr":  # the aligned L1 leaves out a rim of 10 sensor pixels, so patches are large
        recipe = replace(recipe, sizes=((4, 160 if preset == "paper" else 96),), loss=l1_loss)
    tuning = 0.2 if settings.init else 1  # the full rate would undo most of what the weights know
    return replace(
        recipe,
        sizes=tuple((scale, settings.patch or side) for scale, side in recipe.sizes),
        batch=settings.batch or recipe.batch,
        steps=settings.steps or recipe.steps,
        rate=settings.rate or tuning * recipe.rate,
    )
