"""Damage that decoders pass over in silence: an interrupted copy leaves zeros where the data should be."""

import os
from pathlib import Path

from burstzoom.core.errors import FrameError
from burstzoom.files.read.header import is_dng
from burstzoom.files.read.sensor import COPY_AGAIN, Sensor

_RUN_PX = 32
_SAFE_BLACK_DN = 8  # from here up, neither darkness nor noise makes runs of zeros
_TAIL_BYTES = 2**18  # more than cameras pad their files with


def check_intact(path: Path, sensor: Sensor) -> None:
    if _has_zeroed_pixels(sensor) or (not is_dng(path) and _has_zeroed_tail(path)):
        raise FrameError(f"{path}: is damaged (part of it is filled with zeros). {COPY_AGAIN}")


def _has_zeroed_pixels(sensor: Sensor) -> bool:
    rows = sensor.counts[0, ::-8]
    if sensor.pattern is not None and sensor.black_dn.min() >= _SAFE_BLACK_DN:
        runs = rows[:, rows.shape[1] % _RUN_PX :].reshape(len(rows), -1, _RUN_PX)
        zeroed = ~runs[runs[..., 0] == 0].any(-1)
        return bool(zeroed.sum() > runs.shape[1] or not runs[0, -1].any())  # one dead row is not damage
    # Zero may be black here. Even so a sensor's noise lifts some of any row, unless the picture has been denoised.
    return not (rows[:2] if sensor.pattern is not None else rows).any()


def _has_zeroed_tail(path: Path) -> bool:
    """In a compressed file, zeros decode to junk and not to zeros."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        return not file.read().strip(b"\0")
