"""`burstzoom train`."""

from pathlib import Path
from typing import Any

import click

from burstzoom.cli.display import TerminalProgress
from burstzoom.core.settings import LENS, METHODS
from burstzoom.runtime.processes import own_place
from burstzoom.training.settings import DATASETS, PRESETS, SHIPPED, WARPINGS, TrainSettings

DEFAULTS = TrainSettings()


@click.command(context_settings={"show_default": True})
@click.option(
    "--dataset",
    type=click.Choice(DATASETS),
    default=DEFAULTS.dataset,
    help="Our camera model, the papers' generator, or real pairs in BurstSR's layout.",
)
@click.option("--data", type=Path, metavar="DIR", help="The photographs or pairs. Without it, pictures are drawn.")
@click.option("--method", type=click.Choice((*METHODS, LENS)), default=DEFAULTS.method, help="Or the lens stage.")
@click.option("--preset", type=click.Choice(PRESETS), help="The size that ships (the default) or the published one.")
@click.option("--warping", type=click.Choice(WARPINGS), help="How BurstM warps its features; Fourier by default.")
@click.option("--width", type=float, metavar="FACTOR", help="Of a new slim network: times the usual channels.")
@click.option("--depth", type=float, metavar="FACTOR", help="Likewise, times the usual blocks.")
@click.option("--steps", type=int, help="Train for so many steps. By default, the preset's number.")
@click.option("--minutes", type=float, help="Train for so long; the schedule is fitted to it.")
@click.option("--batch", type=int, help="Bursts per step and process.")
@click.option("--patch", type=int, metavar="PIXELS", help="The side of a training burst, in sensor pixels.")
@click.option("--rate", type=float, help="The highest learning rate.")
@click.option("--init", metavar="FILE", help=f"Start from these weights; '{SHIPPED}' means burstzoom's own.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint beside the output, if there is one.")
@click.option("--seed", type=int, default=DEFAULTS.seed)
@click.option("--device", default=DEFAULTS.device, help="auto, cpu, cuda, cuda:N or mps.")
@click.option("--save-seconds", type=float, default=DEFAULTS.save_seconds, help="Validate and save this often.")
@click.option("-o", "--output", type=Path, metavar="FILE", help="The weights file.  [default: METHOD.safetensors]")
@click.option("--overwrite", is_flag=True, help="Replace the files of an earlier run.")
def train(output: Path | None, **options: Any) -> None:
    """Train weights for `enhance --weights`.

    A checkpoint, a log and a plot are kept beside the weights. Under torchrun, the processes share one run.
    """
    settings = TrainSettings(**options)
    output = output or Path(f"{settings.method}.safetensors")
    from burstzoom.training import run as job

    with TerminalProgress() as progress:
        last = job.train(settings, output, progress)[-1]
        if own_place()[0] == 0:
            progress.result(
                f"{output}: {last.step} steps in {last.seconds / 60:.1f} min, validation {last.psnr_db:.2f} dB"
            )
