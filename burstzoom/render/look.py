"""Fit a `Look` to the preview in the reference's file, or say why not. It sees the whole frame, whatever the crop."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from burstzoom.core.frame import Frame
from burstzoom.core.spaces import D65, Space, xy_to_xyz
from burstzoom.files.orientation import Orientation
from burstzoom.files.read.glimpse import blurred
from burstzoom.files.read.preview import read_preview
from burstzoom.render.finish import PictureFinish
from burstzoom.render.fitting import minimise
from burstzoom.render.overlay import overlay
from burstzoom.render.thumbnail import thumbnail
from burstzoom.render.tone import Look, tone

_SIDE_PX, _CELLS = 192, 48
_ALIKE = 0.7  # the likeness of structure from which a preview shows its frame
_MAX_ERROR = 6  # Lab units
_FAINT_VIGNETTE = 0.1  # not worth a pass over every pixel
_LEAST_SLOPE = 0.18  # what a camera crushes to black or blows to white keeps this much contrast
_NODES = np.linspace(0, 1, 513)
_KNOTS, _TINT_KNOTS = 14, 4
# The numbers that are fitted. All at 0 is the neutral rendering.
_MIX, _VIGNETTE, _SATURATION = slice(0, 6), slice(6, 8), slice(8, 10)
_SLOPES, _TINTS = slice(10, 10 + _KNOTS), slice(10 + _KNOTS, 10 + _KNOTS + 2 * _TINT_KNOTS)


class Fit(NamedTuple):
    look: Look | None
    reason: str | None = None  # why there is none
    error: float | None = None  # the mean distance from the preview, in Lab units


def fit_look(frame: Frame, orientation: Orientation, space: Space, brightest: float = 1.0) -> Fit:
    """`orientation` is what turned the frame. A bracket's `brightest` value lies above its middle exposure's 1."""
    preview = read_preview(frame.path, frame.camera.exif, min(_SIDE_PX, max(_CELLS, max(frame.view[2:]) // 8)))
    if preview is None:
        return Fit(None, "the reference has no preview")
    size = frame.view.scaled_size(max(max(preview.shape) / max(frame.view[2:]), 4 / min(frame.view[2:])))
    values, xs, ys = thumbnail(frame, frame.view, size)
    unblown = (values.amax(0) < 0.9 * frame.clip_level).numpy()
    alone = PictureFinish(frame, space, torch.device("cpu"), clip_level=frame.clip_level)
    linear, radii, shoulder = alone.linear(values, xs, ys), alone.squared_radii(xs, ys), alone.shoulder
    to_xyz = space.to_xyz
    neutral = np.tensordot(to_xyz, tone(linear.clone(), shoulder).square_().numpy(), 1)

    seen = overlay(preview.transpose(2, 0, 1), neutral[1], orientation)
    usable, wanted = seen.covered & unblown, to_lab(seen.xyz)
    if seen.likeness < _ALIKE or usable.mean() < 0.05:
        return Fit(None, "the preview does not match the frame")
    if _colourfulness(wanted, usable) < 0.25 * _colourfulness(to_lab(neutral), usable) - 0.2:
        return Fit(None, "the preview is monochrome")

    def toned(look: Look, at: np.ndarray) -> np.ndarray:
        mixed = torch.from_numpy(look.mix).float() @ linear.flatten(1)[:, at]
        return tone(mixed, shoulder, gain=look.gain(radii.flatten()[at]), saturation=look.saturation).numpy()

    def shown(look: Look, roots: np.ndarray) -> np.ndarray:
        return to_lab(to_xyz @ np.square(look.curved(roots)))

    samples = _flattest(wanted, usable)
    target = wanted.reshape(3, -1)[:, samples]

    @lru_cache(16)  # most numbers only change the curves
    def toned_samples(*numbers: float) -> np.ndarray:
        return toned(_look(np.pad(numbers, (0, _TINTS.stop - len(numbers)))), samples)

    def errors(numbers: np.ndarray) -> np.ndarray:
        return shown(_look(numbers), toned_samples(*numbers[: _SLOPES.start])) - target

    look = _look(minimise(errors, np.zeros(_TINTS.stop), _prior(), tolerance=1.5, steps=12))
    if abs(np.log(look.gain(radii).numpy())).max() < _FAINT_VIGNETTE:
        look = replace(look, vignette=None)
    difference = shown(look, toned(look, np.arange(usable.size))).reshape(wanted.shape) - wanted
    difference = np.stack([blurred(plane * usable, 1) for plane in difference])  # less of a small frame's aliasing
    error = float(np.linalg.norm(_cell_means(difference, usable), axis=0).mean())
    if error > _MAX_ERROR:
        return Fit(None, "no look fits the preview", error)
    return Fit(_with_headroom(look, math.log2(brightest / frame.clip_level)), None, error)


def to_lab(xyz: np.ndarray) -> np.ndarray:
    """(3, ...) XYZ under D65 to CIELAB."""
    relative = (xyz.T / xy_to_xyz(*D65)).T.astype(np.float32)
    x, y, z = np.where(relative > (6 / 29) ** 3, np.cbrt(relative), relative * (29 / 6) ** 2 / 3 + 4 / 29)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def _look(numbers: np.ndarray) -> Look:
    mix = np.zeros((3, 3))
    mix[~np.eye(3, dtype=bool)] = numbers[_MIX]
    places = _NODES[1:] ** 0.7  # more knots in the shadows, where all of a night picture lies
    shared, red, blue = (
        np.interp(places, np.linspace(0, 1, len(knots)), knots)
        for knots in (numbers[_SLOPES], *np.split(numbers[_TINTS], 2))
    )
    rises = np.exp(np.clip([shared + red, shared, shared + blue], -20, 20)).cumsum(1)
    curves = _LEAST_SLOPE * _NODES + (1 - _LEAST_SLOPE) * np.c_[np.zeros(3), rises / rises[:, -1:]]
    (r2, r4), (dark, bright) = numbers[_VIGNETTE].tolist(), np.exp(numbers[_SATURATION].clip(-2, 2)).tolist()
    return Look(mix + np.diag(1 - mix.sum(1)), (r2, r4), (dark, bright), curves)


def _with_headroom(look: Look, stops: float) -> Look:
    """The more a burst holds beyond one frame's white, the more contrast the curves must leave to its highlights."""
    below_white = ((1 - look.curves) ** 4 + (np.clip(0.2 * stops, 0, 0.7) * (1 - _NODES)) ** 4) ** 0.25
    return replace(look, curves=1 - below_white / below_white[:, :1])


