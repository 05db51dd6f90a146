"""What a writer is given: pixels, and the tags that describe them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from burstzoom import __version__
from burstzoom.core import exif
from burstzoom.core.spaces import SRGB, Space
from burstzoom.core.tags import UNDEFINED, Directory, Tag, Tags, longs, rationals, shorts, text
from burstzoom.files.icc import make_profile

_MAX_CARRIED_VALUES = 2000  # keeps the whole within a JPEG segment


@dataclass(frozen=True)
class Picture:
    size: tuple[int, int]
    bands: Iterable[np.ndarray]  # from the top, each (rows, width, 3) uint16; read once
    space: Space | None  # None for camera values
    source: exif.Exif  # the reference frame's
    comment: str  # ASCII
    xmp: bytes = b""  # a packet
    compress: bool = False  # for the formats that have a choice

    @property
    def profile(self) -> bytes | None:
        return make_profile(self.space) if self.space else None

    def tags(self, *, is_jpeg: bool = False) -> Directory:
        """The main directory's descriptive tags, with the Exif and GPS directories."""
        details = _pick(self.source.tags, exif.CARRIED_EXIF) | {
            37510: Tag(UNDEFINED, b"ASCII\0\0\0" + self.comment.encode("ascii")),
            36864: Tag(UNDEFINED, b"0232"),  # Exif's version
            40960: Tag(UNDEFINED, b"0100"),  # Flashpix's, which Exif requires
            40961: shorts(1 if self.space == SRGB else 65535),
        }
        main: Directory = _pick(self.source.tags, exif.CARRIED_MAIN) | {
            exif.ORIENTATION: shorts(1),
            exif.SOFTWARE: text(f"{exif.SOFTWARE_NAME} {__version__}"),
            282: rationals([300]),  # pixels an inch, across and down
            283: rationals([300]),
            296: shorts(2),
            exif.EXIF_DIRECTORY: details,
        }
        if is_jpeg:  # its size, and that it is centred YCbCr
            details |= {37121: Tag(UNDEFINED, (1, 2, 3, 0)), 40962: longs(self.size[1]), 40963: longs(self.size[0])}
            main[531] = shorts(1)
        if self.source.gps.keys() - {0}:  # many cameras write only a version
            main[exif.GPS_DIRECTORY] = _pick(self.source.gps, range(32))
        return main


def _pick(tags: Tags, codes: Iterable[int]) -> Directory:
    return {code: tags[code] for code in codes if code in tags and len(tags[code].values) <= _MAX_CARRIED_VALUES}
