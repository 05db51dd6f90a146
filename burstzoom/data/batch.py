"""What a data set hands to training."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from burstzoom.imaging.patch import Patch
from burstzoom.imaging.resample import Grid


@dataclass(frozen=True)
class Batch:
    patch: Patch
    grid: Grid  # where the truth's pixels lie on the reference
    truth: Tensor  # (B, 3, H, W) linear camera RGB, not white-balanced
    srgb_from_camera: Tensor | None = None  # (B, 3, 3), with balance and gain, if errors count as they are displayed


class Dataset(Protocol):
    def batch(self, rng: np.random.Generator, step: int) -> Batch:
        """A training batch that depends on nothing but the arguments, so that a resumed run sees the same ones."""

    def validation(self, count: int) -> list[Batch]:
        """The same `count` batches every time, from pictures that training never sees."""
