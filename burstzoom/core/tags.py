"""TIFF tags, and their encoding as directories: the container of TIFF, DNG and Exif alike."""

import struct
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, SRATIONAL, FLOAT, DOUBLE, LONG8 = 1, 2, 3, 4, 5, 7, 10, 11, 12, 16
NUMBER_FORMATS = {BYTE: "B", SHORT: "H", LONG: "I", RATIONAL: "I", UNDEFINED: "B", 6: "b", 8: "h", 9: "i"}
NUMBER_FORMATS |= {SRATIONAL: "i", FLOAT: "f", DOUBLE: "d", LONG8: "Q"}


class Tag(NamedTuple):
    kind: int
    values: bytes | tuple[float, ...]  # text lacks its final zero; rationals alternate numerator and denominator

    @property
    def numbers(self) -> tuple[float, ...]:
        """The values, with NaN for a rational that has no denominator."""
        if self.kind in (RATIONAL, SRATIONAL):
            return tuple(a / b if b else float("nan") for a, b in zip(self.values[::2], self.values[1::2]))
        return () if self.kind == ASCII else tuple(self.values)


Tags: TypeAlias = dict[int, Tag]
Directory: TypeAlias = dict[int, "Tag | Directory"]


def text(value: str) -> Tag:
    return Tag(ASCII, value.encode(errors="replace"))


def shorts(*values: int) -> Tag:
    return Tag(SHORT, values)


def longs(*values: int) -> Tag:
    return Tag(LONG, values)


def rationals(values: Iterable[float], kind: int = RATIONAL) -> Tag:
    return Tag(kind, tuple(part for value in values for part in (round(value * 10**6), 10**6)))


def file_header(directory_at: int, *, big: bool = False) -> bytes:
    """The first bytes of a little-endian TIFF or BigTIFF."""
    if big:
        return struct.pack("<2sHHHQ", b"II", 43, 8, 0, directory_at)
    return struct.pack("<2sHI", b"II", 42, directory_at)


def encode_directory(directory: Directory, at: int, *, big: bool = False) -> bytes:
    """A directory followed by its long values and its subdirectories, for placing at the even offset `at`."""
    word, word_bytes = ("Q", 8) if big else ("I", 4)
    entries = struct.pack("<Q" if big else "<H", len(directory))
    tail_at = at + len(entries) + len(directory) * (4 + 2 * word_bytes) + word_bytes
    tail = b""
    for code, tag in sorted(directory.items()):
        here = tail_at + len(tail)
        if isinstance(tag, dict):
            tail += encode_directory(tag, here, big=big)
            tag = Tag(LONG8 if big else LONG, (here,))
        count, data = _encode_values(tag)
        if len(data) > word_bytes:
            tail += data + bytes(len(data) % 2)
            data = struct.pack(f"<{word}", here)
        entries += struct.pack(f"<HH{word}", code, tag.kind, count) + data.ljust(word_bytes, b"\0")
    return entries + bytes(word_bytes) + tail


def encode_block(directory: Directory) -> bytes:
    """A TIFF without pixels, which is how PNG and JPEG hold Exif."""
    return file_header(8) + encode_directory(directory, 8)


def _encode_values(tag: Tag) -> tuple[int, bytes]:
    if isinstance(tag.values, bytes):
        data = tag.values + b"\0" * (tag.kind == ASCII)
        return len(data), data
    return len(tag.numbers), struct.pack(f"<{len(tag.values)}{NUMBER_FORMATS[tag.kind]}", *tag.values)
