import numpy as np
import pytest
from bursts import FINE, SIZE, leaves, look, plan, sense, shoot


@pytest.mark.parametrize(("shift", "roll_deg"), [((0.3, -0.7), 0), ((-5.4, 2.1), 0.6), ((19.2, -14.6), -5.5)])
def test_a_known_motion_is_recovered(shift, roll_deg):
    found = plan([sense(look(leaves()), 0), sense(look(leaves(), shift, roll_deg), 1)]).frames[1]
    assert found.shift_px == pytest.approx(shift, abs=0.05)
    assert found.roll_deg == pytest.approx(roll_deg, abs=0.04)


def test_a_still_scene_is_trusted_and_needs_no_local_motion():
    planned = plan(shoot(leaves()))
    assert max(frame.local_motion for frame in planned.frames) < 0.05
    assert min(layer.trust[2:-2, 2:-2].mean() for layer in planned.stack.layers) > 0.97 * 255


@pytest.mark.parametrize("level", [0, 0.2, 2])
def test_featureless_frames_get_finite_flows_and_are_kept(level):
    blank = np.full((FINE * SIZE[0], FINE * SIZE[1], 3), level, np.float32)
    planned = plan([sense(blank, number) for number in range(3)], reference=None)
    assert len(planned.order) == 3
    assert all(np.isfinite(layer.flow).all() for layer in planned.stack.layers)
