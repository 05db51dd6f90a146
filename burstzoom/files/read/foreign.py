"""Good files that are no frames: what they are, and the way out."""

import re
from contextlib import suppress
from pathlib import Path

_CONVERT = "which burstzoom cannot read. Convert the frames to 16-bit TIFF or PNG, or better, shoot raw."
_KINDS = {
    rb"....ftypavi[fs]": f"an AVIF picture, {_CONVERT}",
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)": f"a HEIC (HEIF) picture, {_CONVERT}",
    rb"RIFF....WEBP": f"a WebP picture, {_CONVERT}",
    rb"....JXL ": f"a JPEG XL picture, {_CONVERT}",
    # MP4 and QuickTime, AVI, Matroska, MXF and AVCHD
    rb"....(ftyp(?!crx )|moov|mdat|wide)|RIFF....AVI |\x1a\x45\xdf\xa3|\x06\x0e\x2b\x34|(....G.{187}){3}": (
        "a video. Save a few successive frames as PNG, for example with ffmpeg, and merge those."
    ),
}


def foreign_fault(path: Path) -> str | None:
    """Judged by the content, since phones and messengers give such files names like IMG_1.jpg."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(1024)
        return next(
            (f"{path}: is {kind}" for signature, kind in _KINDS.items() if re.match(signature, start, re.S)), None
        )
    return None
