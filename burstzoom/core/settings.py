"""The options of `enhance`, their defaults, and the limits of what burstzoom takes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from burstzoom.core.errors import BurstError, SettingsError
from burstzoom.core.geometry import Box

METHODS = ("lkr", "burstm")
LENS = "lens"  # the stage after either method, which is trained and stored like one
FORMATS = {"tiff": (".tif", ".tiff"), "png": (".png",), "dng": (".dng",), "jpeg": (".jpg", ".jpeg")}
COLORS = ("srgb", "adobe-rgb", "prophoto", "linear", "camera")
LINEAR_COLORS = ("linear", "camera")
LOOKS = ("camera", "neutral")

_PACKAGE = Path(__file__).parents[1]
# Inside the installed package, or beside it in a checkout.
WEIGHTS_FOLDER = (_PACKAGE if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent) / "weights"

MAX_SCALE = 16
MAX_USEFUL_SCALE = 4
MAX_FRAMES = 1000
MAX_FRAME_PIXELS = 260_000_000
MIN_FRAME_SIDE_PX = 32
MIN_TILE_PX, MAX_TILE_PX = 32, 4096
MAX_EXPOSURE_STOPS, MAX_SHADOWS_STOPS = 10, 6
MAX_SHARPEN, MAX_DEBLUR = 4, 2
FRAME_MEMORY_BYTES = 5 * 2**29  # frames beyond this wait on disk


@dataclass(frozen=True)
class EnhanceSettings:
    scale: float = 2.0  # output pixels per sensor pixel, along each side
    format: str | None = None  # by default what the output's suffix says, or else TIFF
    method: str = "lkr"
    weights: Path | None = None  # by default the shipped ones
    reference: str = "auto"  # or a frame's file name, with or without its suffix, or its number
    frames: int | None = None  # keep only so many of the best
    crop: tuple[int | str, ...] | None = None  # X, Y, W, H of the upright picture, in pixels or like "25%"
    color: str = "srgb"
    exposure: float = 0.0  # stops
    sharpen: float = 0.0
    gps: bool = True
    device: str = "auto"
    tile: int | None = None  # sensor pixels
    overwrite: bool = False
    dry_run: bool = False
    report: bool = False
    deblur: float = 1.0  # how much of the lens's blur to undo
    lens_weights: Path | None = None  # by default the shipped ones
    look: str = "camera"
    shadows: float = 0.0  # stops
    denoise: float = 1.0  # less puts the burst's grain back
    compress: bool | None = None  # by default a DNG is, and a TIFF is not
    min_frames: int = 1  # shorter bursts are skipped
    save_groups: Path | None = None

    def __post_init__(self) -> None:
        _check_range("scale", self.scale, 1, MAX_SCALE)
        _check_range("frames", self.frames, 1, MAX_FRAMES)
        _check_range("min-frames", self.min_frames, 1, MAX_FRAMES)
        _check_range("exposure", self.exposure, -MAX_EXPOSURE_STOPS, MAX_EXPOSURE_STOPS)
        _check_range("sharpen", self.sharpen, 0, MAX_SHARPEN)
        _check_range("deblur", self.deblur, 0, MAX_DEBLUR)
        _check_range("shadows", self.shadows, 0, MAX_SHADOWS_STOPS)
        _check_range("denoise", self.denoise, 0, 1)
        _check_range("tile", self.tile, MIN_TILE_PX, MAX_TILE_PX)
        _check_choice("format", self.format, tuple(FORMATS))
        _check_choice("method", self.method, METHODS)
        _check_choice("color", self.color, COLORS)
        _check_choice("look", self.look, LOOKS)
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise SettingsError(f"--device must be auto, cpu, cuda, cuda:N or mps, not {self.device}.")
        for name in ("weights", "lens_weights", "save_groups"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path))
        object.__setattr__(self, "reference", str(self.reference))
        if self.crop is not None:
            object.__setattr__(self, "crop", _checked_crop(self.crop))
        if self.save_groups and not (self.dry_run and self.save_groups.suffix.lower() == ".txt"):
            raise SettingsError("--save-groups needs --dry-run, and a name that ends in .txt.")
        if self.color == "camera" and self.exposure and self.format not in (None, "dng"):
            raise SettingsError("--color camera applies no gain, so it cannot be used with --exposure.")
        if self.shadows and self.is_linear:
            raise SettingsError("--shadows is for finished pictures: a DNG and --color linear or camera stay linear.")
        if self.format == "jpeg" and self.color in LINEAR_COLORS:
            raise SettingsError(f"JPEG's 8 bits cannot hold --color {self.color}. Use TIFF or PNG.")
        if self.format == "dng" and self.color not in ("srgb", "camera"):
            raise SettingsError(f"A DNG holds camera values, so it cannot be --color {self.color}. Use TIFF or PNG.")

    @property
    def is_linear(self) -> bool:
        return self.format == "dng" or self.color in LINEAR_COLORS

    @property
    def is_compressed(self) -> bool:
        """Whether a format that has the choice is."""
        return self.format == "dng" if self.compress is None else self.compress and self.format in ("dng", "tiff")

    def crop_within(self, size: tuple[int, int], name: object) -> Box | None:
        """The crop in pixels, for an upright frame of `size`."""
        if self.crop is None:
            return None
        (x, width), (y, height) = (_span(self.crop[axis], self.crop[axis + 2], size[1 - axis]) for axis in (0, 1))
        if x + width > size[1] or y + height > size[0]:
            given = ",".join(map(str, self.crop))
            raise BurstError(f"--crop {given} reaches outside {name}, which is {size[1]}×{size[0]} when upright.")
        return Box(x, y, width, height)


def _checked_crop(crop: Iterable[int | str] | str) -> tuple[int | str, ...]:
    parts = [str(each).strip() for each in (crop.split(",") if isinstance(crop, str) else crop)]
    if len(parts) != 4 or not all(re.fullmatch(r"-?([0-9]{1,9}(\.0)?|[0-9]{0,3}\.?[0-9]+%)", part) for part in parts):
        raise SettingsError("--crop needs four whole numbers or percentages, as in 800,600,512,512 or 25%,25%,50%,50%.")
    numbers = [float(part.rstrip("%")) for part in parts]
    if min(numbers[:2]) < 0 or min(numbers[2:]) <= 0 or max(numbers) > 1e9:
        raise SettingsError("--crop needs an X and Y of 0 or more, and a width and height above 0.")
    return tuple(part if part.endswith("%") else int(number) for part, number in zip(parts, numbers))


def _span(start: int | str, length: int | str, side: int) -> tuple[int, int]:
    """The edges are rounded, so that shares which add up to the whole end on the frame's edge."""
    first, extent = (float(each[:-1]) * side / 100 if isinstance(each, str) else each for each in (start, length))
    return round(first), extent if isinstance(extent, int) else max(1, round(first + extent) - round(first))


def _check_range(option: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise SettingsError(f"--{option} must be from {low} to {high}, not {value}.")


def _check_choice(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise SettingsError(f"--{option} must be one of {', '.join(choices)}, not {value}.")
