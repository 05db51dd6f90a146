import numpy as np
import pytest
from bursts import CPU, FINE, SIZE, leaves, look, plan, sense, shakes, shoot

from burstzoom.plan.motion import second


@pytest.mark.parametrize(("shift", "roll_deg"), [((0.3, -0.7), 0), ((-5.4, 2.1), 0.6), ((19.2, -14.6), -5.5)])
def test_a_known_motion_is_recovered(shift, roll_deg):
    found = plan([sense(look(leaves()), 0), sense(look(leaves(), shift, roll_deg), 1)]).frames[1]
    assert found.shift_px == pytest.approx(shift, abs=0.05)
    assert found.roll_deg == pytest.approx(roll_deg, abs=0.04)


def test_a_still_scene_is_trusted_and_needs_no_local_motion():
    planned = plan(shoot(leaves()))
    assert max(frame.local_motion for frame in planned.frames) < 0.05
    assert min(layer.trust[2:-2, 2:-2].float().mean() for layer in planned.stack.layers) > 0.97 * 255


@pytest.mark.parametrize("level", [0, 0.2, 2])
def test_featureless_frames_get_finite_flows_and_are_kept(level):
    blank = np.full((FINE * SIZE[0], FINE * SIZE[1], 3), level, np.float32)
    planned = plan([sense(blank, number) for number in range(3)], reference=None)
    assert len(planned.order) == 3
    assert all(layer.motion.flow(planned.stack.blocks, CPU).isfinite().all() for layer in planned.stack.layers)


def test_the_sky_between_bright_stars_drifts_with_them_and_the_land_stays(monkeypatch):
    monkeypatch.setattr(second, "PATCH", 4)  # for so small a frame
    y, x = np.mgrid[:1024, :1024, :1][:2] / FINE
    places = np.random.default_rng(0).uniform((55, 70), (200, 135), (9, 2))
    sky = (0.01 + sum(0.3 * np.exp(-((x - u) ** 2 + (y - v) ** 2) / 2) for u, v in places)).repeat(3, 2)
    ground = np.arange(FINE * SIZE[0])[:, None, None] > FINE * 84
    lights = [np.where(ground, look(0.3 * leaves()), look(sky.astype(np.float32), (n, 0))) for n in (0, 9)]
    stack = plan([sense(light, number) for number, light in enumerate([*lights, lights[0]])]).stack
    flow, still = (2 * layer.motion.flow(stack.blocks, CPU)[0, 1:-1, 1:-1].numpy() for layer in stack.layers[1:])
    assert abs(still).max() < 0.3
    assert (abs(flow[:8] - 9) < 0.3).mean() > 0.75
    assert abs(flow[12:]).max() < 0.3


def test_a_black_sky_does_not_hold_the_moon_back():
    y, x = (np.mgrid[:1024, :1024, :1][:2] - 512) / FINE
    moon = ((12 - np.hypot(x, y)).clip(0, 1) * (0.2 + 0.2 * leaves(blur=0.7))).astype(np.float32)
    planned = plan(shoot(moon, 6))
    assert np.abs([frame.shift_px for frame in planned.frames] - shakes(6)).max() < 0.08
