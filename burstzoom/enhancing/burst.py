"""One burst from its files to its result."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from burstzoom.core.errors import BurstError, exhausted_memory
from burstzoom.core.frame import Frame
from burstzoom.core.progress import Progress
from burstzoom.enhancing.kinds import kind_of
from burstzoom.enhancing.record import checksum
from burstzoom.enhancing.task import Outcome, Task, no_frame_left
from burstzoom.files.read.burst import BurstReader, bytes_on_disk


class Readers:
    """Decodes a batch's next burst while this one merges, if both fit in the memory that is allowed for one."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._next = {id(task): following for task, following in pairwise(tasks)}
        self._started: dict[int, BurstReader] = {}

    def open(self, task: Task) -> BurstReader:
        return self._started.pop(id(task), None) or BurstReader(task.burst.headers, task.orientation, task.path.parent)

    def read_ahead(self, task: Task) -> None:
        self.close()
        following = self._next.get(id(task))
        if following and not bytes_on_disk([*task.burst.headers, *following.burst.headers]):
            self._started[id(following)] = self.open(following)

    def close(self) -> None:
        while self._started:
            self._started.popitem()[1].__exit__()


def enhance_burst(task: Task, readers: Readers, progress: Progress) -> Outcome:
    start = time.perf_counter()
    progress.advance("Reading", 0, len(task.burst.headers))
    try:
        with readers.open(task) as reader, ThreadPoolExecutor(1) as aside:
            kind = aside.submit(kind_of, task.burst.headers) if task.burst.is_as_given else None
            from burstzoom.enhancing import merge  # torch takes a second to load, in which the frames are decoded

            networks = merge.load(task.settings, progress)
            frames, faults = collect_frames(task, reader, progress)
            readers.read_ahead(task)
            if kind and kind.result():
                progress.note(
                    f"The frames from {frames[0].path} seem to be a {kind.result()}, and are merged all the same."
                )
            made_from = checksum([header.path for header in task.burst.headers])
            task = replace(task, record=replace(task.record, checksum=made_from))
            outcome = merge.merge(task, frames, task.burst.faults | faults, networks, progress)
    except (MemoryError, RuntimeError) as error:
        if not (memory := exhausted_memory(error)):
            raise
        remedy = "fewer frames, or --crop" if memory == "memory" else "--device cpu, fewer frames, or --crop"
        raise BurstError(f"There is not enough {memory} to make {task.path}. Try {remedy}.") from error
    return replace(outcome, seconds=time.perf_counter() - start)


def collect_frames(task: Task, reader: BurstReader, progress: Progress) -> tuple[list[Frame], dict[Path, str]]:
    """Frames that can be merged, and what is wrong with each of the others."""
    frames, faults = reader.collect(progress)
    if not frames:
        raise no_frame_left(task.burst.faults | faults)
    if task.reference and task.reference.path in faults:
        raise BurstError(f"The reference cannot be used. {faults[task.reference.path]}")
    first = frames[0]
    for other in frames:
        if other.view != first.view or not np.array_equal(other.colours, first.colours):
            raise BurstError(f"{first.path} and {other.path} come from different sensors, and cannot be merged.")
    for fault in faults.values():
        progress.note(f"Left out {fault}")
    return frames, faults
