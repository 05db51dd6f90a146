from dataclasses import replace

import numpy as np
import pytest
import torch
from bursts import random
from torch.nn import functional as F

from burstzoom.core.frame import BAYER, FULL_COLOUR
from burstzoom.imaging.formation import MOST_FRAMES, accumulate, aperture, linearise, locate, spread
from burstzoom.imaging.least_squares import solve_linear
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.warp import lattice


def patch_of(values, flow, trust=None):
    one = torch.ones(1, 1, 1, 1)
    trust = torch.ones_like(flow[:, :, :1]) if trust is None else trust
    group = Group(values, torch.from_numpy(BAYER), flow, trust, torch.full((1, values.shape[1], 1, 1, 1), 9.0))
    return Patch([group], tuple(flow.shape[-2:]), one.repeat(1, 3, 1, 1), 0 * one, 0 * one, 9 * one, 0 * one)


def test_spread_is_the_adjoint_of_the_aperture():
    image, cells = random(10, 14, dtype=torch.float64), random(10, 14, seed=1, dtype=torch.float64)
    cells[-1], cells[:, -1] = 0, 0  # the last cells reach past the image
    torch.testing.assert_close((aperture(image)[1:-1, 1:-1] * cells).sum(), (image * spread(cells)).sum())


def test_sums_agree_with_a_loop_over_samples():
    values, trust = random(1, 3, 4, 7, 8), random(1, 3, 1, 5, 6, seed=1)
    flow = 3 * random(1, 3, 2, 5, 6, seed=2) - 1
    expected = np.zeros((4, 3, 20, 24))
    for frame, row, column, site in np.ndindex(3, 5, 6, 4):
        moved = flow[0, frame, :, row, column].numpy()
        quad = np.round(moved + np.array([column, row])).astype(int)
        centre_px = 2 * (quad - moved) + (site % 2 + 0.5, site // 2 + 0.5)
        cell = np.round(2 * centre_px - 1).astype(int)
        if (quad >= 0).all() and (quad < (8, 7)).all() and (cell >= 0).all() and (cell < (24, 20)).all():
            terms = [1, values[0, frame, site, quad[1], quad[0]], *(2 * centre_px - 1 - cell)]
            expected[:, BAYER[site, 0, 0], cell[1], cell[0]] += float(trust[0, frame, 0, row, column]) * np.array(terms)
    sums = accumulate(patch_of(values, flow, trust))
    np.testing.assert_allclose(torch.cat([sums.weight, sums.value, sums.offset_x, sums.offset_y]), expected, atol=1e-5)


@pytest.mark.parametrize("colours", [BAYER, FULL_COLOUR])
def test_summing_by_quad_agrees_with_summing_by_sample(colours):
    patch = patch_of(random(1, 3, len(colours), 7, 8), 3 * random(1, 3, 2, 5, 6, seed=2) - 1, random(1, 3, 1, 5, 6))
    by_quad = replace(patch.groups[0], colours=torch.from_numpy(colours))
    by_sample = replace(by_quad, colours=by_quad.colours.expand_as(by_quad.values))
    torch.testing.assert_close(*(vars(accumulate(replace(patch, groups=[each]))) for each in (by_quad, by_sample)))


def test_texture_on_a_coloured_surface_scales_with_each_colour():
    shading = 0.6 + 0.4 * torch.sin(1.4 * torch.arange(32.0)).expand(32, 32)
    colour = torch.tensor([0.8, 0.2, 0.2, 0.1]).view(4, 1, 1)
    values = (F.pixel_unshuffle(shading[None], 2) * colour)[None, None]
    red, green, _ = solve_linear(accumulate(patch_of(values, torch.zeros(1, 1, 2, 16, 16)))).image[0, :, 8:-8, 8:-8]
    assert red.std() > 0.1
    assert red.std() / green.std() == pytest.approx(4, rel=0.25)


@pytest.mark.parametrize("frames", [1, 5, 4 * MOST_FRAMES])
def test_a_flat_colour_stays_flat(frames):
    values = torch.tensor([0.2, 0.5, 0.5, 0.1]).view(1, 1, 4, 1, 1).repeat(1, frames, 1, 8, 10)
    flow = (random(1, frames, 2, 1, 1) - 0.5).repeat(1, 1, 1, 8, 10)
    flow[:, 0] = 0
    image = solve_linear(accumulate(patch_of(values, flow))).image
    torch.testing.assert_close(image, torch.tensor([0.2, 0.5, 0.1]).view(1, 3, 1, 1).expand_as(image))


@pytest.mark.parametrize("by_sample", [False, True])
def test_the_samples_of_a_rolled_frame_land_where_they_were_taken(by_sample):
    """Each sample's value is its own x in the reference, so the sums of values and of places must agree."""
    roll = torch.tensor(0.13)
    turn = torch.tensor([[roll.cos(), -roll.sin()], [roll.sin(), roll.cos()]])
    quads = lattice(16, 16, roll.device) - 7.5
    flow = torch.einsum("ab,bhw->ahw", turn, quads) - quads
    sites = quads + torch.tensor([(-1, -1), (1, -1), (-1, 1), (1, 1)])[..., None, None] / 4
    patch = patch_of(torch.einsum("b,pbhw->phw", turn[:, 0], sites)[None, None], flow[None, None])
    group = replace(patch.groups[0], roll=roll.view(1, 1, 1, 1, 1))
    group = replace(group, colours=group.colours.expand_as(group.values)) if by_sample else group
    sums = accumulate(replace(patch, groups=[group]))
    places = (sums.weight * (torch.arange(64) - 31) + sums.offset_x) / 4
    torch.testing.assert_close(places, sums.value, atol=0.01, rtol=0)


@pytest.mark.parametrize("has_lateral_colour", [False, True])
def test_the_residuals_of_the_samples_add_up_to_those_of_the_sums(has_lateral_colour):
    trust = F.pad(random(1, 3, 1, 5, 6, seed=1), (3,) * 4)  # nothing lands on the rim, which the sums drop
    patch = patch_of(random(1, 3, 4, 11, 12), random(1, 3, 2, 11, 12, seed=2) - 0.5, trust)
    patch = replace(patch, lateral=2 * random(1, 2, 2, 11, 12, seed=3) - 1 if has_lateral_colour else None)
    image, samples = random(1, 3, 44, 48, seed=4), locate(patch.groups[0], patch.clip)
    red, green, other_green, blue = (linearise(image, samples, patch.lateral)[0] * samples.weights).sum((0, 1, 3, 4))
    expected = accumulate(patch).misfit(image).sum((0, 2, 3))
    torch.testing.assert_close(torch.stack([red, green + other_green, blue]), expected, atol=1e-3, rtol=0)
