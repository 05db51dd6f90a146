"""16-bit TIFF in strips, plain or deflated, written band by band."""

from collections.abc import Iterable
from typing import BinaryIO

from burstzoom.core.tags import (
    BYTE,
    LONG,
    LONG8,
    UNDEFINED,
    Directory,
    Tag,
    encode_directory,
    file_header,
    longs,
    shorts,
)
from burstzoom.files.write.compression import deflate_differences, in_rows_of, on_all_cores
from burstzoom.files.write.picture import Picture
from burstzoom.files.xmp import XMP_TAG

RGB = 2
PIXELS_AT = 16  # after either kind of header
_STRIP_BYTES = 2**20
_CLASSIC_PIXEL_BYTES = 2**32 - 2**24  # leaves room for the tags


def write_tiff(file: BinaryIO, picture: Picture) -> None:
    height, width = picture.size
    big = 6 * height * width > _CLASSIC_PIXEL_BYTES
    directory = main_tags(picture) | (_write_deflated if picture.compress else write_strips)(
        file, picture, RGB, big=big
    )
    if picture.profile:
        directory[34675] = Tag(UNDEFINED, picture.profile)
    write_directory(file, directory, big=big)


def main_tags(picture: Picture) -> Directory:
    return picture.tags() | ({XMP_TAG: Tag(BYTE, picture.xmp)} if picture.xmp else {})


def write_strips(file: BinaryIO, picture: Picture, photometric: int, *, big: bool = False) -> Directory:
    """Begin a file with the picture's pixels, and return the tags that describe them."""
    file.write(bytes(PIXELS_AT))
    for band in picture.bands:
        file.write(band.astype("<u2", order="C", copy=False).data)
    row_bytes, end = 6 * picture.size[1], file.tell()
    rows = min(picture.size[0], max(1, _STRIP_BYTES // row_bytes))
    starts = range(PIXELS_AT, end, rows * row_bytes)
    return layout_tags(picture.size, 16, photometric) | {
        273: Tag(LONG8 if big else LONG, tuple(starts)),
        278: longs(rows),
        279: longs(*(min(starts.step, end - start) for start in starts)),
    }


def _write_deflated(file: BinaryIO, picture: Picture, photometric: int, *, big: bool) -> Directory:
    rows = min(picture.size[0], max(1, _STRIP_BYTES // (6 * picture.size[1])))
    starts, lengths = write_pieces(file, on_all_cores(deflate_differences, in_rows_of(picture.bands, rows)))
    coding: Directory = {259: shorts(8), 317: shorts(2), 278: longs(rows), 279: longs(*lengths)}
    return layout_tags(picture.size, 16, photometric) | coding | {273: Tag(LONG8 if big else LONG, tuple(starts))}


def write_pieces(file: BinaryIO, pieces: Iterable[bytes]) -> tuple[list[int], list[int]]:
    """Begin a file with coded strips or tiles, and return their starts and lengths."""
    file.write(bytes(PIXELS_AT))
    starts, lengths = [], []
    for piece in pieces:
        starts.append(file.tell())
        lengths.append(file.write(piece))
    return starts, lengths


def layout_tags(size: tuple[int, int], bits: int, photometric: int) -> Directory:
    """The tags of an uncompressed picture with three interleaved channels."""
    return {
        256: longs(size[1]),
        257: longs(size[0]),
        258: shorts(bits, bits, bits),
        259: shorts(1),
        262: shorts(photometric),
        277: shorts(3),
        284: shorts(1),
    }


def write_directory(file: BinaryIO, directory: Directory, *, big: bool = False) -> None:
    """End a file with its main directory."""
    file.write(bytes(file.tell() % 2))
    at = file.tell()
    file.write(encode_directory(directory, at, big=big))
    file.seek(0)
    file.write(file_header(at, big=big))
