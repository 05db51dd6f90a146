"""Find the frames among a card's files, in the order in which the camera named them."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from burstzoom.core.errors import BurstError
from burstzoom.core.progress import Progress
from burstzoom.files.read.header import is_photo

_RAW_SUFFIX = re.compile(
    r"\.(3fr|arq|arw|cr2|cr3|crw|dcr|dng|erf|fff|gpr|iiq|k25|kdc|mdc|mef|mos|mrw|nef|nrw|orf|pef|raf|raw|rw2|rwl|sr2"
    r"|srf|srw|x3f)"
)
_SYSTEM_FOLDERS = ("$recycle.bin", "system volume information", "__macosx", "@eadir")
_COUNTER_END = 10000


def plain_name(name: str) -> str:
    """One spelling for all the ways in which file systems store a name's case and accents."""
    return unicodedata.normalize("NFC", name).casefold()


def is_raw(path: Path) -> bool:
    return bool(_RAW_SUFFIX.fullmatch(path.suffix.lower()))


def walk(folder: Path, progress: Progress) -> list[Path]:
    """The raws and photos in a folder and below it, without hidden files and the JPEG twins of raws."""

    def on_error(error: OSError) -> None:
        if Path(error.filename) == folder:
            raise BurstError(f"{folder}: cannot be read ({error.strerror}).")
        progress.note(f"{error.filename}: cannot be read ({error.strerror}), and is skipped.")

    found = []
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted((name for name in folders if not _is_hidden(name)), key=_natural)
        paths = (Path(parent, name) for name in names if not _is_hidden(name))
        found += in_camera_order(without_twins([p for p in paths if (is_raw(p) or is_photo(p)) and p.is_file()]))
    return found


def without_twins(paths: list[Path]) -> list[Path]:
    """Leave out IMG_1.jpg and IMG_1.CR2.jpg where IMG_1.CR2 is beside them."""
    raws = {(path.parent, plain_name(name)) for path in paths if is_raw(path) for name in (path.stem, path.name)}
    return [path for path in paths if not (is_photo(path) and (path.parent, plain_name(path.stem)) in raws)]


def in_camera_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted by name, with IMG_0001 after IMG_9999 where the counter has wrapped."""
    ordered = sorted(paths, key=lambda path: (_natural(path.name), path.name))
    numbers = {path: number for path in ordered if (number := counter(path)) is not None}
    steps = sorted(set(numbers.values()))
    if not steps:
        return ordered
    gaps = [later - earlier for earlier, later in zip([steps[-1] - _COUNTER_END, *steps], steps)]
    start = steps[gaps.index(max(gaps))] if steps[-1] >= 0.9 * _COUNTER_END else 0
    return sorted(ordered, key=lambda path: numbers.get(path, start) < start)


def counter(path: Path) -> int | None:
    """The four digits that end a camera's file name."""
    match = re.search(r"[0-9]{4}$", path.stem)
    return int(match[0]) if match else None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", plain_name(name)))]
