"""A burst that is already in memory, through the same pipeline as one from files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from burstzoom.core.errors import BurstError, SettingsError
from burstzoom.core.frame import Frame
from burstzoom.core.progress import Progress
from burstzoom.core.settings import MAX_FRAMES, EnhanceSettings
from burstzoom.core.spaces import SRGB
from burstzoom.enhancing.merge import load, make_render
from burstzoom.files.orientation import Orientation
from burstzoom.files.read.frame import to_frame
from burstzoom.files.read.sensor import Sensor, check_size
from burstzoom.plan.planner import plan_merge

_FOR_FILES = ("format", "gps", "compress", "overwrite", "dry_run", "report", "min_frames", "save_groups")
_FLOAT_BLACK_DN, _FLOAT_WHITE_DN = 2048, 65535  # floats become counts, with room for the noise below black


@dataclass(frozen=True)
class Layout:
    """What a raw file would say about its counts."""

    mosaic: str | None
    black: ArrayLike
    white: float
    balance: ArrayLike
    to_srgb: ArrayLike | None

    def frame(self, values: np.ndarray, name: Path) -> Frame:
        is_colour = self.mosaic is None and values.shape[2:] == (3,)
        if not (values.ndim == 2 or is_colour) or values.dtype.kind not in "uif" or not np.isfinite(values).all():
            raise BurstError(f"{name} must be finite numbers, (height, width), or with no mosaic (height, width, 3).")
        check_size(name, *values.shape[:2])
        black, white = _numbers("black", self.black, (), (2, 2)), float(_numbers("white", self.white, ()))
        if not 0 <= black.min() <= black.max() < white:
            raise SettingsError(f"The levels must be 0 <= black < white, not {black} and {white}.")
        if values.dtype.kind == "f" or white > 65535:
            gain, low = (_FLOAT_WHITE_DN - _FLOAT_BLACK_DN) / (white - black.min()), black.min()
            values, black = ((each - low) * gain + _FLOAT_BLACK_DN for each in (values, black))
            values, white = values.round(), _FLOAT_WHITE_DN
        counts = (values if values.dtype.kind == "u" and values.itemsize <= 2 else values.clip(0, 65535)).astype(
            np.uint16
        )
        balance = _numbers("balance", self.balance, (3,))
        matrix = np.eye(3) if self.to_srgb is None else _numbers("to_srgb", self.to_srgb, (3, 3))
        from_xyz = np.linalg.pinv(SRGB.to_xyz @ matrix * balance)
        planes, black_dn = np.atleast_3d(counts).transpose(2, 0, 1), np.atleast_2d(black)[None]
        frame = to_frame(
            name, Sensor(planes, self._pattern(), black_dn, white, white, balance, from_xyz), Orientation()
        )
        if frame.camera.doubts:
            raise SettingsError("balance must be three gains within 16 times of green's, and to_srgb a colour matrix.")
        return frame

    def _pattern(self) -> np.ndarray | None:
        if self.mosaic is None:
            return None
        if not isinstance(self.mosaic, str) or len(self.mosaic) not in (4, 36) or set(self.mosaic) != set("RGB"):
            raise SettingsError(f'mosaic must be like "RGGB", or X-Trans\'s 36 letters, or None, not {self.mosaic}.')
        return np.array(["RGB".index(letter) for letter in self.mosaic]).reshape(int(len(self.mosaic) ** 0.5), -1)


def merge_arrays(
    arrays: Iterable[ArrayLike],
    layout: Layout,
    exposures: Sequence[float] | None,
    settings: EnhanceSettings,
    progress: Progress,
) -> np.ndarray:
    for name in _FOR_FILES:
        if getattr(settings, name) != getattr(EnhanceSettings, name):
            raise SettingsError(f"{name} is an option for files, not for arrays.")
    frames = [layout.frame(np.asarray(each), Path(f"frame {number}")) for number, each in enumerate(arrays, 1)]
    if not 1 <= len(frames) <= MAX_FRAMES or len({(frame.view, frame.counts.shape) for frame in frames}) > 1:
        raise BurstError(f"A burst has 1 to {MAX_FRAMES} frames, all of one shape.")
    if exposures is not None:
        if (stated := _numbers("exposures", exposures, (len(frames),))).min() <= 0:
            raise SettingsError("exposures must be positive.")
        frames = [replace(frame, exposure=float(each)) for frame, each in zip(frames, stated)]
    numbers = {"auto": None} | {str(index + 1): index for index in range(len(frames))}
    if settings.reference not in numbers:
        raise SettingsError(f"reference must be a frame's number, from 1 to {len(frames)}, not {settings.reference}.")
    crop = settings.crop_within((frames[0].view.height, frames[0].view.width), "the frames")
    networks, reference = load(settings, progress), numbers[settings.reference]
    plan = plan_merge(
        frames, reference=reference, keep=settings.frames, crop=crop, device=networks.device, progress=progress
    )
    picture, top = np.empty((*plan.region.scaled_size(settings.scale), 3), np.uint16), 0
    for band in make_render(plan, plan.region.scaled_size(settings.scale), networks, settings, None, progress):
        picture[top : top + len(band)] = band
        top += len(band)
    return picture


def _numbers(name: str, value: ArrayLike, *shapes: tuple[int, ...]) -> np.ndarray:
    numbers = np.asarray(value, float)
    if numbers.shape not in shapes or not np.isfinite(numbers).all():
        raise SettingsError(f"{name} must be finite, and of shape {' or '.join(map(str, shapes))}.")
    return numbers
