"""A grouping as plain text, which a user can correct and give back as the input."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from burstzoom.core.errors import BurstError, OutputError
from burstzoom.files.write.atomic import whole_file

_INTRODUCTION = """\
# One frame on each line, and an empty line between bursts. [name] starts a burst and names its result.
# Lines that start with # are ignored: remove the # to merge a series that was skipped.
# To use it, give this file to `burstzoom enhance` as its only input.
"""


class Group(NamedTuple):
    name: str | None
    paths: list[Path]
    skipped: str | None = None  # why


def is_groups_file(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and not path.is_dir()


def write_groups(path: Path, groups: Iterable[Group], *, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise OutputError(f"{path} already exists. Choose another name, or add --overwrite to replace it.")
    paragraphs = [_INTRODUCTION]
    for name, paths, skipped in sorted(groups, key=lambda group: group.paths[0]):
        lines = [f"[{_quoted(name)}]"] if name else []
        lines += [_quoted(str(each.absolute())) for each in paths]
        if skipped:
            lines = [f"## {skipped}", *(f"# {line}" for line in lines)]
        paragraphs.append("\n".join(lines) + "\n")
    with whole_file(path, overwrite=overwrite) as file:
        file.write("\n".join(paragraphs).encode())


def read_groups(path: Path) -> list[Group]:
    """Relative paths count from the file's folder."""
    data, groups = path.read_bytes(), [Group(None, [])]
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line:
            groups.append(Group(None, []))
        elif heading := re.fullmatch(r"\[(.*)\]", line):
            name = _unquoted(heading[1].strip())
            if name.startswith(".") or "\0" in name or Path(name).name != name:
                raise BurstError(f"{path}, line {number}: {name} cannot be a file's name.")
            groups.append(Group(name, []))
        elif not line.startswith("#"):
            if not (frame := path.parent / _unquoted(line)).is_file():
                raise BurstError(f"{path}, line {number}: there is no file {frame}.")
            groups[-1].paths.append(frame)
    if not any(group.paths for group in groups):
        raise BurstError(f"{path}: lists no frames.")
    return [group._replace(paths=list(dict.fromkeys(group.paths))) for group in groups if group.paths]


def _quoted(text: str) -> str:
    """As JSON, if a plain line could not hold it."""
    return text if text.isprintable() and text == text.strip(' "') else json.dumps(text)


def _unquoted(line: str) -> str:
    if len(line) > 1 and line[0] == line[-1] == '"':
        with suppress(ValueError):
            return json.loads(line)
        return line[1:-1]  # as Windows copies a path
    return line
