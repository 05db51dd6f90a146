"""What can be known of a frame without decoding it."""

from dataclasses import dataclass
from pathlib import Path

from burstzoom.core.errors import FrameError
from burstzoom.core.exif import ORIENTATION, Exif
from burstzoom.files.orientation import Orientation
from burstzoom.files.read import cr3, libraw
from burstzoom.files.read import photo as read_photo
from burstzoom.files.read.dng import open_dng
from burstzoom.files.read.exif import read_exif
from burstzoom.files.read.foreign import foreign_fault
from burstzoom.files.read.sensor import COPY_AGAIN, blaming, check_size


class OwnResultError(FrameError):
    """The file is a picture that burstzoom wrote."""


@dataclass(frozen=True, eq=False)
class Header:
    path: Path
    size: tuple[int, int]  # of the default crop, as stored
    channels: int  # 3 if it may be demosaicked, else 1
    orientation: Orientation
    exif: Exif


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in read_photo.PHOTO_SUFFIXES


def is_dng(path: Path) -> bool:
    return path.suffix.lower() == ".dng"


def read_header(path: Path) -> Header:
    with blaming(path):
        if not path.stat().st_size:
            raise FrameError(f"{path}: is empty. {COPY_AGAIN}")
        if fault := foreign_fault(path):
            raise FrameError(fault)
        exif = read_exif(path)
        if exif.is_own_result:
            raise OwnResultError(f"{path}: is a result of burstzoom, not a frame.")
        orientation = Orientation.from_exif(exif.number(ORIENTATION))
        if is_photo(path):
            size, channels = read_photo.read_layout(path)[0], 3
        elif is_dng(path):
            dng = open_dng(path)
            size, channels = (dng.view.height, dng.view.width), dng.channels
        else:
            _refuse_roll(path)
            (size, orientation), channels = libraw.read_layout(path), 1
        check_size(path, *size)
        return Header(path, size, channels, orientation, exif)


def _refuse_roll(path: Path) -> None:
    with path.open("rb") as file:
        count = cr3.frame_count(cr3.read_boxes(file)) if cr3.is_cr3(file.read(12)) else 1
    if count > 1:
        raise FrameError(
            f"{path}: is a RAW burst roll of {count} frames. Extract them as CR3 files in the camera's playback menu "
            "or with Canon's Digital Photo Professional, and merge those."
        )
