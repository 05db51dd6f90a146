"""`bench`: from methods and a data set to figures of quality, time and memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import torch
from PIL import Image

from burstzoom.bench import machine, sheets
from burstzoom.bench.cases import open_cases
from burstzoom.bench.cost import Cost, cost_of_drawn, cost_of_enhance, cost_of_row, count_drawn
from burstzoom.bench.entrants import Entrant, Trial, choose_entrants, choose_weights
from burstzoom.bench.scores import Score, judge
from burstzoom.bench.settings import LARGE_FRAMES, LARGE_SIZE, BenchSettings
from burstzoom.bench.stand_in import Counts
from burstzoom.core.progress import SILENT, Progress
from burstzoom.core.settings import EnhanceSettings
from burstzoom.data.case import Case
from burstzoom.enhancing.batch import run_batch
from burstzoom.enhancing.gpu_check import working_device
from burstzoom.files.write.charts import line_chart

MOST_SHEETS = 24


@dataclass
class Row:
    name: str
    parameters: int | None = None
    psnr_db: float | None = None
    ssim: float | None = None
    geometric_error_px: float | None = None
    cost: Cost | None = None
    counts: Counts | None = None
    psnr_db_by_frames: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    dataset: str
    data: str | None
    scale: float
    seed: int
    bursts: int
    frames: int
    size: tuple[int, int]  # of the first burst's frames
    rows: list[Row]
    hardware: dict[str, object]
    versions: dict[str, str]


def bench(settings: BenchSettings, progress: Progress = SILENT) -> Report:
    """Timed runs spawn processes, so a script that calls this needs the `if __name__ == "__main__"` guard."""
    device = working_device(settings.device, progress)
    settings = replace(settings, device=str(device))
    if settings.dataset == "large":
        rows, bursts, frames, size = _time_large(settings, progress)
    elif settings.dataset == "burst" and settings.data:
        with TemporaryDirectory() as folder:
            rows, bursts, frames, size = _time_enhance(settings.data, Path(folder, "result.tif"), settings, progress)
    else:
        rows, bursts, frames, size = _score_and_time(settings, device, progress)
    data, about = None if settings.data is None else str(settings.data), (machine.hardware(device), machine.versions())
    return Report(settings.dataset, data, settings.output_scale, settings.seed, bursts, frames, size, rows, *about)


_Measured = tuple[list[Row], int, int, tuple[int, int]]  # with the number of bursts, and of their frames, and the size


def _time_enhance(burst: Path, output: Path, settings: BenchSettings, progress: Progress) -> _Measured:
    chosen, rows = choose_weights(settings), []
    (planned,) = run_batch([burst], output, EnhanceSettings(scale=1, dry_run=True), progress)
    for done, (name, path, weights) in enumerate(chosen):
        progress.advance("Timing", done, len(chosen))
        options = EnhanceSettings(
            settings.output_scale,
            method=weights.method,
            weights=path,
            frames=settings.frames,
            device=settings.device,
            overwrite=True,
        )
        rows.append(Row(name, cost=cost_of_enhance(burst, output, options, settings.repeats)))
    return rows, 1, min(len(planned.frames), settings.frames or len(planned.frames)), planned.size or (0, 0)


def _time_large(settings: BenchSettings, progress: Progress) -> _Measured:
    chosen, frames, rows = choose_weights(settings), settings.frames or LARGE_FRAMES, []
    for done, (name, path, weights) in enumerate(chosen):
        progress.advance("Timing", done, len(chosen))
        options = EnhanceSettings(settings.output_scale, method=weights.method, weights=path, device=settings.device)
        if settings.counts:
            rows.append(Row(name, counts=count_drawn(LARGE_SIZE, frames, options)))
        else:
            rows.append(Row(name, cost=cost_of_drawn(LARGE_SIZE, frames, options, settings.repeats)))
    return rows, 1, frames, LARGE_SIZE


def _score_and_time(settings: BenchSettings, device: torch.device, progress: Progress) -> _Measured:
    if settings.plot:
        sheets.check_free(settings.plot, settings.overwrite)
    entrants, cases = choose_entrants(settings, device), open_cases(settings, progress)
    first, images = next(cases), dict[Path, Image.Image]()
    frames = len(first.frames)
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if settings.plot and count < frames] + [frames]
    scores: list[dict[int, list[Score]]] = [{n: [] for n in counts if each.frames in (None, n)} for each in entrants]
    for case in chain([first], cases):
        pictures = _score(case, entrants, scores, counts, device)
        if settings.pictures and len(images) < MOST_SHEETS:
            path = settings.pictures / f"{case.name}.png"
            sheets.check_free(path, settings.overwrite)
            images[path] = sheets.draw_sheet(case, pictures)

    rows = [_summarise(entrant, own, frames) for entrant, own in zip(entrants, scores)]
    for index, row in enumerate(rows if settings.repeats and not settings.ablation else []):
        progress.advance("Timing", index, len(rows))
        row.cost = cost_of_row(settings, index, first.frames, first.grid)
    if settings.plot:
        lines = {row.name: list(row.psnr_db_by_frames.items()) for row in rows}
        images[settings.plot] = line_chart("PSNR (dB)", "frames", lines)
    for path, image in images.items():
        sheets.save(image, path, settings.overwrite)
    return rows, len(scores[0][frames]), frames, first.frames[0].view.scaled_size(1)


def _score(
    case: Case,
    entrants: Sequence[Entrant],
    scores: Sequence[dict[int, list[Score]]],
    counts: Sequence[int],
    device: torch.device,
) -> list[tuple[str, torch.Tensor]]:
    """Add to each entrant's scores at each number of frames. Returns the labelled pictures of the last number."""
    for count in counts:
        trial, pictures = Trial(case.frames[:count], case.grid, device, case.motions, case.truth), []
        for entrant, own in zip(entrants, scores):
            if count in own:
                score, image = judge(entrant, trial, case)
                own[count].append(score)
                pictures.append((f"{entrant.name}: {score.psnr_db:.2f} dB", image))
    return pictures


def _summarise(entrant: Entrant, scores: dict[int, list[Score]], frames: int) -> Row:
    by_frames = {count: fmean(score.psnr_db for score in own) for count, own in scores.items()}
    errors = [score.geometric_error_px for score in scores[frames] if score.geometric_error_px is not None]
    ssim, error = fmean(score.ssim for score in scores[frames]), fmean(errors) if errors else None
    return Row(entrant.name, entrant.parameters or None, by_frames[frames], ssim, error, None, None, by_frames)
