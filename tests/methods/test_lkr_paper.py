from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

import burstzoom
from burstzoom.data.photos import Photos
from burstzoom.data.synthetic import Synthetic
from burstzoom.data.syntheticburst import SyntheticBurst
from burstzoom.imaging.warp import lattice
from burstzoom.methods.lkr import paper as lkr_paper
from burstzoom.methods.lkr.paper import LkrPaper, LkrPaperConfig
from burstzoom.models.weights_file import Weights, save_weights
from burstzoom.training.recipes import RECIPES
from burstzoom.training.trainer import Trainer

CPU = torch.device("cpu")


@pytest.fixture
def model():
    torch.manual_seed(0)
    return LkrPaper(LkrPaperConfig(widths=(8, 8, 16, 16), blocks=1, iterations=3))


def tame_batch(scale, side):
    return Synthetic(Photos(None), CPU, 1, [(scale, side)], range(14, 15)).validation(1)[0]


def test_the_prior_has_the_layers_of_usrnet():
    with torch.device("meta"):
        prior = LkrPaper(LkrPaperConfig()).prior
    blocks = 2 * 9 * (4 * (64**2 + 128**2 + 256**2) + 2 * 512**2)
    strides = 2 * 4 * (64 * 128 + 128 * 256 + 256 * 512)
    assert sum(each.numel() for each in prior.parameters()) == blocks + strides + 9 * 64 * (4 + 3)


def test_motion_steps_remove_an_affine_error_and_hold_the_reference(model):
    batch = tame_batch(2, 64)
    (group,) = batch.patch.groups
    x, y = lattice(32, 32, CPU) / 32 - 0.5
    error = 0.12 * torch.randn(1, 14, 2, 3) @ torch.stack([torch.ones_like(x), 2 * x, 2 * y]).flatten(1)
    error[:, 0] = 0
    wrong = replace(group, flow=group.flow + error.unflatten(-1, (32, 32)))
    with torch.no_grad():
        flow = model(replace(batch.patch, groups=[wrong]), batch.grid).flow
    assert (flow - group.flow).norm(dim=2).mean() < 0.5 * error.norm(dim=2).mean()
    assert torch.equal(flow[:, 0], group.flow[:, 0])


def test_gradients_pass_through_the_motion_step(model, monkeypatch):
    batch, flows, step = tame_batch(4, 20), [], lkr_paper.affine_step

    def watched(*arguments, **options):
        group = step(*arguments, **options)
        group.flow.retain_grad()
        flows.append(group.flow)
        return group

    monkeypatch.setattr(lkr_paper, "affine_step", watched)
    (model(batch.patch, batch.grid).image - batch.truth).abs().mean().backward()
    assert flows[0].grad.any() and model.steps.grad.all()
    assert all(each.grad.isfinite().all() for each in model.parameters())


def test_it_overfits_one_batch_of_the_protocol(model):
    batch = SyntheticBurst(Photos(None), CPU, 1, [(4, 16)], model).batch(np.random.default_rng(0), 0)
    trainer = Trainer(model, replace(RECIPES["lkr", "paper"], rate=2e-3))
    losses = [trainer.step(batch) for _ in range(30)]
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("scale", [1.5, 16])
def test_enhance_takes_its_weights(model, tmp_path, scale):
    save_weights(Weights("lkr", "paper", model), tmp_path / "paper.safetensors")
    burst, pictures = Path(__file__).parents[2] / "examples" / "burst", []
    for name, weights in (("paper.tif", tmp_path / "paper.safetensors"), ("slim.tif", None)):
        burstzoom.enhance(burst, tmp_path / name, scale=scale, crop=(50, 30, 64, 64), frames=4, weights=weights)
        pictures.append(tifffile.imread(tmp_path / name) / 65535)
    assert pictures[0].shape == (64 * scale, 64 * scale, 3)
    assert np.abs(pictures[0] - pictures[1]).mean() < 0.05  # untrained, it is least squares
