"""One burst's work, checked as far as headers allow before anything is decoded."""

import math
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from burstzoom.core.errors import BurstError, OutputError, SettingsError
from burstzoom.core.geometry import Box
from burstzoom.core.settings import MAX_FRAMES, EnhanceSettings
from burstzoom.enhancing.destination import Destination
from burstzoom.enhancing.record import Record
from burstzoom.enhancing.survey import Burst
from burstzoom.files.orientation import Orientation
from burstzoom.files.read.burst import bytes_on_disk
from burstzoom.files.read.discover import plain_name
from burstzoom.files.read.header import Header, is_photo
from burstzoom.files.write.dng import MAX_DNG_PIXELS, MAX_DNG_SIDE_PX, MIN_DNG_SIDE_PX
from burstzoom.files.write.jpeg import MAX_JPEG_PIXELS, MAX_JPEG_SIDE_PX

_LARGEST = {"dng": (MAX_DNG_SIDE_PX, MAX_DNG_PIXELS), "jpeg": (MAX_JPEG_SIDE_PX, MAX_JPEG_PIXELS)}
_TAG_BYTES = 2**20


@dataclass(frozen=True)
class Outcome:
    """What became of one burst or single shot."""

    status: Literal["written", "found", "planned", "single", "skipped", "failed"]
    frames: list[Path]
    path: Path | None = None  # of the result
    size: tuple[int, int] | None = None  # its height and width
    message: str | None = None  # why it failed or was skipped, or why the burst could add little
    used: int = 0  # frames that were merged, anywhere and with any weight
    device: str = ""
    seconds: float = 0.0
    file_bytes: int = 0  # the most that a planned result is likely to take
    reports: list[Path] = field(default_factory=list)
    effective_frames: float = 0.0  # how many the picture really drew on; see `Render.effective_frames`
    reference: Path | None = None


@dataclass(frozen=True)
class Task:
    burst: Burst
    destination: Destination
    record: Record
    settings: EnhanceSettings
    reference: Header | None  # the one that the user named
    orientation: Orientation
    crop: Box | None
    size: tuple[int, int]

    @property
    def path(self) -> Path:
        return self.destination.path

    def number(self, path: Path) -> int:
        """A frame's place in capture order, from 1."""
        return self.burst.paths.index(path) + 1

    @property
    def result_bytes(self) -> int:
        """The most that the result is likely to take."""
        return math.prod(self.size) * (1 if self.settings.format == "jpeg" else 6) + _TAG_BYTES

    @property
    def disk_bytes(self) -> int:
        return self.result_bytes + bytes_on_disk(self.burst.headers)


def named_frames(burst: Burst, name: str) -> list[Path]:
    """The burst's files that a path or a file name can mean, or failing that a name without its suffix."""
    given = Path(name)
    if given.name != name and given.is_file():
        return [path for path in burst.paths if os.path.realpath(path) == os.path.realpath(given)]
    exact = [path for path in burst.paths if path.name == name]
    alike = [path for path in burst.paths if plain_name(path.name) == plain_name(name)]
    return exact or alike or [path for path in burst.paths if plain_name(path.stem) == plain_name(name) != "auto"]


def settings_for(bursts: list[Burst], settings: EnhanceSettings) -> list[EnhanceSettings]:
    """A named reference is for the bursts that hold it. A number that names no frame is for all that reach it."""
    name = settings.reference
    references = [name if named_frames(burst, name) else "auto" for burst in bursts]
    if set(references) == {"auto"} and (number := re.fullmatch(r"#?([1-9][0-9]{0,3})", name)):
        index = int(number[1]) - 1
        references = [str(burst.paths[index].absolute()) if index < len(burst.paths) else "auto" for burst in bursts]
    if name != "auto" and set(references) == {"auto"}:
        raise SettingsError(f"--reference {name} is not the name or number of a frame of any burst in the input.")
    return [replace(settings, reference=reference) for reference in references]


def make_task(burst: Burst, destination: Destination, record: Record, settings: EnhanceSettings) -> Task:
    if not burst.headers:
        raise no_frame_left(burst.faults)
    _check_frames(burst.headers)
    reference = _reference(burst, settings.reference)
    first = reference or burst.headers[0]
    height, width = first.orientation.size(first.size)
    crop = settings.crop_within((height, width), first.path)
    region = crop or Box(0, 0, width, height)
    _check_format(destination.path, region, settings)
    size = region.scaled_size(settings.scale)
    return Task(burst, destination, record, settings, reference, first.orientation, crop, size)


def no_frame_left(faults: dict[Path, str]) -> BurstError:
    return BurstError("\n".join(["No frame can be used."] * (len(faults) > 1) + list(faults.values())))


def _check_frames(headers: list[Header]) -> None:
    first = headers[0]
    if len(headers) > MAX_FRAMES:
        raise BurstError(f"The burst from {first.path} has {len(headers)} frames, and the limit is {MAX_FRAMES}.")
    for other in headers:
        if is_photo(other.path) != is_photo(first.path):
            raise BurstError(f"{first.path} and {other.path} cannot be merged: only one of them is raw.")
        if other.size != first.size:
            sizes = [f"{each.path} is {each.size[1]}×{each.size[0]}" for each in (first, other)]
            raise BurstError(f"The frames of a burst must have one size, but {' and '.join(sizes)}.")


def _reference(burst: Burst, name: str) -> Header | None:
    if name == "auto":
        return None
    paths = named_frames(burst, name)
    if len(paths) > 1:
        raise BurstError(f"--reference {name} could be {paths[0]} or {paths[1]}. Give its whole path.")
    if paths[0] in burst.faults:
        raise BurstError(f"The reference cannot be used. {burst.faults[paths[0]]}")
    return next(header for header in burst.headers if header.path == paths[0])


def _check_format(path: Path, region: Box, settings: EnhanceSettings) -> None:
    height, width = region.scaled_size(settings.scale)
    if settings.format == "dng" and min(height, width) < MIN_DNG_SIDE_PX:
        raise OutputError(f"{path} would be {width}×{height}, and raw editors need {MIN_DNG_SIDE_PX} pixels a side.")
    if settings.format in _LARGEST:
        side_px, pixels = _LARGEST[settings.format]
        largest = min(side_px / max(region[2:]), math.sqrt(pixels / (region.width * region.height)))
        if settings.scale > largest:
            remedy = f"The largest scale that fits is {math.floor(largest * 100) / 100:g}. " * (largest >= 1)
            limit = (
                "LibRaw, and so many raw editors, cannot open a DNG" if settings.format == "dng" else "No JPEG can be"
            )
            raise OutputError(f"{path} would be {width}×{height}. {limit} that large. {remedy}TIFF has no such limit.")
