"""`burstzoom bench`."""

import json
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from burstzoom.bench.settings import DATASETS, FRAMES, BenchSettings
from burstzoom.cli.display import TerminalProgress, print_table
from burstzoom.core.settings import METHODS

if TYPE_CHECKING:
    from burstzoom.bench.run import Report, Row

DEFAULTS = BenchSettings()


@click.command(context_settings={"show_default": True}, short_help="Measure quality, time and memory.")
@click.option(
    "--dataset",
    type=click.Choice(DATASETS),
    help="Our camera model (the default), the same through real lenses, the papers' generator (the default for "
    "--ablation), its stored validation set, or BurstSR. Only timed: a burst of your own, or 20 drawn frames of 12 MP.",
)
@click.option("--data", type=Path, metavar="DIR", help="The photographs, set or burst. Without it, pictures are drawn.")
@click.option("--method", type=click.Choice(METHODS), help="Only this method.")
@click.option("--weights", type=Path, metavar="FILE", multiple=True, help="In place of the shipped ones. Repeatable.")
@click.option("--scale", type=float, help="By default 4 on the papers' data sets, and else 2.")
@click.option("--frames", type=int, metavar="N", help=f"Frames in a burst. By default {FRAMES}, or all of your own.")
@click.option("--bursts", type=int, metavar="N", help="Bursts to score. By default one for each picture.")
@click.option("--ablation", is_flag=True, help="Score the variants of LKR's ablation.")
@click.option("--counts", is_flag=True, help="With --dataset large: count a GPU's launches and waits, on the CPU.")
@click.option("--repeats", default=DEFAULTS.repeats, metavar="N", help="Timed runs after a warm-up; 0 only scores.")
@click.option("--seed", default=DEFAULTS.seed)
@click.option("--device", default=DEFAULTS.device, help="auto, cpu, cuda, cuda:N or mps.")
@click.option("--pictures", type=Path, metavar="DIR", help="Save the first bursts' results beside their truth.")
@click.option("--plot", type=Path, metavar="FILE.png", help="Also score fewer frames, and plot PSNR against them.")
@click.option("--overwrite", is_flag=True, help="Replace earlier pictures and plots.")
@click.option("--json", "as_json", is_flag=True, help="Print only JSON, with versions, hardware and seed.")
def bench(dataset: str | None, as_json: bool, **options: Any) -> None:
    """Measure quality, time and memory on this machine, beside one frame enlarged and an aligned average.

    \b
      burstzoom bench
      burstzoom bench --dataset lens --data photos
      burstzoom bench --dataset syntheticburst --data photos --scale 3
      burstzoom bench --dataset burst --data my-burst
    """
    settings = BenchSettings(dataset or ("syntheticburst" if options["ablation"] else DEFAULTS.dataset), **options)
    from burstzoom.bench import run as job

    with TerminalProgress() as progress:
        report = job.bench(settings, progress)
    if as_json:
        click.echo(json.dumps(asdict(report), indent=2))
    else:
        _print_report(report)


def _print_report(report: "Report") -> None:
    (height, width), hardware = report.size, report.hardware
    bursts = "one burst" if report.bursts == 1 else f"{report.bursts} bursts"
    click.echo(f"{report.dataset} at ×{report.scale:g}: {bursts} of {report.frames} × {width}×{height} pixels")
    click.echo(f"{hardware['device']}; {hardware['processor']}, threads: {hardware['threads']}\n")
    rows = [_cells(row) for row in report.rows]
    columns = [name for name in rows[0] if any(row.get(name) for row in rows)]
    print_table(columns, [[row.get(name, "") for name in columns] for row in rows])
    if report.dataset == "burstsr":
        click.echo("\nOur own alignment stands in for PWC-Net, so these scores do not compare with published ones.")


def _cells(row: "Row") -> dict[str, str]:
    figures = [
        ("Parameters", row.parameters, ","),
        ("PSNR (dB)", row.psnr_db, ".2f"),
        ("SSIM", row.ssim, ".4f"),
        ("Motion error (px)", row.geometric_error_px, ".3f"),
    ]
    if row.cost:
        figures += [(f"{step} (s)", seconds, ".2f") for step, seconds in row.cost.steps_s.items()]
        figures += [
            ("Time (s)", row.cost.seconds, ".3f"),
            ("Memory (MiB)", row.cost.peak_memory_mib, ".0f"),
            ("GPU (MiB)", row.cost.peak_gpu_memory_mib, ".0f"),
        ]
    if row.counts:
        launches, waits, uploaded_mib = astuple(row.counts)
        figures += [("Launches", launches, ","), ("Waits", waits, ","), ("Uploads (MiB)", uploaded_mib, ".0f")]
    return {"Method": row.name} | {name: "" if value is None else format(value, form) for name, value, form in figures}
