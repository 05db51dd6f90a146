"""What every decoder returns: a picture as its file stores it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from burstzoom.core.errors import BurstzoomError, FrameError
from burstzoom.core.settings import MAX_FRAME_PIXELS, MIN_FRAME_SIDE_PX
from burstzoom.core.tags import Tags

COPY_AGAIN = "Copy it from the card again."


@dataclass(frozen=True, eq=False)
class Sensor:
    """Counts within the default crop, not yet upright. Patterns repeat from the corner of `counts`."""

    counts: np.ndarray  # (channels, height, width) uint16, linear: 1 channel or 3
    pattern: np.ndarray | None  # a mosaic's colours: 0 red, 1 green, 2 blue
    black_dn: np.ndarray  # (channels or 1, rows, columns)
    white_dn: float
    clip_dn: float
    balance: np.ndarray | None = None  # (3,) gains as the file gives them, sensible or not
    from_xyz: np.ndarray | None = None  # (3, 3), likewise
    maker_tags: Tags = field(default_factory=dict)  # Exif that the camera may have put only in its maker notes
    baseline_stops: float | None = None  # the gain that shows it as bright as it was meant to be
    doubts: tuple[str, ...] = ()


def shift_pattern(pattern: np.ndarray, x: int, y: int) -> np.ndarray:
    """A repeating (..., rows, columns) pattern as it looks from the pixel (x, y)."""
    return np.roll(pattern, (-y, -x), (-2, -1))


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse a size from a header before any memory is taken for it."""
    if height * width > MAX_FRAME_PIXELS:
        raise FrameError(f"{path}: claims {width}×{height} pixels, and the limit is {MAX_FRAME_PIXELS // 10**6} MP.")
    if min(height, width) < MIN_FRAME_SIDE_PX:
        raise FrameError(f"{path}: has {width}×{height} pixels, and each side needs at least {MIN_FRAME_SIDE_PX}.")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises on a bad file into a `FrameError` that names it."""
    try:
        yield
    except (BurstzoomError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise FrameError(f"{path}: cannot be read ({error.strerror}).") from error
        detail = "" if {"/", "\\"} & set(str(error)) else f" ({error})"  # a path would end up in the report
        raise FrameError(f"{path}: is damaged or cut short{detail}. {COPY_AGAIN}") from error
