import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from shots import SIZE, gain_maps, lens_opcodes, load, scene, shoot, unpack
from simulate import BALANCE, BLACK_DN, RGGB, TO_SRGB, WHITE_DN, exif_tags, expose, mosaic, write_raw

from burstzoom.core import exif
from burstzoom.core.errors import FrameError
from burstzoom.core.frame import BAYER, FULL_COLOUR, MONOCHROME
from burstzoom.core.progress import SILENT
from burstzoom.core.spaces import SPACES
from burstzoom.core.tags import BYTE, DOUBLE, SRATIONAL, Tag, encode_block, longs, rationals, shorts, text
from burstzoom.data.synthetic import X_TRANS_ROWS
from burstzoom.files.icc import make_profile
from burstzoom.files.read import dng, libraw
from burstzoom.files.read.burst import BurstReader, CountsOnDisk
from burstzoom.files.read.exif import read_exif
from burstzoom.files.read.header import read_header
from burstzoom.files.read.photo import read_photo

LIGHT = scene(0)[: SIZE[0], : SIZE[1]]
COUNTS = expose(mosaic(LIGHT))
BAYERS = [np.roll(RGGB, shift, (0, 1)) for shift in np.ndindex(2, 2)]
ONE_COUNT = 1 / (WHITE_DN - BLACK_DN)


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


@pytest.mark.parametrize("compression", [7, 52546])
def test_lossless_jpeg_and_jpeg_xl_give_the_same_counts(tmp_path, compression):
    encode = imagecodecs.ljpeg_encode if compression == 7 else lambda a: imagecodecs.jpegxl_encode(a, lossless=True)
    path = write_raw(tmp_path / "a.dng", COUNTS, {259: shorts(compression)}, encoded=bytes(encode(COUNTS)))
    np.testing.assert_array_equal(load(path).window(), load(write_raw(tmp_path / "b.dng", COUNTS, {})).window())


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


def test_exposure_and_noise_come_from_the_tags(tmp_path):
    tags = exif_tags(0, 0.02) | {dng.NOISE_PROFILE: Tag(DOUBLE, (1e-3, 1e-6, 2e-3, 2e-6, 3e-3, 3e-6))}
    frame = load(write_raw(tmp_path / "a.dng", COUNTS, tags))
    assert (frame.exposure, frame.iso, frame.noise_profile) == (pytest.approx(0.02 * 200 / 5.6**2), 200, (2e-3, 2e-6))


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


@pytest.mark.parametrize("shape", [SIZE, (*SIZE, 3)], ids=["mosaic", "linear"])
def test_the_header_tells_how_much_a_frame_will_hold(tmp_path, shape):
    path = write_raw(tmp_path / "a.dng", expose(np.full(shape, 0.2)), {}, RGGB if shape == SIZE else None)
    header = read_header(path)
    assert header.channels * np.prod(header.size) == load(path).window().size


def test_red_that_jumps_to_white_from_a_balanced_cut_is_put_back(tmp_path):
    ramp = np.linspace(BLACK_DN, 1.2 * WHITE_DN, np.prod(SIZE)).reshape(SIZE[::-1]).T.clip(0, WHITE_DN).round()
    cut = np.ceil(BLACK_DN + (WHITE_DN - BLACK_DN) / BALANCE[0])
    honest = load(write_raw(tmp_path / "a.dng", ramp, {})).window()
    ramp[::2, ::2][ramp[::2, ::2] > cut] = WHITE_DN
    mended = load(write_raw(tmp_path / "a.dng", ramp, {})).window()
    assert honest[0].max() == WHITE_DN
    assert np.array_equal(mended[0], honest[0].clip(max=cut))
    assert np.array_equal(mended[1:], honest[1:])


def test_a_sensor_that_clips_below_its_white_level_is_found_out(tmp_path):
    random = np.random.default_rng(0)
    ramp = expose(np.tile(np.linspace(0.3, 1.2, 300), (200, 1)), random)
    assert load(write_raw(tmp_path / "a.dng", ramp, {})).clip_dn == WHITE_DN
    assert 3490 < load(write_raw(tmp_path / "a.dng", ramp.clip(0, 3500), {})).clip_dn <= 3500
    for shot in (0, 1e-6, 2e-5, 1e-3):
        wall = expose(np.full((200, 300), 0.8), random, shot)
        assert load(write_raw(tmp_path / "a.dng", wall, {})).clip_dn == WHITE_DN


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


def box(name, content):
    return struct.pack(">I4s", len(content) + 8, name) + content


