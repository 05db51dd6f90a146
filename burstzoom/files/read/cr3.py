"""The boxes of Canon's CR3, which is an ISO base media file."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

_CONTAINERS = (b"moov", b"trak", b"mdia", b"minf", b"stbl")
_CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_HEADER_BYTES = 2**20  # the boxes that describe the file come first
_MAX_DEPTH = 8


def is_cr3(start: bytes) -> bool:
    return start[4:12] == b"ftypcrx "


def read_boxes(file: BinaryIO) -> list[tuple[bytes, bytes]]:
    """The name and content of each innermost box at the start of the file."""
    file.seek(0)
    return list(_walk(file.read(_HEADER_BYTES), 0))


def frame_count(boxes: list[tuple[bytes, bytes]]) -> int:
    """How many pictures the file holds: more than one in a RAW burst roll."""
    return max((int.from_bytes(content[8:12]) for name, content in boxes if name == b"stsz"), default=1)


def _walk(data: bytes, depth: int) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at + 8 <= len(data) and depth < _MAX_DEPTH:
        length, name = struct.unpack_from(">I4s", data, at)
        if length < 8:  # the image data, whose length has 64 bits or runs to the end
            return
        content = data[at + 8 : at + length]
        if name in _CONTAINERS:
            yield from _walk(content, depth + 1)
        elif name == b"uuid" and content.startswith(_CANON_UUID):
            yield from _walk(content[16:], depth + 1)
        else:
            yield name, content
        at += length
