from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
import torch
from shots import SIZE, gain_maps, lens_opcodes, load
from simulate import BALANCE, FROM_SRGB, write_raw

from burstzoom.core import exif
from burstzoom.core.spaces import SPACES, SRGB
from burstzoom.core.tags import SRATIONAL, rationals, shorts
from burstzoom.files.icc import make_profile
from burstzoom.files.orientation import Orientation
from burstzoom.files.read import dng
from burstzoom.imaging.colour import srgb_decode
from burstzoom.render.finish import Finish, PictureFinish, RawFinish

CPU = torch.device("cpu")
CORNER_GAINS = np.array([[3.0, 2, 2.5], [1.5, 1, 1.5], [2, 2, 2]])
SHADING = {dng.OPCODES_2: gain_maps([CORNER_GAINS * 1.1, CORNER_GAINS, CORNER_GAINS, CORNER_GAINS * 1.2])}


@pytest.fixture
def frame_with(tmp_path):
    return lambda tags: load(write_raw(tmp_path / "a.dng", np.full(SIZE, 1000), tags))


def apply(finish, rgb):
    """Finish (h, w, 3) camera values that lie at the frame's corner. Returns values from 0 to 1."""
    ys, xs = (torch.arange(length) + 0.5 for length in rgb.shape[:2])
    return finish(torch.tensor(rgb).float().permute(2, 0, 1).contiguous(), xs, ys).numpy() / 65535


def linear(display):
    return srgb_decode(torch.tensor(display)).numpy()


def baseline(stops):
    return {dng.BASELINE_EXPOSURE: rationals([stops], SRATIONAL)}


def test_camera_values_clip_channel_by_channel():
    result = apply(Finish(), np.array([[[-0.1, 0.25, 1.3]]]))
    np.testing.assert_allclose(result[0, 0], [0, 0.25, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("tags", "exposure", "gain"), [({}, 0, 2**0.7), (baseline(1.5), 0, 2**1.5), (baseline(0.5), -2, 2**-1.5)]
)
def test_tones_up_to_a_quarter_of_white_are_linear(frame_with, tags, exposure, gain):
    colours = np.random.default_rng(0).uniform(0, 0.25, (8, 8, 3))
    finish = PictureFinish(frame_with(tags), SRGB, CPU, exposure_stops=exposure)
    np.testing.assert_allclose(linear(apply(finish, colours @ FROM_SRGB.T)), gain * colours, atol=1e-4)


@pytest.mark.parametrize("stops", [-0.5, 0, 0.7, 3])
@pytest.mark.parametrize("clip_level", [0.9, 4])
def test_a_grey_ramp_stays_grey_and_rises_until_it_is_blown_white(frame_with, stops, clip_level):
    ramp = np.linspace(0, 3 * clip_level, 301)[None, :, None]
    finish = PictureFinish(frame_with(baseline(stops)), SRGB, CPU, clip_level=clip_level)
    result = apply(finish, (ramp / BALANCE).clip(0, clip_level))[0]
    assert np.ptp(result, axis=1).max() < 1e-3
    assert (np.diff(result[:98, 1]) > 0).all()
    assert result[100:].min() > 0.999


def test_a_clipped_red_light_stays_red(frame_with):
    red, green, blue = apply(PictureFinish(frame_with({}), SRGB, CPU), np.array([[[1, 0.2, 0.05]]]))[0, 0]
    assert red == 1 and max(green, blue) < 0.5


@pytest.mark.parametrize("color", ["adobe-rgb", "prophoto", "linear"])
def test_every_space_shows_the_same_colours_through_its_profile(frame_with, color):
    frame, colours = frame_with(baseline(0)), np.random.default_rng(0).uniform(0.03, 0.25, (8, 8, 3))
    result = apply(PictureFinish(frame, SPACES[color], CPU, clip_level=1 / 0.98), colours @ FROM_SRGB.T)
    profiles = make_profile(SPACES[color]), imagecodecs.cms_profile("srgb")
    shown = imagecodecs.cms_transform(np.float32(result), *profiles, colorspace="rgb", outcolorspace="rgb", intent=1)
    np.testing.assert_allclose(linear(shown), colours, atol=5e-4)


def test_sharpening_steepens_edges_and_spares_flat_areas_and_linear_output(frame_with):
    frame = frame_with({})
    edge = np.tile(np.repeat([0.1, 0.2], 20)[:, None] / BALANCE, (20, 1, 1))
    finish = PictureFinish(frame, SRGB, CPU, sharpen=1, scale=2)
    inside = slice(finish.margin_px, -finish.margin_px)
    change = (apply(finish, edge) - apply(PictureFinish(frame, SRGB, CPU), edge)[inside, inside])[0, :, 1]
    middle = len(change) // 2
    assert change[middle - 1] < -0.01 < 0.01 < change[middle]
    assert abs(change[[0, -1]]).max() < 1e-4
    untouched = (apply(PictureFinish(frame, SPACES["linear"], CPU, sharpen=amount), edge) for amount in (0, 2))
    np.testing.assert_array_equal(*untouched)


@pytest.mark.parametrize("code", [1, 6, 3])
def test_lens_shading_evens_out_a_grey_wall(frame_with, code):
    ys, xs = ((np.arange(length) + 0.5) / length * 2 for length in SIZE)
    across = np.array([np.interp(xs, [0, 1, 2], row) for row in CORNER_GAINS])
    falloff = np.array([np.interp(ys, [0, 1, 2], column) for column in across.T]).T
    wall = Orientation.from_exif(code).array(0.2 / falloff)[..., None] / BALANCE / [1.1, 1, 1.2]
    frame = frame_with(SHADING | baseline(0) | {exif.ORIENTATION: shorts(code)})
    frame = replace(frame, view=frame.view._replace(x=0, y=0))
    np.testing.assert_allclose(linear(apply(PictureFinish(frame, SRGB, CPU), wall)), 0.2, rtol=2e-3)


def test_shading_leaves_headroom_in_the_corners_and_blown_areas_white(frame_with):
    frame = frame_with(SHADING)
    for finish in (PictureFinish(frame, SRGB, CPU), RawFinish(frame, 1, CPU)):
        dim, bright = (apply(finish, np.full((*SIZE, 3), level) / BALANCE)[0, 0, 1] for level in (0.5, 0.7))
        assert dim < bright < 0.99
    assert apply(PictureFinish(frame, SRGB, CPU), np.ones((*SIZE, 3))).min() > 0.999
    np.testing.assert_allclose(apply(RawFinish(frame, 1, CPU), np.ones((*SIZE, 3))) * BALANCE, 1, atol=2e-3)


def test_finishing_stays_on_its_device_and_never_waits_for_it(frame_with):
    meta = torch.device("meta")  # holds no values, so reading one raises
    frame = frame_with(SHADING | {dng.OPCODES_3: lens_opcodes()})
    for finish in (Finish(), RawFinish(frame, 1, meta), PictureFinish(frame, SRGB, meta, sharpen=1)):
        result = finish(torch.empty(3, 20, 30, device=meta), torch.empty(30, device=meta), torch.empty(20, device=meta))
        assert result.shape == (20 - 2 * finish.margin_px, 30 - 2 * finish.margin_px, 3)
        assert (result.device, result.dtype) == (meta, torch.uint16)
