import colorsys

import numpy as np
import pytest
import torch

from burstzoom.render.tone import Shoulder, tone

BRACKET = Shoulder.reaching(16, 1.6)


def roots(colour, levels, **options):
    return tone(torch.tensor(np.outer(colour, levels)).float(), BRACKET, **options).numpy()


@pytest.mark.parametrize("colour", [(0.25, 0.5, 1), (1, 0.25, 0.03)], ids=["sky", "red glass"])
def test_the_shoulder_keeps_hues(colour):
    hues = [360 * colorsys.rgb_to_hsv(*each)[0] for each in roots(colour, np.geomspace(0.05, 16, 30)).T]
    assert np.ptp(hues) < 6  # a curve on each channel turns them by 15° and more


@pytest.mark.parametrize("colour", [(-0.12, -0.07, 1), (1, -0.05, 0.02)], ids=["blue lamp", "red lamp"])
def test_colours_beyond_the_gamut_keep_their_shading_at_any_brightness(colour):
    shown = roots(colour, np.geomspace(0.01, 40, 25))
    assert shown.min() >= 0 and (shown.argmax(0) == np.argmax(colour)).all()
    assert (np.diff(np.log([0.21, 0.72, 0.07] @ shown**2)) > 0.03).all()
    assert (np.sort(shown, 0)[1] > 0.1 * shown.max(0)).all()


@pytest.mark.parametrize("stops", [1, 3, 6])
def test_shadows_are_lifted_in_their_own_colour_and_highlights_held(stops):
    levels = np.geomspace(2e-5, 20, 200)
    plain, lifted = (roots((1, 0.5, 0.2), levels, shadows_stops=each) for each in (0, stops))
    np.testing.assert_allclose((lifted[:, 0] / plain[:, 0]) ** 2, 2**stops, rtol=1e-3)
    np.testing.assert_allclose(lifted[:, levels > 0.8], plain[:, levels > 0.8], atol=0.01)
    assert (np.diff(lifted) > 0).all()
