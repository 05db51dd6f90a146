"""Decode the frames of a burst in threads, within a memory budget."""

import math
import mmap
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

import numpy as np

from burstzoom.core.errors import FrameError, OutputError
from burstzoom.core.frame import Frame
from burstzoom.core.progress import Progress
from burstzoom.core.settings import FRAME_MEMORY_BYTES
from burstzoom.files.orientation import Orientation
from burstzoom.files.read.frame import read_frame
from burstzoom.files.read.header import Header

_DECODING_PIXELS = 120_000_000  # how much may be in the decoders at once, since each holds several copies


@dataclass(frozen=True)
class CountsOnDisk:
    """Counts in a nameless file, which the system removes however the process ends."""

    file: IO[bytes]
    shape: tuple[int, ...]

    def __getitem__(self, index: tuple[slice, slice, slice], /) -> np.ndarray:
        # Mapped for this call only: pages of a lasting map would count as the process's memory.
        with mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return np.frombuffer(mapped, np.uint16).reshape(self.shape)[index].copy()


def bytes_on_disk(headers: Sequence[Header]) -> int:
    """About how much of a burst has to wait on disk."""
    held = sum(2 * header.channels * math.prod(header.size) for header in headers)
    return max(0, held - FRAME_MEMORY_BYTES)


class BurstReader:
    """Starts decoding when it is made, so that the caller can do other work before `collect`.

    Frames beyond the budget wait in `folder` until the reader is closed.
    """

    def __init__(
        self, headers: Sequence[Header], orientation: Orientation, folder: Path, budget_bytes: int = FRAME_MEMORY_BYTES
    ) -> None:
        self._orientation, self._folder, self._budget_bytes = orientation, folder, budget_bytes
        self._files = ExitStack()
        workers = min(os.cpu_count() or 1, max(1, _DECODING_PIXELS // math.prod(headers[0].size)))
        self._pool = ThreadPoolExecutor(workers)
        self._futures = {header.path: self._pool.submit(self._read, header, i) for i, header in enumerate(headers)}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._futures.clear()
        self._files.close()

    def collect(self, progress: Progress) -> tuple[list[Frame], dict[Path, str]]:
        """The good frames in order, and what is wrong with each of the others."""
        frames, faults = [], {}
        for done, (path, future) in enumerate(self._futures.items(), 1):
            result = future.result()
            if isinstance(result, Frame):
                frames.append(result)
            else:
                faults[path] = result
            progress.advance("Reading", done, len(self._futures))
        return frames, faults

    def _read(self, header: Header, index: int) -> Frame | str:
        try:
            frame = read_frame(header, self._orientation)
        except FrameError as error:
            return str(error)
        counts = frame.window()
        if (index + 1) * counts.nbytes <= self._budget_bytes:
            return frame
        try:
            file = self._files.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
            file.write(counts.data)
            file.flush()
        except OSError as error:
            raise OutputError(f"Cannot keep frames in {self._folder} while merging: {error.strerror}.") from error
        return replace(frame, counts=CountsOnDisk(file, counts.shape))
