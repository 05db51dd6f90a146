import numpy as np
import pytest
from bursts import FINE, HEIGHT, NIGHT, WIDTH, flat, leaves, look, merge, plan, psnr, sense, shakes, shoot, shrink
from skimage.transform import resize, warp

from burstzoom.plan import planner, sway


def in_the_wind(count):
    """Frames that are each bent by half a pixel, and the first one's truth."""
    rng, size, lights = np.random.default_rng(0), (FINE * HEIGHT, FINE * WIDTH), []
    for shift in shakes(count):
        bends = [resize(rng.normal(0, 0.5 * FINE, (6, 8)), size, order=3) for _ in range(2)]
        at = np.mgrid[: size[0], : size[1]] + bends
        lights.append(np.dstack([warp(each, at, order=1, mode="edge") for each in look(leaves(), shift).T.mT]))
    return [sense(light, number) for number, light in enumerate(lights)], shrink(lights[0], 2)


@pytest.fixture
def without_second_look(monkeypatch):
    def merged(frames):
        with monkeypatch.context() as context:
            context.setattr(planner, "follow_sway", lambda stack: stack)
            return merge(frames)

    return merged


def test_swaying_leaves_are_followed_in_windows_of_any_size(without_second_look, monkeypatch):
    frames, truth = in_the_wind(8)
    whole = psnr(merge(frames), truth)
    assert whole > psnr(without_second_look(frames), truth) + 1
    monkeypatch.setattr(sway, "CPU_WINDOW_BLOCKS", 8)
    assert psnr(merge(frames), truth) == pytest.approx(whole, abs=0.1)


def test_a_still_scene_loses_nothing(without_second_look):
    frames, truth = shoot(leaves(), 8), shrink(look(leaves()), 2)
    assert psnr(merge(frames), truth) > psnr(without_second_look(frames), truth) - 0.05


def test_a_thin_thing_that_only_the_reference_holds_stays_in_dim_light(without_second_look):
    y, x = np.mgrid[: FINE * HEIGHT, : FINE * WIDTH, :1][:2] / FINE
    wall = look(flat(0.08))
    pole = wall * (1 + 0.95 * (abs(x - 80) < 3) * np.sign(np.sin(y * np.pi / 2)))
    frames = [sense(wall if number else pole, number, NIGHT) for number in range(8)]
    planned, truth, where = plan(frames), shrink(pole, 2), np.s_[16:-16, 150:170]
    assert psnr(merge(planned), truth, where) > psnr(without_second_look(frames), truth, where) + 1
    assert psnr(merge(planned), truth, where) > psnr(merge(frames[:1]), truth, where) - 2
