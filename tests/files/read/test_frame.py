import numpy as np
import pytest
from PIL import Image, ImageOps
from shots import COUNTS, LIGHT, ONE_COUNT, SIZE, load, shoot, unpack
from simulate import BALANCE, BLACK_DN, RGGB, TO_SRGB, WHITE_DN, expose, mosaic, write_raw

from burstzoom.core import exif
from burstzoom.core.errors import FrameError
from burstzoom.core.frame import BAYER
from burstzoom.core.progress import SILENT
from burstzoom.core.tags import BYTE, SRATIONAL, Tag, longs, rationals, shorts
from burstzoom.data.synthetic import X_TRANS_ROWS
from burstzoom.files.read import dng, libraw
from burstzoom.files.read.burst import BurstReader, CountsOnDisk
from burstzoom.files.read.header import read_header

BAYERS = [np.roll(RGGB, shift, (0, 1)) for shift in np.ndindex(2, 2)]


def upright(array, orientation):
    """Pillow's reading of an Exif orientation."""
    image = Image.fromarray(array.astype(np.float32))
    image.getexif()[exif.ORIENTATION] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("pattern", [*BAYERS, X_TRANS_ROWS])
def test_every_pattern_and_orientation_keeps_values_and_colours_in_place(tmp_path, pattern):
    light = LIGHT[:61, :94]
    colours = mosaic(np.broadcast_to(np.arange(3), light.shape), pattern)
    for orientation in range(1, 9):
        tags = {exif.ORIENTATION: shorts(orientation)}
        frame = load(write_raw(tmp_path / "a.dng", expose(mosaic(light, pattern)), tags, pattern))
        values, found = unpack(frame)
        assert np.array_equal(frame.colours, BAYER) or pattern is X_TRANS_ROWS
        np.testing.assert_array_equal(found[0], upright(colours, orientation))
        np.testing.assert_allclose(values[0], upright(mosaic(light, pattern), orientation), atol=ONE_COUNT)


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_crop_and_unequal_black_levels_count_from_the_active_area(tmp_path, orientation):
    black = np.array([[100.25, 200], [300, 400.5]])
    signal = mosaic(LIGHT)
    levels = np.tile(black, (SIZE[0] // 2, SIZE[1] // 2))
    stored = np.pad((levels + signal * (WHITE_DN - levels)).round(), ((3, 2), (5, 4)), constant_values=WHITE_DN)
    tags = {
        exif.ORIENTATION: shorts(orientation),
        dng.ACTIVE_AREA: longs(3, 5, 3 + SIZE[0], 5 + SIZE[1]),
        dng.CROP_ORIGIN: rationals([7, 2]),
        dng.CROP_SIZE: shorts(80, 51),
        dng.BLACK_SIZE: shorts(2, 2),
        dng.BLACK: rationals(black.flat),
    }
    frame = load(write_raw(tmp_path / "a.dng", stored, tags))
    np.testing.assert_allclose(unpack(frame)[0][0], upright(signal[2:53, 7:87], orientation), atol=0.6 * ONE_COUNT)
    assert sorted(frame.black_dn) == sorted(black.flat)


@pytest.mark.parametrize("pattern", [*BAYERS, X_TRANS_ROWS])
def test_libraw_and_the_tags_agree(tmp_path, pattern):
    """The LibRaw path reads every maker's format, and a DNG is the only raw that a test can write."""
    tags = {dng.ACTIVE_AREA: longs(6, 12, *SIZE), dng.CROP_ORIGIN: shorts(6, 6), dng.CROP_SIZE: shorts(70, 50)}
    path = write_raw(tmp_path / "a.dng", expose(mosaic(LIGHT, pattern)), tags, pattern)
    by_tags, by_libraw = load(path), load(path.rename(tmp_path / "a.nef"))
    for ours, theirs in zip(unpack(by_tags), unpack(by_libraw)):
        np.testing.assert_array_equal(ours, theirs)
    for frame in (by_tags, by_libraw):
        np.testing.assert_allclose(frame.balance, BALANCE, rtol=1e-4)
        np.testing.assert_allclose(frame.camera.to_srgb, TO_SRGB, atol=2e-3)


@pytest.mark.parametrize("neutral", [None, rationals([0, 0, 0]), rationals([-1, 1, 1], SRATIONAL), shorts(1)])
def test_a_nonsensical_white_balance_becomes_daylight(tmp_path, neutral):
    frame = load(write_raw(tmp_path / "a.dng", COUNTS, {dng.NEUTRAL: neutral}))
    np.testing.assert_allclose(frame.balance, BALANCE, rtol=1e-3)  # the simulated camera is balanced for daylight
    assert "white balance" in frame.camera.doubts[0]


@pytest.mark.parametrize("matrix", [None, rationals([0] * 9), rationals([1] * 9)])
def test_a_nonsensical_matrix_becomes_srgb(tmp_path, matrix):
    camera = load(write_raw(tmp_path / "a.dng", COUNTS, {dng.MATRIX_1: matrix})).camera
    np.testing.assert_allclose(camera.to_srgb, np.eye(3), atol=1e-9)
    assert "colour matrix" in camera.doubts[0]


@pytest.mark.parametrize(
    ("pattern", "tags", "cause"),
    [
        (RGGB.repeat(2, 0).repeat(2, 1), {}, "quad-Bayer.*16-bit TIFF"),
        (np.array([[0, 1], [3, 2]]), {dng.CFA_COLOURS: Tag(BYTE, (0, 1, 2, 3))}, "four-colour.*16-bit TIFF"),
        (RGGB, {256: longs(60000), 257: longs(60000)}, "60000×60000.*limit"),
        (RGGB, {dng.WHITE: shorts(0)}, "levels"),
        (RGGB, {dng.BLACK: shorts(1, 2, 3)}, "levels"),
    ],
)
def test_unsupported_frames_are_refused_with_the_cause(tmp_path, pattern, tags, cause):
    with pytest.raises(FrameError, match=rf"odd\.dng.*{cause}"):
        load(write_raw(tmp_path / "odd.dng", COUNTS, tags, pattern))


def test_red_that_jumps_to_white_from_a_balanced_cut_is_put_back(tmp_path):
    ramp = np.linspace(BLACK_DN, 1.2 * WHITE_DN, np.prod(SIZE)).reshape(SIZE[::-1]).T.clip(0, WHITE_DN).round()
    cut = np.ceil(BLACK_DN + (WHITE_DN - BLACK_DN) / BALANCE[0])
    honest = load(write_raw(tmp_path / "a.dng", ramp, {})).window()
    ramp[::2, ::2][ramp[::2, ::2] > cut] = WHITE_DN
    mended = load(write_raw(tmp_path / "a.dng", ramp, {})).window()
    assert honest[0].max() == WHITE_DN
    assert np.array_equal(mended[0], honest[0].clip(max=cut))
    assert np.array_equal(mended[1:], honest[1:])


def test_hot_pixels_are_no_sign_of_a_balanced_cut(tmp_path):
    cut = BLACK_DN + (WHITE_DN - BLACK_DN) / BALANCE[0]
    ramp = np.linspace(BLACK_DN, cut, np.prod(SIZE)).reshape(SIZE[::-1]).T.round()
    ramp[::2, 10] = WHITE_DN
    assert load(write_raw(tmp_path / "a.dng", ramp, {})).window()[0].max() == WHITE_DN


def test_a_sensor_that_clips_below_its_white_level_is_found_out(tmp_path):
    random = np.random.default_rng(0)
    ramp = expose(np.tile(np.linspace(0.3, 1.2, 300), (200, 1)), random)
    assert load(write_raw(tmp_path / "a.dng", ramp, {})).clip_dn == WHITE_DN
    assert 3490 < load(write_raw(tmp_path / "a.dng", ramp.clip(0, 3500), {})).clip_dn <= 3500
    for shot in (0, 1e-6, 2e-5, 1e-3):
        wall = expose(np.full((200, 300), 0.8), random, shot)
        assert load(write_raw(tmp_path / "a.dng", wall, {})).clip_dn == WHITE_DN


def test_frames_beyond_the_budget_wait_on_disk_and_leave_nothing(tmp_path):
    paths = shoot(tmp_path, 4)
    headers = [read_header(path) for path in paths]
    with BurstReader(headers, headers[0].orientation, tmp_path, budget_bytes=2 * COUNTS.nbytes) as reader:
        frames, _ = reader.collect(SILENT)
        assert [isinstance(frame.counts, CountsOnDisk) for frame in frames] == [False, False, True, True]
        part = slice(3, 20), slice(5, None, 2)
        np.testing.assert_array_equal(frames[3].window(*part), load(paths[3]).window(*part))
    assert sorted(tmp_path.iterdir()) == paths


def test_real_cameras_decode_to_the_size_that_their_headers_give(shared):
    for path in (shared / "cameras/decodable").iterdir():
        frame = load(path)
        assert (frame.view.height, frame.view.width) == libraw.read_layout(path)[0]
