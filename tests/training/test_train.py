import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from bursts import CPU, leaves, model, plan, shoot
from click.testing import CliRunner
from PIL import Image
from shots import enhance
from shots import shoot as shoot_files

from burstzoom.cli.main import commands
from burstzoom.core.errors import BurstzoomError, SettingsError, TrainingError, WeightsError
from burstzoom.core.progress import Progress
from burstzoom.core.settings import METHODS
from burstzoom.data.photos import Photos, find_photos
from burstzoom.data.synthetic import Synthetic
from burstzoom.imaging.resample import Grid
from burstzoom.models import weights_file
from burstzoom.models.catalogue import ARCHITECTURES
from burstzoom.models.weights_file import load_weights, shipped_path
from burstzoom.render.tiles import reconstruct
from burstzoom.training import run
from burstzoom.training.recipes import RECIPES
from burstzoom.training.run import train
from burstzoom.training.settings import TrainSettings
from burstzoom.training.trainer import Trainer, validate

QUICK = TrainSettings(steps=4, batch=2, patch=16, device="cpu")


@pytest.fixture(autouse=True)
def unmeasured_halo(monkeypatch):
    """Measuring it at each save would take most of these tests' time."""
    monkeypatch.setattr(weights_file, "measure_halo", lambda model: 18)


