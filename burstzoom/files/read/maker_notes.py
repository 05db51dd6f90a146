"""The few facts that are taken from makers' notes, since rawpy does not pass them on."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import exifread

from burstzoom.files.read import cr3

_CANON_LENS, _CANON_CUSTOM, _CANON_LIGHTING = 0x95, 0x99, 0x4018
_CUSTOM_TONE_PRIORITY = 0x203
_NIKON_LENS = 0x84


def has_highlight_tone_priority(path: Path) -> bool:
    """Whether a Canon exposed a stop below its JPEG. Before the 7D it is a custom function: code, count and value."""
    notes = _read_notes(path)
    lighting, custom = (list(notes.get(code, ())) for code in (_CANON_LIGHTING, _CANON_CUSTOM))
    is_custom = (_CUSTOM_TONE_PRIORITY, 1, 1) in zip(custom, custom[1:], custom[2:])
    return is_custom or lighting[3:4] in ([1], [2])


def lens_name(path: Path, make: str) -> str:
    """Canon's name for the lens, or Nikon's focal lengths and apertures. Empty if there is none."""
    code = {"CANON": _CANON_LENS, "NIKON": _NIKON_LENS}.get(make[:5].upper())
    value = _read_notes(path).get(code, "") if code else ""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        if not isinstance(value, str) and len(value) == 4 and value[0] > 0:
            lengths, apertures = (
                "-".join(dict.fromkeys(f"{float(n):g}" for n in two)) for two in (value[:2], value[2:])
            )
            return f"{lengths}mm f/{apertures}"
    return value.strip() if isinstance(value, str) else ""


def _read_notes(path: Path) -> dict[int, Any]:
    with suppress(Exception), path.open("rb") as file:  # the parser raises all sorts on garbled data
        is_cr3 = cr3.is_cr3(file.read(12))
        source = io.BytesIO(dict(cr3.read_boxes(file))[b"CMT3"]) if is_cr3 else file
        found = exifread.process_file(source, extract_thumbnail=False)
        return {entry.tag: entry.values for name, entry in found.items() if is_cr3 or name.startswith("MakerNote")}
    return {}
