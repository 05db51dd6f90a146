"""Files that appear whole or not at all."""

import os
import platform
import re
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import psutil

from burstzoom.core.errors import OutputError

_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"
_ABANDONED_S = 24 * 3600  # for a partial file from another machine, whose process cannot be asked after


@contextmanager
def whole_file(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a hidden file beside `path`, which takes that name if the block succeeds and vanishes if it does not."""
    with partial_file(path) as file:
        yield file
        give_name(file, path, overwrite=overwrite)


@contextmanager
def partial_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a hidden file beside `path`, which vanishes unless the block gives it a name."""
    _remove_abandoned(path.parent)
    partial = _partial_path(path.parent)
    try:
        try:
            with partial.open("x+b") as file:
                yield file
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def give_name(file: BinaryIO, path: Path, *, overwrite: bool) -> None:
    """Close a partial file and move it to `path`. Without `overwrite`, a taken name raises `FileExistsError`."""
    file.close()
    if not overwrite:  # renaming replaces silently on POSIX, so claim the name first
        path.touch(exist_ok=False)
    try:
        Path(file.name).replace(path)
    except OSError:
        if not overwrite:
            path.unlink()
        raise


def check_writable(folder: Path) -> None:
    """Raise `OSError` if no file can be made. On Windows, `tempfile` would try name after name for hours."""
    _remove_abandoned(folder)
    probe = _partial_path(folder)
    probe.touch(exist_ok=False)
    probe.unlink()


def _partial_path(folder: Path) -> Path:
    return folder / f".burstzoom-{_MACHINE}-{os.getpid()}-{secrets.token_hex(4)}.partial"


def _remove_abandoned(folder: Path) -> None:
    """A process that was killed outright could not remove its own partial files."""
    for partial in folder.glob(".burstzoom-*.partial"):
        own = re.match(rf"\.burstzoom-{_MACHINE}-([0-9]{{1,9}})-", partial.name)
        with suppress(OSError):
            if not psutil.pid_exists(int(own[1])) if own else time.time() - partial.stat().st_mtime > _ABANDONED_S:
                partial.unlink()
