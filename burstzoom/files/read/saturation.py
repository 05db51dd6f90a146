"""Where a sensor really clips. Many do so below the white level in their files, which would make blown areas pink."""

from dataclasses import replace

import numpy as np

from burstzoom.core.frame import Frame
from burstzoom.files.read.sensor import Sensor

_BINS = 512  # over the upper half of the range: narrower than any noise there
_STEP = 7  # shares no factor with a pattern's period, so the sample holds every colour
_MIN_SAMPLES = 12


def find_clip_dn(sensor: Sensor) -> float:
    """The file's limit, or a lower level at which the counts pile up with next to none beyond."""
    if sensor.pattern is None:
        return sensor.clip_dn
    sample = sensor.counts[0, ::_STEP, ::_STEP]
    start = int(sensor.black_dn.max() + sensor.clip_dn) // 2
    width = max(1, round(sensor.clip_dn - start) // _BINS)
    bins = np.bincount((sample[sample >= start] - start) // width, minlength=2)
    pairs = bins[:-1] + bins[1:]  # a pile may straddle two bins
    at = int(pairs.argmax())
    below, beyond = bins[max(0, at - 32) : at], bins[at + 2 :]
    # A flat patch also makes a peak, but with noise it has flanks, and without noise nothing leads up to it.
    is_wall = pairs[at] >= max(_MIN_SAMPLES, 4 * below[-2:].sum(), 8 * beyond.sum()) and np.count_nonzero(below) >= 8
    return start + at * width if is_wall and start + (at + 2) * width < sensor.clip_dn else sensor.clip_dn


def close_clip_gaps(frame: Frame) -> Frame:
    """Where red and blue were cut off after white balance and then marked as white, put them back at the cut.

    Such a channel jumps from well below white to white, so noise near the cut would become bright dots.
    """
    if frame.colours.shape != (4, 1, 1):
        return frame
    counts = frame.window()
    shares = min(frame.balance) / np.array(frame.balance)[frame.colours.ravel()]
    cuts = np.ceil(frame.black_dn + shares * (frame.clip_dn - frame.black_dn)).astype(np.uint16)

    def jumps(plane: np.ndarray, cut: int, levels: int) -> bool:
        """Whether some counts are blown, none lie between them and the cut, and so many levels lead up to that."""
        high = plane[plane > 0.95 * cut]
        blown, below = np.count_nonzero(high >= frame.clip_dn), high[high <= cut]
        if not 0 < blown == len(high) - len(below) or len(np.unique(below)) < levels:
            return False
        return bool((np.minimum(plane[:, 1:], plane[:, :-1]) >= frame.clip_dn).sum() > blown / 10)  # not hot pixels

    limits = [
        cut if share < 0.9 and jumps(plane[::_STEP], cut, 0) and jumps(plane, cut, 8) else 65535
        for plane, share, cut in zip(counts, shares, cuts)
    ]
    if min(limits) == 65535:
        return frame
    return replace(frame, counts=counts.clip(max=np.array(limits, np.uint16)[:, None, None]))