def cr3(samples):
    """The boxes of a CR3, without pictures."""
    tags = exif_tags(0)
    blocks = {b"CMT2": tags.pop(exif.EXIF_DIRECTORY), b"CMT1": tags, b"CMT4": {1: text("N")}}
    canon = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
    canon += b"".join(box(name, encode_block(block)) for name, block in blocks.items())
    track = box(b"stsz", struct.pack(">3I", 0, 0, samples))
    for name in (b"stbl", b"minf", b"mdia", b"trak"):
        track = box(name, track)
    return box(b"ftyp", b"crx " + bytes(12)) + box(b"moov", box(b"uuid", canon) + track)


def raf():
    jpeg = io.BytesIO()
    Image.new("RGB", (8, 8)).save(jpeg, "JPEG", exif=b"Exif\0\0" + encode_block(exif_tags(0)))
    return b"FUJIFILMCCD-RAW ".ljust(84) + struct.pack(">2I", 92, jpeg.tell()) + jpeg.getvalue()


@pytest.mark.parametrize("data", [cr3(1), raf(), b"IIRO" + encode_block(exif_tags(0))[4:]], ids=["cr3", "raf", "orf"])
def test_exif_comes_out_of_makers_containers(tmp_path, data):
    (tmp_path / "a").write_bytes(data)
    found = read_exif(tmp_path / "a")
    assert (found.text(exif.MODEL), found.number(exif.ISO), found.text(42036)) == ("Simulated", 200, "Simulated 50mm")


def test_a_burst_roll_is_never_taken_for_one_frame(tmp_path):
    (tmp_path / "CSI_0001.CR3").write_bytes(cr3(30))
    with pytest.raises(FrameError, match=r"roll of 30 frames.*Digital Photo Professional"):
        read_header(tmp_path / "CSI_0001.CR3")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_mutated_files_give_a_frame_or_a_message(tmp_path):
    tags = exif_tags(0) | {dng.OPCODES_2: gain_maps([[[1, 2], [2, 1]]] * 4), dng.OPCODES_3: lens_opcodes()}
    raw = write_raw(tmp_path / "a.dng", COUNTS, tags).read_bytes()
    random, results = np.random.default_rng(0), set()
    for name, data, start, count in [
        ("b.dng", raw, COUNTS.nbytes, 400),
        ("b.cr3", cr3(1), 0, 80),
        ("b.raf", raf(), 0, 80),
    ]:
        for _ in range(count):
            mutant = np.frombuffer(data, np.uint8).copy()
            mutant[random.integers(start, len(data), 4)] = random.choice([0, 1, 127, 255, random.integers(256)], 4)
            (tmp_path / name).write_bytes(mutant.tobytes())
            try:
                results.add(np.isfinite(load(tmp_path / name).camera.to_srgb).all())
            except FrameError as error:
                results.add("refused" if name in str(error) else "nameless")
    assert results == {True, "refused"}


def test_frames_beyond_the_budget_wait_on_disk_and_leave_nothing(tmp_path):
    paths = shoot(tmp_path, 4)
    headers = [read_header(path) for path in paths]
    with BurstReader(headers, headers[0].orientation, tmp_path, budget_bytes=2 * COUNTS.nbytes) as reader:
        frames, _ = reader.collect(SILENT)
        assert [isinstance(frame.counts, CountsOnDisk) for frame in frames] == [False, False, True, True]
        part = slice(3, 20), slice(5, None, 2)
        np.testing.assert_array_equal(frames[3].window(*part), load(paths[3]).window(*part))
    assert sorted(tmp_path.iterdir()) == paths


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


def test_real_cameras_decode_to_the_size_that_their_headers_give(shared):
    for path in (shared / "cameras/decodable").iterdir():
        frame = load(path)
        assert (frame.view.height, frame.view.width) == libraw.read_layout(path)[0]


def test_real_damaged_and_unsupported_files_are_named_with_a_cause(shared):
    for folder, cause in [("damaged", "damaged|cut short"), ("unsupported", "not supported")]:
        for path in (shared / "cameras" / folder).iterdir():
            with pytest.raises(FrameError, match=f"{path.name}: .*({cause})"):
                load(path)


@pytest.mark.parametrize(
    ("name", "iso"), [("canon_m50.cr3", 12800), ("fujifilm_s5pro.raf", 100), ("panasonic_lx3_zeros.rw2", 80)]
)
def test_real_makers_exif(shared, name, iso):
    found = read_exif(shared / "cameras/damaged" / name)
    assert found.number(exif.ISO) == iso and found.taken_s and found.text(exif.MODEL)
