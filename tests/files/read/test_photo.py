import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin
from shots import LIGHT, SIZE, load, unpack
from simulate import exif_tags

from burstzoom.core import exif
from burstzoom.core.errors import FrameError
from burstzoom.core.exif import Exif
from burstzoom.core.spaces import SPACES, SRGB
from burstzoom.core.tags import encode_block, shorts, text
from burstzoom.files.icc import make_profile
from burstzoom.files.read.photo import read_photo
from burstzoom.files.write.picture import Picture
from burstzoom.files.write.tiff import RGB, write_directory, write_strips


def test_photos_keep_all_their_bits(tmp_path):
    pixels = np.random.default_rng(0).integers(65536, size=(*SIZE, 4), dtype=np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    tifffile.imwrite(tmp_path / "a.tif", pixels[..., :3].transpose(2, 0, 1), photometric="rgb", compression="lzw")
    tifffile.imwrite(tmp_path / "grey.tif", pixels[..., 0])
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png"), pixels[..., :3])
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif"), pixels[..., :3])
    np.testing.assert_array_equal(read_photo(tmp_path / "grey.tif"), pixels[..., [0, 0, 0]])


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_a_truncated_photo_is_named(tmp_path, name):
    Image.fromarray(np.uint8(LIGHT * 255)).save(tmp_path / name)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 2 // 3])
    with pytest.raises(FrameError, match=name):
        read_photo(tmp_path / name)


@pytest.mark.parametrize("color", ["adobe-rgb", "prophoto", "linear"])
def test_a_photo_is_made_linear_by_its_profile(tmp_path, color):
    space = SPACES[color]
    encoded = np.uint16((LIGHT ** (1 / space.gamma) * 65535).round())
    tifffile.imwrite(tmp_path / "a.tif", encoded, iccprofile=make_profile(space))
    frame = load(tmp_path / "a.tif")
    np.testing.assert_allclose(unpack(frame)[0], LIGHT.transpose(2, 0, 1), atol=2e-4)
    np.testing.assert_allclose(frame.camera.from_xyz @ space.to_xyz, np.eye(3), atol=2e-3)


@pytest.mark.parametrize(("colour_space", "index", "space"), [(65535, "R03", SPACES["adobe-rgb"]), (1, "R98", SRGB)])
def test_a_cameras_mark_stands_for_a_profile(tmp_path, colour_space, index, space):
    tags = {exif.EXIF_DIRECTORY: {40961: shorts(colour_space), 40965: {1: text(index)}}}
    Image.fromarray(np.uint8(LIGHT * 255)).save(tmp_path / "a.jpg", exif=b"Exif\0\0" + encode_block(tags))
    np.testing.assert_allclose(load(tmp_path / "a.jpg").camera.from_xyz @ space.to_xyz, np.eye(3), atol=2e-3)


def test_a_grey_profile_and_a_pngs_gamma_are_applied(tmp_path):
    grey, chunks = np.uint16((LIGHT[..., 1] ** (1 / 1.8) * 65535).round()), PngImagePlugin.PngInfo()
    tifffile.imwrite(tmp_path / "a.tif", grey, iccprofile=imagecodecs.cms_profile("gray", gamma=1.8))
    chunks.add(b"gAMA", round(100_000 / 1.8).to_bytes(4))
    Image.fromarray(grey).save(tmp_path / "a.png", pnginfo=chunks)
    for name in ("a.tif", "a.png"):
        np.testing.assert_allclose(unpack(load(tmp_path / name))[0], [LIGHT[..., 1]] * 3, atol=5e-4)


def test_a_cmyk_jpeg_is_read_by_its_profile(tmp_path):
    """A press whose every ink is grey: any of them, at its fullest, takes the lightness from 100 to 0."""
    ramps, corners = bytes(range(256)), b"\xff\x80\x80" + b"\0\x80\x80" * 15
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + (np.eye(3) * 65536).astype(">i4").tobytes()
    table += ramps * 4 + corners + ramps * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp")
    profile = header + struct.pack(">I4s2I", 1, b"A2B0", 144, len(table)) + table
    Image.new("CMYK", SIZE, (128, 0, 0, 0)).save(tmp_path / "a.jpg", icc_profile=profile)
    np.testing.assert_allclose(unpack(load(tmp_path / "a.jpg"))[0], 0.183, atol=0.01)  # the luminance of lightness 50


def test_a_bigtiff_is_upright_and_keeps_its_exif(tmp_path):
    tags = exif_tags() | {exif.ORIENTATION: shorts(6), exif.GPS_DIRECTORY: {1: text("S")}}
    with (tmp_path / "a.tif").open("wb") as file:
        picture = Picture(SIZE, [np.uint16(LIGHT * 65535)], None, Exif(), "")
        write_directory(file, tags | write_strips(file, picture, RGB, big=True), big=True)
    frame = load(tmp_path / "a.tif")
    assert (frame.view.width, frame.view.height) == SIZE
    assert (frame.iso, frame.camera.exif.text(exif.MODEL), frame.camera.exif.gps[1].values) == (200, "Simulated", b"S")
