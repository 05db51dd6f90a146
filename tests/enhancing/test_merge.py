import numpy as np
import pytest
import rawpy
import tifffile
import torch
from PIL import Image
from shots import SIZE, enhance, exiftool, gain_maps, lens_opcodes, scene, shoot
from simulate import FROM_SRGB, RGGB, exif_tags, expose, mosaic, view, write_raw

from burstzoom.core import exif
from burstzoom.core.tags import BYTE, Tag, rationals, shorts, text
from burstzoom.data.synthetic import X_TRANS_ROWS
from burstzoom.enhancing.record import read_record
from burstzoom.files.read import dng
from burstzoom.files.read.exif import read_exif
from burstzoom.imaging.colour import srgb_encode

PATCHES = np.random.default_rng(0).uniform(0.04, 0.22, (2, 3, 3))  # linear sRGB
OWNER = {
    315: text("Zoë Ångström"),
    33432: text("© 2026 Zoë"),
    exif.GPS_DIRECTORY: {0: Tag(BYTE, (2, 3, 0, 0)), 1: text("S"), 2: rationals([33, 51, 0])},
}


def shoot_chart(folder, pattern=RGGB):
    light = (PATCHES @ FROM_SRGB.T).repeat(32, 0).repeat(32, 1)
    random = np.random.default_rng(0)
    counts = (expose(mosaic(light, pattern), random, 2e-5) for _ in range(3))
    return [write_raw(folder / f"{i}.dng", each, exif_tags(i / 10), pattern) for i, each in enumerate(counts)]


def patches(picture):
    return picture.reshape(2, -1, 3, picture.shape[1] // 3, 3)[:, 10:-10, :, 10:-10].mean((1, 3))


def develop(path):
    with rawpy.imread(str(path)) as raw:
        return raw.postprocess(use_camera_wb=True, no_auto_bright=True, gamma=(2.4, 12.92), output_bps=16) / 257


@pytest.mark.parametrize("pattern", [RGGB, RGGB[::-1], X_TRANS_ROWS])
def test_a_colour_chart_comes_out_true(tmp_path, pattern):
    picture = tifffile.imread(enhance(shoot_chart(tmp_path, pattern), tmp_path / "a.tif", scale=2).path) / 257
    np.testing.assert_allclose(patches(picture), 255 * srgb_encode(torch.tensor(PATCHES * 2**0.7)), atol=3)


def test_nothing_is_sharpened_by_default_and_a_dng_never(tmp_path):
    path = write_raw(tmp_path / "a.dng", expose(mosaic(view(scene(0), SIZE, 2, (0, 0), 0))), exif_tags())

    def pixels(suffix, **options):
        return tifffile.imread(enhance([path], tmp_path / f"out.{suffix}", overwrite=True, **options).path)

    assert np.array_equal(pixels("tif"), pixels("tif", sharpen=0))
    assert not np.array_equal(pixels("tif"), pixels("tif", sharpen=0.5))
    dngs = [develop(enhance([path], tmp_path / f"{amount}.dng", sharpen=amount).path) for amount in (0, 2)]
    assert np.array_equal(*dngs)


def test_a_dng_develops_like_its_source_frame(tmp_path):
    paths = shoot_chart(tmp_path)
    result = enhance(paths, tmp_path / "out/a.dng", scale=2).path
    np.testing.assert_allclose(patches(develop(result)), patches(develop(paths[0])), atol=2)
    with rawpy.imread(str(result)) as raw:
        assert raw.extract_thumb().format == rawpy.ThumbFormat.JPEG
        assert raw.black_level_per_channel == [0] * 4  # darktable would not subtract any other
    assert exiftool(result, "-validate")["Validate"] == "OK"


def test_a_dng_carries_distortion_but_not_the_shading_that_it_applied(tmp_path):
    tags = {dng.OPCODES_2: gain_maps([[[2, 2], [2, 2]]] * 4), dng.OPCODES_3: lens_opcodes()}
    result = dng.open_dng(enhance(shoot(tmp_path, tags=tags), tmp_path / "out/a.dng").path)
    assert [opcode.kind for opcode in result.opcodes(dng.OPCODES_2, dng.OPCODES_3)] == [3, 1]
    assert result.baseline_stops == pytest.approx(1.7, abs=0.1)


def test_distortion_moves_a_finished_picture_but_not_camera_values(tmp_path):
    plain, bent = shoot(tmp_path / "a", 1), shoot(tmp_path / "b", 1, tags={dng.OPCODES_3: lens_opcodes()})
    for color, differs in [("camera", False), ("srgb", True)]:
        a, b = (tifffile.imread(enhance(paths, tmp_path / "out", color=color).path) for paths in (plain, bent))
        assert np.array_equal(a, b) != differs


def test_a_portrait_burst_is_upright_even_if_the_tag_flips(tmp_path):
    paths = shoot(tmp_path, tags={exif.ORIENTATION: shorts(6)})
    paths += shoot(tmp_path, ["frame_3.dng"], start_s=1, tags={exif.ORIENTATION: shorts(1)})
    outcome = enhance(
        paths, tmp_path / "a.tif", color="camera", deblur=0, reference="FRAME_0.DNG", crop=(4, 10, 50, 80)
    )
    expected = np.rot90(view(scene(0), SIZE, 2, (0, 0), 0), -1)[10:90, 4:54]
    assert abs(tifffile.imread(outcome.path) / 65535 - expected).mean() < 0.006
    assert outcome.used == 4 and read_exif(outcome.path).number(exif.ORIENTATION) == 1


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.dng"])
def test_exif_and_profile_are_carried(tmp_path, name):
    result = enhance(shoot(tmp_path / "in", 1, tags=OWNER), tmp_path / name).path
    assert read_exif(result).gps[2].numbers == (33, 51, 0)
    assert read_record(result).frames == ["frame_0.dng"]
    expected = {"Model": "Simulated", "LensModel": "Simulated 50mm", "ExposureTime": "1/250", "ISO": 200}
    expected |= {"Artist": "Zoë Ångström", "Copyright": "© 2026 Zoë", "DateTimeOriginal": "2026:06:01 09:00:00"}
    expected |= {"GPSLatitudeRef": "South"} | ({} if name == "a.dng" else {"ProfileDescription": "sRGB"})
    assert expected.items() <= exiftool(result).items()


def test_gps_can_be_left_out(tmp_path):
    found = read_exif(enhance(shoot(tmp_path, 1, tags=OWNER), tmp_path / "a.tif", gps=False).path)
    assert not found.gps and found.text(315)


def test_an_rgb_burst_keeps_its_tones(tmp_path):
    linear = view(scene(0), SIZE, 2, (0, 0), 0) * 2
    pixels = np.uint8((255 * srgb_encode(torch.tensor(linear))).round())
    for name in "ab":
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    assert abs(tifffile.imread(enhance(tmp_path, tmp_path / "out", deblur=0).path) / 257 - pixels).mean() < 1.5
