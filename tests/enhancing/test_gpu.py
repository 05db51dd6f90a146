"""Each of these runs on a GPU that the CPU plays, and on any real one. `make gpu` runs them."""

import copy
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from bursts import CPU, NIGHT, disc_burst, leaves, look, model, sense, shakes, shoot
from lenses import fringed_burst, networks

from burstzoom.bench.cost import count_drawn
from burstzoom.bench.stand_in import STAND_IN, stand_in
from burstzoom.core.camera import Camera, Lens, Radial
from burstzoom.core.progress import SILENT
from burstzoom.core.settings import LENS, EnhanceSettings
from burstzoom.data.synthetic import X_TRANS
from burstzoom.enhancing import gpu_check
from burstzoom.enhancing.merge import Networks, make_render
from burstzoom.methods import base
from burstzoom.plan.planner import plan_merge
from burstzoom.runtime.device import choose_device
from burstzoom.training.run import train
from burstzoom.training.settings import TrainSettings

REAL = choose_device("auto")
needs_gpu = pytest.mark.skipif(REAL == CPU, reason="there is no GPU")


def distorted():
    warp = Radial(np.array([76.0, 66.0]), 100, np.array([[1, -0.08, 0, 0]]))
    return [replace(each, camera=Camera(lens=Lens(warp=warp))) for each in shoot(leaves(), 2, colours=X_TRANS)]


def flickering():
    lamps = (1 + 0.25 * np.sin(np.arange(512)[:, None, None] / 30 + number) for number in range(5))
    return [sense(look(leaves(), shift) * lamp, n) for n, (shift, lamp) in enumerate(zip(shakes(5), lamps))]


BURSTS = {
    "lens": lambda: fringed_burst(2, 3),
    "moving": lambda: disc_burst(leaves(1), leaves(), 30, 3)[0],
    "bracket": lambda: [sense(look(leaves(), at), n, NIGHT, gain=6**n / 6) for n, at in enumerate(shakes(3))],
    "distorted": distorted,
    "flickering": flickering,
}


def picture(frames, method, device):
    own, settings = Networks(copy.deepcopy(model(method)), copy.deepcopy(networks()), device), EnhanceSettings()
    with stand_in() if device == STAND_IN else nullcontext():
        plan = plan_merge(frames, reference=0, device=device)
        return np.concatenate(list(make_render(plan, (256, 320), own, settings, None, SILENT))) / 257


@pytest.mark.parametrize("device", [STAND_IN, pytest.param(REAL, marks=needs_gpu)], ids=["played", "real"])
@pytest.mark.parametrize(("burst", "method"), [*((each, "lkr") for each in BURSTS), ("lens", "burstm")])
def test_a_gpu_agrees_with_the_cpu_in_float32(burst, method, device, monkeypatch):
    monkeypatch.setattr(base, "feature_dtype", lambda device: torch.float32)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    frames = BURSTS[burst]()
    errors = abs(picture(frames, method, device) - picture(frames, method, CPU))
    assert np.quantile(errors, 0.999) < 1 and errors.mean() < 0.05  # rounding can put a sample in the next cell


@needs_gpu
def test_a_real_gpu_passes_its_check(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_check.click, "get_app_dir", lambda name: tmp_path)
    assert gpu_check.working_device("auto") == REAL


@needs_gpu
@pytest.mark.parametrize("method", ["lkr", "burstm", LENS])
def test_a_real_gpu_trains(method, tmp_path):
    first, last = train(TrainSettings(method=method, steps=100, device=str(REAL)), tmp_path / "w.safetensors")
    assert last.psnr_db > first.psnr_db


def test_the_played_gpu_refuses_what_a_real_one_would():
    with stand_in() as counts:
        there = torch.ones(4, device=STAND_IN)
        for mistake in (lambda: there + torch.ones(4), there.numpy):
            with pytest.raises(RuntimeError, match="CPU's memory"):
                mistake()
        assert float((there[1:] * 2).sum()) == 6
    assert (counts.launches, counts.waits) == (4, 1)


def test_each_further_frame_costs_no_more_than_it_did():
    few, more = (count_drawn((128, 128), frames, EnhanceSettings()) for frames in (8, 12))
    assert 1 <= (more.uploaded_mib - few.uploaded_mib) / (4 * 128 * 128 * 2 / 2**20) < 2  # with its rows of flow
    assert (more.launches - few.launches) / 4 < 250 and more.launches < 11_000 and more.waits < 80


@pytest.mark.parametrize(
    ("fault", "message", "tries"),
    [
        (0, "", 1),
        (900, "another picture", 1),
        (
            RuntimeError("CUDA error: no kernel image is available\nmore"),
            "(CUDA error: no kernel image is available)",
            1,
        ),
        (torch.OutOfMemoryError("CUDA out of memory."), "out of memory", 2),
    ],
)
def test_auto_takes_only_a_gpu_that_agrees_and_remembers(fault, message, tries, notes, tmp_path, monkeypatch):
    tried = []

    def merged(frames, device):
        if device == CPU:
            return np.zeros(9)
        tried.append(device)
        if isinstance(fault, Exception):
            raise fault
        return np.full(9, fault)

    monkeypatch.setattr(gpu_check, "choose_device", lambda name: STAND_IN)
    monkeypatch.setattr(gpu_check, "default_picture", merged)
    monkeypatch.setattr(gpu_check.click, "get_app_dir", lambda name: tmp_path / "new")
    assert {gpu_check.working_device("auto", notes) for _ in range(2)} == {CPU if message else STAND_IN}
    assert len(tried) == tries and (notes.text.count(message) == 2 if message else not notes.text)
    assert gpu_check.working_device("cuda") == STAND_IN


def test_the_check_allows_for_bfloat16_and_runs_the_lens_stage(monkeypatch):
    frames, pictures = gpu_check.drawn_burst(128, 128, 4), []
    for dtype in (torch.float32, torch.bfloat16):
        monkeypatch.setattr(base, "feature_dtype", lambda device, dtype=dtype: dtype)
        pictures.append(gpu_check.default_picture(frames, CPU) / 257)
    assert 0 < np.subtract(*pictures).std() < gpu_check.MOST_ERROR / 2
    assert gpu_check.measure_lens(plan_merge(frames, device=CPU), networks().estimator).blur.belief > 0.5
