import pytest
import torch
from bursts import random
from torch.nn import functional as F

from burstzoom.imaging.warp import lattice
from burstzoom.methods.base import fold_blocks, relu_, unfold_blocks
from burstzoom.methods.burstm.neural_warp import FourierWarp


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("training", [False, True])
def test_layers_that_move_bits_agree_with_torchs_own(dtype, training):
    features = (random(2, 64, 3, 5) - 0.5).to(dtype, memory_format=torch.channels_last).requires_grad_(training)
    assert torch.equal(relu_(features.clone()), features.relu())
    for side in (2, 4, 8):
        assert torch.equal(unfold_blocks(features, side), F.pixel_shuffle(features, side).float())
        assert torch.equal(fold_blocks(F.pixel_shuffle(features, side), side), features)


def test_bounded_waves_stay_smooth_however_strong_the_features():
    torch.manual_seed(0)
    warp, features, at = FourierWarp(8, 2), 1e4 * random(1, 8, 4, 4), lattice(4, 4, "cpu")[None] + 0.2
    waves = warp(features, at, 0.5)
    assert (warp(features, at + 0.001, 0.5) - waves).abs().max() < 0.03 * waves.abs().max()
