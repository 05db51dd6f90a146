"""`burstzoom enhance`: options to settings, one job, and its outcomes as text."""

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from burstzoom.cli.display import TerminalProgress, print_list, print_table, printable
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
_STATUS = {"written": "written", "found": "already done", "planned": "to be written", "failed": "failed"}

INPUTS = click.argument(
    "inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False)
)
CROP = click.option(
    "--crop", metavar="X,Y,W,H", help="Only this part of the upright frame, in pixels or like 25%,25%,50%,50%."
)
REFERENCE = click.option(
    "--reference",
    default=_DEFAULT.reference,
    metavar="auto|NAME|NUMBER",
    help="The frame whose view and moment the picture shows. 'burstzoom preview' shows the numbers.",
)


@click.command(context_settings={"show_default": True}, short_help="Merge bursts into larger, sharper pictures.")
@INPUTS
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
@click.option("--compress/--no-compress", default=None, help="Losslessly. By default a DNG is, and a TIFF is not.")
@CROP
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
@REFERENCE
@click.option("--frames", type=int, metavar="N", help="Use only the N best frames.")
@click.option("--min-frames", default=_DEFAULT.min_frames, metavar="N", help="Skip bursts of fewer frames.")
@click.option("--method", default=_DEFAULT.method, type=click.Choice(METHODS), help="How the picture is reconstructed.")
@click.option(
    "--weights", type=click.Path(path_type=Path), metavar="FILE", help="A .safetensors file from 'burstzoom train'."
)
@click.option("--lens-weights", type=click.Path(path_type=Path), metavar="FILE", help="One from 'train --method lens'.")
@click.option(
    "--device",
    default=_DEFAULT.device,
    metavar="auto|cpu|cuda|cuda:N|mps",
    help="'auto' takes a CUDA or Apple GPU that passes a test, and else the CPU.",
)
@click.option(
    "--tile", type=int, metavar="PIXELS", help="Sensor pixels along a tile's side. Smaller needs less memory."
)
@click.option("--overwrite", is_flag=True, help="Replace the file that -o names; in a folder, only earlier results.")
@click.option("--dry-run", is_flag=True, help="Show the bursts, names and sizes, and write nothing.")
@click.option(
    "--save-groups",
    type=click.Path(path_type=Path),
    metavar="FILE.txt",
    help="With --dry-run: save the grouping, to edit and give back as INPUT.",
)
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
    """Folders are named once, so that a row fits 80 columns."""
    series = sorted((each for each in outcomes if each.status != "single"), key=lambda each: each.frames[0])
    if series:
        source = Path(os.path.commonpath([each.frames[0].absolute().parent for each in series]))
        target = next((f", to {each.path.parent}" for each in series if each.path), "")
        click.echo(printable(f"From {source}{target}:"))
        rows = [
            (str(each.frames[0].absolute().relative_to(source)), str(len(each.frames)), _size(each), _result(each))
            for each in series
        ]
        print_table(("First frame", "Frames", "Size", "Result"), rows)
    if singles := [each.frames[0].name for each in outcomes if each.status == "single"]:
        print_list(f"{len(singles)} single shot{'s' * (len(singles) > 1)}:", singles)
    counts = Counter(_STATUS.get(outcome.status, "skipped") for outcome in outcomes)
    total = ", ".join(f"{counts[name]} {name}" for name in [*_STATUS.values(), "skipped"] if counts[name])
    file_bytes = sum(outcome.file_bytes for outcome in outcomes)
    click.echo(f"{total}." + (f" The results take up to {file_bytes / 1e6:,.0f} MB." if file_bytes else ""))


def _result(outcome: "Outcome") -> str:
    if outcome.path:
        return outcome.path.name + " (already done)" * (outcome.status == "found")
    return f"skipped: {outcome.message}" if outcome.status == "skipped" else "failed"


def _size(outcome: "Outcome") -> str:
    return f"{outcome.size[1]}×{outcome.size[0]}" if outcome.size else ""
