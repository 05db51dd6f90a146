import numpy as np
import pytest
import torch
from torch.nn import functional as F

from burstzoom.frame import BAYER
from burstzoom.imaging.filters import blur, dilate, enlarge, pool, repeat, roughness
from burstzoom.imaging.formation import MOST_FRAMES, accumulate, aperture, spread
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Axis, Grid, resample
from burstzoom.imaging.warp import enlarge_flow
from burstzoom.methods.base import unfold_blocks
from burstzoom.methods.linear import solve_linear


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
    torch.testing.assert_close(enlarge(image, 4), F.interpolate(image, scale_factor=4, mode="bilinear"))
    torch.testing.assert_close(repeat(image, 2, (24, 40)), F.interpolate(image, scale_factor=2))
    torch.testing.assert_close(dilate(image), F.max_pool2d(padded, 3, 1))
    features = random(2, 48, 3, 5).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(unfold_blocks(features, 4), F.pixel_shuffle(features, 4))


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
