"""One step of training, and the validation score."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from burstzoom.data.batch import Batch
from burstzoom.training.losses import squared_error
from burstzoom.training.recipes import Recipe


class Trainer:
    def __init__(self, model: nn.Module, recipe: Recipe) -> None:
        self.model, self.recipe = model, recipe
        self.optimisers = recipe.optimisers(model, recipe.rate)
        self._rates = [optimiser.defaults["lr"] for optimiser in self.optimisers]

    def step(self, batch: Batch, rate_share: float = 1) -> Tensor:
        """Learn from one batch, and return its loss without waiting for the device."""
        estimate = self.model(*batch.inputs)
        loss = self.recipe.loss(estimate.image, batch)
        if estimate.side_loss is not None:
            loss = loss + self.recipe.side_weight * estimate.side_loss
        self.model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), self.recipe.gradient_limit)
        for optimiser, rate in zip(self.optimisers, self._rates):
            optimiser.param_groups[0]["lr"] = rate * rate_share
            optimiser.step()
        return loss.detach()


@torch.no_grad()
def validate(model: nn.Module, batches: Sequence[Batch]) -> float:
    """The mean PSNR of the bursts, in dB."""
    errors = torch.cat([squared_error(model(*batch.inputs).image, batch) for batch in batches])
    return float(-10 * (errors + 1e-12).log10().mean())
