import pytest
from bursts import leaves, look, plan, sense, shakes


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
