"""Time and peak memory. Each row is measured in a new process, since one keeps much of the memory that it frees."""

import multiprocessing
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import psutil
import torch

from burstzoom.bench.entrants import Trial, choose_entrants, count_baselines
from burstzoom.bench.settings import BenchSettings
from burstzoom.bench.stand_in import STAND_IN, Counts, stand_in
from burstzoom.core.errors import BurstError
from burstzoom.core.frame import Frame
from burstzoom.core.progress import SILENT, Progress
from burstzoom.core.settings import EnhanceSettings
from burstzoom.enhancing import merge
from burstzoom.enhancing.batch import run_batch
from burstzoom.enhancing.gpu_check import drawn_burst
from burstzoom.imaging.resample import Grid
from burstzoom.plan.planner import plan_merge
from burstzoom.runtime.device import choose_device

SAMPLING_S = 0.005


@dataclass(frozen=True)
class Cost:
    seconds: float  # the median of the timed runs
    peak_memory_mib: float  # resident, Python and torch included
    peak_gpu_memory_mib: float | None
    steps_s: dict[str, float]


def cost_of_row(settings: BenchSettings, row: int, frames: list[Frame], grid: Grid) -> Cost:
    """From frames in memory to a picture in memory, alignment included."""
    return _in_new_process(_run_row, settings, row, frames, grid)


def cost_of_enhance(burst: Path, output: Path, settings: EnhanceSettings, repeats: int) -> Cost:
    """From files to a file, by the very steps of `enhance`."""
    return _in_new_process(_run_enhance, burst, output, settings, repeats)


def cost_of_drawn(size: tuple[int, int], frames: int, settings: EnhanceSettings, repeats: int) -> Cost:
    """From decoded frames to a picture in memory."""
    return _in_new_process(_run_drawn, size, frames, settings, repeats)


def count_drawn(size: tuple[int, int], frames: int, settings: EnhanceSettings) -> Counts:
    """What a GPU would have to do for that."""
    burst, networks = drawn_burst(*size, frames), merge.load(replace(settings, device="cpu"), SILENT)
    with stand_in() as counts:
        networks = networks._replace(device=STAND_IN)
        for network in filter(None, networks[:2]):
            network.to(STAND_IN)
        counts.launches = counts.waits = counts.uploaded_mib = 0  # as after a timing's first run
        _in_memory(burst, networks, settings, SILENT)
    return counts


def _in_memory(frames: list[Frame], networks: merge.Networks, settings: EnhanceSettings, progress: Progress) -> list:
    plan = plan_merge(frames, device=networks.device, progress=progress)
    return list(merge.make_render(plan, plan.region.scaled_size(settings.scale), networks, settings, None, progress))


def _run_drawn(size: tuple[int, int], frames: int, settings: EnhanceSettings, repeats: int) -> Cost:
    burst, networks = drawn_burst(*size, frames), merge.load(settings, SILENT)
    return _measure(partial(_in_memory, burst, networks, settings), repeats, networks.device)


def _in_new_process(work: Callable[..., Cost], *arguments: object) -> Cost:
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(work, *arguments).result()
    except BrokenExecutor as error:
        raise BurstError("The process that was being timed has died, perhaps for lack of memory.") from error


def _run_row(settings: BenchSettings, row: int, frames: list[Frame], grid: Grid) -> Cost:
    device, baselines = choose_device(settings.device), count_baselines(settings)
    own = slice(0) if row < baselines else slice(row - baselines, row - baselines + 1)  # others' weights would count
    entrant = choose_entrants(settings, device, own)[min(row, baselines)]
    return _measure(lambda _: entrant.render(Trial(frames, grid, device)), settings.repeats, device)


def _run_enhance(burst: Path, output: Path, settings: EnhanceSettings, repeats: int) -> Cost:
    device = choose_device(settings.device)
    return _measure(lambda watch: list(run_batch([burst], output, settings, watch)), repeats, device)


@torch.no_grad()
def _measure(work: Callable[[Progress], object], repeats: int, device: torch.device) -> Cost:
    process, finished, peak, runs = psutil.Process(), threading.Event(), 0, []

    def sample() -> None:
        nonlocal peak
        while not finished.wait(SAMPLING_S):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    for _ in range(1 + repeats):
        watch = _Stopwatch(device)
        work(watch)
        watch.lap()
        runs.append(watch.laps)
    finished.set()
    runs = runs[1:]  # the first warms up
    return Cost(
        statistics.median(sum(run.values()) for run in runs),
        max(peak, process.memory_info().rss) / 2**20,
        torch.cuda.max_memory_allocated(device) / 2**20 if device.type == "cuda" else None,
        {step: statistics.median(run[step] for run in runs) for step in runs[0] if step},
    )


class _Stopwatch(Progress):
    """A step lasts from when it is first heard of until another is. What comes before the first has no name."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.step, self.since = device, "", time.perf_counter()
        self.laps: dict[str, float] = {}

    def advance(self, step: str, done: float, total: float) -> None:
        if step != self.step:
            self.lap()
            self.step = step

    def lap(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)
        now = time.perf_counter()
        self.laps[self.step], self.since = self.laps.get(self.step, 0) + now - self.since, now
