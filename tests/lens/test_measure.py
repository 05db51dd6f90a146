"""What the shipped estimator and the alignment of colours find in a burst."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from bursts import BALANCE, FINE, HEIGHT, NIGHT, WIDTH, leaves, plan, sense, shakes, shoot
from lenses import contrast, deblur_of, fringed_burst, through_lens

from burstzoom.core.camera import Camera, Lens, Radial
from burstzoom.core.frame import BAYER, FULL_COLOUR
from burstzoom.core.geometry import Box
from burstzoom.data.synthetic import X_TRANS
from burstzoom.lens.blur import MIDDLE, NUMBERS
from burstzoom.lens.field import fit_field


def found(frames, **options):
    return deblur_of(plan(frames, **options)).lens.describe()


@pytest.mark.parametrize(
    ("limit", "options"), [(1.6, {}), (0.9, {}), (1.2, {"noise": NIGHT}), (1.2, {"colours": X_TRANS})]
)
def test_the_blur_of_a_lens_is_read(limit, options):
    lens = found(shoot(through_lens(leaves(), limit), 3, **options))
    own = 1 - found(shoot(leaves(), 3))["centre"]["contrast"]["green"]  # the scene is not quite sharp itself
    assert lens["centre"]["contrast"]["green"] == pytest.approx(contrast(0.3, limit) * (1 - own), abs=0.1)


@pytest.mark.parametrize("scene", ["sky", "fog", "defocused"])
def test_too_little_evidence_finds_no_blur(scene):
    world = {"sky": 0 * leaves(), "fog": 0.02 * leaves(blur=1), "defocused": leaves(blur=6)}[scene] + 0.2
    lens = found(shoot(world, 3))
    assert lens["centre"]["contrast"]["green"] > 0.95 and lens["lateral_colour_px"] == {"red": 0, "blue": 0}


def test_a_crop_finds_the_lens_that_the_whole_does():
    frames = shoot(through_lens(leaves()), 3)
    assert found(frames, crop=Box(4, 6, 20, 24)) == found(frames)


def test_the_field_follows_confident_readings_and_not_a_defocused_corner():
    points = torch.cartesian_prod(torch.linspace(-0.75, 0.75, 8), torch.linspace(-0.55, 0.55, 6)).T.double()
    blur = (0.3 + 0.2 * points.square().sum(0)).numpy()[None, :, None].repeat(NUMBERS, 2)
    confidence = np.ones((1, 48, 1))
    blur[:, :6], confidence[:, :6] = 1, 0.005
    field = fit_field(blur, confidence, points, 1)
    at_centre, in_corner = field.at(torch.tensor([[0, 0.8], [0, 0.6]]))[MIDDLE]
    assert 0.28 < at_centre < 0.36 and 0.42 < in_corner < 0.52


@pytest.mark.parametrize(("red_px", "colours"), [(1, BAYER), (3, BAYER), (-2, X_TRANS), (1, FULL_COLOUR)])
def test_lateral_colour_is_measured(red_px, colours):
    lateral = found(fringed_burst(red_px, 3, colours=colours))["lateral_colour_px"]
    assert lateral == pytest.approx({"red": red_px, "blue": -red_px / 2}, abs=0.12 + 0.05 * abs(red_px))


def test_a_lens_without_lateral_colour_gets_none():
    assert deblur_of(plan(shoot(through_lens(leaves()), 3))).lens.lateral is None


def test_a_files_own_lateral_colour_stands_where_the_scene_tells_nothing():
    terms = np.array([[1.01, 0, 0, 0], [1, 0, 0, 0], [0.995, 0, 0, 0]])
    warp = Radial(np.array([WIDTH, HEIGHT]) / 2, np.hypot(WIDTH, HEIGHT) / 2, terms, np.zeros((3, 2)))
    blank = np.full((FINE * HEIGHT, FINE * WIDTH, 3), 0.3) / BALANCE
    frames = [replace(sense(blank, n), camera=Camera(lens=Lens(warp=warp))) for n, _ in enumerate(shakes(2))]
    assert found(frames)["lateral_colour_px"] == pytest.approx({"red": 1.02, "blue": -0.51}, abs=0.02)
