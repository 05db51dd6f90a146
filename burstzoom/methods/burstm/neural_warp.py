"""BurstM's neural warping: each quad of a frame holds a few waves, which are evaluated wherever a query lands in it.

    θ = π (F · δ + phase)        m = A ⊙ (cos θ, sin θ)

δ is the query's place in the nearest quad, from −1 to 1. Features are never interpolated.
"""

import math

import torch
from torch import Tensor, nn

from burstzoom.imaging.warp import nearest, sample
from burstzoom.methods.base import Conv


class FourierWarp(nn.Module):
    """F stays below `limit` cycles a quad, unless that is 0. Left free, it grows until the waves are only noise."""

    def __init__(self, width: int, limit: float) -> None:
        super().__init__()
        self.limit = limit
        self.amplitude, self.frequency = Conv(width, width), Conv(width, width)
        self.phase = nn.Linear(2, width // 2, bias=False)

    def forward(self, features: Tensor, at: Tensor, cell: float) -> Tensor:
        """Read (n, C, H, W) at the fractional indices (n, 2, h, w), giving (n, C, h, w) and 0 outside.

        `cell` tells the phase how far apart the queries are.
        """
        index, offsets, inside = nearest(at, *features.shape[-2:])
        index = index.flatten(2).long().expand(-1, features.shape[1], -1)

        def fetch(maps: Tensor) -> tuple[Tensor, ...]:
            return maps.flatten(2).gather(2, index).unflatten(2, at.shape[-2:]).chunk(2, 1)

        amplitude, frequency = (head(features).contiguous().float() for head in (self.amplitude, self.frequency))
        frequency = self.limit * torch.tanh(frequency / 4) if self.limit else frequency
        (along_x, along_y), (delta_x, delta_y) = fetch(frequency), (-2 * math.pi * offsets).chunk(2, 1)
        phase = math.pi * cell * self.phase.weight.sum(1)[:, None, None]
        theta = torch.addcmul(phase, along_x, delta_x).addcmul_(along_y, delta_y)
        even, odd = fetch(amplitude)
        return torch.cat([even * theta.cos(), odd * theta.sin()], 1).mul_(inside)


class BilinearWarp(nn.Module):
    """The paper's ablation: plain interpolation of the features, after as many layers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = nn.Sequential(Conv(width, width), nn.ReLU(), Conv(width, width))

    def forward(self, features: Tensor, at: Tensor, cell: float) -> Tensor:
        return sample(self.head(features).contiguous().float(), at, outside="zeros")


def neural_warp(warping: str, width: int, limit: float) -> nn.Module:
    return FourierWarp(width, limit) if warping == "fourier" else BilinearWarp(width)
