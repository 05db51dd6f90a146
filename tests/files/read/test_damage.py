import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from shots import COUNTS, LIGHT, SIZE, load
from simulate import BLACK_DN, RGGB, write_raw

from burstzoom.core.errors import FrameError
from burstzoom.core.tags import shorts
from burstzoom.files.read import dng


@pytest.mark.parametrize(("black_dn", "compression"), [(BLACK_DN, 1), (0, 1), (BLACK_DN, 7)])
def test_zero_filled_pixels_are_damage(tmp_path, black_dn, compression):
    data = COUNTS.tobytes() if compression == 1 else bytes(imagecodecs.ljpeg_encode(COUNTS))
    holed = data[: len(data) * 3 // 4].ljust(len(data), b"\0")
    path = write_raw(tmp_path / "a.dng", COUNTS, {dng.BLACK: shorts(black_dn), 259: shorts(compression)}, encoded=holed)
    with pytest.raises(FrameError, match="zeros"):
        load(path)


def test_darkness_clipped_at_zero_is_not_damage(tmp_path):
    counts = np.random.default_rng(0).normal(-1, 2, SIZE).clip(0).round()
    assert load(write_raw(tmp_path / "a.dng", counts, {dng.BLACK: shorts(0)})).window().sum() == counts.sum()


def test_real_damaged_and_unsupported_files_are_named_with_a_cause(shared):
    for folder, cause in [("damaged", "damaged|cut short"), ("unsupported", "not supported")]:
        for path in (shared / "cameras" / folder).iterdir():
            with pytest.raises(FrameError, match=f"{path.name}: .*({cause})"):
                load(path)


@pytest.mark.parametrize("linear", [False, True])
def test_a_hole_is_damage_even_where_black_is_zero(tmp_path, linear):
    counts = np.uint16(LIGHT * 4095) if linear else COUNTS.copy()
    counts.reshape(-1)[counts.size // 3 : counts.size // 2] = 0
    with pytest.raises(FrameError, match="zeros"):
        load(write_raw(tmp_path / "a.dng", counts, {dng.BLACK: shorts(0)}, None if linear else RGGB))


@pytest.mark.parametrize(
    "options",
    [
        {"quality": 95},
        {"quality": 95, "progressive": True},
        {"compression": None},
        {"compression": None, "planarconfig": "separate", "photometric": "rgb"},
        *({"compression": each} for each in ("lzw", "zlib", "packbits", "jpeg", "zstd")),
    ],
    ids=str,
)
def test_a_half_copied_photo_is_damage(tmp_path, options):
    path, pixels = tmp_path / ("a.jpg" if "quality" in options else "a.tif"), np.uint8(LIGHT * 255)
    if "quality" in options:
        Image.fromarray(pixels).save(path, comment=b"\xff\xd9, as in a thumbnail", **options)
    else:
        tifffile.imwrite(path, np.moveaxis(pixels, 2, 0) if "planarconfig" in options else pixels, **options)
    data = path.read_bytes()
    path.write_bytes(data + bytes(4096))
    assert load(path).window().all()
    path.write_bytes(data[: len(data) * 7 // 10].ljust(len(data), b"\0"))
    with pytest.raises(FrameError, match="damaged"):
        load(path)


@pytest.mark.parametrize("degrees", [0, 0.2, 3])
def test_a_black_border_is_not_damage(tmp_path, degrees):
    pixels = np.pad(np.uint8(LIGHT * 255), ((9, 9), (0, 0), (0, 0)))
    Image.fromarray(pixels).rotate(degrees, Image.Resampling.BICUBIC).save(tmp_path / "a.tif")
    assert load(tmp_path / "a.tif").view.height == len(pixels)
