"""DNG opcode lists: lens corrections in and out, bad pixels, and the curves of lossy files. They are big-endian."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from burstzoom.core.camera import Lens, Radial
from burstzoom.core.geometry import Box
from burstzoom.files.orientation import Orientation

WARP_RECTILINEAR, FIX_VIGNETTE_RADIAL, MAP_POLYNOMIAL, GAIN_MAP = 1, 3, 8, 9
FIX_BAD_PIXELS_CONSTANT, FIX_BAD_PIXELS_LIST = 4, 5
_SHADING_NODES = 129  # several times as fine as the maps that phones write
_MAX_GAIN = 32
_MAX_OPCODES = 64


class Opcode(NamedTuple):
    kind: int
    body: bytes


def parse_opcodes(data: bytes) -> Iterator[Opcode]:
    at = 4
    for _ in range(min(int.from_bytes(data[:4]), _MAX_OPCODES)):
        kind, _version, _flags, length = struct.unpack_from(">4I", data, at)
        yield Opcode(kind, data[at + 16 : at + 16 + length])
        at += 16 + length


def read_polynomials(opcodes: list[Opcode], channels: int) -> dict[int, np.ndarray]:
    """For each channel that has one, the polynomial that makes its values linear, from the constant term up."""
    polynomials = {}
    for body in (opcode.body for opcode in opcodes if opcode.kind == MAP_POLYNOMIAL):
        plane, planes, _row_pitch, _column_pitch, degree = struct.unpack_from(">5I", body, 16)
        for channel in range(plane, min(plane + planes, channels)):
            polynomials[channel] = np.frombuffer(body, ">f8", degree + 1, 36)
    return polynomials


def read_bad_counts(opcodes: list[Opcode]) -> list[int]:
    """The stored counts that mark a pixel as bad."""
    return [struct.unpack_from(">I", body)[0] for kind, body in opcodes if kind == FIX_BAD_PIXELS_CONSTANT]


def mark_listed_pixels(bad: np.ndarray, opcodes: list[Opcode], x: int, y: int) -> None:
    """Set the listed points and rectangles in a mask whose corner is their pixel (x, y)."""
    for body in (opcode.body for opcode in opcodes if opcode.kind == FIX_BAD_PIXELS_LIST):
        points, rectangles = struct.unpack_from(">2I", body, 4)
        places = np.frombuffer(body, ">i4", 2 * points + 4 * rectangles, 12).reshape(-1, 2) - (y, x)
        bad[tuple(places[:points][((places[:points] >= 0) & (places[:points] < bad.shape)).all(1)].T)] = True
        corners = places[points:].clip(0, bad.shape).reshape(-1, 2, 2)
        if np.diff(corners, axis=1).clip(0).prod(2).sum() > bad.size:
            raise ValueError("the bad rectangles are larger than the picture")
        for (top, left), (bottom, right) in corners:
            bad[top:bottom, left:right] = True


def read_lens(
    opcodes: list[Opcode], area: tuple[int, int], view: Box, pattern: np.ndarray | None, orientation: Orientation
) -> Lens:
    """The corrections for the upright `view`, from opcodes that count in an active area of size `area`.

    Raises `ValueError` or `struct.error` if they make no sense.
    """
    bodies = dict(opcodes)
    maps = [opcode.body for opcode in opcodes if opcode.kind == GAIN_MAP]
    shading = orientation.array(_shading(maps, area, view, pattern)).copy() if maps else None
    vignette = warp = None
    if FIX_VIGNETTE_RADIAL in bodies:
        numbers = np.frombuffer(bodies[FIX_VIGNETTE_RADIAL], ">f8", 7).astype(float)
        vignette = Radial(*_centre(numbers[5:], area, view, orientation), np.r_[1, numbers[:5]][None])
        _check_factors(vignette, 1 / _MAX_GAIN, _MAX_GAIN)
    if WARP_RECTILINEAR in bodies:
        body = bodies[WARP_RECTILINEAR]
        planes = 3 if int.from_bytes(body[:4]) == 3 else 1
        numbers = np.frombuffer(body, ">f8", 6 * planes + 2, 4).astype(float)
        terms = numbers[:-2].reshape(planes, 6)
        tangential = orientation.vectors(terms[:, [5, 4]])
        warp = Radial(*_centre(numbers[-2:], area, view, orientation), terms[:, :4], tangential)
        _check_factors(warp, 0.5, 2)
    return Lens(shading, vignette, warp)


def encode_lens(lens: Lens, region: Box) -> bytes | None:
    """The vignette and warp as the opcode list of a DNG that shows `region` of the upright picture.

    None if the optical centre lies outside the region, which DNG cannot express.
    """
    opcodes = []
    size = np.array([region.width, region.height])
    for kind, radial in ((FIX_VIGNETTE_RADIAL, lens.vignette), (WARP_RECTILINEAR, lens.warp)):
        if radial is None:
            continue
        centre = (radial.centre_px - region[:2]) / size
        if not ((centre >= 0) & (centre <= 1)).all():
            return None
        shrink = _radius_px(centre, size) / radial.radius_px
        terms = radial.terms * shrink ** (2 * np.arange(radial.terms.shape[1]))
        if kind == WARP_RECTILINEAR:
            prefix, terms = len(terms).to_bytes(4), np.hstack([terms, radial.tangential[:, ::-1] * shrink])
        else:
            prefix, terms = b"", terms[:, 1:]
        body = prefix + np.r_[terms.ravel(), centre].astype(">f8").tobytes()
        opcodes.append(struct.pack(">4I", kind, 0x01030000, 1, len(body)) + body)  # flag 1: a reader may skip it
    return len(opcodes).to_bytes(4) + b"".join(opcodes) if opcodes else b""


def _shading(maps: list[bytes], area: tuple[int, int], view: Box, pattern: np.ndarray | None) -> np.ndarray:
    """All gain maps on one grid over the view: (3, nodes, nodes). A mosaic's two greens are averaged."""
    ys = np.linspace(view.y, view.y + view.height, _SHADING_NODES) / area[0]
    xs = np.linspace(view.x, view.x + view.width, _SHADING_NODES) / area[1]
    sites = np.ones((3, 2, 2, _SHADING_NODES, _SHADING_NODES))  # by colour and position in the quad
    is_on_mosaic = pattern is not None and all(struct.unpack_from(">2I", body, 16) == (0, 1) for body in maps)
    for body in maps:
        top, left, _, _, plane, planes, row_pitch, column_pitch, rows, columns = struct.unpack_from(">10I", body)
        step_y, step_x, origin_y, origin_x, map_planes = struct.unpack_from(">4dI", body, 40)
        if not 0 < rows * columns * map_planes <= len(body):
            raise ValueError("a gain map has no points, or more than its bytes")
        gains = np.frombuffer(body, ">f4", rows * columns * map_planes, 76).reshape(rows, columns, map_planes)
        down, across = _interpolation(ys, origin_y, step_y, rows), _interpolation(xs, origin_x, step_x, columns)
        in_rows = slice(top % 2, None, 2) if row_pitch == 2 else slice(None)
        in_columns = slice(left % 2, None, 2) if column_pitch == 2 else slice(None)
        for colour in range(3) if is_on_mosaic else range(plane, min(plane + planes, 3)):
            sites[colour, in_rows, in_columns] *= down @ gains[..., min(colour - plane, map_planes - 1)] @ across.T
    if pattern is not None and pattern.shape == (2, 2):
        shading = np.stack([sites[colour][pattern == colour].mean(0) for colour in range(3)])
    else:
        shading = sites.mean((1, 2))
    if not ((shading > 1 / _MAX_GAIN) & (shading < _MAX_GAIN)).all():
        raise ValueError("a gain map is out of range")
    return shading


