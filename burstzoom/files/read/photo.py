"""Ordinary photographs: TIFF, PNG and JPEG."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import imagecodecs
import imageio.v3 as imageio
import numpy as np
import tifffile
from PIL import ExifTags, Image

from burstzoom.core.errors import FrameError
from burstzoom.core.spaces import SPACES, SRGB
from burstzoom.files.icc import cmyk_to_srgb, make_profile, read_profile
from burstzoom.files.read.sensor import Sensor, blaming, check_size

PHOTO_SUFFIXES = frozenset((".tif", ".tiff", ".png", ".jpg", ".jpeg"))


def read_photo(path: Path) -> np.ndarray:
    """The values as stored, without alpha and with CMYK as sRGB: (height, width, 3) uint8 or uint16."""
    with blaming(path):
        profile = read_layout(path)[1]
        start = _signature(path)
        if start.startswith((b"II", b"MM")):
            with tifffile.TiffFile(path) as file:
                page = file.pages.first
                pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        elif start == b"\x89PNG":  # Pillow would drop the lower 8 of 16 bits
            pixels = imagecodecs.png_decode(path.read_bytes())
        elif profile and profile[16:20] == b"CMYK":
            with Image.open(path) as image:
                pixels = np.asarray(image)
            pixels = cmyk_to_srgb(pixels, profile)
        else:
            pixels = imageio.imread(path.read_bytes(), plugin="pillow", mode="RGB", index=0)
        pixels = np.atleast_3d(pixels)
        return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, 2)


def read_layout(path: Path) -> tuple[tuple[int, int], bytes | None]:
    """The stored size and the ICC profile, without decoding."""
    if _signature(path).startswith((b"II", b"MM")):
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            is_plain = page.photometric in (1, 2) or (page.photometric, page.compression) == (6, 7)
            if not is_plain or page.bitspersample not in (8, 16) or page.sampleformat != 1 or page.samplesperpixel > 4:
                raise FrameError(f"{path}: is not an RGB or grey TIFF of 8 or 16 bits. Export it as one.")
            size, profile = (page.imagelength, page.imagewidth), page.iccprofile
    else:
        with Image.open(path) as image:
            size, profile = (image.height, image.width), image.info.get("icc_profile") or marked_profile(image)
    check_size(path, *size)
    return size, profile


def read_sensor(path: Path) -> Sensor:
    """The photograph made linear by its profile, as if from a camera with that profile's primaries."""
    pixels = read_photo(path)
    curve, from_xyz = read_profile(read_layout(path)[1], np.iinfo(pixels.dtype).max + 1)
    counts = (curve * 65535).round().astype(np.uint16)[pixels].transpose(2, 0, 1)
    return Sensor(counts, None, np.zeros((1, 1, 1)), 65535, 65535, np.ones(3), from_xyz, baseline_stops=0.0)


def marked_profile(image: Image.Image) -> bytes | None:
    """What stands for a profile: a camera's mark for Adobe RGB in Exif, or a PNG's gamma unless it is about sRGB's."""
    if image.format == "PNG":
        exponent = image.info.get("gamma", 0)
        is_own = exponent > 0.1 and abs(exponent - 1 / 2.2) > 0.01 and "srgb" not in image.info
        return make_profile(replace(SRGB, gamma=1 / exponent)) if is_own else None
    with suppress(Exception):  # missing or garbled Exif says nothing
        exif = image.getexif()
        is_srgb = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ColorSpace) == 1
        if not is_srgb and exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Base.InteropIndex) == "R03":
            return make_profile(SPACES["adobe-rgb"])
    return None


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)