def same_weights(first, second):
    first, second = (load_weights(None, path).model.state_dict() for path in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("method", METHODS)
def test_enhance_takes_what_train_writes(method, tmp_path):
    weights, picture = tmp_path / "w.safetensors", tmp_path / "out.tif"
    shoot_files(tmp_path / "burst")
    for line in (
        f"train --dataset synthetic --steps 3 --batch 2 --patch 16 -o {weights.as_posix()}",
        f"enhance {(tmp_path / 'burst').as_posix()} --weights {weights.as_posix()} -o {picture.as_posix()}",
    ):
        result = CliRunner().invoke(commands, f"{line} --method {method}")
        assert result.exit_code == 0, result.output
    assert Image.open(picture).size == (192, 128)
    assert [row.split(",")[0] for row in (tmp_path / "w.log.csv").read_text().split()] == ["step", "0", "3"]
    assert Image.open(tmp_path / "w.plot.png").format == "PNG"


def test_the_lens_stage_is_trained_and_used_like_a_method(tmp_path):
    weights = tmp_path / "lens.safetensors"
    train(replace(QUICK, method="lens", steps=2, batch=1), weights)
    optimiser = load_weights("lens", weights.with_suffix(".checkpoint")).optimiser
    assert all(each.any() for name, each in optimiser.items() if name.endswith("momentum_buffer"))
    shoot_files(tmp_path / "burst")
    assert enhance(tmp_path / "burst", tmp_path / "out.tif", lens_weights=weights).status == "written"
    with pytest.raises(WeightsError, match="--lens-weights"):
        enhance(tmp_path / "burst", tmp_path / "other.tif", weights=weights)


@pytest.mark.parametrize("method", METHODS)
def test_a_killed_run_resumes_to_the_same_weights(method, tmp_path):
    class Killer(Progress):
        def advance(self, step, done, total):
            if done >= 0.5:
                raise KeyboardInterrupt

    settings = replace(QUICK, method=method, save_seconds=0, resume=True)
    whole, broken = tmp_path / "whole.safetensors", tmp_path / "broken.safetensors"
    train(settings, whole)
    with pytest.raises(KeyboardInterrupt):
        train(settings, broken, Killer())
    checkpoints = [each.with_suffix(".checkpoint") for each in (whole, broken)]
    assert not same_weights(*checkpoints)
    train(settings, broken)
    assert same_weights(*checkpoints) and same_weights(whole, broken)


@pytest.mark.parametrize("replacing", [False, True])
def test_the_weights_are_those_that_validate_best(replacing, tmp_path, monkeypatch, notes):
    path, scores = tmp_path / "w.safetensors", iter([30, 32, 33, 31, 29])
    if replacing:
        path.write_bytes(shipped_path("lkr").read_bytes())
        scores = iter([34, 32, 33, 31, 29])
    monkeypatch.setattr(run, "validate", lambda *_: next(scores))
    train(replace(QUICK, save_seconds=0, overwrite=True), path, notes)
    best = 0 if replacing else 2
    assert load_weights(None, path).training["steps"] == best and f"weights of step {best}," in notes.text
    assert not same_weights(path, path.with_suffix(".checkpoint"))


def test_earlier_weights_outlast_a_run_that_fails_before_it_has_trained(tmp_path):
    path, good = tmp_path / "w.safetensors", shipped_path("lkr").read_bytes()
    path.write_bytes(good)
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/torn.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(TrainingError, match="No photograph"):
        train(replace(QUICK, data=tmp_path / "photos", overwrite=True), path)
    assert path.read_bytes() == good and not path.with_suffix(".checkpoint").exists()


def test_resuming_spares_weights_that_are_not_the_runs(tmp_path):
    path, settings = tmp_path / "w.safetensors", replace(QUICK, steps=1, resume=True)
    train(settings, path)
    path.write_bytes(shipped_path("lkr").read_bytes())
    with pytest.raises(BurstzoomError, match="not of the run"):
        train(settings, path)
    assert same_weights(path, shipped_path("lkr"))
    path.unlink()
    train(settings, path)
    assert same_weights(path, path.with_suffix(".checkpoint"))


def test_an_unknown_device_is_refused():
    with pytest.raises(SettingsError, match="--device"):
        TrainSettings(device="gpu")


def test_an_earlier_run_is_neither_replaced_nor_resumed_with_other_options(tmp_path):
    train(replace(QUICK, steps=1), tmp_path / "w.safetensors")
    with pytest.raises(BurstzoomError, match="--overwrite"):
        train(QUICK, tmp_path / "w.safetensors")
    with pytest.raises(BurstzoomError, match="--steps 1"):
        train(replace(QUICK, resume=True), tmp_path / "w.safetensors")


def test_a_time_limit_ends_the_run(tmp_path):
    entries = train(replace(QUICK, steps=None, minutes=1e-9), tmp_path / "w.safetensors")
    assert [each.step for each in entries] == [0, 1]


def test_a_diverging_run_keeps_its_last_good_weights(tmp_path):
    with pytest.raises(TrainingError, match="diverged"):
        train(replace(QUICK, init="shipped", rate=1e4), tmp_path / "w.safetensors")
    assert same_weights(tmp_path / "w.safetensors", shipped_path("lkr"))


def test_two_processes_share_a_run(tmp_path):
    pair, single = tmp_path / "pair.safetensors", tmp_path / "single.safetensors"
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    options = ["--steps=4", "--batch=2", "--patch=16", "--device=cpu", "-o", pair]
    done = subprocess.run([*launch, "-m", "burstzoom", "train", *options], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("4 steps") == 1
    train(QUICK, single)
    checkpoints = [each.with_suffix(".checkpoint") for each in (pair, single)]
    assert not same_weights(*checkpoints)  # the second process's bursts count too
    assert load_weights(None, pair).halo_px > 0


def test_an_unreadable_photograph_is_named_and_skipped(tmp_path, notes):
    Image.new("RGB", (80, 70), "red").save(tmp_path / "Été.JPG")
    (tmp_path / "torn.jpg").write_bytes(b"\xff\xd8\xff")
    photos = Photos(tmp_path, notes, drawn_share=0)
    assert {photos.pick(np.random.default_rng(seed), 0).shape for seed in range(8)} == {(70, 80, 3)}
    assert notes.text.count("Skipped") == 1 and "torn.jpg" in notes.text


def test_of_a_zurich_folder_only_the_canon_training_pictures_are_used(tmp_path):
    for part in ("train/canon", "train/huawei_raw", "test/canon"):
        (tmp_path / part).mkdir(parents=True)
        (tmp_path / part / "0.jpg").touch()
    assert find_photos(tmp_path) == [tmp_path / "train/canon/0.jpg"]


def test_the_published_burstm_has_its_size_and_enhances():
    architecture, config = ARCHITECTURES["burstm", "paper"]
    with torch.device("meta"):
        assert sum(each.numel() for each in architecture(config).parameters()) == 14_033_978
    shallow = architecture(replace(config, encoder=(8, 1), blender=(8, 1))).requires_grad_(False)
    assert reconstruct(plan(shoot(leaves(), 3)), shallow, Grid.covering(20, 31, 2.5)).shape == (3, 50, 78)


@pytest.mark.parametrize(
    ("method", "preset", "changes"),
    [
        ("lkr", "slim", {}),
        ("burstm", "slim", {}),
        ("burstm", "slim", {"warping": "bilinear"}),
        ("burstm", "paper", {"encoder": (64, 2), "blender": (128, 2), "flow_widths": (16, 32, 32)}),
    ],
)
def test_one_batch_is_overfitted_and_every_parameter_learns(method, preset, changes):
    torch.manual_seed(0)
    architecture, config = ARCHITECTURES[method, preset]
    model, recipe = architecture(replace(config, **changes)), replace(RECIPES[method, preset], side_weight=0)
    batch = Synthetic(Photos(None), CPU, 1, [(4, 8 if preset == "paper" else 16)], range(14, 15)).validation(1)[0]
    trainer = Trainer(model, replace(recipe, rate=3 * recipe.rate))
    losses = [float(trainer.step(batch, 1 - step / 30)) for step in range(30)]
    assert losses[-1] < (0.55 if preset == "paper" else 0.8) * losses[0]  # a slim one starts from least squares
    assert all(each.grad.abs().sum() > 0 for each in model.parameters())


def test_a_new_burstm_starts_from_the_picture_of_the_shipped_lkr(tmp_path):
    train(replace(QUICK, method="burstm", steps=1), tmp_path / "w.safetensors")
    ours, theirs = load_weights(None, tmp_path / "w.safetensors").model, model("lkr")
    batch = Synthetic(Photos(None), CPU, 2, [(2, 16)], range(14, 15)).validation(1)
    assert validate(ours, batch) == pytest.approx(validate(theirs, batch), abs=0.1)
    latest = load_weights(None, tmp_path / "w.checkpoint").model
    torch.testing.assert_close(latest.skip.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    assert latest.decoder.weight.any()


@pytest.mark.parametrize("method", METHODS)
def test_width_and_depth_size_a_new_network(method, tmp_path):
    train(replace(QUICK, method=method, steps=1, width=0.5, depth=2), tmp_path / "w.safetensors")
    config = load_weights(method, tmp_path / "w.safetensors").model.config
    assert (config.width, config.stages) == (32, (8, 14)) and (method == "lkr" or config.solver_stages == (8, 8))
    with pytest.raises(SettingsError, match="--width"):
        replace(QUICK, width=2, init="shipped")
