"""What a result says of its own making, so that a second run can know it."""

import hashlib
import json
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from burstzoom.core.settings import LENS, WEIGHTS_FOLDER, EnhanceSettings
from burstzoom.files.read.exif import read_exif

_SAMPLE_BYTES = 2**15
_BLOCK_BYTES, _END_BYTES = 2**20, 2**22
_MAX_NAMES_BYTES = 30_000  # a JPEG has 64 KiB for all its Exif
_SHAPING_SETTINGS: tuple[str, ...] = (
    "scale",
    "method",
    "frames",
    "crop",
    "color",
    "exposure",
    "deblur",
    "sharpen",
    "gps",
)
_SHAPING_SETTINGS += ("look", "shadows", "denoise")


@dataclass(frozen=True)
class Record:
    frames: list[str]
    fingerprint: str  # of samples of the frames, which tells the burst: every card has an IMG_0001
    settings: dict[str, Any]
    checksum: str = ""  # of all their bytes, which tells a damaged copy from a good one; added when they are read

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def make_record(paths: list[Path], reference: Path | None, settings: EnhanceSettings) -> Record:
    """It holds names and never paths, since it goes wherever the picture does."""
    names = [path.name for path in paths]
    chosen = {name: getattr(settings, name) for name in _SHAPING_SETTINGS}
    chosen["compress"] = settings.is_compressed
    chosen["reference"] = reference.name if reference else "auto"
    if reference in paths and names.count(chosen["reference"]) > 1:
        chosen["reference"] += f" (frame {paths.index(reference) + 1})"
    chosen["weights"], chosen["lens_weights"] = (
        each and checksum([each]) for each in (settings.weights, settings.lens_weights)
    )
    shipped = [settings.method] * (not settings.weights) + [LENS] * (settings.deblur > 0 and not settings.lens_weights)
    chosen["shipped_weights"] = checksum([WEIGHTS_FOLDER / f"{name}.safetensors" for name in shipped])
    if len(json.dumps(names)) > _MAX_NAMES_BYTES:
        names = [names[0], f"and {len(names) - 2} more, up to", names[-1]]
    return Record(names, _combined(map(_digest, paths)), json.loads(json.dumps(chosen)))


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
        comment = ends[ends.index(b'\0{"frames": [') + 1 :].decode("latin-1")
        return Record(**json.JSONDecoder().raw_decode(comment)[0])
    except (OSError, ValueError, TypeError, RecursionError):
        return None


def checksum(paths: list[Path]) -> str:
    return _combined(map(_crc, paths))


def _combined(digests: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]


def _crc(path: Path) -> bytes:
    crc = 0
    with suppress(OSError), path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
    return crc.to_bytes(4)


def _digest(path: Path) -> bytes:
    """Of a file's length, start, middle and end. Noise makes these unique, and a whole card is slow to read."""
    digest = hashlib.sha256()
    with suppress(OSError), path.open("rb") as file:  # a file that cannot be read is reported when it is needed
        length = path.stat().st_size
        digest.update(length.to_bytes(8))
        for start in (0, length // 2, max(0, length - _SAMPLE_BYTES)):
            file.seek(start)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()
