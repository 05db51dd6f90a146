"""Threads that each take a frame or a tile. That beats torch's own threads, which share each small operation."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from burstzoom.runtime.pool import Item, Result, bounded_map

MOST_WORKERS = 8  # more would queue for Python's lock, and each holds a frame's worth of memory
_reserved: ContextVar[int] = ContextVar("reserved")


def cores() -> int:
    """How many this thread may keep busy."""
    return _reserved.get(torch.get_num_threads())


@contextmanager
def workers_only() -> Iterator[None]:
    """Keep the cores for `in_parallel`. Torch's threads spin as they wait, and crawl when a core is busy."""
    threads, token = torch.get_num_threads(), _reserved.set(cores())
    torch.set_num_threads(1)
    try:
        yield
    finally:
        _reserved.reset(token)
        torch.set_num_threads(threads)


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], device: torch.device, ahead: int = 0
) -> Iterator[Result]:
    """The results in order. Besides those in hand, at most `ahead` are made before they are asked for."""
    if device.type != "cpu":  # a GPU has one queue, and works through it while the caller goes on
        yield from map(torch.no_grad()(work), items)
        return
    threads, before = cores(), torch.get_num_threads()
    workers = min(threads, MOST_WORKERS)

    def run(item: Item) -> Result:
        torch.get_num_threads()  # a thread's first call takes the process's count, which would undo the next line
        torch.set_num_threads(max(1, threads // workers))
        with torch.no_grad():
            return work(item)

    try:
        yield from bounded_map(run, items, workers, ahead)
    finally:
        torch.set_num_threads(before)
