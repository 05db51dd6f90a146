"""Damage that decoders pass over in silence: an interrupted copy leaves zeros where the data should be."""

import os
from pathlib import Path

import numpy as np
import tifffile

from burstzoom.core.errors import FrameError
from burstzoom.files.read.dng import check_jpeg_ends
from burstzoom.files.read.header import is_dng, is_photo
from burstzoom.files.read.sensor import COPY_AGAIN, Sensor

_RUN_PX = 32
_SAFE_BLACK_DN = 8  # from here up, neither darkness nor noise makes runs of zeros
_HOLE_ROWS, _EDGE_PX = 4, 8
_TAIL_BYTES = 2**18  # more than cameras pad their files with


def check_intact(path: Path, sensor: Sensor) -> None:
    if is_photo(path):
        is_zeroed = _is_unfinished_photo(path, sensor)
    else:
        is_zeroed = _has_zeroed_pixels(sensor) or _breaks_off(sensor) or (not is_dng(path) and _has_zeroed_tail(path))
    if is_zeroed:
        raise FrameError(f"{path}: is damaged (part of it is filled with zeros). {COPY_AGAIN}")


def _has_zeroed_pixels(sensor: Sensor) -> bool:
    rows = sensor.counts[0, ::-8]
    if sensor.pattern is not None and sensor.black_dn.min() >= _SAFE_BLACK_DN:
        runs = rows[:, rows.shape[1] % _RUN_PX :].reshape(len(rows), -1, _RUN_PX)
        zeroed = ~runs[runs[..., 0] == 0].any(-1)
        return bool(zeroed.sum() > runs.shape[1] or not runs[0, -1].any())  # one dead row is not damage
    # Zero may be black here. Even so a sensor's noise lifts some of any row, unless the picture has been denoised.
    return not (rows[:2] if sensor.pattern is not None else rows).any()


def _breaks_off(sensor: Sensor) -> bool:
    """Whether light gives way to rows of zeros, sharply and in the middle of a row. A black border does not."""
    for plane in sensor.counts:
        is_lit = plane[:, :: 8 * _EDGE_PX].any(1)
        for row in np.flatnonzero(is_lit[1:-_HOLE_ROWS] & ~is_lit[2 : 1 - _HOLE_ROWS]) + 1:
            above, length = plane[row - 1], len(np.trim_zeros(plane[row], "b"))
            if (above > 0).mean() < 0.75 or plane[row + 2 : row + 1 + _HOLE_ROWS].any():
                continue
            before, after = slice(max(0, length - _EDGE_PX), length), slice(length, None)
            is_sharp = 2 * plane[row, before].mean() > above[before].mean()
            if is_sharp and length <= len(above) - _EDGE_PX and np.median(above[after]) > sensor.white_dn / 1000:
                return True
    return False


def _is_unfinished_photo(path: Path, sensor: Sensor) -> bool:
    """A JPEG's scan that ends in zeros and not in its marker decodes to junk. A PNG has checksums of its own."""
    with path.open("rb") as file:
        start = file.read(2)
        if start in (b"II", b"MM"):
            with tifffile.TiffFile(path) as tiff:
                if tiff.pages.first.compression == tifffile.COMPRESSION.JPEG:
                    check_jpeg_ends(path, tiff, tiff.pages.first)
            return _breaks_off(sensor)
        if start != b"\xff\xd8":
            return False
        while (segment := file.read(4))[:1] == b"\xff" and segment[1:2] != b"\xda":  # past Exif's thumbnail
            file.seek(max(0, int.from_bytes(segment[2:]) - 2), os.SEEK_CUR)
        scan = file.read()
    return scan.endswith(bytes(16)) and b"\xff\xd9" not in scan


def _has_zeroed_tail(path: Path) -> bool:
    """In a compressed file, zeros decode to junk and not to zeros."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        return not file.read().strip(b"\0")
