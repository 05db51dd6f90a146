"""What LibRaw 0.22 gets wrong about some cameras, or does not tell."""

import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import rawpy

from burstzoom.core.camera import DEFAULT_BASELINE_STOPS
from burstzoom.core.exif import MAKE, MODEL, Exif
from burstzoom.files.read.maker_notes import has_highlight_tone_priority
from burstzoom.files.read.sensor import Sensor

# LibRaw takes the matrix of the first model whose name starts like the camera's: the A7's for an A7 V. These are
# Adobe's matrices for newer cameras, from XYZ at D65 and times 10,000, by Exif's model without its spaces.
_MATRICES = {
    "CanonEOSC50": (8309, -1786, -1095, -4851, 12736, 2353, -956, 1911, 5534),
    "CanonEOSR50V": (9089, -1810, -1209, -4294, 12116, 2454, -498, 1862, 4923),
    "CanonEOSR6MarkIII": (8309, -1786, -1095, -4851, 12736, 2353, -956, 1911, 5534),
    "DC-S1M2": (10730, -4442, -922, -4478, 12504, 2199, -380, 1198, 6039),
    "DC-S1M2ES": (11333, -4794, -1062, -3912, 12027, 2115, 42, 784, 5904),
    "DC-S1RM2": (9941, -4056, -871, -3745, 11604, 2433, -254, 1132, 5526),
    "DSC-RX1RM3": (9034, -3490, -777, -4004, 11841, 2448, -484, 1352, 5552),
    "GFX100RF": (12806, -5779, -1110, -3546, 11507, 2318, -177, 996, 5715),
    "ILCE-1M2": (10058, -4074, -932, -4777, 12731, 2274, -544, 1282, 6102),
    "ILCE-7M5": (9089, -3577, -787, -3563, 11326, 2557, -114, 928, 5904),
    "ILCE-7RM6": (11765, -5595, -1192, -3689, 11507, 2485, 51, 681, 5731),
    "NIKONZ50_2": (11640, -4829, -1079, -5107, 13006, 2325, -972, 1711, 7380),
    "NIKONZR": (11206, -4286, -941, -4879, 12847, 2251, -745, 1654, 7374),
    "OM-1MarkII": (9090, -3591, -756, -3252, 11396, 2109, -318, 1059, 5606),
    "OM-3": (9090, -3591, -756, -3252, 11396, 2109, -318, 1059, 5606),
    "OM-5MarkII": (12008, -5230, -1123, -2265, 10496, 2046, 69, 734, 4938),
    "X-E5": (11809, -5358, -1141, -4248, 12164, 2343, -514, 1097, 5848),
    "X-T30III": (12836, -5909, -1032, -3087, 11132, 2236, -35, 872, 5330),
}
# Generations after those, which would likewise get an ancestor's matrix.
_LATER_MODELS = re.compile(
    r"ILCE-(1M|7M[5-9]|7RM[6-9]|7SM[4-9]|7CM[3-9]|7CRM|9M[4-9]|6[89]00)|DC-(S1[RH]?M|S5M[3-9]|S9M|G9M[3-9])"
    r"|CanonEOSR(?![56](m2|MarkII)$)\d+(m\d|Mark|V)|X-H2S?II|X100VII|OM-[15]MarkIII"
)
_MIN_MARGIN_PX = 16
_RAF_EXPOSURE_BIAS = 0x9650


def corrected(sensor: Sensor, margin: np.ndarray, path: Path, exif: Exif) -> Sensor:
    """`margin` holds the counts to the left of the visible area."""
    make, model = exif.text(MAKE).upper(), exif.text(MODEL).replace(" ", "")
    if model in _MATRICES:
        sensor = replace(sensor, from_xyz=np.reshape(_MATRICES[model], (3, 3)) / 10_000)
    elif _LATER_MODELS.match(model) and rawpy.libraw_version < (0, 23):
        doubt = "is from a camera that LibRaw does not know, so an older model's colour matrix stands in"
        sensor = replace(sensor, doubts=(doubt,))
    if make.startswith("CANON") and sensor.pattern is not None and margin.shape[1] >= _MIN_MARGIN_PX:
        sensor = _with_measured_black(sensor, margin)
    if make.startswith(("SONY", "NIKON")) and len(sensor.counts) == 3:
        sensor = _as_balanced(sensor)
    if make.startswith("CANON") and has_highlight_tone_priority(path):
        return replace(sensor, baseline_stops=DEFAULT_BASELINE_STOPS + 1)
    return replace(sensor, baseline_stops=_raf_baseline_stops(path))


def _with_measured_black(sensor: Sensor, margin: np.ndarray) -> Sensor:
    """The newest Canons keep black elsewhere in their notes, where LibRaw reads about 0."""
    masked = margin[::3, margin.shape[1] // 4 : margin.shape[1] // 2]  # light reaches its inner side
    black_dn = masked.clip(*np.percentile(masked, [1, 99])).mean()
    is_wrong = 2 * sensor.black_dn.mean() < black_dn < sensor.clip_dn / 4
    return replace(sensor, black_dn=np.full((1, 1, 1), black_dn)) if is_wrong else sensor


def _as_balanced(sensor: Sensor) -> Sensor:
    """Sony's M and S and Nikon's small raws are white-balanced already, as if the sensor's filters had done it."""
    gains, from_xyz = sensor.balance, sensor.from_xyz
    if gains is not None and from_xyz is not None and (gains > 0).all():
        from_xyz = (gains / gains[1])[:, None] * from_xyz
    return replace(sensor, balance=np.ones(3), from_xyz=from_xyz)


def _raf_baseline_stops(path: Path) -> float | None:
    """How far Fujifilm exposed below its JPEG: mostly 0.72 stops, and one or two more with DR200 or DR400."""
    with path.open("rb") as file:
        start = file.read(96)
        if not start.startswith(b"FUJIFILM"):
            return None
        file.seek(int.from_bytes(start[92:]))
        for _ in range(min(int.from_bytes(file.read(4)), 255)):
            code, length = struct.unpack(">2H", file.read(4))
            data = file.read(length)
            if (code, length) == (_RAF_EXPOSURE_BIAS, 4):
                bias, unit = struct.unpack(">hH", data)
                return -bias / unit if abs(bias) < 10 * unit else None
    return None
