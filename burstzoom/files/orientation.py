"""Exif's eight orientations, applied to arrays, sizes and vectors."""

from typing import NamedTuple

import numpy as np


class Orientation(NamedTuple):
    """What makes a stored picture upright: mirroring first, then swapping rows with columns."""

    mirror_x: bool = False
    mirror_y: bool = False
    transpose: bool = False

    @classmethod
    def from_flip(cls, flip: int) -> "Orientation":
        """From LibRaw's code."""
        return cls(bool(flip & 1), bool(flip & 2), bool(flip & 4))

    @classmethod
    def from_exif(cls, code: float | None) -> "Orientation":
        return cls.from_flip({2: 1, 3: 3, 4: 2, 5: 4, 6: 6, 7: 7, 8: 5}.get(int(code or 1), 0))

    def array(self, stored: np.ndarray) -> np.ndarray:
        """An upright view of (..., rows, columns)."""
        mirrored = stored[..., :: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1]
        return mirrored.swapaxes(-1, -2) if self.transpose else mirrored

    def size(self, stored: tuple[int, int]) -> tuple[int, int]:
        return (stored[1], stored[0]) if self.transpose else stored

    def vectors(self, stored: np.ndarray) -> np.ndarray:
        """Upright directions from (..., 2) stored ones, as (x, y)."""
        mirrored = stored * [-1 if self.mirror_x else 1, -1 if self.mirror_y else 1]
        return mirrored[..., ::-1].copy() if self.transpose else mirrored
