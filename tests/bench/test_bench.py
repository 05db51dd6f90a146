import json
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from datasets import write_png, write_validation_set
from PIL import Image
from skimage import metrics as independent

from burstzoom.bench import run as job
from burstzoom.bench.run import bench
from burstzoom.bench.settings import BenchSettings
from burstzoom.cli.main import commands
from burstzoom.core.errors import FrameError
from burstzoom.core.settings import METHODS
from burstzoom.data.generated import generate_picture
from burstzoom.imaging.metrics import psnr_db, ssim
from burstzoom.models.weights_file import shipped_path


def run(*arguments):
    return CliRunner().invoke(commands, ["bench", *map(str, arguments)])


def test_psnr_and_ssim_agree_with_scikit_image():
    truth = generate_picture(1)[:70, :90] / 255
    image = (0.9 * np.roll(truth, 1, 0) + np.random.default_rng(0).normal(0, 0.03, truth.shape)).clip(0, 1)
    pair = [torch.from_numpy(each).float().permute(2, 0, 1)[None] for each in (image, truth)]
    everywhere = torch.ones(1, 1, 70, 90)
    theirs = independent.structural_similarity(
        image, truth, data_range=1, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert ssim(*pair, everywhere).item() == pytest.approx(theirs, abs=1e-4)  # float32
    assert psnr_db(*pair, everywhere).item() == pytest.approx(independent.peak_signal_noise_ratio(truth, image))


def test_every_method_beats_the_baselines_and_pictures_are_saved(tmp_path):
    options = "--bursts", 1, "--frames", 6, "--repeats", 0, "--pictures", tmp_path / "new", "--plot", tmp_path / "p.png"
    report = json.loads(run(*options, "--seed", 3, "--json").stdout)
    assert [row["name"] for row in report["rows"]] == ["bicubic", "aligned average", *METHODS]
    assert report["seed"] == 3 and report["versions"]["torch"] == torch.__version__ and report["hardware"]["cores"]
    enlarged, averaged, *methods = report["rows"]
    for row in methods:
        assert row["psnr_db"] > averaged["psnr_db"] > enlarged["psnr_db"] and row["ssim"] > averaged["ssim"]
        assert row["psnr_db_by_frames"]["6"] > row["psnr_db_by_frames"]["1"]
    for path in (tmp_path / "p.png", tmp_path / "new" / "0000-drawn.png"):
        assert np.asarray(Image.open(path)).std() > 0

    before, again = (tmp_path / "p.png").read_bytes(), run(*options)
    assert again.exit_code == 1 and "--overwrite" in again.stderr and (tmp_path / "p.png").read_bytes() == before


def test_through_a_lens_the_merge_leads_the_sharpened_average():
    rows = {row.name: row.psnr_db for row in bench(BenchSettings("lens", method="lkr", bursts=2, repeats=0)).rows}
    assert rows["lkr"] > rows["sharpened average"] + 0.7 and rows["sharpened average"] > rows["aligned average"] + 0.5


def test_a_large_burst_is_timed_and_a_gpus_work_counted(monkeypatch):
    monkeypatch.setattr(job, "LARGE_SIZE", (96, 128))
    options = "--dataset", "large", "--method", "lkr", "--frames", 2
    assert "Merging (s)" in run(*options).stdout
    header, row = run(*options, "--counts").stdout.splitlines()[-2:]
    assert "Time" not in header and "Launches" in header and int(row.split()[-3].replace(",", "")) > 1000


def test_a_row_is_timed_and_its_memory_measured(monkeypatch):
    entrants = job.choose_entrants
    monkeypatch.setattr(job, "choose_entrants", lambda *given: entrants(*given)[:1])  # each row starts a process
    result = run("--bursts", 1, "--method", "lkr", "--repeats", 1)
    header, row = result.stdout.splitlines()[-2:]
    assert "Time (s)" in header and header.endswith("Memory (MiB)") and 50 < float(row.split()[-1]) < 4096


def test_a_users_burst_is_timed_step_by_step(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    burst = Path(__file__).parents[2] / "examples" / "burst"
    report = bench(BenchSettings("burst", burst, "lkr", frames=3, repeats=1))
    assert list(report.rows[0].cost.steps_s)[-3:] == ["Reading", "Aligning", "Merging"]
    assert (report.frames, report.size) == (3, (160, 160)) and not list(tmp_path.iterdir())


def test_the_ablation_has_the_papers_rows():
    rows = {row.name: row for row in bench(BenchSettings("syntheticburst", bursts=1, ablation=True)).rows}
    order = ["bicubic", "least squares with TV", "lkr, known motion"]
    assert len(rows) == 7 and sorted(order, key=lambda name: rows[name].psnr_db) == order
    coarse, refined, known = (rows[f"lkr, {kind} motion"].geometric_error_px for kind in ("coarse", "refined", "known"))
    assert 0.3 > coarse > refined > known == 0


def test_burstm_takes_the_protocols_half_pixels():
    _, averaged, burstm = bench(BenchSettings("syntheticburst", None, "burstm", bursts=1, repeats=0)).rows
    assert burstm.psnr_db > averaged.psnr_db + 1


def test_the_stored_validation_set_scores_as_the_burst_that_it_holds(tmp_path):
    write_validation_set(tmp_path)
    stored, generated = (
        bench(BenchSettings(name, data, "lkr", frames=14, bursts=1, repeats=0)).rows
        for name, data in (("syntheticburst-val", tmp_path), ("syntheticburst", None))
    )
    assert [row.psnr_db for row in stored] == pytest.approx([row.psnr_db for row in generated])

    write_png(tmp_path / "gt/0000/im_rgb.png", np.zeros((100, 100, 3)))
    with pytest.raises(FrameError, match=r"im_rgb\.png.*384×384"):
        bench(BenchSettings("syntheticburst-val", tmp_path, "lkr"))


def test_an_unreadable_photograph_is_named_and_skipped(tmp_path, notes):
    Image.fromarray(generate_picture(0)).save(tmp_path / "good.png")
    (tmp_path / "bad.jpg").write_bytes(b"not a picture")
    report = bench(BenchSettings(data=tmp_path, weights=(shipped_path("lkr"),), frames=2, repeats=0), notes)
    assert report.bursts == 1 and "bad.jpg" in notes.text and report.rows[-1].name == "lkr slim (lkr)"


def test_lkr_leads_bicubic_on_kodak(shared):
    rows = bench(BenchSettings("syntheticburst", shared / "photos" / "kodak", "lkr", bursts=6, repeats=0)).rows
    assert rows[-1].psnr_db > rows[0].psnr_db + 4.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--dataset burstsr", "needs --data"),
        ("--dataset syntheticburst --scale 2.5", "only 2, 3, 4"),
        ("--scale 8", "up to --scale 4"),
        ("--counts", "--dataset large"),
        ("--frames 0", "--frames"),
        ("--seed -1", "--seed"),
        ("--dataset burst --data . --ablation", "only timed"),
        ("--ablation --method burstm", "--method lkr"),
        ("--weights none.safetensors", "none.safetensors"),
        ("--method lkr --data .", "no photographs"),
        ("--method lkr --dataset syntheticburst-val --data .", "im_raw_00.png"),
        ("--plot no/such/plot.png", "no folder"),
    ],
)
def test_bad_options_get_a_message(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(*arguments.split())
    assert result.exit_code and message in result.stderr and not result.stdout
