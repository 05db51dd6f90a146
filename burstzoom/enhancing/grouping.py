"""Which frames belong together. Headers decide where they can, and pictures are looked at only in doubt."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from burstzoom.core.exif import EXPOSURE_TIME, FOCAL_LENGTH, MAKE, MODEL, SERIAL, TAKEN_FRACTION
from burstzoom.core.progress import Progress
from burstzoom.core.settings import MAX_FRAMES
from burstzoom.files.read.discover import counter, is_raw
from burstzoom.files.read.glimpse import are_alike, glimpse
from burstzoom.files.read.header import Header

_SURE_GAP_S = 0.5  # nobody turns to another scene within this time
_SHORT_PAUSE_S = 2.4  # a camera whose buffer is full may stall so long
_LONG_PAUSE_S = 10  # nobody waits longer between the frames of a burst
_BREAK_IN_RHYTHM = 4  # a gap so many times its neighbour's ends a burst
_SAMPLED_SINGLES = 16

Run = list[Header]


def in_capture_order(headers: list[Header]) -> list[Header]:
    """Sorted by time. Frames with equal times keep their order, and one with none stays behind its neighbour."""
    times = [header.exif.taken_s for header in headers]
    latest = next((time for time in times if time is not None), 0.0)
    keys = {header: (latest := latest if time is None else time) for header, time in zip(headers, times)}
    return sorted(headers, key=keys.__getitem__)


class Grouper:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._glimpses: dict[Header, np.ndarray | None] = {}

    def runs(self, headers: list[Header]) -> list[Run]:
        """Split frames, given folder by folder in name order, into bursts and single shots."""
        cameras: defaultdict[Hashable, list[Header]] = defaultdict(list)
        for header in headers:
            cameras[_camera(header)].append(header)
        runs: list[Run] = []
        done = itertools.count(1)
        for shots in cameras.values():
            folders = itertools.groupby(shots, lambda header: header.path.parent)
            shots = [shot for _, folder in folders for shot in in_capture_order(list(folder))]
            gaps = [None, *(_gap_s(*pair) for pair in itertools.pairwise(shots)), None]
            for i, shot in enumerate(shots):
                if i and self._continues(runs[-1], shot, gaps[i], [gaps[i - 1], gaps[i + 1]]):
                    runs[-1].append(shot)
                else:
                    runs.append([shot])
                self._progress.advance("Finding bursts", next(done), len(headers))
        places = {header: place for place, header in enumerate(headers)}
        return sorted(runs, key=lambda run: places[run[0]])

    def series(self, singles: list[Header]) -> list[Run]:
        """Successive single shots in stretches that may belong together: evenly spaced, or in quick succession."""
        stretches: list[Run] = []
        for shot in singles:
            run = stretches[-1] if stretches else []
            gap_s = _gap_s(run[-1], shot) if run and _camera(run[-1]) == _camera(shot) else None
            before_s = _gap_s(*run[-2:]) if len(run) > 1 else None
            if gap_s is not None and before_s and max(gap_s, before_s) > _LONG_PAUSE_S and abs(gap_s - before_s) > 1.1:
                is_stray = len(run) == 2  # then its second shot may be the first of a series
                stretches.append([run.pop(), shot] if is_stray else [shot])
            elif gap_s is not None:
                run.append(shot)
            else:
                stretches.append([shot])
        return stretches

    def one_scene(self, runs: list[Run]) -> Run | None:
        """A folder's frames as one burst, whatever their times, if most show one scene and the rest are strays."""
        runs = [run for run in runs if is_raw(run[0].path)] or runs
        total = sum(map(len, runs))
        for anchor in sorted(runs, key=len, reverse=True)[:3]:
            kin = [run for run in runs if _is_same_sensor(run[0], anchor[0])]
            singles = [run for run in kin if len(run) == 1]
            if total > MAX_FRAMES or not all(self._match(anchor, run) for run in kin if len(run) > 1):
                return None
            sample = singles[:: math.ceil(len(singles) / _SAMPLED_SINGLES) or 1]
            strangers = len(singles) * sum(not self._match(anchor, run) for run in sample) / max(1, len(sample))
            if sum(map(len, kin)) - strangers > total / 2:
                return in_capture_order([header for run in kin for header in run])
        return None

    def _continues(self, run: Run, shot: Header, gap_s: float | None, neighbours_s: list[float | None]) -> bool:
        last = run[-1]
        is_same_folder = last.path.parent == shot.path.parent
        focal_lengths = [header.exif.number(FOCAL_LENGTH) for header in (last, shot)]
        if focal_lengths[0] and focal_lengths[1] and not 0.95 < focal_lengths[0] / focal_lengths[1] < 1.05:
            return False
        if gap_s is None:
            return (is_same_folder or _is_next_number(last, shot)) and self._shows(run[-2:], shot)
        if gap_s < 0 or (gap_s == 0 and not is_same_folder and not _is_next_number(last, shot)):
            return False
        # Equal fractions of a second come from a clock that stands still; without fractions, a gap is ±1 s.
        if is_same_folder and (0 < gap_s <= _SURE_GAP_S if shot.exif.text(TAKEN_FRACTION) else gap_s <= 1):
            return True
        exposure_s = max(header.exif.number(EXPOSURE_TIME) or 0 for header in (last, shot))
        pause_s = gap_s - exposure_s
        rhythm_s = min((gap for gap in neighbours_s if gap is not None and gap >= 0), default=math.inf)
        # Noise reduction follows a long exposure with a dark one of the same length.
        if pause_s > _LONG_PAUSE_S + exposure_s:
            return False
        if pause_s > _SHORT_PAUSE_S + exposure_s and gap_s > _BREAK_IN_RHYTHM * rhythm_s:
            return False
        return self._shows(run[-2:], shot)

    def _match(self, first: Run, second: Run) -> bool:
        return first is second or self._shows([first[len(first) // 2], first[0], first[-1]], second[len(second) // 2])

    def _shows(self, others: list[Header], shot: Header) -> bool:
        """Whether `shot` shows the scene of any of `others`. A damaged frame passes, to be named when it is read."""
        seen = self._glimpse(shot)
        if seen is None:
            return True
        is_damaged = True
        for other in reversed(others):
            if (known := self._glimpse(other)) is not None:
                if are_alike(known, seen):
                    return True
                is_damaged = False
        return is_damaged

    def _glimpse(self, header: Header) -> np.ndarray | None:
        if header not in self._glimpses:
            self._glimpses[header] = glimpse(header)
        return self._glimpses[header]


def _camera(header: Header) -> Hashable:
    return header.size, header.path.suffix.lower(), *(header.exif.text(code) for code in (MAKE, MODEL, SERIAL))


def _is_same_sensor(first: Header, second: Header) -> bool:
    """Unlike `_camera`, this lets a frame that has lost its tags pass."""
    names = [(first.exif.text(code), second.exif.text(code)) for code in (MODEL, SERIAL)]
    is_same_format = first.path.suffix.lower() == second.path.suffix.lower()
    return first.size == second.size and is_same_format and all(a == b or not (a and b) for a, b in names)


def _gap_s(earlier: Header, later: Header) -> float | None:
    start, end = earlier.exif.taken_s, later.exif.taken_s
    return None if start is None or end is None else end - start


def _is_next_number(earlier: Header, later: Header) -> bool:
    first, second = counter(earlier.path), counter(later.path)
    return first is not None and second is not None and (second == first + 1 or (first == 9999 and second <= 1))
