"""The network that reads a lens's blur from small squares of raw frames.

Whatever a scene holds, its sharpest edges are as sharp as the lens lets them be, and they alias as much as it lets
them. So each place gives a reading and a confidence, and readings are pooled by their confidence.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from burstzoom.imaging.filters import blur
from burstzoom.lens.blur import NUMBERS
from burstzoom.methods.base import Conv, inverted_residuals, to_features

LOG_CONFIDENCE = 6  # bounds it either way, so that no single edge decides for a frame
INPUTS = 35


class Squares(NamedTuple):
    """Parts of raw frames, with values as in a `Patch`."""

    values: Tensor  # (B, P, h, w)
    colours: Tensor  # (P, 1, 1) or (B, P, h, w)
    balance: Tensor  # (B, 3, 1, 1)
    shot: Tensor  # (B, 1, 1, 1), like the next two
    read: Tensor
    clip: Tensor


class Reading(NamedTuple):
    blur: Tensor  # (B, NUMBERS)
    confidence: Tensor  # (B, 1)


class Estimator(nn.Module):
    def __init__(self, width: int, blocks: tuple[int, ...]) -> None:
        super().__init__()
        fine, coarse = blocks
        self.layers = nn.Sequential(
            Conv(INPUTS, width),
            inverted_residuals(width, fine),
            Conv(width, 2 * width, 2, stride=2),
            inverted_residuals(2 * width, coarse),
        )
        self.write = Conv(2 * width, NUMBERS + 1, 1, gain=0.1)

    def forward(self, squares: Squares) -> Reading:
        places = self.write(self.layers(_features(squares)).float())[..., 1:-1, 1:-1].flatten(2)
        confidence = (LOG_CONFIDENCE * torch.tanh(places[:, NUMBERS:] / LOG_CONFIDENCE)).exp()
        total = confidence.sum(2)
        return Reading(0.25 * (places[:, :NUMBERS] * confidence).sum(2) / total, total)


@torch.no_grad()
def _features(squares: Squares) -> Tensor:
    """Each sample less its colour's local mean, in units of the local contrast, in a plane for its colour and site."""
    values, colours, balance = squares.values, squares.colours, squares.balance[..., None]
    masks = (colours.unsqueeze(-4) == torch.arange(3, device=values.device).view(3, 1, 1, 1)).float()
    samples = (masks * values[:, None] * balance).unflatten(2, (-1, 4)).sum(2)  # (B, 3, 4, h, w)
    masks = masks.unflatten(-3, (-1, 4)).sum(-4).expand_as(samples)
    level = blur(samples.sum(2), 2) / blur(masks.sum(2), 2).clamp(min=1e-3)
    detail = samples - masks * level[:, :, None]
    count = masks.sum((1, 2))[:, None]
    grey = (masks.sum(2) * level).sum(1, keepdim=True).relu() / count
    variance = squares.shot * grey + squares.read + 1e-10
    unit = (blur(detail.square().sum((1, 2))[:, None] / count, 2) + variance).sqrt()
    clipped = (values >= 0.98 * squares.clip).float().mean(1, keepdim=True)
    return to_features(
        detail.flatten(1, 2) / unit,
        masks.flatten(1, 2) - 1 / 3,
        2 * torch.tanh((level - blur(level, 4)) / unit),
        level.relu() / (grey + unit) - 1,
        2 * variance.sqrt() / unit,
        (unit.square() / variance).log() / 4 - 1,
        (unit / (grey + unit)).log() / 2 + 1,
        4 * clipped.clamp(max=0.5),
        2 * blur(clipped, 2).sqrt(),
    )
