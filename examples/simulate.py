"""A small simulated camera: it moves a scene, mosaics it, adds noise and writes DNG files. The tests use it too."""

import io
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from burstzoom.core import exif
from burstzoom.core.spaces import SRGB
from burstzoom.core.tags import BYTE, SRATIONAL, Directory, Tag, longs, rationals, shorts, text
from burstzoom.files.read import dng
from burstzoom.files.write.tiff import layout_tags, write_directory

RGGB = np.array([[0, 1], [1, 2]])
BLACK_DN, WHITE_DN = 256, 4095
BALANCE = np.array([2.1, 1.0, 1.5])
TO_SRGB = np.array([[1.62, -0.48, -0.14], [-0.17, 1.46, -0.29], [0.02, -0.45, 1.43]])
FROM_SRGB = np.linalg.inv(TO_SRGB * BALANCE)


def to_camera(srgb: np.ndarray) -> np.ndarray:
    """8-bit sRGB to linear, unbalanced camera RGB."""
    display = srgb / 255
    return np.where(display > 0.04045, ((display + 0.055) / 1.055) ** 2.4, display / 12.92) @ FROM_SRGB.T


def view(
    scene: np.ndarray,
    size: tuple[int, int],
    shrink: int,
    shift_px: Sequence[float],
    roll_deg: float,
    kernel: Image.Resampling = Image.Resampling.BICUBIC,
) -> np.ndarray:
    """What a sensor of `size` gathers from the middle of a scene that is `shrink` times as fine."""
    cos, sin = np.cos(np.radians(roll_deg)), np.sin(np.radians(roll_deg))
    turn, fine = np.array([[cos, -sin], [sin, cos]]), shrink * np.array(size[::-1])
    corner = np.array(scene.shape[1::-1]) / 2 + shrink * np.array(shift_px) - turn @ fine / 2
    motion = np.c_[turn, corner].ravel().tolist()
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in scene.transpose(2, 0, 1))
    moved = (plane.transform(tuple(fine.tolist()), Image.Transform.AFFINE, motion, kernel) for plane in planes)
    return np.dstack([np.asarray(plane.reduce(shrink)) for plane in moved])


def mosaic(light: np.ndarray, pattern: np.ndarray = RGGB) -> np.ndarray:
    rows, columns = np.indices(light.shape[:2])
    return light[rows, columns, pattern[rows % len(pattern), columns % len(pattern)]]


def expose(light: np.ndarray, random: np.random.Generator | None = None, shot: float = 2e-4) -> np.ndarray:
    """Sensor counts, with noise if there is a source of it."""
    if random is not None:
        light = light + np.sqrt(shot * (light.clip(0) + 0.005)) * random.standard_normal(light.shape)
    return (BLACK_DN + light * (WHITE_DN - BLACK_DN)).round().clip(0, WHITE_DN).astype("<u2")


def exif_tags(taken_s: float | None = 0, exposure_s: float = 0.004) -> Directory:
    tags: Directory = {
        exif.EXPOSURE_TIME: rationals([exposure_s]),
        exif.F_NUMBER: rationals([5.6]),
        exif.ISO: shorts(200),
        exif.FOCAL_LENGTH: rationals([50]),
        42036: text("Simulated 50mm"),
    }
    if taken_s is not None:
        taken = datetime(2026, 6, 1, 9) + timedelta(seconds=taken_s)
        tags |= {exif.TAKEN: text(f"{taken:%Y:%m:%d %H:%M:%S}"), exif.TAKEN_FRACTION: text(f"{taken:%f}"[:2])}
    return {exif.MAKE: text("Example"), exif.MODEL: text("Simulated"), exif.EXIF_DIRECTORY: tags}


def write_raw(
    path: Path,
    counts: np.ndarray,
    tags: Directory,
    pattern: np.ndarray | None = RGGB,
    encoded: bytes | None = None,
    preview: Image.Image | None = None,
) -> Path:
    """Write a mosaic, or without `pattern` a monochrome or linear frame. In `tags`, None removes a default.

    `encoded` stands in for the uncompressed counts, and then `tags` must give its compression.
    """
    data = encoded or counts.astype("<u2").tobytes()
    channels = np.atleast_3d(counts).shape[2]
    directory: Directory = {
        254: longs(0),
        256: longs(counts.shape[1]),
        257: longs(counts.shape[0]),
        258: shorts(*[16] * channels),
        259: shorts(1),
        262: shorts(dng.LINEAR_RAW if pattern is None else dng.CFA),
        273: longs(8),
        277: shorts(channels),
        278: longs(counts.shape[0]),
        279: longs(len(data)),
        dng.VERSION: Tag(BYTE, (1, 4, 0, 0)),
        dng.UNIQUE_MODEL: text("Example Simulated"),
        dng.BLACK: shorts(*[BLACK_DN] * channels),
        dng.WHITE: shorts(*[WHITE_DN] * channels),
        dng.MATRIX_1: rationals((FROM_SRGB @ np.linalg.inv(SRGB.to_xyz)).flat, SRATIONAL),
        dng.ILLUMINANT_1: shorts(21),
        dng.NEUTRAL: rationals(1 / BALANCE),
    }
    if pattern is not None:
        directory |= {dng.CFA_SIZE: shorts(*pattern.shape), dng.CFA_PATTERN: Tag(BYTE, bytes(pattern.ravel().tolist()))}
    directory = {code: tag for code, tag in (directory | tags).items() if tag is not None}
    if preview is not None:
        preview.save(jpeg := io.BytesIO(), "JPEG", quality=90, icc_profile=preview.info.get("icc_profile"))
        place = {254: longs(1), 259: shorts(7), 273: longs(8 + len(data)), 279: longs(jpeg.tell())}
        directory[330] = layout_tags((preview.height, preview.width), 8, 6) | place | {278: longs(preview.height)}
        data += jpeg.getvalue()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(bytes(8) + data)
        write_directory(file, directory)
    return path
