import struct

import numpy as np
import pytest
import rawpy
from shots import COUNTS, LIGHT, SIZE, load, shoot, unpack
from simulate import BLACK_DN, TO_SRGB, expose, write_raw

from burstzoom.core import exif
from burstzoom.core.errors import FrameError
from burstzoom.core.tags import UNDEFINED, Tag, encode_directory, longs, shorts, text
from burstzoom.files.read import dng
from burstzoom.files.read.frame import read_sensor
from burstzoom.files.read.glimpse import are_alike, glimpse
from burstzoom.files.read.header import read_header
from burstzoom.files.read.maker_notes import lens_name
from burstzoom.files.read.makers import corrected


def camera(make, model):
    return {exif.MAKE: text(make), exif.MODEL: text(model)}


@pytest.mark.parametrize("make", ["SONY", "NIKON CORPORATION"])
def test_a_small_raw_is_not_balanced_again(tmp_path, make):
    frame = load(write_raw(tmp_path / "a.arw", expose(LIGHT), camera(make, "Simulated"), None))
    assert frame.balance == (1, 1, 1)
    np.testing.assert_allclose(frame.camera.to_srgb, TO_SRGB, atol=2e-3)


def test_sonys_medium_size_is_grey(shared):
    frame = load(shared / "cameras/simulated/sony_medium_size.ARW")
    assert np.ptp(unpack(frame)[0].mean((1, 2)) * frame.balance) < 1e-4


@pytest.mark.parametrize(
    ("make", "given", "right"), [("Canon", 0, BLACK_DN), ("Canon", 60, BLACK_DN), ("Canon", 250, 250), ("Other", 0, 0)]
)
def test_a_canon_without_a_black_level_gets_that_of_its_masked_margin(tmp_path, make, given, right):
    margin = expose(np.zeros((SIZE[0], 48)), np.random.default_rng(0))
    margin[:, -12:], margin[9, 15] = 2000, 4000  # stray light, and a hot pixel
    tags = camera(make, "Simulated") | {dng.BLACK: shorts(given), dng.ACTIVE_AREA: longs(0, 48, SIZE[0], 48 + SIZE[1])}
    np.testing.assert_allclose(load(write_raw(tmp_path / "a.cr2", np.c_[margin, COUNTS], tags)).black_dn, right, atol=1)


def test_a_new_camera_does_not_silently_get_an_old_ones_matrix(tmp_path):
    def read(model):
        return load(write_raw(tmp_path / "a.arw", COUNTS, camera("Maker", model))).camera

    np.testing.assert_allclose(read("ILCE-7M5").from_xyz[0], [0.9089, -0.3577, -0.0787])
    for model in ("ILCE-7M5", "ILCE-7M4", "ILCE-1", "Canon EOS R6m2", "Canon EOS R5 Mark II", "Canon EOS R50"):
        assert not read(model).doubts
    for model in ("ILCE-7M6", "ILCE-7SM4", "Canon EOS R7 Mark II", "Canon EOS R5 Mark III", "DC-S1HM2"):
        assert "older model" in read(model).doubts[0]


@pytest.mark.parametrize("stops", [0.72, 1.72, 2.72], ids=["DR100", "DR200", "DR400"])
def test_fujifilms_dynamic_range_sets_the_gain(tmp_path, stops):
    sensor = read_sensor(read_header(write_raw(tmp_path / "a.dng", COUNTS, {})))
    entries = struct.pack(">I2H3s2H2h", 2, 0x130, 3, b"abc", 0x9650, 4, round(-100 * stops), 100)
    (tmp_path / "a.raf").write_bytes(b"FUJIFILMCCD-RAW ".ljust(92) + (96).to_bytes(4) + entries)
    assert corrected(sensor, COUNTS[:, :0], tmp_path / "a.raf", exif.Exif()).baseline_stops == stops


@pytest.mark.parametrize(
    ("notes", "stops"),
    [
        ({0x4018: longs(24, 0, 1, 0, 1, 0)}, 0.7),
        ({0x4018: longs(24, 0, 3, 1, 0, 0)}, 1.7),
        ({0x99: longs(32, 1, 2, 20, 1, 0x203, 1, 1)}, 1.7),
    ],
)
def test_canons_highlight_tone_priority_adds_a_stop(tmp_path, notes, stops):
    def write(at):
        details = {37500: Tag(UNDEFINED, encode_directory(notes, at))}
        return write_raw(tmp_path / "a.cr2", COUNTS, camera("Canon", "Simulated") | {exif.EXIF_DIRECTORY: details})

    at = write(0).read_bytes().index(encode_directory(notes, 0))  # their offsets count from the file's start
    assert load(write(at)).camera.baseline_stops == pytest.approx(stops)


def test_real_makers_notes_give_the_lens(shared):
    assert lens_name(shared / "cameras/damaged/nikon_d70.nef", "NIKON CORPORATION") == "18-70mm f/3.5-4.5"
    assert lens_name(shared / "cameras/damaged/canon_m50.cr3", "Canon") == "EF-M15-45mm f/3.5-6.3 IS STM"


def test_high_efficiency_is_named_on_any_nikon(tmp_path):
    tags = camera("NIKON CORPORATION", "NIKON Z50_2") | {259: shorts(34713), dng.VERSION: None}
    with pytest.raises(FrameError, match="High Efficiency"):
        load(write_raw(tmp_path / "a.nef", COUNTS, tags, encoded=b"\xff\x10\xff\x50" + bytes(range(256)) * 2000))


def test_a_preview_in_h265_gives_way_to_the_pixels(tmp_path, monkeypatch):
    class WithH265(rawpy.RawPy):
        def extract_thumb(self):
            raise NotImplementedError("thumb type: 4")

    monkeypatch.setattr(rawpy, "RawPy", WithH265)
    paths = [*shoot(tmp_path, 2), *shoot(tmp_path, ["other.dng"], seed=1)]
    first, second, other = (glimpse(read_header(path)) for path in paths)
    assert are_alike(first, second) and not are_alike(first, other)
