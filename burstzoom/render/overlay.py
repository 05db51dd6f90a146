"""Lay a camera's preview over its frame. It may be turned, letterboxed, cropped, stretched and undistorted."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from burstzoom.files.orientation import Orientation
from burstzoom.files.read.glimpse import blurred
from burstzoom.render.fitting import minimise

_ZOOMS = (1, 1.05, 1.12, 1.25, 1.4, 1.5, 1.6, 1.75, 2)  # by lens corrections, and by digital teleconverters
_BAR = 0.004  # the luminance that a letterbox's bars stay below
_BLURS = (0.025, 0.008)  # of the longer side: first coarse, then fine
_FLAT = 0.01  # contrast in root luminance that is hardly structure


class Overlay(NamedTuple):
    xyz: np.ndarray  # (3, h, w), on the frame's pixels
    covered: np.ndarray  # (h, w) bool
    likeness: float  # the correlation of their structure; 1 if neither has any


def overlay(preview: np.ndarray, luminance: np.ndarray, orientation: Orientation) -> Overlay:
    """`preview` is (3, H, W) XYZ, either upright or in need of `orientation`, and `luminance` (h, w) the frame's."""
    radius = np.hypot(*luminance.shape) / 2
    y, x = (np.indices(luminance.shape) + 0.5 - np.reshape(luminance.shape, (2, 1, 1)) / 2) / radius
    points = np.stack([x, y], -1).astype(np.float32)
    few = (slice(None, None, max(1, max(luminance.shape) // 64)),) * 2
    ours = [_structure(luminance, blur * max(luminance.shape))[few] for blur in _BLURS]

    candidates = []
    for turn in dict.fromkeys([orientation, Orientation()]):
        whole = turn.array(preview)
        inner = _without_bars(whole)
        theirs = [_structure(inner[1], blur * max(whole.shape[1:]))[None] for blur in _BLURS]
        ratios = np.divide(whole.shape[:0:-1], luminance.shape[::-1])
        for zoom, ratio in itertools.product(_ZOOMS, [ratios.min(), ratios.max(), ratios]):
            place = np.r_[2 * radius * zoom * ratio / np.array(inner.shape[:0:-1]), 0, 0, 0, 0]
            candidates.append((_likeness(ours[0], *_seen(theirs[0], points[few], place)), place, inner, theirs))
    _, place, inner, theirs = max(candidates, key=lambda each: round(each[0], 2))

    for own, other in zip(ours, theirs):
        counted = _seen(other, points[few], place)[1]

        def errors(
            place: np.ndarray, own: np.ndarray = own, other: np.ndarray = other, at: np.ndarray = counted
        ) -> np.ndarray:
            return (_seen(other, points[few], place)[0] - own)[:, at]

        place = minimise(errors, place, 0.2 * np.eye(len(place)), 0.3, steps=8) if counted.any() else place
    roots, covered = _seen(np.sqrt(inner.clip(0)), points, place)
    return Overlay(np.square(roots), covered, _likeness(ours[1], *_seen(theirs[1], points[few], place)))


def _without_bars(preview: np.ndarray) -> np.ndarray:
    """Less the black lines that both opposite edges have, and those that they bleed into."""
    for axis in (1, 2):
        is_lit = preview[1].max(2 - axis) > _BAR
        if (bar := min(is_lit.argmax(), is_lit[::-1].argmax(), len(is_lit) // 3 - 2)) > 0:
            preview = preview.take(range(bar + 2, len(is_lit) - bar - 2), axis)
    return preview


def _structure(luminance: np.ndarray, sigma_px: float) -> np.ndarray:
    """Shapes of one size, whatever the tone curve."""
    roots = np.sqrt(luminance.clip(0))
    band = blurred(roots, sigma_px) - blurred(roots, 3 * sigma_px)
    return (band / np.sqrt(blurred(np.square(band), 4 * sigma_px) + _FLAT**2 * roots.mean() + 1e-7)).astype(np.float32)


def _seen(planes: np.ndarray, points: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The preview's planes at the frame's points, and which lie inside. `place` is scales, shifts and distortion."""
    squared = np.square(points[..., :1]) + np.square(points[..., 1:])
    grid = np.asarray(points * place[:2] * (1 + squared * (place[4] + squared * place[5])) + place[2:4], np.float32)
    source = torch.from_numpy(np.ascontiguousarray(planes, np.float32))[None]
    seen = functional.grid_sample(source, torch.from_numpy(grid)[None], padding_mode="border", align_corners=False)
    return seen[0].numpy(), (abs(grid[..., 0]) < 1) & (abs(grid[..., 1]) < 1)


def _likeness(ours: np.ndarray, theirs: np.ndarray, covered: np.ndarray) -> float:
    first, second, blank = ours[covered], theirs[0, covered], 0.02 * covered.sum()
    return float((first @ second + blank) / np.sqrt((first @ first + blank) * (second @ second + blank) + 1e-9))
