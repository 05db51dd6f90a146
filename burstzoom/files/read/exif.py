"""Exif out of the containers that makers keep it in."""

import io
import logging
import struct
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import exifread
import numpy as np
import tifffile

from burstzoom.core.exif import (
    CARRIED_EXIF,
    CARRIED_MAIN,
    COLOUR_SPACE,
    EXIF_DIRECTORY,
    GPS_DIRECTORY,
    ORIENTATION,
    PREVIEW_COLOUR_SPACE,
    SERIAL,
    SOFTWARE,
    Exif,
)
from burstzoom.core.tags import ASCII, NUMBER_FORMATS, RATIONAL, SRATIONAL, Tag, Tags
from burstzoom.files.read import cr3

_READ = frozenset((*CARRIED_MAIN, *CARRIED_EXIF, ORIENTATION, SERIAL, SOFTWARE, COLOUR_SPACE, PREVIEW_COLOUR_SPACE))
_JPEG_HEADER_BYTES = 2**17

for _library in ("exifread", "tifffile"):  # unless the program sets up logging, they would print on every odd tag
    logging.getLogger(_library).addHandler(logging.NullHandler())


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
        elif start.startswith((b"II+\0", b"MM\0+")):
            _gather_big_tiff(exif, path)
        else:
            _gather(exif, file)
    return exif


def read_tags(file: tifffile.TiffFile, entries: Iterable[tifffile.TiffTag], codes: Container[int]) -> Tags:
    """The tags with these codes, from their bytes, since tifffile gives each kind of value another Python type."""
    tags = {}
    for entry in entries:
        kind = int(entry.dtype)
        if entry.code in codes and (kind in NUMBER_FORMATS or kind == ASCII) and entry.count:
            file.filehandle.seek(entry.valueoffset)
            data = file.filehandle.read(entry.valuebytecount)
            if kind == ASCII:
                tags[entry.code] = Tag(kind, data.split(b"\0")[0])
            elif NUMBER_FORMATS[kind] == "B":
                tags[entry.code] = Tag(kind, data)
            else:
                tags[entry.code] = Tag(kind, tuple(np.frombuffer(data, file.byteorder + NUMBER_FORMATS[kind]).tolist()))
    return tags


def _gather_big_tiff(exif: Exif, path: Path) -> None:
    """exifread lacks BigTIFF."""
    with tifffile.TiffFile(path) as file:
        main = file.pages.first.tags
        exif.tags.update(read_tags(file, main, _READ))
        for code, tags, codes in [(EXIF_DIRECTORY, exif.tags, _READ), (GPS_DIRECTORY, exif.gps, range(32))]:
            if code in main:
                file.filehandle.seek(at := main[code].valueoffset)
                (count,) = struct.unpack(file.tiff.tagnoformat, file.filehandle.read(file.tiff.tagnosize))
                starts = (at + file.tiff.tagnosize + index * file.tiff.tagsize for index in range(count))
                tags.update(read_tags(file, (tifffile.TiffTag.fromfile(file, offset=each) for each in starts), codes))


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
