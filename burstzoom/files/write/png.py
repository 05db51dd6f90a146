"""16-bit PNG, written band by band and deflated in threads."""

import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from burstzoom.core.tags import encode_block
from burstzoom.files.write.compression import deflate, on_all_cores
from burstzoom.files.write.picture import Picture

ZLIB_HEADER = b"\x78\x01"
_PIECE_BYTES = 2**21
_SUBTRACT_LEFT = 1  # PNG's filter that needs no other row


def write_png(file: BinaryIO, picture: Picture) -> None:
    height, width = picture.size
    file.write(b"\x89PNG\r\n\x1a\n")
    _write_chunk(file, b"IHDR", struct.pack(">2I5B", width, height, 16, 2, 0, 0, 0))
    if picture.profile:
        _write_chunk(file, b"iCCP", b"ICC profile\0\0" + zlib.compress(picture.profile))
    _write_chunk(file, b"eXIf", encode_block(picture.tags()))
    if picture.xmp:
        _write_chunk(file, b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + picture.xmp)
    for data in _zlib_stream(picture):
        _write_chunk(file, b"IDAT", data)
    _write_chunk(file, b"IEND", b"")


def _zlib_stream(picture: Picture) -> Iterator[bytes]:
    """One stream from pieces that are deflated apart: each ends on a byte, and only the last block says it is last."""
    yield ZLIB_HEADER
    checksum, rows = zlib.adler32(b""), max(1, _PIECE_BYTES // (6 * picture.size[1]))
    pieces = (_filter(band[top : top + rows]) for band in picture.bands for top in range(0, len(band), rows))
    for lines, data in on_all_cores(_deflated, pieces):
        checksum = zlib.adler32(lines.data, checksum)
        yield data
    yield b"\x03\x00" + checksum.to_bytes(4)


def _filter(pixels: np.ndarray) -> np.ndarray:
    data = pixels.astype(">u2", order="C").reshape(len(pixels), -1).view(np.uint8)
    lines = np.empty((len(data), 1 + data.shape[1]), np.uint8)
    lines[:, 0], lines[:, 1:7] = _SUBTRACT_LEFT, data[:, :6]
    np.subtract(data[:, 6:], data[:, :-6], out=lines[:, 7:])
    return lines


def _deflated(lines: np.ndarray) -> tuple[np.ndarray, bytes]:
    return lines, deflate(lines, wbits=-15, flush=zlib.Z_SYNC_FLUSH)


def _write_chunk(file: BinaryIO, name: bytes, data: bytes) -> None:
    file.writelines([len(data).to_bytes(4), name, data, zlib.crc32(data, zlib.crc32(name)).to_bytes(4)])
