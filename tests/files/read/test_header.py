import io
import struct

import numpy as np
import pytest
from PIL import Image
from shots import COUNTS, SIZE, gain_maps, lens_opcodes, load
from simulate import RGGB, exif_tags, expose, write_raw

from burstzoom.core import exif
from burstzoom.core.errors import FrameError
from burstzoom.core.tags import encode_block, text
from burstzoom.files.read import dng
from burstzoom.files.read.exif import read_exif
from burstzoom.files.read.header import read_header


@pytest.mark.parametrize("shape", [SIZE, (*SIZE, 3)], ids=["mosaic", "linear"])
def test_the_header_tells_how_much_a_frame_will_hold(tmp_path, shape):
    path = write_raw(tmp_path / "a.dng", expose(np.full(shape, 0.2)), {}, RGGB if shape == SIZE else None)
    header = read_header(path)
    assert header.channels * np.prod(header.size) == load(path).window().size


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


@pytest.mark.parametrize(
    ("name", "iso"), [("canon_m50.cr3", 12800), ("fujifilm_s5pro.raf", 100), ("panasonic_lx3_zeros.rw2", 80)]
)
def test_real_makers_exif(shared, name, iso):
    found = read_exif(shared / "cameras/damaged" / name)
    assert found.number(exif.ISO) == iso and found.taken_s and found.text(exif.MODEL)
