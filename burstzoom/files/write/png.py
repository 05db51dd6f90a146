"""16-bit PNG, written band by band and deflated in threads."""

import os
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from burstzoom.core.tags import encode_block
from burstzoom.files.write.picture import Picture
from burstzoom.runtime.pool import bounded_map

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
    for data in _zlib_stream(picture):
        _write_chunk(file, b"IDAT", data)
    _write_chunk(file, b"IEND", b"")


def _zlib_stream(picture: Picture) -> Iterator[bytes]:
    """One stream from pieces that are deflated apart: each ends on a byte, and only the last block says it is last."""
    yield ZLIB_HEADER
    checksum, rows = zlib.adler32(b""), max(1, _PIECE_BYTES // (6 * picture.size[1]))
    pieces = (_filter(band[top : top + rows]) for band in picture.bands for top in range(0, len(band), rows))
    for lines, data in bounded_map(lambda lines: (lines, _deflate(lines)), pieces, os.cpu_count() or 1, ahead=0):
        checksum = zlib.adler32(lines.data, checksum)
        yield data
    yield b"\x03\x00" + checksum.to_bytes(4)


def _filter(pixels: np.ndarray) -> np.ndarray:
    data = pixels.astype(">u2", order="C").reshape(len(pixels), -1).view(np.uint8)
    lines = np.empty((len(data), 1 + data.shape[1]), np.uint8)
    lines[:, 0], lines[:, 1:7] = _SUBTRACT_LEFT, data[:, :6]
    np.subtract(data[:, 6:], data[:, :-6], out=lines[:, 7:])
    return lines


def _deflate(lines: np.ndarray) -> bytes:
    # Photographs of 16 bits hardly repeat themselves, so searching for matches costs much and saves nothing.
    deflater = zlib.compressobj(1, wbits=-15, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY)
    return deflater.compress(lines.data) + deflater.flush(zlib.Z_SYNC_FLUSH)


def _write_chunk(file: BinaryIO, name: bytes, data: bytes) -> None:
    file.writelines([len(data).to_bytes(4), name, data, zlib.crc32(data, zlib.crc32(name)).to_bytes(4)])
