import numpy as np
import pytest
from bursts import FINE, leaves, look, plan, sense, shakes, shoot

from burstzoom.core.geometry import Box


def test_the_sharpest_frame_is_the_reference_and_the_best_are_kept():
    blurs = [1.5, 1.0, 0.6, 0, 0.3]
    frames = [sense(look(leaves(blur=blur), shift), n) for n, (blur, shift) in enumerate(zip(blurs, shakes(5)))]
    assert plan(frames, reference=None, keep=3).order == [3, 2, 4]
    trusts = [layer.trust.float().mean() for layer in plan(frames, reference=3).stack.layers]
    assert trusts[1] < 0.3 * trusts[-1]


def test_a_sharper_frame_of_another_scene_is_left_out_and_named(notes):
    frames = shoot(leaves(blur=0.5), 5)
    frames[2] = sense(look(leaves(1)), 2)
    assert [each.used for each in plan(frames, reference=None, progress=notes).frames] == [1, 1, 0, 1, 1]
    assert "2.dng" in notes.text


def test_a_crop_follows_the_scene_from_the_first_frame_to_the_reference():
    frames = [sense(look(leaves(blur=1)), 0), sense(look(leaves(), (11, -7)), 1)]
    assert plan(frames, reference=None, crop=Box(40, 50, 33, 21)).region == (51, 43, 33, 21)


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
    assert sum(layer.trust[15:17, 19:21].float().mean() > 200 for layer in planned.stack.layers) >= 4


def test_a_crop_follows_a_subject_that_crosses_the_view_and_gets_all_its_frames():
    y, x = (np.mgrid[:1024, :1024] - 512) / FINE
    bird, frames = np.dstack([leaves(1), np.hypot(x, y) < 24]).astype(np.float32), []
    for number, shift in enumerate(shakes(5)):
        near, far = look(bird, (26.3 * (number - 2), 1.7 * number)), look(leaves(blur=1.5), shift)
        frames.append(sense(far * (1 - near[..., 3:]) + near[..., :3] * near[..., 3:], number))
    frames[0].counts[:] = (frames[0].counts + np.roll(frames[0].counts, 1, 2)) // 2  # so that another is the reference
    planned = plan(frames, reference=None, crop=Box(2, 40, 50, 50))
    chosen, (x, y), area = planned.order[0], planned.region[:2], planned.stack.area
    assert chosen != 0
    assert (x, y) == pytest.approx((2 + 26.3 * chosen, 40 + 1.7 * chosen), abs=2)
    middle = (y + 25) // 4 - area.y // 2, (x + 25) // 4 - area.x // 2
    assert sum(layer.trust[middle] > 200 for layer in planned.stack.layers) >= 4
