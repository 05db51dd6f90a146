import imagecodecs
import numpy as np
import pytest
import tifffile
from shots import COUNTS, LIGHT, ONE_COUNT, load, unpack
from simulate import exif_tags, expose, mosaic, write_raw

from burstzoom.core.frame import FULL_COLOUR, MONOCHROME
from burstzoom.core.tags import DOUBLE, Tag, shorts
from burstzoom.files.read import dng


@pytest.mark.parametrize("compression", [7, 52546])
def test_lossless_jpeg_and_jpeg_xl_give_the_same_counts(tmp_path, compression):
    encode = imagecodecs.ljpeg_encode if compression == 7 else lambda a: imagecodecs.jpegxl_encode(a, lossless=True)
    path = write_raw(tmp_path / "a.dng", COUNTS, {259: shorts(compression)}, encoded=bytes(encode(COUNTS)))
    np.testing.assert_array_equal(load(path).window(), load(write_raw(tmp_path / "b.dng", COUNTS, {})).window())


@pytest.mark.parametrize(("rows", "columns"), [(2, 2), (3, 1)])
@pytest.mark.parametrize("compression", [7, 52546])
def test_interleaved_rows_and_columns_are_put_in_order(tmp_path, compression, rows, columns):
    fields = np.block([[COUNTS[y::rows, x::columns] for x in range(columns)] for y in range(rows)])
    data = imagecodecs.ljpeg_encode(fields) if compression == 7 else imagecodecs.jpegxl_encode(fields, lossless=True)
    tags = {259: shorts(compression), dng.ROW_INTERLEAVE: shorts(rows), dng.COLUMN_INTERLEAVE: shorts(columns)}
    frame = load(write_raw(tmp_path / "a.dng", fields, tags, encoded=bytes(data)))
    np.testing.assert_allclose(unpack(frame)[0][0], mosaic(LIGHT), atol=ONE_COUNT)


@pytest.mark.parametrize(("kind", "predictor"), [("f4", None), ("f4", 3), ("f2", 34894)])
def test_floats_above_white_are_blown_and_darken_nothing(tmp_path, kind, predictor):
    values = LIGHT.astype(kind)
    values[5, 5], values[6, 6], values[7, 7] = 50, np.inf, np.nan
    options = {"compression": 8, "predictor": predictor, "tile": (32, 48)} if predictor else {}
    tags = [(dng.VERSION, "B", 4, (1, 4, 0, 0))]
    tifffile.imwrite(tmp_path / "a.dng", values, photometric=dng.LINEAR_RAW, planarconfig=1, extratags=tags, **options)
    expected = np.nan_to_num(values.clip(0, 1)).transpose(2, 0, 1)
    np.testing.assert_allclose(unpack(load(tmp_path / "a.dng"))[0], expected, atol=1e-5)


def test_linear_and_monochrome_frames(tmp_path):
    linear = load(write_raw(tmp_path / "a.dng", expose(LIGHT), {}, None))
    assert linear.colours is FULL_COLOUR
    np.testing.assert_allclose(unpack(linear)[0], LIGHT.transpose(2, 0, 1), atol=ONE_COUNT)
    grey = load(write_raw(tmp_path / "b.dng", expose(LIGHT[..., 1]), {dng.MATRIX_1: None, dng.NEUTRAL: None}, None))
    assert grey.colours is MONOCHROME
    assert (grey.balance, grey.camera.doubts) == ((1, 1, 1), ())


def test_a_linearisation_table_is_applied(tmp_path):
    tags = {dng.LINEARISATION: shorts(*range(0, 4096, 2))}
    frame = load(write_raw(tmp_path / "a.dng", COUNTS // 2, tags))
    np.testing.assert_allclose(unpack(frame)[0][0], mosaic(LIGHT), atol=2 * ONE_COUNT)


def test_exposure_and_noise_come_from_the_tags(tmp_path):
    tags = exif_tags(0, 0.02) | {dng.NOISE_PROFILE: Tag(DOUBLE, (1e-3, 1e-6, 2e-3, 2e-6, 3e-3, 3e-6))}
    frame = load(write_raw(tmp_path / "a.dng", COUNTS, tags))
    assert (frame.exposure, frame.iso, frame.noise_profile) == (pytest.approx(0.02 * 200 / 5.6**2), 200, (2e-3, 2e-6))


@pytest.mark.parametrize("kind", ["lossless JPEG", "JPEG XL", "float"])
def test_a_tiled_linear_picture_in_a_subdirectory(tmp_path, kind):
    """The layout of ProRAW and of Adobe's converter, written by another library."""
    pixels, white, options = np.uint16(LIGHT * 65535), 65535, {}
    if kind == "float":
        pixels, white = np.float32(LIGHT), 1
    elif kind == "JPEG XL":
        options = {"compression": 52546, "compressionargs": {"lossless": True}, "tile": (32, 48)}
    else:
        arguments = {"lossless": True, "bitspersample": 16, "colorspace": "rgb", "outcolorspace": "rgb"}
        options = {"compression": "jpeg", "compressionargs": arguments, "bitspersample": 16, "tile": (32, 48)}
    with tifffile.TiffWriter(tmp_path / "a.dng", byteorder="<" if options else ">") as file:
        main = [(dng.VERSION, "B", 4, (1, 4, 0, 0)), (dng.NEUTRAL, "2I", 3, (1, 2, 1, 1, 2, 3))]
        file.write(np.zeros((8, 8, 3), np.uint8), subfiletype=1, subifds=1, extratags=main, metadata=None)
        levels = [(dng.WHITE, "I", 3, [white] * 3)]
        file.write(
            pixels, photometric=dng.LINEAR_RAW, planarconfig="contig", extratags=levels, metadata=None, **options
        )
    frame = load(tmp_path / "a.dng")
    np.testing.assert_allclose(unpack(frame)[0], LIGHT.transpose(2, 0, 1), atol=1e-4)
    assert frame.balance == pytest.approx((2, 1, 1.5))
