"""Where each result goes, and whether it may."""

import itertools
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from burstzoom.core.errors import OutputError, SettingsError
from burstzoom.core.settings import FORMATS, EnhanceSettings
from burstzoom.enhancing.record import Record, read_record
from burstzoom.files.read.discover import is_raw, plain_name

_MAX_NAME_BYTES = 200  # of the 255 that file systems allow


def format_of(output: Path) -> str | None:
    """The format that the suffix names. Without one, `output` is a folder."""
    return next((name for name, suffixes in FORMATS.items() if output.suffix.lower() in suffixes), None)


def with_format(settings: EnhanceSettings, output: Path) -> EnhanceSettings:
    named = format_of(output)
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

    def __init__(self, folder: Path, inputs: Iterable[Path], settings: EnhanceSettings) -> None:
        self._folder, self._inputs, self._settings = folder, list(inputs), settings
        self._suffix = FORMATS[settings.format or "tiff"][0]
        self._present = {plain_name(path.name): path for path in folder.iterdir()} if folder.is_dir() else {}
        self._claimed: set[str] = set()

    def choose(self, burst_name: str, record: Record) -> tuple[Path, bool]:
        """The path for a burst's result, and whether that result is already there."""
        stem = (
            f"{burst_name.encode(errors='replace')[:_MAX_NAME_BYTES].decode(errors='ignore')}_x{self._settings.scale:g}"
        )
        path, is_done = self._earlier_result(stem, record) or (self._free_path(stem), False)
        self._claimed.add(plain_name(path.name))
        return path, is_done

    def _earlier_result(self, stem: str, record: Record) -> tuple[Path, bool] | None:
        """The same burst's result: one to keep, or with --overwrite one to replace."""
        start, same_frames = plain_name(stem), []
        for name, path in self._present.items():
            if name.startswith(start) and name.endswith(self._suffix) and name not in self._claimed:
                earlier = read_record(path)
                is_result = not path.stem.endswith("-report") and name[len(start)] in "-."
                if is_result and earlier and earlier.fingerprint == record.fingerprint:
                    same_frames.append((earlier.settings != record.settings, len(name), path))
        for differs, _, path in sorted(same_frames):
            if self._settings.overwrite:
                return path, False
            if not differs and all(map(Path.exists, _written_paths(path, self._settings))):
                return path, True
        return None

    def _free_path(self, stem: str) -> Path:
        paths = (self._folder / f"{stem}{f'-{n}' if n > 1 else ''}{self._suffix}" for n in itertools.count(1))
        return next(filter(self._is_free, paths))

    def _is_free(self, path: Path) -> bool:
        if plain_name(path.name) in self._claimed or read_record(path):
            return False
        if not self._settings.overwrite:
            return not any(plain_name(each.name) in self._present for each in _written_paths(path, self._settings))
        try:
            check_file(path, self._inputs, self._settings)
        except OutputError:
            return False
        return True


@contextmanager
def writable_folder(folder: Path) -> Iterator[None]:
    """Make sure that files can be made in `folder`. Folders made for it go again if the work fails."""
    made = list(itertools.takewhile(lambda each: not each.exists(), [folder, *folder.parents]))
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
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
