import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from burstzoom.core.errors import WeightsError
from burstzoom.core.frame import BAYER
from burstzoom.core.settings import METHODS
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Grid
from burstzoom.models.halo import measure_halo
from burstzoom.models.weights_file import load_model, load_weights, save_weights, shipped_path
from burstzoom.training.run import train
from burstzoom.training.settings import TrainSettings

# Narrow networks as commit 3f0bbc1 saved them half way through a run, and the pictures that it made with them.
FORMAT_1 = Path(__file__).with_name("format-1")


def picture(model):
    random = np.random.default_rng(0)
    values, flow = (
        torch.tensor(random.random(each), dtype=torch.float32) for each in ((1, 3, 4, 8, 8), (1, 3, 2, 1, 1))
    )
    trust, one = torch.ones(1, 3, 1, 8, 8), torch.ones(1, 1, 1, 1)
    group = Group(0.2 + 0.3 * values, torch.from_numpy(BAYER), (flow - 0.5) * trust, trust, trust[..., :1, :1])
    patch = Patch([group], (8, 8), one.expand(1, 3, 1, 1), 1e-3 * one, 1e-5 * one, one, 0 * one)
    return model(patch, Grid.covering(16, 16, 2.5)).image[0].numpy()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("suffix", [".safetensors", ".checkpoint"])
def test_files_of_format_1_give_the_same_picture(method, suffix, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # float32, which every CPU rounds alike
    model = load_model(method, FORMAT_1 / f"{method}{suffix}")
    np.testing.assert_allclose(picture(model), np.load(FORMAT_1 / f"{method}.npy"), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_a_run_of_format_1_resumes(method, tmp_path):
    for suffix in (".safetensors", ".checkpoint"):
        shutil.copy(FORMAT_1 / f"{method}{suffix}", tmp_path)
    settings = TrainSettings(
        method=method, steps=8, batch=2, patch=16, rate=0.02, init="start.safetensors", resume=True
    )
    entries = train(replace(settings, device="cpu"), tmp_path / f"{method}.safetensors")
    assert [each.step for each in entries] == [0, 1, 2, 3, 4, 8]
    steps = load_weights(method, tmp_path / f"{method}.checkpoint").optimiser["1.0.step"]
    assert steps > load_weights(method, FORMAT_1 / f"{method}.checkpoint").optimiser["1.0.step"] > 0


def test_weights_that_look_further_get_a_wider_halo(tmp_path):
    weights = load_weights("lkr", shipped_path("lkr"))
    assert weights.halo_px == load_model("lkr", None).halo_px == measure_halo(weights.model) == 18
    with torch.no_grad():
        weights.model.stages[0].blocks[1].up.weight *= 3  # the blocks at half the resolution
    save_weights(replace(weights, halo_px=None), tmp_path / "w.safetensors")
    assert load_model("lkr", tmp_path / "w.safetensors").halo_px > 20


def rewritten(path, tensors=None, **changes):
    with safetensors.safe_open(shipped_path("lkr"), "pt") as file:
        description = json.loads(file.metadata()["burstzoom"]) | changes
    tensors = safetensors.torch.load_file(shipped_path("lkr")) | (tensors or {})
    safetensors.torch.save_file(tensors, path, {"burstzoom": json.dumps(description)})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: None, "Cannot read"),
        (lambda path: path.write_bytes(shipped_path("lkr").read_bytes()[:-100]), "damaged"),
        (lambda path: torch.save({"a": torch.ones(1)}, path), "damaged"),
        (lambda path: path.write_bytes(shipped_path("burstm").read_bytes()), "--method burstm"),
        (lambda path: rewritten(path, format=3), "Upgrade"),
        (lambda path: rewritten(path, config={"width": 4000}), "damaged"),
        (lambda path: rewritten(path, config={"width": 0}), "damaged"),
        (lambda path: rewritten(path, config={"stages": []}), "damaged"),
        (lambda path: rewritten(path, halo_px="wide"), "damaged"),
        (lambda path: rewritten(path, {"finest.write.bias": torch.full((64,), torch.nan)}), "damaged"),
    ],
)
def test_unusable_weights_are_named_with_the_cause(spoil, cause, tmp_path):
    spoil(tmp_path / "odd.safetensors")
    with pytest.raises(WeightsError, match=cause) as caught:
        load_model("lkr", tmp_path / "odd.safetensors")
    assert "odd.safetensors" in str(caught.value)
