import json

import numpy as np
import pytest
import tifffile
import torch
from camera_looks import FRAMINGS, LOOKS, errors, lab_error, to_image
from PIL import Image
from shots import enhance, load, scene
from simulate import BALANCE, FROM_SRGB, exif_tags, expose, mosaic, write_raw

from burstzoom.core import exif
from burstzoom.core.spaces import SRGB
from burstzoom.core.tags import shorts
from burstzoom.files.orientation import Orientation
from burstzoom.files.read.preview import read_preview
from burstzoom.render.finish import PictureFinish
from burstzoom.render.look import fit_look

PICTURE = to_image(2.2 * scene(3, (48, 80)) * [1.6, 1, 1.2])
LINEAR = 1.3 * scene(3, (48, 80)) * [1.6, 1, 1.2]
SHOWN = to_image(LOOKS["standard"](LINEAR))


def shoot_with(path, preview, tags=None):
    return write_raw(path, expose(mosaic(LINEAR @ FROM_SRGB.T)), exif_tags() | (tags or {}), preview=preview)


@pytest.mark.parametrize(("look", "framing"), list(zip(LOOKS, [*FRAMINGS, "whole"])))
def test_the_look_comes_near_the_preview(tmp_path, look, framing):
    default, neutral = errors(np.asarray(PICTURE), look, framing, tmp_path)
    assert default < min(3.5, neutral / 2)


@pytest.mark.parametrize("is_upright", [False, True])
def test_a_preview_may_be_stored_either_way_up(tmp_path, is_upright):
    preview = SHOWN.transpose(Image.Transpose.ROTATE_270) if is_upright else SHOWN
    frame = load(shoot_with(tmp_path / "a.dng", preview, {exif.ORIENTATION: shorts(6)}))
    assert fit_look(frame, Orientation.from_exif(6), SRGB).error < 2


@pytest.mark.parametrize(
    ("preview", "reason"),
    [
        (None, "no preview"),
        (SHOWN.convert("L").convert("RGB"), "monochrome"),
        (Image.fromarray(np.uint8(np.asarray(SHOWN.convert("L"))[..., None] * [1, 0.85, 0.6])), "monochrome"),
        (to_image(scene(4, (48, 80))), "does not match"),
        (Image.new("RGB", SHOWN.size), "does not match"),
        (Image.fromarray(np.uint8(np.asarray(SHOWN) * np.linspace([1, 1, 0.3], [0.3, 1, 1], 192))), "no look fits"),
    ],
)
def test_a_preview_that_cannot_serve_is_turned_down(tmp_path, preview, reason):
    fit = fit_look(load(shoot_with(tmp_path / "a.dng", preview)), Orientation(), SRGB)
    assert fit.look is None and reason in fit.reason


@pytest.mark.parametrize("clip_level", [1, 16])
def test_highlights_that_the_camera_blew_still_rise_to_white_in_fine_steps(tmp_path, clip_level):
    frame = load(shoot_with(tmp_path / "a.dng", to_image(LOOKS["vivid"](2 * LINEAR))))
    look = fit_look(frame, Orientation(), SRGB, clip_level).look
    ramp = clip_level * torch.linspace(0, 1, 4000).square() / torch.tensor(BALANCE).float()[:, None, None]
    finish = PictureFinish(frame, SRGB, torch.device("cpu"), clip_level=clip_level, look=look)
    result = finish(ramp, torch.full((4000,), 96.0), torch.tensor([64.0]))[0].numpy().astype(int)
    assert look and (np.diff(result[:3900:10], axis=0) > 0).all() and np.diff(result, axis=0).max() < 257
    assert result[0].max() == 0 and result[-1].min() == 65535


def test_a_crop_has_the_look_of_the_whole_and_linear_output_has_none(tmp_path):
    paths = [shoot_with(tmp_path / name, preview) for name, preview in [("a.dng", SHOWN), ("b.dng", None)]]

    def picture(path, **options):
        return tifffile.imread(enhance(path, tmp_path / "a.tif", overwrite=True, deblur=0, **options).path) / 65535

    whole, part = picture(paths[0], report=True), {"crop": (64, 32, 40, 40)}
    assert json.loads((tmp_path / "a.json").read_text())["look"]["used"] == "camera"
    assert lab_error(whole, np.asarray(SHOWN) / 255) < 3.5
    assert abs(picture(paths[0], **part) - whole[32:72, 64:104]).mean() < 1e-3
    assert np.array_equal(picture(paths[0], look="neutral", **part), picture(paths[1], **part))
    assert np.array_equal(*(picture(path, color="linear", **part) for path in paths))


def test_a_name_or_a_tag_tells_adobe_rgb(tmp_path):
    def redness(name, tags):
        path = shoot_with(tmp_path / name, Image.new("RGB", (48, 32), (200, 60, 60)), tags)
        xyz = read_preview(path, load(path).camera.exif, 48).mean((0, 1))
        return xyz[0] / xyz.sum()

    assert redness("DSC_0001.dng", {}) == redness("_DSC0002.dng", {exif.PREVIEW_COLOUR_SPACE: shorts(2)})
    assert redness("_DSC0003.dng", {}) == redness("b.dng", {exif.PREVIEW_COLOUR_SPACE: shorts(3)})
    assert redness("_DSC0003.dng", {}) > redness("DSC_0001.dng", {}) + 0.02
