"""FNet, BurstM's flow network, after FRVSR (Sajjadi, Vemulapalli and Brown, 2018)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from burstzoom.methods.base import Conv, to_features


class FNet(nn.Module):
    """An hourglass without skip connections. It halves the resolution once for each width but the last."""

    def __init__(self, widths: tuple[int, ...], planes: int = 4, outputs: int = 2) -> None:
        super().__init__()
        self.down = nn.ModuleList(_stage(*pair) for pair in pairwise((2 * planes, *widths[:-1])))
        self.up = nn.ModuleList(_stage(*pair) for pair in pairwise((widths[-2], *widths[:0:-1])))
        self.head = nn.Sequential(Conv(widths[1], widths[0]), nn.LeakyReLU(0.2), Conv(widths[0], outputs, gain=0.1))

    def forward(self, reference: Tensor, frames: Tensor) -> Tensor:
        """From (B, 1, planes, h, w) and (B, N, planes, h, w) to (B, N, outputs, h, w) in [−1, 1], the flow first."""
        features, sizes = to_features(reference.expand_as(frames).flatten(0, 1), frames.flatten(0, 1)), []
        for stage in self.down:
            sizes.append(features.shape[-2:])
            features = F.max_pool2d(stage(features), 2, ceil_mode=True)
        for stage in self.up:
            height, width = sizes.pop()  # stretching to an odd size would make each value depend on the tile
            features = F.interpolate(stage(features), scale_factor=2, mode="bilinear")[..., :height, :width]
        return torch.tanh(self.head(features).float().contiguous()).unflatten(0, frames.shape[:2])


def _stage(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(Conv(inputs, outputs), nn.LeakyReLU(0.2), Conv(outputs, outputs), nn.LeakyReLU(0.2))
