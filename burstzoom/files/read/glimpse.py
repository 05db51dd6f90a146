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
_ALIKE = 0.5  # correlation; unrelated photographs stay below about 0.4
_BLANK = 0.01  # contrast, as a share of the mean level


def glimpse(header: Header) -> np.ndarray | None:
    """The frame's coarse structure, whatever its exposure: (side, side). None if it cannot be decoded."""
    try:
        with blaming(header.path), np.errstate(all="ignore"):
            image = _preview(header) or _decoded(header)
            levels = np.asarray(image.convert("F").resize((_SIDE_PX, _SIDE_PX), Image.Resampling.BOX))
    except FrameError:
        return None
    levels = levels / max(levels.mean(), 1e-6)
    # Without the broadest shapes, since most pictures are bright above and dark below.
    return blurred(levels, 0.8) - blurred(levels, 4)


def are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two glimpses match at some shift. Two blank ones give no reason to think otherwise."""
    if max(first.std(), second.std()) < _BLANK:
        return True
    # Compressing the contrast keeps one lamp, or a subject that moves, from deciding the matter.
    first, second = (np.tanh(each / max(each.std(), 1e-6)) for each in (first, second))
    size = (_SIDE_PX + 2 * _SEARCH_PX,) * 2
    products = np.fft.irfft2(np.fft.rfft2(first, size) * np.fft.rfft2(second, size).conj(), size)
    shifts = np.arange(-_SEARCH_PX, _SEARCH_PX + 1)
    overlap = 1 - abs(shifts) / _SIDE_PX
    best = (products[np.ix_(shifts, shifts)] / np.sqrt(np.outer(overlap, overlap))).max()
    return bool(best > _ALIKE * np.linalg.norm(first) * np.linalg.norm(second))


def _preview(header: Header) -> Image.Image | None:
    """A JPEG frame, or a raw's preview, decoded at reduced size. None where only the real pixels will do."""
    is_jpeg = header.path.suffix.lower() in (".jpg", ".jpeg")
    if is_photo(header.path) and not is_jpeg:
        return None
    with suppress(FrameError, OSError):
        image = Image.open(header.path) if is_jpeg else libraw.read_preview(header.path)
        if image is not None:
            with image:
                image.draft("L", (2 * _SIDE_PX, 2 * _SIDE_PX))
                # Some makers store the preview upright and others as the sensor saw it.
                if (image.height > image.width) == (header.size[0] > header.size[1]):
                    return image.convert("L")
    return None


def _decoded(header: Header) -> Image.Image:
    sensor = read_sensor(header)
    cell = 2 if sensor.pattern is None else len(sensor.pattern)
    step = cell * max(1, math.isqrt(math.prod(header.size)) // (256 * cell))
    counts = sensor.counts[len(sensor.counts) // 2, : header.size[0] // step * step, : header.size[1] // step * step]
    cells = sum(counts[row::step, column::step].astype(np.float32) for row, column in np.ndindex(cell, cell))
    linear = Image.fromarray(np.float32(cells / cell**2 - sensor.black_dn.mean()))
    small = np.asarray(linear.resize((_SIDE_PX, _SIDE_PX), Image.Resampling.BOX))
    return Image.fromarray(np.sqrt(small.clip(0)))


def blurred(levels: np.ndarray, sigma_px: float) -> np.ndarray:
    """A small (height, width) picture through a Gaussian."""
    steps = (np.arange(length, dtype=np.float32) for length in levels.shape)
    down, across = (np.exp(-0.5 * np.square((each[:, None] - each) / sigma_px).clip(max=50)) for each in steps)
    return (down / down.sum(1, keepdims=True)) @ levels @ (across / across.sum(0))
