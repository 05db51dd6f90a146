"""Series that are no bursts: time-lapses, panorama sweeps and focus stacks. In doubt, a series is a burst."""

import itertools

import numpy as np

from burstzoom.core.exif import EXPOSURE_TIME, TAKEN_FRACTION
from burstzoom.files.read.glimpse import best_shift, blurred, shapes, small_picture
from burstzoom.files.read.header import Header

TIME_LAPSE, PANORAMA, FOCUS_STACK = "time-lapse", "panorama", "focus stack"
_LAPSE_FRAMES, _LAPSE_PAUSE_S, _LAPSE_TOTAL_S = 5, 0.9, 20
_SIDE_PX, _BLOCK_PX = 512, 32
_SAME_VIEW = 0.1  # of the picture: a hand drifts no further
_SWEEP = 0.45  # of the picture, from the first frame to the last
_SWEEP_STEPS = 12
_OVERLAPPING = 0.6  # the correlation from which two frames show one place


def kind_of(series: list[Header]) -> str | None:
    """What a series in capture order seems to be, if not a burst. Most bursts cost two small pictures."""
    if len(series) < 3:
        return None
    if is_time_lapse(series):
        return TIME_LAPSE
    first, last = (small_picture(each, _SIDE_PX) for each in (series[0], series[-1]))
    if first is None or last is None:
        return None
    likeness, shift = best_shift(shapes(first), shapes(last))
    if likeness < _OVERLAPPING or abs(shift).max() > _SAME_VIEW:
        return PANORAMA if _is_sweep(series) else None
    # Autofocus jumps once. In a stack, the focus moves in both halves of the series.
    middle = small_picture(series[len(series) // 2], _SIDE_PX) if _focus_moves(first, last, 1.5) else None
    is_stack = middle is not None and _focus_moves(first, middle, 1.15) and _focus_moves(middle, last, 1.15)
    return FOCUS_STACK if is_stack else None


def is_time_lapse(series: list[Header]) -> bool:
    """Whether the camera waited, as regularly as a timer does, for longer in all than anyone holds a pose."""
    times = [time for header in series if (time := header.exif.taken_s) is not None]
    if len(times) < max(_LAPSE_FRAMES, len(series)):
        return False
    gaps = np.diff(times)
    # Noise reduction follows a long exposure with a dark one of the same length.
    pause_s = gaps.mean() - 2 * min(header.exif.number(EXPOSURE_TIME) or 0 for header in series)
    jitter_s = max(0.1 * gaps.mean(), 0.2 if series[0].exif.text(TAKEN_FRACTION) else 1)
    return bool(np.ptp(gaps) <= jitter_s and pause_s >= _LAPSE_PAUSE_S and pause_s * len(gaps) >= _LAPSE_TOTAL_S)


def _is_sweep(series: list[Header]) -> bool:
    """Whether the whole view moves steadily on. When the camera follows a subject, the middle stays."""
    chosen = series[:: -(-len(series) // _SWEEP_STEPS)]
    pictures = (small_picture(header, _SIDE_PX) for header in chosen)
    shifts, followed = [], 0
    for before, after in itertools.pairwise(shapes(each) for each in pictures if each is not None):
        likeness, shift = best_shift(before, after)
        if likeness < _OVERLAPPING:
            return False
        shifts.append(shift)
        followed += _holds_a_subject(before, after, shift)
    way = np.sum(shifts, 0)
    is_steady = len(shifts) > 1 and np.mean(np.dot(shifts, way) > 0) > 0.7
    return bool(is_steady and abs(way).max() > _SWEEP and followed < len(shifts) / 2)


def _holds_a_subject(before: np.ndarray, after: np.ndarray, shift: np.ndarray) -> bool:
    """Whether some part that stays in the picture's place matches far better so than when moved with the rest."""
    steps = np.round(shift * len(before)).astype(int)
    moved, inside = np.roll(after, steps, (0, 1)), np.pad(np.ones_like(after), len(after))
    inside = np.roll(inside, steps, (0, 1))[len(after) : -len(after), len(after) : -len(after)]
    still, along, contrast = (
        blurred(each * inside, 3) for each in ((before - after) ** 2, (before - moved) ** 2, before**2)
    )
    return bool(
        ((still < 0.25 * along) & (still < 0.7 * contrast) & (contrast > 0.15 * contrast.mean())).mean() > 0.005
    )


def _focus_moves(first: np.ndarray, second: np.ndarray, factor: float) -> bool:
    """Whether, among the parts that show the same in both, some get sharper by `factor` and others softer."""
    steps = np.round(best_shift(shapes(first), shapes(second))[1] * _SIDE_PX).astype(int)
    broad, crispness = [], []
    for picture in (first, np.roll(second, steps, (0, 1))):
        fine, soft, softer = (blurred(picture, sigma_px) for sigma_px in (0.7, 2.5, 8))
        broad.append(_blocks(softer) - _blocks(softer).mean(1, keepdims=True))
        crispness.append(_blocks(fine - soft).std(1) / (broad[-1].std(1) + 1e-6) + 1e-6)
    contrasts = [each.std(1) for each in broad]
    same = ((broad[0] * broad[1]).mean(1) > 0.7 * contrasts[0] * contrasts[1]) & (np.minimum(*contrasts) > 0.01)
    change = (crispness[1] / crispness[0])[same]
    return bool(same.sum() > 20 and min((change > factor).mean(), (change < 1 / factor).mean()) > 0.1)


def _blocks(picture: np.ndarray) -> np.ndarray:
    count = _SIDE_PX // _BLOCK_PX
    return picture.reshape(count, _BLOCK_PX, count, _BLOCK_PX).swapaxes(1, 2).reshape(count**2, -1)
