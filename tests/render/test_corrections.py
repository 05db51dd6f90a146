import numpy as np
import pytest
import torch
from shots import SIZE, lens_opcodes, load
from simulate import write_raw

from burstzoom.core import exif
from burstzoom.core.geometry import Box
from burstzoom.core.tags import shorts
from burstzoom.files.opcodes import encode_lens, parse_opcodes, read_lens
from burstzoom.files.orientation import Orientation
from burstzoom.files.read import dng
from burstzoom.render.corrections import distort, gain_grid


@pytest.fixture
def frame_with(tmp_path):
    return lambda tags: load(write_raw(tmp_path / "a.dng", np.full(SIZE, 1000), tags))


@pytest.mark.parametrize("code", range(1, 9))
def test_a_warp_follows_the_specification_in_any_orientation(frame_with, code):
    warp = frame_with({dng.OPCODES_3: lens_opcodes(), exif.ORIENTATION: shorts(code)}).camera.lens.warp
    radius = np.hypot(0.55 * SIZE[1], 0.55 * SIZE[0])
    y, x = (np.indices(SIZE) + 0.5 - np.array([0.55 * SIZE[0], 0.45 * SIZE[1]])[:, None, None]) / radius
    r2 = x * x + y * y
    radial = -0.06 * r2 + 0.01 * r2**2
    dx = radial * x + 0.004 * 2 * x * y - 0.003 * (r2 + 2 * x * x)
    dy = radial * y - 0.003 * 2 * x * y + 0.004 * (r2 + 2 * y * y)
    orientation = Orientation.from_exif(code)
    expected = orientation.vectors(np.dstack([orientation.array(dx), orientation.array(dy)])) * radius
    ys, xs = (torch.arange(length) + 0.5 for length in orientation.size(SIZE))
    moved = distort(warp, xs, ys)[0] - torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)
    np.testing.assert_allclose(moved, expected, atol=1e-4)


def test_corrections_carried_into_a_crop_mean_the_same(frame_with):
    lens, crop = frame_with({dng.OPCODES_3: lens_opcodes()}).camera.lens, Box(24, 16, 48, 32)
    opcodes = list(parse_opcodes(encode_lens(lens, crop)))
    carried = read_lens(opcodes, (32, 48), Box(0, 0, 48, 32), None, Orientation())
    xs, ys = torch.arange(48.0), torch.arange(32.0)
    torch.testing.assert_close(
        distort(carried.warp, xs, ys) + torch.tensor([24, 16]), distort(lens.warp, xs + 24, ys + 16)
    )
    whole, part = gain_grid(lens, SIZE), gain_grid(carried, (32, 48))
    np.testing.assert_allclose(part[:, ::2, ::2], whole[:, 32:97, 32:97])
    assert whole[1, 0, -1] == pytest.approx(1.7)
    assert encode_lens(lens, Box(0, 0, 20, 20)) is None
