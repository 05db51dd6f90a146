"""The paths that only large photographs take, on small frames; and frames of odd shapes."""

from dataclasses import replace

import numpy as np
import pytest
from bursts import BLACK, CPU, disc_burst, leaves, look, merge, plan, psnr, sense, shakes, shoot, shown, shrink

from burstzoom.core.frame import BAYER
from burstzoom.core.geometry import Box
from burstzoom.data.synthetic import X_TRANS
from burstzoom.plan import layers, refine, selection
from burstzoom.plan.motion import aligner, lucas_kanade
from burstzoom.runtime import bands


@pytest.mark.parametrize("colours", [BAYER, X_TRANS])
def test_bands_do_not_change_the_plan(colours, monkeypatch):
    frames = shoot(leaves(blur=1), 3, colours=colours)  # with no plain part, the noise would be a rough guess
    for frame in frames:
        frame.counts[1, [15, 32], [9, 40]] = 16000  # hot pixels on both sides of a band's edge
    whole = plan(frames)
    monkeypatch.setattr(bands, "CPU_BAND_QUADS", 1)
    banded = plan(frames)
    assert banded.noise.typical == pytest.approx(whole.noise.typical, rel=0.1)  # gradients stop at a band's edge
    for ours, theirs in zip(banded.stack.layers, whole.stack.layers):
        np.testing.assert_array_equal(ours.source.repairs.where, theirs.source.repairs.where)
        np.testing.assert_allclose(*(each.motion.flow(whole.stack.blocks, CPU) for each in (ours, theirs)), atol=0.01)
        assert abs(ours.trust / 255 - theirs.trust / 255).mean() < 0.005


def test_frames_are_aligned_alike_together_and_alone(monkeypatch):
    moving, _ = disc_burst(leaves(1), leaves(), 30, 4)[:2]
    frames = [*moving, moving[0], sense(look(leaves(2)), 5), sense(look(leaves(), (14, -9), 3), 6, gain=0.9)]
    together = plan(frames)
    monkeypatch.setattr(bands, "CPU_BATCH_QUADS", 1)
    alone = plan(frames)
    assert together.order == alone.order == [0, 1, 2, 3, 4, 6]
    for pair in zip(together.stack.layers, alone.stack.layers):
        np.testing.assert_allclose(*(each.motion.flow(alone.stack.blocks, CPU) for each in pair), atol=0.01)
        assert abs(pair[0].trust / 255 - pair[1].trust / 255).mean() < 0.001
        assert pair[0].gain == pytest.approx(pair[1].gain, rel=1e-4)


@pytest.mark.parametrize("colours", [BAYER, X_TRANS])
def test_groups_do_not_change_the_picture(colours, monkeypatch):
    planned = plan(shoot(leaves(), 5, colours=colours))
    together = merge(planned)
    monkeypatch.setattr(layers, "CPU_GROUP_QUADS", 2 * 64 * 80)
    assert len(list(planned.stack.cut(Box(0, 0, 80, 64)).groups)) == 3
    assert np.abs(shown(merge(planned) + 0.002) - shown(together + 0.002)).max() < 1 / 255


@pytest.mark.parametrize("moving", [False, True])
def test_the_alignment_of_large_frames_agrees(moving, monkeypatch):
    world = leaves()
    frames, truth = disc_burst(leaves(1), world, 36, 5) if moving else (shoot(world, 5), shrink(look(world), 2))
    usual = psnr(merge(frames), truth)
    monkeypatch.setattr(selection, "LONGEST_SIDE", 40)  # thumbnails are shrunk
    monkeypatch.setattr(aligner, "COARSEST_SIDE", 3)  # so many levels that a still scene skips the finest search
    monkeypatch.setattr(aligner, "GLOBAL_CELLS", 500)
    monkeypatch.setattr(lucas_kanade, "FIT_BLOCKS", 100)
    assert psnr(merge(frames), truth) == pytest.approx(usual, abs=0.15)


def test_the_motion_is_nearly_as_good_without_refinement(monkeypatch):
    frames = shoot(leaves(), 5)
    refined = plan(frames)
    monkeypatch.setattr(refine, "REFINED_QUADS", 0)
    plain = plan(frames)
    assert plain.frames != refined.frames
    np.testing.assert_allclose([each.shift_px for each in plain.frames], shakes(5), atol=0.05)
    truth = shrink(look(leaves()), 2)
    assert psnr(merge(plain), truth) == pytest.approx(psnr(merge(refined), truth), abs=0.15)


@pytest.mark.parametrize(("width", "height"), [(2000, 64), (64, 2000), (4000, 32), (32, 32)])
def test_frames_of_any_shape_are_aligned(width, height):
    scene = np.tile(np.concatenate([shrink(look(leaves(seed, 0.5)), 1) for seed in range(2)])[..., 1], (8, 26))
    frames = []
    for number in range(3):  # two pixels apart, so that the planes are alike
        mosaic = BLACK + 10000 * scene[2 * number :, 2 * number :][:height, :width]
        mosaic += np.random.default_rng(number).normal(0, 20, mosaic.shape)
        counts = np.stack([mosaic[site // 2 :: 2, site % 2 :: 2] for site in range(4)]).astype(np.uint16)
        frames.append(replace(shoot(leaves(), 1)[0], counts=counts, view=Box(0, 0, width, height)))
    planned = plan(frames, reference=None)
    shifts = np.array([each.shift_px for each in planned.frames])
    np.testing.assert_allclose(shifts - shifts[0], [(0, 0), (-2, -2), (-4, -4)], atol=0.1)
