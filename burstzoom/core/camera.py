"""What a file says about its camera and lens: all that is needed to turn merged values into a picture."""

from dataclasses import dataclass, field

import numpy as np

from burstzoom.core.exif import Exif
from burstzoom.core.spaces import SRGB
from burstzoom.core.tags import Tags

DEFAULT_BASELINE_STOPS = 0.7  # cameras meter middle grey to about 11 % of white, and a display shows it at 18 %


@dataclass(frozen=True, eq=False)
class Radial:
    """A polynomial in the distance from the optical centre, which is counted in units of `radius_px`."""

    centre_px: np.ndarray  # (x, y) from the corner of the upright picture
    radius_px: float
    terms: np.ndarray  # (planes, n): the factors of r⁰, r², r⁴ and so on
    tangential: np.ndarray = field(default_factory=lambda: np.zeros((1, 2)))  # (planes, 2) as (x, y); warps only


@dataclass(frozen=True, eq=False)
class Lens:
    shading: np.ndarray | None = None  # (3, rows, columns) gains, from edge to edge of the upright picture
    vignette: Radial | None = None  # a gain
    warp: Radial | None = None  # from the corrected picture to the sensor


@dataclass(frozen=True, eq=False)
class Camera:
    from_xyz: np.ndarray = field(default_factory=lambda: np.linalg.inv(SRGB.to_xyz))  # to unbalanced camera RGB
    baseline_stops: float = DEFAULT_BASELINE_STOPS
    lens: Lens = field(default_factory=Lens)
    exif: Exif = field(default_factory=Exif)
    dng_colour: Tags = field(default_factory=dict)  # a DNG's own colour tags, for carrying into another
    doubts: tuple[str, ...] = ()  # what the file lacked, and what stands in for it

    @property
    def to_srgb(self) -> np.ndarray:
        """White-balanced camera RGB to linear sRGB: (3, 3). Grey stays grey."""
        from_srgb = self.from_xyz @ SRGB.to_xyz
        return np.linalg.inv(from_srgb / from_srgb.sum(1, keepdims=True))
