"""Work on a whole frame a few rows at a time, which keeps it in the CPU's cache and bounds the memory.

Frames that are small for the device go the other way, several at a time, which saves calls.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from burstzoom.runtime.device import free_bytes
from burstzoom.runtime.workers import cores, in_parallel

CPU_BAND_QUADS, GPU_BAND_QUADS = 2**17, 2**22
ROW_MULTIPLE = 16
CPU_BATCH_QUADS, GPU_BYTES_PER_QUAD = 2**18, 400  # the latter with room to spare


def by_bands(work: Callable[[slice], Sequence[Tensor]], height: int, width: int, device: torch.device) -> list[Tensor]:
    """Call `work` on ranges of rows, and join each of its results from top to bottom."""
    quads = CPU_BAND_QUADS if device.type == "cpu" else GPU_BAND_QUADS
    rows = ROW_MULTIPLE * max(1, quads // (ROW_MULTIPLE * width))
    bands = [slice(top, min(top + rows, height)) for top in range(0, height, rows)]
    parts = in_parallel(work, bands, device) if cores() > 1 else map(work, bands)
    return [torch.cat(each, -2) if len(each) > 1 else each[0].contiguous() for each in zip(*parts)]


def in_batches(frames: Sequence[int], quads: int, device: torch.device) -> list[tuple[int, ...]]:
    """Runs of about equal length, for frames of so many quads each."""
    room = CPU_BATCH_QUADS if device.type == "cpu" else free_bytes(device) // GPU_BYTES_PER_QUAD
    count = -(-len(frames) // max(1, room // quads))
    return [tuple(frames[len(frames) * each // count : len(frames) * (each + 1) // count]) for each in range(count)]


def widened(rows: slice, margin: int, height: int) -> tuple[slice, slice]:
    """The rows with a margin where there is room for one, and where the rows themselves lie in those."""
    top = max(0, rows.start - margin)
    return slice(top, min(height, rows.stop + margin)), slice(rows.start - top, rows.stop - top)