def _interpolation(positions: np.ndarray, origin: float, step: float, points: int) -> np.ndarray:
    """The weights that read a line of evenly spaced points at `positions`: (positions, points)."""
    indices = ((positions - origin) / (step or 1)).clip(0, points - 1)
    return (1 - abs(indices[:, None] - np.arange(points))).clip(0)


def _centre(centre: np.ndarray, area: tuple[int, int], view: Box, orientation: Orientation) -> tuple[np.ndarray, float]:
    """A centre given as shares of the area, in pixels of the upright view; and the radius that goes with it."""
    if not ((centre >= 0) & (centre <= 1)).all():
        raise ValueError("the optical centre is outside the picture")
    size, half = np.array(area[::-1]), np.array([view.width, view.height]) / 2
    from_middle = orientation.vectors(centre * size - view[:2] - half)
    return from_middle + abs(orientation.vectors(half)), _radius_px(centre, size)


def _radius_px(centre: np.ndarray, size: np.ndarray) -> float:
    """The distance to the farthest corner."""
    return float(np.hypot(*np.maximum(centre, 1 - centre) * size))


def _check_factors(radial: Radial, low: float, high: float) -> None:
    factors = np.polynomial.polynomial.polyval(np.linspace(0, 1, 16), radial.terms.T)
    if not (((factors > low) & (factors < high)).all() and (abs(radial.tangential) < 1).all()):
        raise ValueError("a lens polynomial is out of range")
