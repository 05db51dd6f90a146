"""The parts of a burst in which the lens is measured: the most detailed square in each cell of a grid over the frame.

They lie at the same places on the sensor in every frame and need no alignment, so a crop finds what the whole does.
"""

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.core.geometry import Box
from burstzoom.imaging.noise import Noise
from burstzoom.lens.estimator import Squares
from burstzoom.plan.selection import DETAIL_BLOCK, make_thumbnail
from burstzoom.plan.source import Source
from burstzoom.runtime.device import upload

SQUARE_BLOCKS = 3  # along a side
CELLS = (6, 8)  # along the shorter and the longer side
FAINTEST = 0.03  # of the brightness: the detail of sky and fog is less
ENOUGH_BLOCKS = 6  # with so many detailed blocks, half of what is read is believed


class Sites(NamedTuple):
    corners: np.ndarray  # (n, 2) in quads, x first
    side: int
    points: Tensor  # (2, n) on the CPU: their middles, by `from_centre`
    evidence: float  # from 0 for a blank frame to 1

    def cut(self, frames: Sequence[tuple[Source, Noise]]) -> Squares:
        """Frame after frame."""
        values, colours = zip(*(source.windows(self.corners, self.side) for source, _ in frames))
        facts = [[*source.frame.balance, *noise, source.white] for source, noise in frames for _ in self.corners]
        on_device = upload(facts, values[0].device)[..., None, None].split([3, 1, 1, 1], 1)
        return Squares(torch.cat(values), colours[0] if colours[0].ndim == 3 else torch.cat(colours), *on_device)


def from_centre(places: Tensor, area: Box) -> Tensor:
    """Points (2, ...) from the corner of a frame's area, as seen from its centre with the corners at 1."""
    return torch.stack([2 * places[0] - area.width, 2 * places[1] - area.height]) / math.hypot(area.width, area.height)


def choose_sites(source: Source, noise: Noise) -> Sites:
    width, height = source.area[2:]
    detail = _detail(source, noise)[: height // DETAIL_BLOCK, : width // DETAIL_BLOCK]
    blocks = min(SQUARE_BLOCKS, *detail.shape)
    scores, counts = F.avg_pool2d(torch.stack([detail.log1p(), (detail > 1).float()]), blocks, 1).cpu().numpy()
    cells = CELLS if height < width else CELLS[::-1]
    edges = [np.linspace(0, side, min(most, side // blocks) + 1).astype(int) for side, most in zip(detail.shape, cells)]
    places = []
    for (top, bottom), (left, right) in product(*map(pairwise, edges)):
        cell = scores[top : bottom - blocks + 1, left : right - blocks + 1]
        places.append(np.add(np.unravel_index(cell.argmax(), cell.shape), (top, left)))
    corners, side = DETAIL_BLOCK * np.array(places)[:, ::-1], DETAIL_BLOCK * blocks
    detailed = blocks**2 * float(sum(counts[tuple(each)] for each in places))
    evidence = detailed**2 / (detailed**2 + ENOUGH_BLOCKS**2)
    return Sites(corners, side, from_centre(torch.from_numpy(corners.T + side / 2), source.area), evidence)


def _detail(source: Source, noise: Noise) -> Tensor:
    """Each block's fine contrast, over the least that tells something of a lens. Blown areas tell little."""
    thumbnail = make_thumbnail(source, noise)
    brightness = thumbnail.brightness.relu()
    least = 12 / len(source.frame.colours) * noise.variance(brightness) + (FAINTEST * brightness).square()
    return thumbnail.detail.sum(0).relu_() / least * (2 - 2.5 * brightness / source.white).clamp(0.01, 1)
