from dataclasses import replace

import numpy as np
import pytest
from bursts import DAY, NIGHT, leaves, look, plan, shakes, shoot, shrink
from PIL import Image
from shots import load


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


@pytest.mark.parametrize(("quality", "levels"), [(88, 1.5), (90, 0.3), (70, 2)])
def test_the_errors_of_jpeg_are_not_taken_for_movement(tmp_path, quality, levels):
    page = np.where(leaves()[..., 1:2] > 0.3, 0.03, 0.7).repeat(3, 2).astype(np.float32)
    page[:520] = 0.7
    for number, shift in enumerate(shakes(3)):
        shown = 255 * shrink(look(page, shift), 1) ** (1 / 2.2)
        shown += np.random.default_rng(number).normal(0, levels, shown.shape)
        Image.fromarray(shown.round().astype(np.uint8)).save(tmp_path / f"{number}.jpg", quality=quality)
    planned = plan([load(path) for path in sorted(tmp_path.iterdir())])
    assert min(layer.trust[2:-2, 2:-2].float().mean() for layer in planned.stack.layers) > 0.85 * 255
