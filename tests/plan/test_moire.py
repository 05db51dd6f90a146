import numpy as np
import pytest
from bursts import disc_burst, fence, ghost_db, leaves, look, merge, psnr, shoot, shrink

from burstzoom.plan import moire


@pytest.mark.parametrize(("cycles_px", "angle"), [(0.33, 0.1), (0.48, 1.6), (0.68, 0.8)])
def test_moire_is_not_taken_for_movement(cycles_px, angle):
    world, inside = fence(cycles_px, angle), np.s_[80:-80, 96:-96]
    frames, truth = shoot(world, 14), shrink(look(world), 2)
    assert psnr(merge(frames), truth, inside) > psnr(merge(frames[:1]), truth, inside) + 4


@pytest.mark.parametrize("fence_moves", [False, True])
def test_movement_is_not_taken_for_moire(fence_moves, monkeypatch):
    subject, background = (fence(0.3, 0.2), leaves()) if fence_moves else (leaves(1), fence(0.48, 1.6))
    frames, truth = disc_burst(subject, background, 16, 12)
    restored = merge(frames)
    monkeypatch.setattr(moire, "FEWEST_FRAMES", len(frames) + 1)
    assert ghost_db(restored, merge(frames), truth) < 0.5
