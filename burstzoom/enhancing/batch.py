"""The whole `enhance` job: find the bursts, name their results, and work through them."""

from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

from burstzoom.core.errors import BurstError, BurstzoomError, OutputError, SettingsError, WeightsError
from burstzoom.core.progress import Progress
from burstzoom.core.settings import MAX_USEFUL_SCALE, EnhanceSettings
from burstzoom.enhancing.burst import Readers, enhance_burst
from burstzoom.enhancing.destination import (
    Destination,
    Names,
    check_file,
    check_room,
    format_of,
    with_format,
    writable_folder,
)
from burstzoom.enhancing.groups_file import Group, write_groups
from burstzoom.enhancing.pace import Pace
from burstzoom.enhancing.record import make_record
from burstzoom.enhancing.survey import Survey, survey
from burstzoom.enhancing.task import Outcome, Task, make_task, named_frames, settings_for
from burstzoom.runtime.processes import wait_for_others


def run_batch(
    inputs: Sequence[Path], output: Path, settings: EnhanceSettings, progress: Progress, place: tuple[int, int] = (0, 1)
) -> Iterator[Outcome]:
    """Yield what becomes of each burst and single shot.

    Among several bursts, one that fails is an outcome like any other. A lone burst that fails raises its error.
    `place` is this process's number and how many share the bursts.
    """
    try:
        yield from _run(inputs, output, with_format(settings, output), progress, *place)
    except OSError as error:  # a card that was pulled out, a name that is too long
        raise BurstzoomError(f"{error.filename or output}: {error.strerror or error}.") from error


def _run(
    inputs: Sequence[Path], output: Path, settings: EnhanceSettings, progress: Progress, rank: int, processes: int
) -> Iterator[Outcome]:
    is_file = format_of(output) is not None
    folder = output.parent if is_file else output
    found = survey(inputs, progress, as_one=is_file)
    for burst in [burst for burst in found.bursts if burst.headers and len(burst.paths) < settings.min_frames]:
        found.skip(burst, f"fewer than {settings.min_frames} frames")
    if rank == 0:
        yield from (Outcome("single", [path]) for path in found.singles)
        yield from (Outcome("skipped", burst.paths, message=reason) for burst, reason in found.skipped)
        if settings.save_groups:
            _save_groups(found, settings.save_groups, settings, progress)
    check_survey(found)
    if is_file and rank == 0:
        check_file(output, [*inputs, *found.bursts[0].paths], settings)
    work = _prepare(found, output, settings)[rank::processes]
    if processes > 1:
        progress.note(f"Process {rank + 1} of {processes} takes {len(work)} of the {len(found.bursts)} bursts.")
    if settings.scale > MAX_USEFUL_SCALE:
        progress.note(f"Above --scale {MAX_USEFUL_SCALE} the picture grows, but little more detail is to be had.")
    tasks = [task for task in work if isinstance(task, Task)]
    if tasks and not settings.dry_run:
        check_room(folder, sum(task.result_bytes for task in tasks) + max(t.disk_bytes - t.result_bytes for t in tasks))
    writable = writable_folder(folder) if tasks and not settings.dry_run else nullcontext()
    with writable, closing(Readers(tasks)) as readers:
        pace = Pace(progress, tasks)
        for task in work:
            yield _perform(task, readers, pace, is_alone=len(found.bursts) == 1) if isinstance(task, Task) else task
    if processes > 1:
        wait_for_others()


def check_survey(found: Survey) -> None:
    if not found.bursts:
        others = [f"{len(found.singles)} single shots from {found.singles[0]} on"] if found.singles else []
        others += [f"the series from {burst.paths[0]} ({reason})" for burst, reason in found.skipped[:3]]
        raise BurstError(
            f"No burst was found, only {' and '.join(others)}. To merge files all the same, name them one by one, or "
            "give -o a file name."
        )


def _save_groups(found: Survey, path: Path, settings: EnhanceSettings, progress: Progress) -> None:
    groups = [Group(burst.name, burst.paths) for burst in found.bursts]
    groups += [Group(burst.name, burst.paths, reason) for burst, reason in found.skipped]
    groups += [Group(None, [single], "single shot") for single in found.singles]
    write_groups(path, groups, overwrite=settings.overwrite)
    progress.note(f"Saved the grouping as {path}. Edit it, and give it to burstzoom enhance as the input.")


def _prepare(found: Survey, output: Path, settings: EnhanceSettings) -> list[Task | Outcome]:
    """A task for each burst that needs work, and an outcome for each of the others."""
    names = None if format_of(output) else Names(output, settings)
    work: list[Task | Outcome] = []
    for burst, chosen in zip(found.bursts, settings_for(found.bursts, settings)):
        frames = [header.path for header in burst.headers]
        record = make_record(frames, next(iter(named_frames(burst, chosen.reference)), None), chosen)
        destination = names.choose(burst.name, record, frames) if names else Destination(output)
        try:
            task = make_task(burst, destination, record, chosen)
        except (BurstError, OutputError) as error:
            if len(found.bursts) == 1:
                raise
            work.append(Outcome("failed", burst.paths, message=str(error)))
        else:
            work.append(Outcome("found", burst.paths, task.path, task.size) if destination.is_done else task)
    return work


def _perform(task: Task, readers: Readers, progress: Pace, *, is_alone: bool) -> Outcome:
    progress.next_burst()
    for fault in task.burst.faults.values():
        progress.note(f"Left out {fault}")
    if task.settings.dry_run:
        return Outcome("planned", task.burst.paths, task.path, task.size, file_bytes=task.result_bytes)
    try:
        check_room(task.path.parent, task.disk_bytes)
        return enhance_burst(task, readers, progress)
    except Exception as error:  # whatever goes wrong with one burst, a night's work goes on
        if is_alone or isinstance(error, SettingsError | WeightsError):
            raise
        message = str(error) if isinstance(error, BurstzoomError) else f"{task.burst.paths[0]}: {error!r}"
        return Outcome("failed", task.burst.paths, message=message)
