"""One decoded frame, upright, and the camera's facts about it.

Frames are stored as *quads*: blocks of 2×2 sensor pixels. Plane `4 * channel + 2 * row + column` holds one site of
every quad, so a mosaic or monochrome frame has 4 planes and a full-colour frame 12. A Bayer mosaic is padded by a
mirrored row or column until it starts on red, which makes its planes R, G, G, B whatever the camera's order.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from burstzoom.core.camera import Camera
from burstzoom.core.geometry import Box

BAYER = np.array([0, 1, 1, 2]).reshape(4, 1, 1)
FULL_COLOUR = np.arange(3).repeat(4).reshape(12, 1, 1)
MONOCHROME = np.ones((4, 1, 1), int)


class Counts(Protocol):
    """An array, or something that fetches parts of one from disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: tuple[slice, slice, slice], /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    counts: Counts  # (planes, rows, columns) uint16, linear, black not subtracted
    colours: np.ndarray  # (planes, p, p): 0 red, 1 green, 2 blue, repeating every p quads (X-Trans: 3)
    black_dn: np.ndarray  # (planes,)
    white_dn: float  # the count that stands for 1
    clip_dn: float  # counts from here up may be clipped; at most white_dn
    view: Box  # the picture, in sensor pixels from the first quad's corner
    balance: tuple[float, float, float] = (1.0, 1.0, 1.0)  # white balance gains, green at 1
    exposure: float | None = None  # time × ISO / f-number², as far as the file tells
    iso: float | None = None
    noise_profile: tuple[float, float] | None = None  # (shot, read): variance = shot × signal + read, white at 1
    camera: Camera = field(default_factory=Camera)
    bad_pixels: np.ndarray | None = None  # (3, n): the plane, row and column of those that the file declares

    @property
    def quads(self) -> tuple[int, int]:
        """Rows and columns of quads."""
        return self.counts.shape[1], self.counts.shape[2]

    @property
    def clip_level(self) -> float:
        """The value at which it clips, with black at 0 and white at 1."""
        return float(((self.clip_dn - self.black_dn) / (self.white_dn - self.black_dn)).min())

    @property
    def demosaicked(self) -> bool:
        """Whether every pixel has all three colours, as in a developed picture or a linear DNG."""
        return len(self.colours) == len(FULL_COLOUR)

    def window(self, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        """The counts of a range of quads: (planes, rows, columns)."""
        return self.counts[:, rows, columns]
