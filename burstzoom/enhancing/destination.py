"""Where each result goes, and whether it may."""

import itertools
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from burstzoom.core.errors import OutputError, SettingsError
from burstzoom.core.settings import FORMATS, EnhanceSettings
from burstzoom.enhancing.record import Record, checksum, read_record
from burstzoom.files.read.discover import is_raw, plain_name
from burstzoom.files.write.atomic import check_writable, give_name
from burstzoom.files.write.layout import is_as_written

_MAX_NAME_BYTES = 200  # of the 255 that file systems allow
_OTHER_FORMATS = re.compile(r"\.(avif|bmp|exr|gif|hdr|he?i[cf]|jfif|jp[2e]|jxl|mov|mp4|pdf|p[fgnp]m|ps[bd]|tga|webp)")


@dataclass(frozen=True)
class Destination:
    path: Path
    stem: str | None = None  # of the names that it may take instead; None if the user named the file
    is_done: bool = False
    replaces: bool = False  # an earlier result of the same frames


def format_of(output: Path) -> str | None:
    """The format that the suffix names. Without one, `output` is a folder."""
    return next((name for name, suffixes in FORMATS.items() if output.suffix.lower() in suffixes), None)


def with_format(settings: EnhanceSettings, output: Path) -> EnhanceSettings:
    named = format_of(output)
    if not named and (_OTHER_FORMATS.fullmatch(output.suffix.lower()) or is_raw(output)) and not output.is_dir():
        raise SettingsError(f"-o {output}: burstzoom writes .tif, .png, .dng and .jpg files, and not {output.suffix}.")
    if named and settings.format not in (None, named):
        raise SettingsError(f"--format {settings.format} contradicts the name {output}.")
    return replace(settings, format=named or settings.format or "tiff")


def report_paths(result: Path) -> tuple[Path, Path]:
    return result.with_suffix(".json"), result.with_name(f"{result.stem}-report.jpg")


def check_file(result: Path, inputs: Iterable[Path], settings: EnhanceSettings) -> None:
    """Refuse a named result that would replace an input, or any file without leave."""
    inputs = list(inputs)
    folders = [path.resolve() for path in inputs if path.is_dir()]
    for path in filter(Path.exists, _written_paths(result, settings)):
        if path.is_dir():
            raise OutputError(f"Cannot write {path}: it is a folder.")
        is_input = any(map(path.samefile, inputs)) or any(map(path.resolve().is_relative_to, folders))
        if (is_input or is_raw(path)) and path.suffix != ".json" and not read_record(path):
            raise OutputError(f"{path} is an input or a raw original, and is never replaced. Choose another name.")
        if not settings.overwrite:
            raise OutputError(f"{path} already exists. Choose another name, or add --overwrite to replace it.")


