"""The whole `preview` job: a sheet for each burst, to choose a reference and a crop from."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from burstzoom.core.errors import BurstError, BurstzoomError, OutputError, SettingsError
from burstzoom.core.exif import Exif
from burstzoom.core.progress import Progress
from burstzoom.core.settings import FORMATS, EnhanceSettings
from burstzoom.core.spaces import SRGB
from burstzoom.enhancing.batch import check_survey
from burstzoom.enhancing.burst import collect_frames
from burstzoom.enhancing.destination import Destination, check_file, format_of, with_format, writable_folder
from burstzoom.enhancing.record import Record, read_record
from burstzoom.enhancing.survey import survey
from burstzoom.enhancing.task import Task, make_task, settings_for
from burstzoom.files.read.burst import BurstReader
from burstzoom.files.read.discover import plain_name
from burstzoom.files.write.atomic import whole_file
from burstzoom.files.write.layout import is_as_written
from burstzoom.files.write.picture import Picture

_RECORD = Record([], "preview", {})


def run_preview(inputs: Sequence[Path], output: Path, settings: EnhanceSettings, progress: Progress) -> Iterator[Task]:
    """Yield each burst's task once its sheet is written. Of the settings, `crop`, `reference` and `overwrite` count."""
    try:
        if with_format(settings, output).format == "dng":
            raise SettingsError(f"-o {output}: a sheet is a .jpg, .png or .tif file.")
        is_file, taken, failures = format_of(output) is not None, set[str](), []
        found = survey(inputs, progress, as_one=is_file)
        check_survey(found)
        for burst, chosen in zip(found.bursts, settings_for(found.bursts, settings)):
            path = output if is_file else _free_name(output, burst.name, taken)
            try:
                if not _is_sheet(path):
                    check_file(path, [*inputs, *burst.paths], settings)
                task = make_task(burst, Destination(path), _RECORD, chosen)
                _write_sheet(task, progress)
                yield task
            except (BurstError, OutputError) as error:
                failures.append(str(error))
        if failures:
            raise BurstError("\n".join(failures))
    except OSError as error:
        raise BurstzoomError(f"{error.filename or output}: {error.strerror or error}.") from error


def _free_name(folder: Path, burst_name: str, taken: set[str]) -> Path:
    name, number = f"{burst_name}-preview", 1
    while plain_name(name) in taken:
        name = f"{burst_name}-preview-{(number := number + 1)}"
    taken.add(plain_name(name))
    return folder / f"{name}{FORMATS['jpeg'][0]}"


def _is_sheet(path: Path) -> bool:
    """An earlier one, which nobody has drawn on, makes way: trying crop after crop is what sheets are for."""
    return read_record(path) == _RECORD and is_as_written(path)


def _write_sheet(task: Task, progress: Progress) -> None:
    with (
        writable_folder(task.path.parent),
        BurstReader(task.burst.headers, task.orientation, task.path.parent) as reader,
    ):
        from burstzoom.enhancing import merge, sheet  # torch takes a second to load, in which the frames are decoded

        pixels = sheet.draw_sheet(task, collect_frames(task, reader, progress)[0], progress)
        with whole_file(task.path, overwrite=task.settings.overwrite or _is_sheet(task.path)) as file:
            picture = Picture(pixels.shape[:2], [pixels], SRGB, Exif(), _RECORD.to_json())
            merge.WRITERS[format_of(task.path) or "jpeg"](file, picture)
