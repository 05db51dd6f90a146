"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from burstzoom.core.errors import OutputError


@contextmanager
def whole_file(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a hidden file beside `path`, which takes that name if the block succeeds and vanishes if it does not."""
    partial = path.with_name(f".burstzoom-{secrets.token_hex(6)}.partial")
    try:
        try:
            with partial.open("x+b") as file:
                yield file
            if overwrite:
                partial.replace(path)
            else:
                _move_to_free_name(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _move_to_free_name(partial: Path, path: Path) -> None:
    # Renaming replaces silently on POSIX, so claim the name first: another process may have taken it meanwhile.
    os.close(os.open(path, os.O_CREAT | os.O_EXCL))
    try:
        partial.replace(path)
    except BaseException:
        path.unlink()
        raise
