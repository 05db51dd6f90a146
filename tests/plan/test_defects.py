import struct

import numpy as np
import pytest
from bursts import BLACK, CPU, DAY, FINE, WHITE, leaves, look, plan, sense, shakes, shoot
from shots import COUNTS, load, opcode_list
from simulate import write_raw

from burstzoom.core.tags import shorts
from burstzoom.files.opcodes import FIX_BAD_PIXELS_CONSTANT, FIX_BAD_PIXELS_LIST
from burstzoom.files.read import dng
from burstzoom.imaging.noise import Noise
from burstzoom.plan.defects import repair_defects
from burstzoom.plan.source import Source


@pytest.mark.parametrize("reach", [0, 3])
def test_hot_and_dead_pixels_are_repaired_and_stars_are_not(reach):
    y, x = np.mgrid[:1024, :1024] / FINE
    stars = sum(np.exp(-((x - at) ** 2 + (y - 120.5) ** 2) / (2 * 0.5**2)) for at in (90.5, 111.5, 140.2, 160.9))
    frames = shoot((0.05 + stars[..., None] * np.array([0.4, 0.8, 0.5])).astype(np.float32), 5, reach)
    defects = {(0, 5, 60): WHITE, (1, 20, 9): BLACK + 4000, (3, 50, 33): BLACK, (3, 30, 0): WHITE, (0, 63, 7): WHITE}
    for frame in frames:
        for where, count in defects.items():
            frame.counts[where] = count
    source = plan(frames).stack.layers[0].source
    assert set(map(tuple, source.repairs.where.T.tolist())) == set(defects)
    assert [float(source.values(slice(None))[where]) for where in defects] == pytest.approx([0.05] * 5, abs=0.01)


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize(("code", "origin"), [(51008, 0), (dng.OPCODES_2, 2)])
def test_pixels_that_a_dng_declares_bad_are_repaired(tmp_path, code, origin, orientation):
    height, width = COUNTS.shape
    clean = (1000 + 9 * np.arange(width) + 5 * np.arange(height)[:, None]).astype(np.uint16)
    counts = clean.copy()
    counts[20, 31] = counts[12:40, 17] = 3000
    listed = np.r_[0, 2, 1, np.array([20, 31, 9000, -5, 12, 17, 40, 18]) - origin].astype(">i4").tobytes()
    opcodes = [(FIX_BAD_PIXELS_LIST, listed)]
    if code == 51008:
        counts[30:33, 40:43] = 0
        opcodes.append((FIX_BAD_PIXELS_CONSTANT, struct.pack(">2I", 0, 0)))
    tags = {274: shorts(orientation), dng.ACTIVE_AREA: shorts(2, 2, height, width), dng.CROP_ORIGIN: shorts(3, 1)}
    frame = load(write_raw(tmp_path / "a.dng", counts, tags | {code: opcode_list(*opcodes)}))
    assert frame.bad_pixels.shape[1] == (counts != clean).sum()
    repaired = plan([frame]).stack.layers[0].source.counts(slice(None), slice(None))
    np.testing.assert_allclose(repaired, load(write_raw(tmp_path / "b.dng", clean, tags)).window(), atol=2)


def test_a_garbled_list_of_bad_pixels_is_left_out(tmp_path):
    tags = {51008: opcode_list((FIX_BAD_PIXELS_LIST, struct.pack(">3I", 0, 2**31, 7)))}
    frame = load(write_raw(tmp_path / "a.dng", COUNTS, tags))
    assert frame.bad_pixels is None
    assert "garbled list of bad pixels" in frame.camera.doubts[0]


def test_fine_detail_that_moves_is_not_taken_for_defects():
    world = np.random.default_rng(0).random((256, 256, 1)).repeat(4, 0).repeat(4, 1).repeat(3, 2) ** 2 * 1.5
    frames = shoot(world.astype(np.float32), 6)
    assert repair_defects([Source(each, CPU) for each in frames], Noise(*DAY))[0].repairs.counts.size <= 2


def test_fine_detail_that_two_frames_happen_to_share_is_not_taken_for_defects():
    world = np.random.default_rng(0).random((512, 512, 1)).repeat(2, 0).repeat(2, 1).repeat(3, 2) ** 2 * 0.3 + 0.02
    frames = shoot(world.astype(np.float32), 2, 0.5, noise=(2e-5, 1e-8))
    assert repair_defects([Source(each, CPU) for each in frames], Noise(2e-5, 1e-8))[0].repairs.counts.size <= 2


def test_a_hot_pixel_is_found_though_long_exposures_blow_its_neighbours():
    frames = [sense(look(0.3 * leaves(), shift), number, gain=4.0**number) for number, shift in enumerate(shakes(5))]
    for frame in frames:
        frame.counts[1, 5:60:9, 5:75:9] = WHITE
    where = repair_defects([Source(each, CPU) for each in frames], Noise(*DAY))[0].repairs.where
    assert set(map(tuple, where.T.tolist())) == {(1, y, x) for y in range(5, 60, 9) for x in range(5, 75, 9)}
