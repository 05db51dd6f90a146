"""Any supported file to an upright `Frame`."""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from burstzoom.core.camera import Camera
from burstzoom.core.errors import FrameError
from burstzoom.core.exif import ISO, Exif
from burstzoom.core.frame import BAYER, FULL_COLOUR, MONOCHROME, Frame
from burstzoom.core.geometry import Box
from burstzoom.core.spaces import D65, SRGB, xy_to_xyz
from burstzoom.files.opcodes import mark_listed_pixels, read_bad_counts
from burstzoom.files.orientation import Orientation
from burstzoom.files.read import dng, libraw
from burstzoom.files.read import photo as read_photo
from burstzoom.files.read.damage import check_intact
from burstzoom.files.read.header import Header, is_dng, is_photo
from burstzoom.files.read.saturation import close_clip_gaps, find_clip_dn
from burstzoom.files.read.sensor import COPY_AGAIN, Sensor, blaming, shift_pattern

_MAX_BALANCE_GAIN = 16
_MOST_BAD = 0.1  # of the pixels: more are a black scene or a garbled list


def read_frame(header: Header, orientation: Orientation) -> Frame:
    """Decode a frame and turn it by `orientation`, which is one for the whole burst."""
    path = header.path
    with blaming(path), np.errstate(all="ignore"):  # garbled tags give NaN, which the checks then refuse
        sensor = read_sensor(header)
        if sensor.counts.shape[1:] != header.size:
            raise FrameError(f"{path}: decodes to another size than its header gives. {libraw.DEVELOP_FIRST}")
        frame = to_frame(path, sensor, orientation)
        exif = Exif(sensor.maker_tags | header.exif.tags, header.exif.gps)
        frame = replace(frame, exposure=exif.exposure, iso=exif.number(ISO), camera=replace(frame.camera, exif=exif))
        if sensor.baseline_stops is not None:
            frame = replace(frame, camera=replace(frame.camera, baseline_stops=sensor.baseline_stops))
        if not is_dng(path):
            return frame
        file = dng.open_dng(path)
        return close_clip_gaps(_with_bad_pixels(_with_dng_facts(frame, file, orientation), file, sensor, orientation))


def to_frame(path: Path, sensor: Sensor, orientation: Orientation) -> Frame:
    return _with_colour(_pack(path, sensor, orientation), sensor)


def read_sensor(header: Header) -> Sensor:
    path = header.path
    if is_photo(path):
        sensor = read_photo.read_sensor(path)
    else:
        sensor = dng.read_sensor(dng.open_dng(path)) if is_dng(path) else libraw.read_sensor(path, header.exif)
    is_in_order = 0 <= sensor.black_dn.min() <= sensor.black_dn.max() < sensor.clip_dn <= 65535
    if not is_in_order or len(sensor.black_dn) not in (1, len(sensor.counts)):
        raise FrameError(f"{path}: is damaged (its black and white levels make no sense). {COPY_AGAIN}")
    check_intact(path, sensor)
    return sensor


