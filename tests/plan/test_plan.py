"""Motion, noise, exposure, defects and the choice of frames."""

from dataclasses import replace

import numpy as np
import pytest
from bursts import BLACK, DAY, FINE, NIGHT, SIZE, WHITE, leaves, look, plan, sense, shakes, shoot

from burstzoom.core.geometry import Box


@pytest.mark.parametrize(("shift", "roll_deg"), [((0.3, -0.7), 0), ((-5.4, 2.1), 0.6), ((19.2, -14.6), -5.5)])
def test_a_known_motion_is_recovered(shift, roll_deg):
    found = plan([sense(look(leaves()), 0), sense(look(leaves(), shift, roll_deg), 1)]).frames[1]
    assert found.shift_px == pytest.approx(shift, abs=0.05)
    assert found.roll_deg == pytest.approx(roll_deg, abs=0.04)


def test_a_still_scene_is_trusted_and_needs_no_local_motion():
    planned = plan(shoot(leaves()))
    assert max(frame.local_motion for frame in planned.frames) < 0.05
    assert min(layer.trust[2:-2, 2:-2].mean() for layer in planned.stack.layers) > 0.97 * 255


@pytest.mark.parametrize("floored", [False, True])
@pytest.mark.parametrize("noise", [DAY, NIGHT])
def test_noise_is_measured(noise, floored):
    planned = plan(shoot(0.5 * leaves(blur=1), 4, noise=noise, floored=floored))
    assert planned.noise.typical == pytest.approx(0.05 * noise[0] + noise[1], rel=0.35)  # no part is plain
    assert planned.stack.floored == floored or noise == DAY  # by day hardly a sample comes near black


def test_a_noise_profile_is_believed_only_if_the_pixels_bear_it_out():
    frames = shoot(leaves(blur=1), 3)
    assert plan([replace(frame, noise_profile=DAY) for frame in frames]).noise == DAY
    assert plan([replace(frame, noise_profile=NIGHT) for frame in frames]).noise.shot < 2 * DAY[0]


def test_the_sharpest_frame_is_the_reference_and_the_best_are_kept():
    blurs = [1.5, 1.0, 0.6, 0, 0.3]
    frames = [sense(look(leaves(blur=blur), shift), n) for n, (blur, shift) in enumerate(zip(blurs, shakes(5)))]
    assert plan(frames, reference=None, keep=3).order == [3, 2, 4]
    trusts = [layer.trust.mean() for layer in plan(frames, reference=3).stack.layers]
    assert trusts[1] < 0.3 * trusts[-1]


def test_a_sharper_frame_of_another_scene_is_left_out_and_named(notes):
    frames = shoot(leaves(blur=0.5), 5)
    frames[2] = sense(look(leaves(1)), 2)
    assert [each.used for each in plan(frames, reference=None, progress=notes).frames] == [1, 1, 0, 1, 1]
    assert "2.dng" in notes.text


def test_a_bracket_is_measured_from_its_pixels_and_keeps_its_highlights():
    gains, stated = [2, 1, 4.2, 2, 1, 3.8], [2, 1, 4, 7, 1, 4]
    frames = [
        sense(look(0.5 * leaves(), shift), number, gain=gain, exposure=exposure)
        for number, (gain, exposure, shift) in enumerate(zip(gains, stated, shakes(6)))
    ]
    planned = plan(frames, reference=None)
    assert [each.gain for each in planned.frames] == pytest.approx(gains, rel=0.01)
    assert planned.display_gain == pytest.approx(2, rel=0.01)
    for reference in (1, 4):
        assert [each.gain for each in plan(frames, reference=reference).frames] == pytest.approx(gains, rel=0.01)
    assert plan(frames, reference=2).clip_level == pytest.approx(4.2, rel=0.02)


@pytest.mark.parametrize("reach", [0, 3])
def test_hot_and_dead_pixels_are_repaired_and_stars_are_not(reach):
    y, x = np.mgrid[:1024, :1024] / FINE
    stars = sum(np.exp(-((x - at) ** 2 + (y - 120.5) ** 2) / (2 * 0.5**2)) for at in (90.5, 111.5, 140.2, 160.9))
    frames = shoot((0.05 + stars[..., None] * np.array([0.4, 0.8, 0.5])).astype(np.float32), 5, reach)
    defects = {(0, 5, 60): WHITE, (1, 20, 9): BLACK + 4000, (3, 50, 33): BLACK}
    for frame in frames:
        for where, count in defects.items():
            frame.counts[where] = count
    source = plan(frames).stack.layers[0].source
    assert set(map(tuple, source.repairs.where.T.tolist())) == set(defects)
    assert [float(source.values(slice(None))[where]) for where in defects] == pytest.approx([0.05] * 3, abs=0.01)


def test_a_crop_follows_the_scene_from_the_first_frame_to_the_reference():
    frames = [sense(look(leaves(blur=1)), 0), sense(look(leaves(), (11, -7)), 1)]
    assert plan(frames, reference=None, crop=Box(40, 50, 33, 21)).region == (51, 43, 33, 21)


@pytest.mark.parametrize("level", [0, 0.2, 2])
def test_featureless_frames_get_finite_flows_and_are_kept(level):
    blank = np.full((FINE * SIZE[0], FINE * SIZE[1], 3), level, np.float32)
    planned = plan([sense(blank, number) for number in range(3)], reference=None)
    assert len(planned.order) == 3
    assert all(np.isfinite(layer.flow).all() for layer in planned.stack.layers)


def test_a_followed_subject_keeps_its_crop_and_its_frames():
    y, x = (np.mgrid[:1024, :1024] - 512) / FINE
    bird = np.dstack([leaves(1), np.hypot(x, y) < 22]).astype(np.float32)
    frames = []
    for number, shift in enumerate(shakes(5)):
        near, far = look(bird, shift), look(2 * leaves(blur=2.5), (14 * (number - 2), 0))
        frames.append(sense(far * (1 - near[..., 3:]) + near[..., :3] * near[..., 3:] * 0.4, number))
    frames[0].counts[:] = (frames[0].counts + np.roll(frames[0].counts, 1, 2)) // 2  # so that another is the reference
    planned = plan(frames, reference=None, crop=Box(60, 44, 40, 40))
    assert planned.order[0] != 0
    assert planned.region[:2] == pytest.approx(np.array([60, 44]) + shakes(5)[planned.order[0]], abs=3)
    assert sum(layer.trust[15:17, 19:21].mean() > 200 for layer in planned.stack.layers) >= 4
