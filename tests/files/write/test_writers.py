import errno
import os
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from PIL import Image
from shots import load, shoot

from burstzoom.core.errors import OutputError
from burstzoom.core.exif import Exif
from burstzoom.core.spaces import SRGB
from burstzoom.enhancing.record import Record, read_record
from burstzoom.files.read.exif import read_exif
from burstzoom.files.write import png as write_png
from burstzoom.files.write import tiff as write_tiff
from burstzoom.files.write.atomic import whole_file
from burstzoom.files.write.charts import line_chart
from burstzoom.files.write.dng import unique_model, write_dng
from burstzoom.files.write.jpeg import write_jpeg
from burstzoom.files.write.picture import Picture

PIXELS = np.random.default_rng(0).integers(65536, size=(37, 53, 3), dtype=np.uint16)
RECORD = Record([f'é "{index}" [1].dng' for index in range(500)], "abc", {"scale": 2})


def write(path, writer, pixels=PIXELS, compress=False):
    with whole_file(path, overwrite=False) as file:
        writer(
            file, Picture(pixels.shape[:2], np.split(pixels, [1, 20]), SRGB, Exif(), RECORD.to_json(), b"", compress)
        )
    assert read_exif(path).is_own_result and read_record(path) == RECORD
    return path


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("compress", [False, True])
def test_tiff_keeps_every_bit(tmp_path, monkeypatch, big, compress):
    monkeypatch.setattr(write_tiff, "_STRIP_BYTES", 2000)
    monkeypatch.setattr(write_tiff, "_CLASSIC_PIXEL_BYTES", PIXELS.nbytes - big)
    with tifffile.TiffFile(write(tmp_path / "a.tif", write_tiff.write_tiff, compress=compress)) as file:
        assert file.is_bigtiff == big and (file.pages.first.compression == 8) == compress
        np.testing.assert_array_equal(file.asarray(), PIXELS)
        imagecodecs.cms_profile_validate(file.pages.first.iccprofile)


@pytest.mark.parametrize("size", [(22, 22), (37, 53), (300, 530)])
@pytest.mark.parametrize("compress", [False, True])
def test_libraw_reads_every_bit_of_a_dng(tmp_path, size, compress):
    frame, pixels = (
        load(shoot(tmp_path, 1)[0]),
        np.random.default_rng(0).integers(65536, size=(*size, 3), dtype=np.uint16),
    )
    pixels[0, :2] = [[0], [32768]]  # a step that lossless JPEG codes in a way of its own

    def writer(file, picture):
        write_dng(file, picture, frame, 0, b"", lambda counts: counts)

    with rawpy.imread(str(write(tmp_path / "a.dng", writer, pixels, compress))) as raw:
        np.testing.assert_array_equal(raw.raw_image[..., :3], pixels)


def test_png_keeps_every_bit(tmp_path, monkeypatch):
    monkeypatch.setattr(write_png, "_PIECE_BYTES", 700)
    path = write(tmp_path / "a.png", write_png.write_png)
    np.testing.assert_array_equal(imagecodecs.png_decode(path.read_bytes()), PIXELS)


def test_jpeg_rounds_to_eight_bits(tmp_path):
    flat = np.full((32, 32, 3), [65535, 128 * 257, 0], np.uint16)
    with Image.open(write(tmp_path / "a.jpg", write_jpeg, flat)) as image:
        np.testing.assert_allclose(np.asarray(image), flat / 257, atol=1)
        assert image.info["icc_profile"]


@pytest.mark.parametrize(
    ("raised", "seen"),
    [(OSError(errno.ENOSPC, "No space left"), OutputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_keeps_the_earlier_file_and_leaves_nothing(tmp_path, raised, seen):
    (tmp_path / "a").write_bytes(b"earlier")
    with pytest.raises(seen), whole_file(tmp_path / "a", overwrite=True) as file:
        file.write(b"half")
        raise raised
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(OutputError, match="exists"), whole_file(tmp_path / "a", overwrite=False):
        (tmp_path / "a").write_bytes(b"theirs")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"theirs"]


def test_the_partial_files_of_dead_processes_are_removed_and_no_others(tmp_path):
    script = (
        "import os, pathlib; from burstzoom.files.write.atomic import whole_file\n"
        f"with whole_file(pathlib.Path({str(tmp_path / 'a')!r}), overwrite=False): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(list(tmp_path.iterdir())) == 1
    elsewhere, long_ago = (tmp_path / f".burstzoom-{digit * 12}.partial" for digit in "01")
    elsewhere.touch()
    long_ago.touch()
    os.utime(long_ago, (0, 0))
    with whole_file(tmp_path / "a", overwrite=False), whole_file(tmp_path / "b", overwrite=False):
        pass
    assert sorted(tmp_path.iterdir()) == [elsewhere, tmp_path / "a", tmp_path / "b"]


@pytest.mark.parametrize(
    ("make", "model", "name"),
    [
        ("Canon", "Canon EOS R5", "Canon EOS R5"),
        ("NIKON CORPORATION", "NIKON Z 6", "Nikon Z 6"),
        ("SONY", "ILCE-7M4", "Sony ILCE-7M4"),
        ("OLYMPUS IMAGING CORP.", "E-M5MarkII", "Olympus E-M5 Mark II"),
        ("Canon", "Canon EOS R6m2", "Canon EOS R6 Mark II"),
        ("RICOH IMAGING COMPANY, LTD.", "PENTAX K-1", "Pentax K-1"),
        ("Leica Camera AG", "LEICA M10", "LEICA M10"),
        ("", "", "Unknown camera"),
    ],
)
def test_a_dng_names_its_camera_once(make, model, name):
    assert unique_model(make, model) == name


def test_a_chart_shows_a_lone_point_beside_a_line_with_none():
    empty = {"": [], "loss": [(0, float("nan"))]}
    assert line_chart("", "step", empty | {"psnr": [(0, 30)]}) != line_chart("", "step", empty | {"psnr": []})