def _pack(path: Path, sensor: Sensor, orientation: Orientation) -> Frame:
    """Turn the counts upright and split them into the planes of `Frame`."""
    counts = orientation.array(sensor.counts)
    channels, height, width = counts.shape
    black_dn = _upright_pattern(sensor.black_dn, sensor.counts.shape[1:], orientation)
    x = y = 0
    if sensor.pattern is None:
        colours = FULL_COLOUR if channels == 3 else MONOCHROME
    else:
        pattern = _upright_pattern(sensor.pattern, sensor.counts.shape[1:], orientation)
        colours, x, y = _mosaic_colours(path, pattern)
    period = 2 * colours.shape[1]
    if x or y or height % 2 or width % 2:
        counts = _pad(_pad(counts, 1, y, period), 2, x, period)
    black_dn = _quad_planes(shift_pattern(black_dn, x, y)).mean((1, 2))
    black_dn = np.tile(black_dn, 4 * channels // len(black_dn))
    view = Box(x, y, width, height)
    return Frame(
        path, _quad_planes(counts), colours, black_dn, float(sensor.white_dn), float(find_clip_dn(sensor)), view
    )


def _upright_pattern(pattern: np.ndarray, size: tuple[int, ...], orientation: Orientation) -> np.ndarray:
    """A repeating (..., rows, columns) pattern from the upright corner, over whole quads."""
    pattern = np.tile(pattern, [1 + side % 2 for side in pattern.shape[-2:]])
    return orientation.array(shift_pattern(pattern, size[1] * orientation.mirror_x, size[0] * orientation.mirror_y))


def _mosaic_colours(path: Path, pattern: np.ndarray) -> tuple[np.ndarray, int, int]:
    """`Frame.colours`, and the columns and rows to add before the picture so that a Bayer mosaic starts on red."""
    for y, x in np.ndindex(2, 2):
        if (_quad_planes(shift_pattern(pattern, x, y)[None]) == BAYER).all():
            return BAYER, x, y
    if pattern.shape == (6, 6) and set(pattern.flat) == {0, 1, 2}:
        return _quad_planes(pattern[None]).astype(int), 0, 0
    raise FrameError(
        f"{path}: its colour pattern is neither Bayer nor X-Trans, and quad-Bayer and four-colour sensors are not "
        f"supported. Shoot at the camera's standard resolution. Or: {libraw.DEVELOP_FIRST}"
    )


def _pad(counts: np.ndarray, axis: int, before: int, period: int) -> np.ndarray:
    """Add `before` lines, and one at the end if that makes the length even, each from a line of the same colours."""
    length = counts.shape[axis]
    after = (before + length) % 2
    first, last = counts.take([period - 1] * before, axis), counts.take([length - period] * after, axis)
    return np.concatenate([first, counts, last], axis) if before or after else counts


def _quad_planes(pixels: np.ndarray) -> np.ndarray:
    """(channels, height, width) to (4 * channels, height / 2, width / 2)."""
    channels, height, width = pixels.shape
    quads = pixels.reshape(channels, height // 2, 2, width // 2, 2).transpose(0, 2, 4, 1, 3)
    return np.ascontiguousarray(quads).reshape(4 * channels, height // 2, width // 2)


def _with_colour(frame: Frame, sensor: Sensor) -> Frame:
    """Add the file's white balance and matrix, or stand-ins where they are missing or make no sense."""
    if frame.colours is MONOCHROME:
        return frame
    doubts = list(sensor.doubts)
    from_xyz = sensor.from_xyz if _is_sensible_matrix(sensor.from_xyz) else None
    balance = _sensible_balance(sensor.balance)
    if balance is None and from_xyz is not None:
        balance = _sensible_balance(1 / (from_xyz @ xy_to_xyz(*D65)))
        doubts.append("has no usable white balance, so daylight is assumed")
    if balance is None:
        balance = _sensible_balance(1 / _mean_colour(frame)) or (1.0, 1.0, 1.0)
        doubts.append("has no usable white balance, so the scene is taken to be grey on average")
    if from_xyz is None:
        from_xyz = np.linalg.inv(SRGB.to_xyz * balance)
        doubts.append("has no usable colour matrix, so colours may look pale")
    return replace(frame, balance=balance, camera=Camera(from_xyz, doubts=tuple(doubts)))


def _sensible_balance(gains: np.ndarray | None) -> tuple[float, float, float] | None:
    if gains is None or not (gains > 0).all() or not (abs(np.log(gains / gains[1])) < np.log(_MAX_BALANCE_GAIN)).all():
        return None
    return float(gains[0] / gains[1]), 1.0, float(gains[2] / gains[1])


def _is_sensible_matrix(from_xyz: np.ndarray | None) -> bool:
    if from_xyz is None or not (abs(from_xyz) < 100).all():
        return False
    return _sensible_balance(from_xyz @ xy_to_xyz(*D65)) is not None and np.linalg.cond(from_xyz @ SRGB.to_xyz) < 100


def _mean_colour(frame: Frame) -> np.ndarray:
    period = frame.colours.shape[1]
    sums = np.zeros(3)
    for (plane, row, column), colour in np.ndenumerate(frame.colours):
        counts = frame.window(slice(row, None, 8 * period), slice(column, None, 8 * period))[plane]
        sums[colour] += counts.mean() - frame.black_dn[plane]
    return sums / np.bincount(frame.colours.ravel())


def _with_dng_facts(frame: Frame, file: dng.Dng, orientation: Orientation) -> Frame:
    camera = frame.camera
    if frame.colours is not MONOCHROME and not camera.doubts:
        camera = replace(camera, dng_colour={code: file.tags[code] for code in dng.COLOUR_TAGS if code in file.tags})
    try:
        camera = replace(camera, lens=file.lens(orientation))
    except (ValueError, struct.error):
        camera = replace(camera, doubts=(*camera.doubts, "has garbled lens corrections, which are left out"))
    return replace(frame, camera=camera, noise_profile=file.noise_profile)


def _with_bad_pixels(frame: Frame, file: dng.Dng, sensor: Sensor, orientation: Orientation) -> Frame:
    """The first opcode list counts in stored pixels. The second, which Android uses, counts in the active area."""
    if frame.demosaicked:
        return frame
    bad, view, table = np.zeros(sensor.counts.shape, bool), file.view, file.numbers(dng.LINEARISATION)
    try:
        first = file.opcodes(dng.OPCODES_1)
        mark_listed_pixels(bad[0], first, file.area.x + view.x, file.area.y + view.y)
        mark_listed_pixels(bad[0], file.opcodes(dng.OPCODES_2), view.x, view.y)
        for count in read_bad_counts(first):
            bad |= sensor.counts == (int(table.take(count, mode="clip")) if table.size else count)
    except (ValueError, struct.error):
        doubts = (*frame.camera.doubts, "has a garbled list of bad pixels, which is left out")
        return replace(frame, camera=replace(frame.camera, doubts=doubts))
    if not 0 < np.count_nonzero(bad) <= _MOST_BAD * bad.size:
        return frame
    upright = orientation.array(bad[0])
    y, x = np.unravel_index(np.flatnonzero(upright), upright.shape) + np.array([[frame.view.y], [frame.view.x]])
    return replace(frame, bad_pixels=np.stack([2 * (y % 2) + x % 2, y // 2, x // 2]))
