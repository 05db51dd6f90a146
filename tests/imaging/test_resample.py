import pytest
import torch

from burstzoom.imaging.resample import Axis, Grid, resample


@pytest.mark.parametrize("scale", [1, 1.37, 2, 2.7, 4, 16])
def test_resampling_gives_the_area_means_of_a_smooth_scene(scale):
    def means(grid):
        edges = [axis.start + axis.step * torch.arange(axis.length + 1, dtype=torch.float64) for axis in grid]
        along_x, along_y = (torch.sin(0.9 * each).diff() / axis.step for each, axis in zip(edges, grid))
        return along_y.outer(along_x)

    grid = Grid(Axis(3.2, 1 / scale, round(9 * scale)), Axis(2, 1 / scale, round(7 * scale)))
    torch.testing.assert_close(resample(means(Grid.covering(12, 16, 2)), 2, grid), means(grid), atol=4e-3, rtol=0)
