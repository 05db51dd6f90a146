"""The tags that are read from a frame and carried to the result."""

import io
import logging
import math
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import exifread
import tifffile

from burstzoom.files import cr3
from burstzoom.files.tags import ASCII, NUMBER_FORMATS, RATIONAL, SRATIONAL, Tag, Tags, text

MAKE, MODEL, ORIENTATION, SOFTWARE = 271, 272, 274, 305
EXPOSURE_TIME, F_NUMBER, ISO, FOCAL_LENGTH, SERIAL = 33434, 33437, 34855, 37386, 42033
TAKEN, TAKEN_FRACTION, LENS_MODEL = 36867, 37521, 42036
EXIF_DIRECTORY, GPS_DIRECTORY = 34665, 34853
SOFTWARE_NAME = "burstzoom"

# A fixed list: sizes and levels would not describe the result, and maker notes break when they are moved.
CARRIED_MAIN = (270, MAKE, MODEL, 306, 315, 33432)  # with caption, date, artist and copyright
CARRIED_EXIF = (
    *(EXPOSURE_TIME, F_NUMBER, 34850, ISO, 34864, 34866, *range(37377, 37387)),  # exposure, flash and focal length
    *(TAKEN, 36868, 36880, 36881, 36882, 37520, TAKEN_FRACTION, 37522),  # times and time zones
    *(41985, 41986, 41987, 41989, 41990, *range(42032, 42038)),  # modes, owner, body and lens
)
_READ = frozenset((*CARRIED_MAIN, *CARRIED_EXIF, ORIENTATION, SOFTWARE))
_JPEG_HEADER_BYTES = 2**17

for _library in ("exifread", "tifffile"):  # unless the program sets up logging, they would print on every odd tag
    logging.getLogger(_library).addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Exif:
    tags: Tags = field(default_factory=dict)  # of the main and the Exif directory, whose codes do not overlap
    gps: Tags = field(default_factory=dict)

    def text(self, code: int) -> str:
        tag = self.tags.get(code)
        return tag.values.decode(errors="replace").strip() if tag and isinstance(tag.values, bytes) else ""

    def number(self, code: int) -> float | None:
        """A tag's first value if it is positive, since cameras write 0 for what they do not know."""
        numbers = self.tags[code].numbers if code in self.tags else ()
        return numbers[0] if numbers and 0 < numbers[0] < math.inf else None

    @property
    def is_own_result(self) -> bool:
        return self.text(SOFTWARE).startswith(f"{SOFTWARE_NAME} ")

    @property
    def taken_s(self) -> float | None:
        """The capture time on the camera's clock."""
        try:
            whole = datetime.strptime(self.text(TAKEN)[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
        except ValueError:
            return None
        fraction = self.text(TAKEN_FRACTION)
        return whole + (float(f"0.{fraction}") if fraction.isdecimal() else 0)

    @property
    def exposure(self) -> float | None:
        """Time × ISO / f-number², as far as they are known."""
        time_s = self.number(EXPOSURE_TIME)
        return time_s and time_s * (self.number(ISO) or 100) / (self.number(F_NUMBER) or 1) ** 2


def read_exif(path: Path) -> Exif:
    """The tags of a raw, TIFF, PNG or JPEG file. Missing or garbled Exif gives none: the pixels may still be good."""
    exif = Exif()
    with path.open("rb") as file, suppress(Exception):  # the parsers raise all sorts on garbled data
        start = file.read(92)
        if cr3.is_cr3(start):
            for name, content in cr3.read_boxes(file):
                if name in (b"CMT1", b"CMT2", b"CMT4"):
                    _gather(exif, io.BytesIO(content), all_gps=name == b"CMT4")
        elif start.startswith(b"FUJIFILM"):
            _gather(exif, _embedded_jpeg(file, int.from_bytes(start[84:88])))
        elif start.startswith(b"IIU\0"):  # Panasonic keeps ISO and more only in the preview
            preview = _gather(exif, file)["Image Tag 0x002E"]
            _gather(exif, _embedded_jpeg(file, preview.field_offset))
        elif start.startswith(b"II+\0"):  # BigTIFF, which exifread lacks; enough to know a result of ours
            file.seek(0)
            exif.tags[SOFTWARE] = text(tifffile.TiffFile(file).pages.first.software)
        else:
            _gather(exif, file)
    return exif


def _embedded_jpeg(file: BinaryIO, at: int) -> BinaryIO:
    file.seek(at)
    return io.BytesIO(file.read(_JPEG_HEADER_BYTES))


def _gather(exif: Exif, file: BinaryIO, *, all_gps: bool = False) -> dict[str, Any]:
    """Add the tags of a TIFF, PNG or JPEG stream to `exif`, and return all that exifread found."""
    found = exifread.process_file(file, details=False, extract_thumbnail=False)
    for name, entry in found.items():
        directory = name.split()[0]
        if all_gps or directory == "GPS":
            _add(exif.gps, entry)
        elif directory in ("Image", "EXIF") and "SubIFD" not in name and entry.tag in _READ:
            _add(exif.tags, entry)
    return found


def _add(tags: Tags, entry: Any) -> None:
    kind, values = int(entry.field_type), entry.values
    if not values:
        return
    if kind == ASCII:
        tags[entry.tag] = Tag(kind, values.encode() if isinstance(values, str) else bytes(values))
    elif kind in (RATIONAL, SRATIONAL):
        tags[entry.tag] = Tag(kind, tuple(part for value in values for part in (value.num, value.den)))
    elif kind in NUMBER_FORMATS and isinstance(values[0], int):
        tags[entry.tag] = Tag(kind, tuple(values))
