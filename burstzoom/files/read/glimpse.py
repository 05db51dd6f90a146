"""A tiny picture of a frame, got as cheaply as its file allows: enough to tell one scene from another."""

import math
from contextlib import suppress

import numpy as np
from PIL import Image

from burstzoom.core.errors import FrameError
from burstzoom.files.read import libraw
from burstzoom.files.read.frame import read_sensor
from burstzoom.files.read.header import Header, is_photo
from burstzoom.files.read.sensor import blaming

_SIDE_PX = 64
_SEARCH_PX = 14  # frames of a burst lie within a fifth of the picture of each other
_FAR_SEARCH_PX = 48  # those of a panorama overlap by a quarter
_ALIKE = 0.5  # correlation; unrelated photographs stay below about 0.4
_BLANK = 0.01  # contrast, as a share of the mean level


def glimpse(header: Header) -> np.ndarray | None:
    """The frame's coarse structure, whatever its exposure: (side, side). None if it cannot be decoded."""
    levels = small_picture(header, _SIDE_PX)
    return None if levels is None else shapes(levels)


def small_picture(header: Header, side_px: int) -> np.ndarray | None:
    """The frame's lightness with a mean of 1, squeezed into a square. None if it cannot be decoded."""
    try:
        with blaming(header.path), np.errstate(all="ignore"):
            image = _preview(header, side_px) or _decoded(header, side_px)
            levels = _resized(image, side_px)
    except FrameError:
        return None
    return levels / max(levels.mean(), 1e-6)


def shapes(levels: np.ndarray) -> np.ndarray:
    """A `small_picture` as a glimpse: without the broadest shapes, since most are bright above and dark below."""
    levels = _resized(Image.fromarray(levels), _SIDE_PX)
    return blurred(levels, 0.8) - blurred(levels, 4)


def are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two glimpses match at some shift. Two blank ones give no reason to think otherwise."""
    if max(first.std(), second.std()) < _BLANK:
        return True
    first, second = _compressed(first), _compressed(second)
    shifts = np.arange(-_SEARCH_PX, _SEARCH_PX + 1)
    overlap = 1 - abs(shifts) / _SIDE_PX
    best = (_products(first, second, shifts) / np.sqrt(np.outer(overlap, overlap))).max()
    return bool(best > _ALIKE * np.linalg.norm(first) * np.linalg.norm(second))


def best_shift(first: np.ndarray, second: np.ndarray) -> tuple[float, np.ndarray]:
    """How well two glimpses correlate where they overlap best, and the second's way there: (y, x) in pictures."""
    first, second, ones = _compressed(first), _compressed(second), np.ones_like(first)
    shifts = np.arange(-_FAR_SEARCH_PX, _FAR_SEARCH_PX + 1)
    energies = _products(first**2, ones, shifts) * _products(ones, second**2, shifts)
    likeness = _products(first, second, shifts) / np.sqrt(energies.clip(1e-9))
    overlap = 1 - abs(shifts) / _SIDE_PX
    best = np.unravel_index((likeness * np.outer(overlap, overlap) ** 0.5).argmax(), likeness.shape)  # chance is cheap
    return float(likeness[best]), shifts[list(best)] / _SIDE_PX


def _compressed(levels: np.ndarray) -> np.ndarray:
    """That keeps one lamp, or a subject that moves, from deciding a match."""
    return np.tanh(levels / max(levels.std(), 1e-6))


def _products(first: np.ndarray, second: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    size = (2 * _SIDE_PX,) * 2
    return np.fft.irfft2(np.fft.rfft2(first, size) * np.fft.rfft2(second, size).conj(), size)[np.ix_(shifts, shifts)]


def _resized(image: Image.Image, side_px: int) -> np.ndarray:
    kernel = Image.Resampling.BOX if min(image.size) >= side_px else Image.Resampling.BILINEAR
    return np.asarray(image.convert("F").resize((side_px, side_px), kernel))


def _preview(header: Header, side_px: int) -> Image.Image | None:
    """A JPEG frame, or a raw's preview, decoded at reduced size. None where only the real pixels will do."""
    is_jpeg = header.path.suffix.lower() in (".jpg", ".jpeg")
    if is_photo(header.path) and not is_jpeg:
        return None
    with suppress(FrameError, OSError):
        image = Image.open(header.path) if is_jpeg else libraw.read_preview(header.path)
        if image is not None:
            with image:
                image.draft("L", (max(side_px, 2 * _SIDE_PX),) * 2)
                # Some makers store the preview upright and others as the sensor saw it.
                if (image.height > image.width) == (header.size[0] > header.size[1]):
                    return image.convert("L")
    return None


def _decoded(header: Header, side_px: int) -> Image.Image:
    sensor = read_sensor(header)
    cell = 2 if sensor.pattern is None else len(sensor.pattern)
    step = cell * max(1, math.isqrt(math.prod(header.size)) // (max(256, 2 * side_px) * cell))
    counts = sensor.counts[len(sensor.counts) // 2, : header.size[0] // step * step, : header.size[1] // step * step]
    cells = sum(counts[row::step, column::step].astype(np.float32) for row, column in np.ndindex(cell, cell))
    linear = Image.fromarray(np.float32(cells / cell**2 - sensor.black_dn.mean()))
    return Image.fromarray(np.sqrt(_resized(linear, side_px).clip(0)))


def blurred(levels: np.ndarray, sigma_px: float) -> np.ndarray:
    """A small (height, width) picture through a Gaussian."""
    steps = (np.arange(length, dtype=np.float32) for length in levels.shape)
    down, across = (np.exp(-0.5 * np.square((each[:, None] - each) / sigma_px).clip(max=50)) for each in steps)
    return (down / down.sum(1, keepdims=True)) @ levels @ (across / across.sum(0))
