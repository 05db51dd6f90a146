"""The shipped weights, through the whole pipeline."""

import numpy as np
import pytest
from bursts import (
    BALANCE,
    DAY,
    FINE,
    HEIGHT,
    NIGHT,
    SIZE,
    WIDTH,
    disc_burst,
    flat,
    leaves,
    look,
    merge,
    plan,
    psnr,
    sense,
    shakes,
    shoot,
    shown,
    shrink,
)

from burstzoom.core.frame import FULL_COLOUR, MONOCHROME
from burstzoom.core.settings import METHODS
from burstzoom.data.synthetic import X_TRANS


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "noise"), [(1, DAY), (2, DAY), (4, DAY), (2, NIGHT)])
def test_a_burst_beats_one_frame(method, scale, noise):
    frames, truth = shoot(leaves(), noise=noise), shrink(look(leaves()), scale)
    assert psnr(merge(frames, scale, method), truth) > psnr(merge(frames[:1], scale, method), truth) + 2.5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("colours", [X_TRANS, FULL_COLOUR, MONOCHROME])
def test_every_kind_of_sensor_gains(method, colours):
    grey = colours is MONOCHROME
    world = leaves()[..., [1, 1, 1]] if grey else leaves()
    frames, truth = shoot(world, colours=colours, balance=(1, 1, 1) if grey else BALANCE), shrink(look(world), 2)
    assert psnr(merge(frames, 2, method), truth) > psnr(merge(frames[:1], 2, method), truth) + 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [1, 2, 2.7])
def test_a_spot_keeps_its_place(method, scale):
    y, x = (np.mgrid[:1024, :1024] + 0.5 - 512) / FINE
    spot = 0.5 * np.exp(-((x - 10.3) ** 2 + (y + 20.6) ** 2) / 18)
    image = merge(shoot((0.02 + spot[..., None] / BALANCE).astype(np.float32), 1, noise=(0, 0)), scale, method)
    weights = (image[..., 1] - 0.05).clip(0)
    centre = [((np.indices(weights.shape)[axis] + 0.5) * weights).sum() / weights.sum() for axis in (0, 1)]
    assert np.array(centre) / weights.shape * SIZE == pytest.approx([HEIGHT / 2 - 20.6, WIDTH / 2 + 10.3], abs=0.05)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("level", "count"), [(0.18, 8), (0.02, 8), (0.18, 1)])
def test_flat_areas_have_no_grid(method, level, count):
    image = shown(merge(shoot(flat(level), count), 2, method))[16:-16, 16:-16]
    pattern = image.reshape(len(image) // 8, 8, -1, 8, 3).mean((0, 2))
    assert np.abs(pattern - pattern.mean((0, 1))).max() < 0.25 / 255


@pytest.mark.parametrize(("floored", "cast"), [(False, 0.0005), (True, 0.003)])  # what is cut off is partly lost
def test_black_stays_neutral_when_lifted(floored, cast):
    lifted = 16 * merge(shoot(flat(0.0005), floored=floored)).mean((0, 1)) * BALANCE
    assert np.ptp(lifted) < cast


def test_blown_areas_reach_white_in_every_colour_despite_flicker():
    gains = (1, 1.06, 0.95, 1.03)
    frames = [sense(look(6 * leaves(blur=4), shift), n, gain=gains[n]) for n, shift in enumerate(shakes(4))]
    blown = shrink(look(6 * leaves(blur=4)), 2) > 1.2
    assert np.quantile(merge(frames)[blown], 0.02) > 0.98


def still(count=8, seed=0, scale=2, **options):
    return shoot(leaves(seed), count, **options), shrink(look(leaves(seed)), scale)


SCENES = {
    "day": still,
    "night": lambda: still(seed=1, noise=NIGHT),
    "one frame": lambda: still(1, seed=2),
    "x4": lambda: still(seed=1, scale=4),
    "x-trans": lambda: still(5, colours=X_TRANS),
    "moving": lambda: disc_burst(leaves(1), leaves(), 36, 6),
}
PINNED_DB = {  # lkr, burstm
    "day": (32.56, 33.25),
    "night": (32.03, 32.09),
    "one frame": (35.16, 35.45),
    "x4": (35.69, 36.21),
    "x-trans": (31.13, 31.79),
    "moving": (31.02, 31.46),
}


@pytest.mark.parametrize("scene", SCENES)
def test_the_shipped_weights_score_what_they_did(scene):
    """A gain fails too, so that the pins follow the weights."""
    frames, truth = SCENES[scene]()
    planned = plan(frames)
    scores = [psnr(merge(planned, len(truth) // HEIGHT, method), truth) for method in METHODS]
    assert scores == pytest.approx(PINNED_DB[scene], abs=0.15)
