"""`burstzoom enhance`: options to settings, one job, and its outcomes as text."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from burstzoom.cli.display import TerminalProgress, print_table
from burstzoom.core.geometry import Box
from burstzoom.core.settings import (
    COLORS,
    FORMATS,
    LOOKS,
    MAX_DEBLUR,
    MAX_SCALE,
    MAX_SHADOWS_STOPS,
    MAX_SHARPEN,
    METHODS,
    EnhanceSettings,
)
from burstzoom.runtime.processes import own_place

if TYPE_CHECKING:
    from burstzoom.enhancing.task import Outcome

_DEFAULT = EnhanceSettings()
_STATUS = {
    "written": "written",
    "found": "already done",
    "planned": "to be written",
    "single": "single shot, skipped",
    "failed": "failed",
}


def _parse_crop(_context: click.Context, _option: click.Parameter, text: str | None) -> Box | None:
    try:
        return None if text is None else Box(*map(int, text.split(",")))
    except (TypeError, ValueError):
        raise click.BadParameter("give four whole numbers, as in 800,600,512,512.") from None


@click.command(context_settings={"show_default": True}, short_help="Merge bursts into larger, sharper pictures.")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option(
    "-o",
    "--output",
    default=".",
    type=click.Path(path_type=Path, readable=False),
    help="A folder, or a .tif, .png, .dng or .jpg file.",
)
@click.option(
    "--scale", default=_DEFAULT.scale, help=f"How much larger each side gets: 1 to {MAX_SCALE}, fractions too."
)
@click.option("--format", type=click.Choice(tuple(FORMATS)), help="By default what -o ends in, or else tiff.")
@click.option("--crop", metavar="X,Y,W,H", callback=_parse_crop, help="Only this part, in pixels of the upright frame.")
@click.option(
    "--color",
    default=_DEFAULT.color,
    type=click.Choice(COLORS),
    help="'linear' is linear Rec. 2020; 'camera' is the sensor's own values.",
)
@click.option(
    "--look",
    default=_DEFAULT.look,
    type=click.Choice(LOOKS),
    help="'camera' takes tone and colour from the raw's own preview, if it has one that fits.",
)
@click.option("--exposure", default=_DEFAULT.exposure, metavar="STOPS", help="Brighten or darken the picture.")
@click.option(
    "--shadows",
    default=_DEFAULT.shadows,
    metavar="STOPS",
    help=f"Lift the shadows and hold the highlights: 0 to {MAX_SHADOWS_STOPS}.",
)
@click.option(
    "--denoise", default=_DEFAULT.denoise, metavar="AMOUNT", help="0 to 1. Less keeps more of the burst's own grain."
)
@click.option(
    "--deblur",
    default=_DEFAULT.deblur,
    metavar="AMOUNT",
    help=f"How much of the lens's measured blur to undo: 0 to {MAX_DEBLUR}. 0 gives the picture as the lens drew it.",
)
@click.option(
    "--sharpen",
    default=_DEFAULT.sharpen,
    metavar="AMOUNT",
    help=f"An unsharp mask on top of that: 0 to {MAX_SHARPEN}. Never for linear output or DNG.",
)
@click.option("--gps/--no-gps", default=_DEFAULT.gps, help="The GPS position is carried over unless you say --no-gps.")
@click.option(
    "--reference",
    default=_DEFAULT.reference,
    metavar="auto|FILENAME",
    help="The frame whose view and moment the picture shows.",
)
@click.option("--frames", type=int, metavar="N", help="Use only the N best frames.")
@click.option("--method", default=_DEFAULT.method, type=click.Choice(METHODS), help="How the picture is reconstructed.")
@click.option(
    "--weights", type=click.Path(path_type=Path), metavar="FILE", help="A .safetensors file from 'burstzoom train'."
)
@click.option("--lens-weights", type=click.Path(path_type=Path), metavar="FILE", help="One from 'train --method lens'.")
@click.option(
    "--device",
    default=_DEFAULT.device,
    metavar="auto|cpu|cuda|cuda:N|mps",
    help="'auto' takes a CUDA GPU if there is one.",
)
@click.option(
    "--tile", type=int, metavar="PIXELS", help="Sensor pixels along a tile's side. Smaller needs less memory."
)
@click.option("--overwrite", is_flag=True, help="Replace the file that -o names; in a folder, only earlier results.")
@click.option("--dry-run", is_flag=True, help="Show the bursts, names and sizes, and write nothing.")
@click.option("--report", is_flag=True, help="Also write NAME.json and NAME-report.jpg: what each frame added.")
def enhance(inputs: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Merge each burst in INPUT into one larger, sharper, cleaner picture.

    INPUT is a folder with one burst, a whole card, or the files of one burst: raw, TIFF, PNG or JPEG. The result keeps
    the reference frame's Exif, with its GPS position.

    \b
      burstzoom enhance my-burst --scale 3
      burstzoom enhance /media/card -o results --format dng
    """
    settings = EnhanceSettings(**options)
    from burstzoom.enhancing.batch import run_batch  # keeps --help quick

    outcomes: list[Outcome] = []
    try:
        with TerminalProgress() as progress:
            for outcome in run_batch(inputs, output, settings, progress, own_place()):
                outcomes.append(outcome)
                if outcome.status == "failed":
                    progress.note(f"Failed: {outcome.message}")
                elif outcome.status in ("written", "found") and not settings.dry_run:
                    progress.result(_summary(outcome))
    finally:
        if len(outcomes) > 1 or (outcomes and settings.dry_run):
            _print_outcomes(outcomes)
    if any(outcome.status == "failed" for outcome in outcomes):
        raise SystemExit(1)


def _summary(outcome: "Outcome") -> str:
    if outcome.status == "found":
        return f"Already made from these frames and settings: {outcome.path}"
    facts = f"{_size(outcome)} from {outcome.effective_frames:.0f} of {len(outcome.frames)} frames"
    if outcome.reference and len(outcome.frames) > 1:
        facts += f", reference {outcome.frames.index(outcome.reference) + 1}: {outcome.reference.name}"
    line = f"Wrote {outcome.path} ({facts}, in {outcome.seconds:.1f} s on {outcome.device})"
    return line + "".join(f", {path}" for path in outcome.reports) + (f". {outcome.message}" if outcome.message else "")


def _print_outcomes(outcomes: "list[Outcome]") -> None:
    rows = []
    for outcome in sorted(outcomes, key=lambda outcome: outcome.frames[0]):
        first, last, count = outcome.frames[0], outcome.frames[-1], len(outcome.frames)
        frames = f"{first} to {last.name}" if count > 1 else str(first)
        result = str(outcome.path or (outcome.message or "").split("\n")[0])
        rows.append((frames, str(count), _STATUS[outcome.status], _size(outcome), result))
    print_table(("Files", "Frames", "Status", "Size", "Result"), rows)
    counts: Counter[str] = Counter(outcome.status for outcome in outcomes)
    names = _STATUS | {"single": "skipped"}
    click.echo(", ".join(f"{counts[status]} {name}" for status, name in names.items() if counts[status]) + ".")


def _size(outcome: "Outcome") -> str:
    on_disk = f", up to {outcome.file_bytes / 1e6:,.0f} MB" if outcome.file_bytes else ""
    return f"{outcome.size[1]}×{outcome.size[0]}{on_disk}" if outcome.size else ""
