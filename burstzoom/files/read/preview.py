"""The picture that a camera puts into a raw file, with its colours known."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from burstzoom.core.errors import FrameError
from burstzoom.core.exif import COLOUR_SPACE, PREVIEW_COLOUR_SPACE, Exif
from burstzoom.core.spaces import SPACES
from burstzoom.files.icc import make_profile, read_profile
from burstzoom.files.read import libraw
from burstzoom.files.read.header import is_photo
from burstzoom.files.read.photo import marked_profile
from burstzoom.files.read.sensor import blaming

_MIN_SIDE_PX = 24


def read_preview(path: Path, exif: Exif, longest_px: int) -> np.ndarray | None:
    """XYZ with white at Y = 1, turned as it is stored: (height, width, 3). None if there is none that can be read."""
    with suppress(FrameError), blaming(path):
        image = None if is_photo(path) else libraw.read_preview(path)
        if image is not None and min(image.size) >= _MIN_SIDE_PX:
            profile = image.info.get("icc_profile") or marked_profile(image) or _stated_profile(path, exif)
            image.thumbnail((longest_px, longest_px), Image.Resampling.BILINEAR)
            curve, from_xyz = read_profile(profile, 256)
            return curve[np.asarray(image.convert("RGB"))] @ np.linalg.inv(from_xyz).T
    return None


def _stated_profile(path: Path, exif: Exif) -> bytes:
    """By DNG's tag or Exif's. Cameras that write neither still start a name with "_" for Adobe RGB."""
    if code := exif.number(PREVIEW_COLOUR_SPACE):
        return make_profile(SPACES[{3: "adobe-rgb", 4: "prophoto"}.get(int(code), "srgb")])
    code = exif.number(COLOUR_SPACE)
    is_adobe = code != 1 if code else re.fullmatch(r"_\w{3}\d{4}", path.stem)
    return make_profile(SPACES["adobe-rgb" if is_adobe else "srgb"])