def _prior() -> np.ndarray:
    """What keeps the look sensible for tones and colours that the picture lacks: near neutral, and smooth."""
    weights = np.r_[[0.35] * 6, 0.4, 0.4, 0.3, 0.3, [0.02] * _KNOTS, [0.5] * (2 * _TINT_KNOTS)]
    return np.vstack([np.diag(weights), 0.15 * np.diff(np.eye(_TINTS.stop)[_SLOPES], 2, axis=0)])


def _flattest(lab: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The flat index of one pixel in each cell: that on which blur and misalignment matter least."""
    roughness = blurred(np.square(np.gradient(lab, axis=(1, 2))).sum((0, 1)), 0.7)
    rows, columns = np.indices(usable.shape) * _CELLS // max(usable.shape)
    order = np.flatnonzero(usable)[roughness[usable].argsort()]
    return order[np.unique((rows * _CELLS + columns).ravel()[order], return_index=True)[1]]


def _cell_means(planes: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """(3, cells), over the usable pixels of each cell that has some."""
    images = (Image.fromarray(each.astype(np.float32)) for each in (*(planes * usable), usable))
    *sums, shares = (np.asarray(each.resize((_CELLS, _CELLS), Image.Resampling.BOX)) for each in images)
    return np.array(sums)[:, shares > 0] / shares[shares > 0]


def _colourfulness(lab: np.ndarray, usable: np.ndarray) -> float:
    """The colour that lightness does not explain. A sepia picture has none."""
    lightness, *colour = _cell_means(lab, usable)
    powers = np.vander(lightness / 100, 4)
    return float(np.sqrt(np.square(colour - colour @ np.linalg.pinv(powers).T @ powers.T).sum(0).mean()))
