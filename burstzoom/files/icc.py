"""ICC profiles: made for results, and read from TIFF, PNG and JPEG frames."""

import struct

import imagecodecs
import numpy as np

from burstzoom.core.spaces import SPACES, SRGB, Space


def make_profile(space: Space) -> bytes:
    if space.gamma is None:
        profile = imagecodecs.cms_profile("srgb")
    else:
        primaries = [number for primary in space.primaries for number in (*primary, 1.0)]
        profile = imagecodecs.cms_profile("rgb", whitepoint=(*space.white, 1.0), primaries=primaries, gamma=space.gamma)
    named = bytearray(profile)
    named[24:36] = struct.pack(">6H", 2026, 1, 1, 0, 0, 0)  # a fixed date, so that equal pictures are equal files
    name = space.name.encode("utf-16-be")
    description = struct.pack(">4s3I4s2I", b"mluc", 0, 1, 12, b"enUS", len(name), 28) + name
    entry = named.index(b"desc", 132)
    named[entry + 4 : entry + 12] = struct.pack(">2I", len(named), len(description))
    named += description + bytes(-len(description) % 4)
    named[:4] = len(named).to_bytes(4)
    return bytes(named)


def read_profile(profile: bytes | None, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """The linear value of each of `levels` codes, and the (3, 3) matrix from XYZ. No RGB or grey profile means sRGB."""
    greys, wide = np.linspace(0, 1, levels, dtype=np.float32)[None], SPACES["linear"]
    if profile and profile[16:20] == b"GRAY":
        return _transform(greys, profile, "gray", wide)[0, :, 1].clip(0, 1), np.linalg.inv(SRGB.to_xyz)
    if not profile or profile[16:20] != b"RGB ":
        profile = make_profile(SRGB)
    probe = np.vstack([np.eye(3, dtype=np.float32), greys.T.repeat(3, 1)])[None]
    linear = _transform(probe, profile, "rgb", wide)[0]
    return linear[3:, 1].clip(0, 1), np.linalg.inv(wide.to_xyz @ linear[:3].T)


def cmyk_to_srgb(inks: np.ndarray, profile: bytes) -> np.ndarray:
    """(height, width, 4) to (height, width, 3), with the darkest ink as black, as editors show it."""
    return _transform(inks, profile, "cmyk", SRGB, imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION)


def _transform(values: np.ndarray, profile: bytes, kind: str, space: Space, flags: int = 0) -> np.ndarray:
    return imagecodecs.cms_transform(
        values, profile, make_profile(space), colorspace=kind, outcolorspace="rgb", intent=1, flags=flags
    )
