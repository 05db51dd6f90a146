import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from shots import LIGHT, SIZE, load, unpack

from burstzoom.core.errors import FrameError
from burstzoom.core.spaces import SPACES
from burstzoom.files.icc import make_profile
from burstzoom.files.read.photo import read_photo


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
