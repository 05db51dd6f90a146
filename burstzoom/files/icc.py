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
    """The linear value of each of `levels` codes, and the (3, 3) matrix from XYZ. No RGB profile means sRGB."""
    if not profile or profile[16:20] != b"RGB ":
        profile = make_profile(SRGB)
    greys = np.linspace(0, 1, levels)[:, None].repeat(3, 1)
    probe = np.vstack([np.eye(3), greys]).astype(np.float32)[None]
    wide = SPACES["linear"]
    linear = imagecodecs.cms_transform(
        probe, profile, make_profile(wide), colorspace="rgb", outcolorspace="rgb", intent=1
    )[0]
    return linear[3:, 1].clip(0, 1), np.linalg.inv(wide.to_xyz @ linear[:3].T)