class Names:
    """Names for the results in one folder. Every process of a shared run arrives at the same ones."""

    def __init__(self, folder: Path, settings: EnhanceSettings) -> None:
        self._folder, self._settings = folder, settings
        self._suffix = FORMATS[settings.format or "tiff"][0]
        self._present = {plain_name(path.name): path for path in folder.iterdir()} if folder.is_dir() else {}
        self._claimed: set[str] = set()

    def choose(self, burst_name: str, record: Record, frames: list[Path]) -> Destination:
        stem = (
            f"{burst_name.encode(errors='replace')[:_MAX_NAME_BYTES].decode(errors='ignore')}_x{self._settings.scale:g}"
        )
        numbered = partial(_numbered, self._folder, stem, self._suffix)
        chosen = Destination(next(itertools.filterfalse(self._is_taken, numbered())), stem)
        if self._settings.overwrite:
            if path := self._to_replace(itertools.takewhile(self._is_taken, numbered()), record):
                chosen = Destination(path, stem, replaces=True)
        elif path := self._already_made(stem, record, frames):
            chosen = Destination(path, stem, is_done=True)
        self._claimed.add(plain_name(chosen.path.name))
        return chosen

    def _is_taken(self, path: Path) -> bool:
        names = [plain_name(each.name) for each in _written_paths(path, self._settings)]
        return names[0] in self._claimed or any(name in self._present for name in names)

    def _to_replace(self, taken: Iterable[Path], record: Record) -> Path | None:
        """The first result of the same frames, or better one that has the same settings too."""
        paths = (
            self._present.get(name, path) for path in taken if (name := plain_name(path.name)) not in self._claimed
        )
        own = {path: read_record(path) for path in paths if _is_replaceable(path, record, self._settings)}
        alike = [path for path, earlier in own.items() if earlier and earlier.settings == record.settings]
        return next(iter(alike or own), None)

    def _already_made(self, stem: str, record: Record, frames: list[Path]) -> Path | None:
        """A result of the same frames and settings, even if words were added to its name since."""
        start = plain_name(stem)
        for name, path in sorted(self._present.items(), key=lambda item: (len(item[0]), item[0])):
            if not name.startswith(start) or not name.endswith(self._suffix) or name in self._claimed:
                continue
            earlier = None if path.stem.endswith("-report") else read_record(path)
            is_same = earlier and (earlier.fingerprint, earlier.settings) == (record.fingerprint, record.settings)
            is_whole = all(map(Path.exists, _written_paths(path, self._settings)))
            if earlier and is_same and is_whole and earlier.checksum == checksum(frames):
                return path
        return None


def publish(file: BinaryIO, destination: Destination, record: Record, settings: EnhanceSettings) -> Path:
    """Give a finished partial file its name, or the next free one if another run or program has taken that."""
    path, stem = destination.path, destination.stem
    if stem is None or (destination.replaces and _is_replaceable(path, record, settings)):
        give_name(file, path, overwrite=settings.overwrite)
        return path
    for free in itertools.chain([path], _numbered(path.parent, stem, path.suffix)):
        if not any(map(os.path.lexists, _written_paths(free, settings))):
            with suppress(FileExistsError):
                give_name(file, free, overwrite=False)
                break
    return free


def _numbered(folder: Path, stem: str, suffix: str) -> Iterator[Path]:
    return (folder / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))


def _is_replaceable(result: Path, record: Record, settings: EnhanceSettings) -> bool:
    """Whether every file in the way is burstzoom's own, from these frames, and has not been edited since."""

    def is_own(path: Path) -> bool:
        if path.suffix != ".json":
            earlier = read_record(path)
            return earlier is not None and earlier.fingerprint == record.fingerprint and is_as_written(path)
        try:
            report = json.loads(path.read_bytes())
            return "burstzoom" in report and report["result"] == result.name
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return False

    return all(map(is_own, filter(os.path.lexists, _written_paths(result, settings))))


@contextmanager
def writable_folder(folder: Path) -> Iterator[None]:
    """Make sure that files can be made in `folder`. Folders made for it go again if the work fails."""
    made = list(itertools.takewhile(lambda each: not each.exists(), [folder, *folder.parents]))
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            check_writable(folder)
        except OSError as error:
            reason = "it is a file, not a folder" if folder.is_file() else error.strerror
            raise OutputError(f"Cannot write in {folder}: {reason}.") from error
        yield
    except BaseException:
        with suppress(OSError):
            for each in made:
                each.rmdir()
        raise


def check_room(folder: Path, needed_bytes: int) -> None:
    existing = next(each for each in [folder.absolute(), *folder.absolute().parents] if each.exists())
    free_bytes = shutil.disk_usage(existing).free
    if needed_bytes > free_bytes:
        raise OutputError(
            f"{folder} has {free_bytes / 1e6:,.0f} MB free, and about {needed_bytes / 1e6:,.0f} MB are needed. "
            "Make room, write elsewhere, or use a smaller --scale or a --crop."
        )


def _written_paths(result: Path, settings: EnhanceSettings) -> list[Path]:
    return [result, *report_paths(result)] if settings.report else [result]
