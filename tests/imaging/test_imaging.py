from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from burstzoom.core.frame import BAYER, FULL_COLOUR
from burstzoom.imaging.filters import blur, dilate, enlarge, pool, repeat, roughness
from burstzoom.imaging.formation import MOST_FRAMES, accumulate, aperture, spread
from burstzoom.imaging.least_squares import solve_linear
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Axis, Grid, resample
from burstzoom.imaging.warp import enlarge_flow, lattice
from burstzoom.methods.base import relu_, unfold_blocks
from burstzoom.methods.burstm.neural_warp import FourierWarp


def random(*shape, seed=0, dtype=torch.float32):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def patch_of(values, flow, trust=None):
    one = torch.ones(1, 1, 1, 1)
    trust = torch.ones_like(flow[:, :, :1]) if trust is None else trust
    group = Group(values, torch.from_numpy(BAYER), flow, trust, torch.full((1, values.shape[1], 1, 1, 1), 9.0))
    return Patch([group], tuple(flow.shape[-2:]), one.repeat(1, 3, 1, 1), 0 * one, 0 * one, 9 * one, 0 * one)


def test_filters_agree_with_torchs_own():
    image = random(1, 3, 12, 20)
    padded, taps = F.pad(image, (1,) * 4, "replicate"), torch.tensor([0.25, 0.5, 0.25])
    torch.testing.assert_close(blur(image), F.conv2d(padded, taps.outer(taps).expand(3, 1, 3, 3), groups=3))
    torch.testing.assert_close(pool(image, 4), F.avg_pool2d(image, 4))
    for factor in (2, 4):
        torch.testing.assert_close(enlarge(image, factor), F.interpolate(image, scale_factor=factor, mode="bilinear"))
    torch.testing.assert_close(repeat(image, 2, (24, 40)), F.interpolate(image, scale_factor=2))
    torch.testing.assert_close(dilate(image), F.max_pool2d(padded, 3, 1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("training", [False, True])
def test_layers_that_move_bits_agree_with_torchs_own(dtype, training):
    features = (random(2, 64, 3, 5) - 0.5).to(dtype, memory_format=torch.channels_last).requires_grad_(training)
    assert torch.equal(relu_(features.clone()), features.relu())
    for side in (2, 4, 8):
        assert torch.equal(unfold_blocks(features, side), F.pixel_shuffle(features, side).float())


def test_roughness_is_the_gradient_of_the_squared_differences():
    image = random(7, 9, dtype=torch.float64).requires_grad_()
    energy = (image.diff(dim=0).square().sum() + image.diff(dim=1).square().sum()) / 2
    torch.testing.assert_close(4 * roughness(image), torch.autograd.grad(energy, image)[0])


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


def test_bounded_waves_stay_smooth_however_strong_the_features():
    torch.manual_seed(0)
    warp, features, at = FourierWarp(8, 2), 1e4 * random(1, 8, 4, 4), lattice(4, 4, "cpu")[None] + 0.2
    waves = warp(features, at, 0.5)
    assert (warp(features, at + 0.001, 0.5) - waves).abs().max() < 0.03 * waves.abs().max()


@pytest.mark.parametrize("frames", [1, 5, 4 * MOST_FRAMES])
def test_a_flat_colour_stays_flat(frames):
    values = torch.tensor([0.2, 0.5, 0.5, 0.1]).view(1, 1, 4, 1, 1).repeat(1, frames, 1, 8, 10)
    flow = (random(1, frames, 2, 1, 1) - 0.5).repeat(1, 1, 1, 8, 10)
    flow[:, 0] = 0
    image = solve_linear(accumulate(patch_of(values, flow))).image
    torch.testing.assert_close(image, torch.tensor([0.2, 0.5, 0.1]).view(1, 3, 1, 1).expand_as(image))


@pytest.mark.parametrize("scale", [1, 1.37, 2, 2.7, 4, 16])
def test_resampling_gives_the_area_means_of_a_smooth_scene(scale):
    def means(grid):
        edges = [axis.start + axis.step * torch.arange(axis.length + 1, dtype=torch.float64) for axis in grid]
        along_x, along_y = (torch.sin(0.9 * each).diff() / axis.step for each, axis in zip(edges, grid))
        return along_y.outer(along_x)

    grid = Grid(Axis(3.2, 1 / scale, round(9 * scale)), Axis(2, 1 / scale, round(7 * scale)))
    torch.testing.assert_close(resample(means(Grid.covering(12, 16, 2)), 2, grid), means(grid), atol=4e-3, rtol=0)


def test_a_flow_is_not_interpolated_across_a_break():
    flow = torch.zeros(2, 4, 6)
    flow[0, :, 3:] = 8
    assert enlarge_flow(flow, 4).unique().tolist() == [0, 8]
    torch.testing.assert_close(enlarge_flow(flow / 100, 4), enlarge(flow / 100, 4))
