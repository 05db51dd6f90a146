"""From what the user named to bursts, single shots and files that cannot be read."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from burstzoom.core.errors import BurstError, FrameError
from burstzoom.core.progress import Progress
from burstzoom.enhancing.grouping import Grouper, in_capture_order
from burstzoom.enhancing.groups_file import is_groups_file, read_groups
from burstzoom.enhancing.kinds import kind_of
from burstzoom.files.read.discover import is_raw, plain_name, walk, without_twins
from burstzoom.files.read.foreign import foreign_fault
from burstzoom.files.read.header import Header, OwnResultError, is_photo, read_header

_NOT_FRAMES = (".xmp", ".pp3", ".dop", ".thm", ".aae", ".json", ".txt", ".ini", ".db")  # what a wildcard picks up


@dataclass(frozen=True)
class Burst:
    name: str
    headers: list[Header]  # in capture order; empty if no file can be read
    faults: dict[Path, str] = field(default_factory=dict)  # what is wrong with each file that has no header
    is_as_given: bool = True  # by the user, and not picked out from among other shots

    @property
    def paths(self) -> list[Path]:
        return [*(header.path for header in self.headers), *self.faults]


@dataclass
class Survey:
    bursts: list[Burst] = field(default_factory=list)
    singles: list[Path] = field(default_factory=list)
    skipped: list[tuple[Burst, str]] = field(default_factory=list)  # series that are not merged, and why

    def skip(self, burst: Burst, reason: str) -> None:
        self.bursts = [each for each in self.bursts if each is not burst]
        self.skipped.append((burst, reason))


def survey(inputs: Sequence[Path], progress: Progress, *, as_one: bool) -> Survey:
    """Files named one by one are one burst, and so is everything if `as_one`. Folders are searched for bursts."""
    inputs = list({path.resolve(): path for path in inputs}.values())
    for path in inputs:
        if not (path.is_file() or path.is_dir()):
            raise BurstError(f"{path}: there is no such file or folder.")
    if len(inputs) == 1 and is_groups_file(inputs[0]):
        return _listed(inputs[0], progress, as_one=as_one)
    folders = [path for path in inputs if path.is_dir()]
    named = without_twins([path for path in inputs if path.is_file() and not _is_sidecar(path)])
    listed = {path.resolve() for path in named}
    walked = {}
    for folder in folders:
        fresh = {real: path for path in walk(folder, progress) if (real := path.resolve()) not in listed}
        listed.update(fresh)
        walked[folder] = list(fresh.values())

    found = Survey()
    if as_one:
        in_folders = [path for paths in walked.values() for path in paths]
        named += [path for path in in_folders if is_raw(path)] or in_folders
        walked = {}
    headers, faults = _read_headers(named, progress)
    if headers or faults:
        found.bursts.append(_burst(in_capture_order(headers), faults))
    for folder, paths in walked.items():
        _search(folder, paths, found, progress)
    if not (found.bursts or found.singles or found.skipped):
        files = (path for folder in folders for path in sorted(folder.rglob("[!.]*")) if path.is_file())
        foreign = next(filter(None, map(foreign_fault, files)), "")
        raise BurstError(
            f"{', '.join(map(str, inputs)) or 'No input'}: no frames found. A frame is a raw file, or a TIFF, PNG or "
            "JPEG, that burstzoom did not write itself." + (foreign and f"\n{foreign}")
        )
    return found


def _listed(path: Path, progress: Progress, *, as_one: bool) -> Survey:
    found = Survey()
    for name, paths, _ in read_groups(path):
        headers, faults = _read_headers(paths, progress)
        if headers or faults:
            burst = _burst(in_capture_order(headers), faults)
            found.bursts.append(replace(burst, name=name or burst.name))
    if not found.bursts:
        raise BurstError(f"{path}: lists only burstzoom's own results, which are no frames.")
    if as_one and len(found.bursts) > 1:
        raise BurstError(f"{path} lists {len(found.bursts)} bursts, so -o must name a folder.")
    return found


def _is_sidecar(path: Path) -> bool:
    return path.name.startswith("._") or path.name == ".DS_Store" or path.suffix.lower() in _NOT_FRAMES


def _read_headers(paths: list[Path], progress: Progress) -> tuple[list[Header], dict[Path, str]]:
    headers, faults = [], {}
    for done, path in enumerate(paths, 1):
        try:
            headers.append(read_header(path))
        except OwnResultError:
            pass
        except FrameError as error:
            faults[path] = str(error)
        progress.advance("Finding frames", done, len(paths))
    return headers, faults


def _search(folder: Path, paths: list[Path], found: Survey, progress: Progress) -> None:
    headers, faults = _read_headers(paths, progress)
    # Some cameras keep the JPEGs of RAW+JPEG in another folder.
    raws = {(plain_name(h.path.stem), h.exif.taken_s) for h in headers if is_raw(h.path) and h.exif.taken_s}
    headers = [h for h in headers if not (is_photo(h.path) and (plain_name(h.path.stem), h.exif.taken_s) in raws)]
    grouper = Grouper(progress)
    groups = grouper.runs(headers)
    whole = None
    if all(header.path.parent == folder for header in headers) and (whole := grouper.one_scene(groups)):
        groups = [whole, *(group for group in groups if group[0] not in whole)]
    for is_single, stretch in itertools.groupby(groups, lambda group: len(group) == 1 and group is not whole):
        for series in grouper.series([group[0] for group in stretch]) if is_single else ():
            if kind := kind_of(series):
                found.skip(_burst(series, {}), f"seems to be a {kind}")
            else:
                found.singles += [header.path for header in series]
    runs = [group for group in groups if len(group) > 1 or group is whole]
    bursts = [replace(_burst(run, {}), is_as_given=run is whole) for run in runs]
    if whole and len(bursts) == 1:
        bursts[0].faults.update({path: faults.pop(path) for path in list(faults) if path.parent == folder})
    bursts_in = Counter(burst.paths[0].parent for burst in bursts)
    bursts = [_named_for_folder(burst) if bursts_in[burst.paths[0].parent] == 1 else burst for burst in bursts]
    found.bursts += bursts + _place_faults(paths, faults, bursts)
    for done, burst in enumerate(bursts, 1):
        if not burst.is_as_given and (kind := kind_of(burst.headers)):
            found.skip(burst, f"seems to be a {kind}")
        progress.advance("Looking at bursts", done, len(bursts))


def _named_for_folder(burst: Burst) -> Burst:
    """A folder that holds one burst was probably named for it, unless a camera chose the name, as in 100CANON."""
    name = burst.paths[0].parent.resolve().name
    return burst if re.fullmatch(r"([1-9][0-9]{2}[0-9A-Z_]{5}|DCIM)?", name) else replace(burst, name=name.lstrip("."))


def _place_faults(paths: list[Path], faults: dict[Path, str], bursts: list[Burst]) -> list[Burst]:
    """Give unreadable files to the burst around them. Returns the rest, each stretch as a burst that will fail."""
    owners = {header.path: burst for burst in bursts for header in burst.headers}
    lost = []
    for is_faulty, stretch in itertools.groupby(range(len(paths)), lambda i: paths[i] in faults and paths[i].parent):
        if not is_faulty:
            continue
        indices = list(stretch)
        before, after = (
            owners.get(paths[i]) if 0 <= i < len(paths) else None for i in (indices[0] - 1, indices[-1] + 1)
        )
        owner = (before or after) if before is after or len(indices) == 1 else None
        messages = {paths[i]: faults[paths[i]] for i in indices}
        if owner:
            owner.faults.update(messages)
        else:
            lost.append(_burst([], messages))
    return lost


def _burst(headers: list[Header], faults: dict[Path, str]) -> Burst:
    return Burst((headers[0].path if headers else next(iter(faults))).stem, headers, faults)
