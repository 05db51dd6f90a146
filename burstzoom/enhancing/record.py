"""What a result says of its own making, so that a second run can know it."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from burstzoom.core.settings import EnhanceSettings
from burstzoom.files.read.exif import read_exif

_SAMPLE_BYTES = 2**15
_END_BYTES = 2**22
_MAX_NAMES_BYTES = 30_000  # a JPEG has 64 KiB for all its Exif
_SHAPING_SETTINGS = ("scale", "method", "reference", "frames", "crop", "color", "exposure", "sharpen", "gps")


@dataclass(frozen=True)
class Record:
    frames: list[str]
    fingerprint: str  # of the frames' contents: every card has an IMG_0001
    settings: dict[str, Any]

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def make_record(paths: list[Path], settings: EnhanceSettings) -> Record:
    names = [path.name for path in paths]
    if len(json.dumps(names)) > _MAX_NAMES_BYTES:
        names = [names[0], f"and {len(names) - 2} more, up to", names[-1]]
    chosen = {name: getattr(settings, name) for name in _SHAPING_SETTINGS}
    chosen["weights"] = settings.weights and _fingerprint([settings.weights])
    return Record(names, _fingerprint(paths), json.loads(json.dumps(chosen)))


def read_record(path: Path) -> Record | None:
    """The record in a result, or None for any other file."""
    try:
        if not (path.is_file() and read_exif(path).is_own_result):
            return None
        # It is Exif's UserComment, which exifread drops when long. Our writers put it at one end of the file.
        with path.open("rb") as file:
            ends = file.read(_END_BYTES)
            file.seek(max(file.tell(), path.stat().st_size - _END_BYTES))
            ends += file.read()
        comment = ends[ends.index(b'{"frames": [') :].decode("latin-1")
        return Record(**json.JSONDecoder().raw_decode(comment)[0])
    except (OSError, ValueError, TypeError, RecursionError):
        return None


def _fingerprint(paths: list[Path]) -> str:
    return hashlib.sha256(b"".join(sorted(map(_digest, paths)))).hexdigest()[:32]


def _digest(path: Path) -> bytes:
    """Of a file's length, start, middle and end. Noise makes these unique, and a card is too slow to read twice."""
    digest = hashlib.sha256()
    with suppress(OSError), path.open("rb") as file:  # a file that cannot be read is reported when it is needed
        length = path.stat().st_size
        digest.update(length.to_bytes(8))
        for start in (0, length // 2, max(0, length - _SAMPLE_BYTES)):
            file.seek(start)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()
