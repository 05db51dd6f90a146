"""Following what a crop shows from frame to frame, whether it stands still, is panned with, or crosses the view."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.imaging.filters import blur, roughness
from burstzoom.plan.motion.coarse import Thumbnail

REACH = 10  # thumbnail pixels by which a subject may stray from where it is expected, besides its own size
SAME, BETTER = 0.5, 0.3  # the correlation of one thing with itself, and by how much it must beat the background's
CHANCE = 12  # over its side, the correlation that an unrelated place can reach, as Fisher's z


def follow(thumbnails: Sequence[Thumbnail], start: int, within: Box, shifts: np.ndarray) -> np.ndarray:
    """How far some quads of one frame have moved in each, (N, 2), given the background's `shifts`. NaN where lost."""
    side = thumbnails[start].side
    x, y, width, height = (max(least, each // side) for least, each in zip((0, 0, 4, 4), within))
    subject = _detail(thumbnails[start])[y : y + height, x : x + width]
    found = np.full(shifts.shape, np.nan)
    found[start] = 0
    for step, stop in ((1, len(thumbnails)), (-1, -1)):
        last, speed = start, np.zeros(2)
        for index in range(start + step, stop, step):
            likeness = _correlations(subject, _detail(thumbnails[index]))
            own = np.array([x, y])
            carried, _ = _best(likeness, own + shifts[index] / side, 1)
            panned, at = _best(likeness, own, REACH)
            expected = own + (found[last] + speed * (index - last)) / side
            crossing, there = _best(likeness, expected, REACH + max(width, height) // 2)
            least = max(SAME, carried + BETTER)
            if carried > SAME:
                found[index] = shifts[index]
            elif crossing > max(least, panned, math.tanh(CHANCE / math.sqrt(subject.numel()))):
                found[index] = side * (there - own)
            elif panned > least and abs(shifts[index]).max() > 2 * side:
                found[index] = side * (at - own)
            else:
                continue
            last, speed = index, (found[index] - found[last]) / (index - last)
    return found


def _detail(thumbnail: Thumbnail) -> Tensor:
    return roughness(blur(thumbnail.luma.relu().sqrt()))


def _correlations(subject: Tensor, image: Tensor) -> np.ndarray:
    """With the subject's corner on each pixel of the image. Its middle counts most, since its rim is background."""
    down, across = (torch.hann_window(side + 2, periodic=False, device=image.device)[1:-1] for side in subject.shape)
    window = down[:, None] * across
    size = image.shape[0] + subject.shape[0], image.shape[1] + subject.shape[1]

    def sums(first: Tensor, second: Tensor) -> Tensor:
        first, second = (torch.fft.rfft2(each.cpu().double(), size) for each in (first, second))
        return torch.fft.irfft2(first * second.conj(), size)[: image.shape[0], : image.shape[1]]

    energy = sums(image.square(), window).relu_() * float((window * subject.square()).sum())
    return (sums(image, window * subject) / (energy + 1e-18).sqrt()).numpy()


def _best(likeness: np.ndarray, around: np.ndarray, reach: int) -> tuple[float, np.ndarray]:
    """The highest correlation within reach of a place, and where it is. Places are (x, y)."""
    (left, top), (right, bottom) = (np.round(around + each).astype(int).clip(0) for each in (-reach, reach + 1))
    part = likeness[top:bottom, left:right]
    if not part.size:
        return 0, around
    row, column = np.unravel_index(part.argmax(), part.shape)
    return float(part[row, column]), np.array([left + column, top + row])
