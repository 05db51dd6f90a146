"""`burstzoom preview`: options to settings, and the sheets' names as text."""

from pathlib import Path
from typing import Any

import click

from burstzoom.cli.display import TerminalProgress
from burstzoom.cli.enhance import CROP, INPUTS, REFERENCE
from burstzoom.core.settings import EnhanceSettings


@click.command(
    context_settings={"show_default": True}, short_help="Draw a sheet to choose a reference and a crop from."
)
@INPUTS
@click.option(
    "-o",
    "--output",
    default=".",
    type=click.Path(path_type=Path, readable=False),
    help="A folder, or a .jpg, .png or .tif file.",
)
@CROP
@REFERENCE
@click.option("--overwrite", is_flag=True, help="Replace the file even if it is not an earlier sheet.")
def preview(inputs: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Draw NAME-preview.jpg for each burst in INPUT, without merging it.

    It shows one large frame under a grid of coordinates for --crop, and every frame with its number for --reference and
    its sharpness. With --crop it shows that part of every frame.
    """
    settings = EnhanceSettings(**options)
    from burstzoom.enhancing.preview import run_preview  # keeps --help quick

    with TerminalProgress() as progress:
        for task in run_preview(inputs, output, settings, progress):
            progress.result(f"Wrote {task.path} ({len(task.burst.paths)} frames)")
