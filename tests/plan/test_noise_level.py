from dataclasses import replace

import pytest
from bursts import DAY, NIGHT, leaves, plan, shoot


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
