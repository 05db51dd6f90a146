from dataclasses import replace

import numpy as np
import pytest
from bursts import BLACK, CPU, DAY, FINE, HEIGHT, WIDTH, disc_burst, fence, leaves, look, sense, shakes, shoot

from burstzoom.core.geometry import Box
from burstzoom.imaging.noise import Noise
from burstzoom.plan import layers
from burstzoom.plan.planner import plan_merge
from burstzoom.plan.sensor import contact_sheet
from burstzoom.plan.source import Source

DARK, ALL = (4e-4, 4e-6), slice(None)


def cleaned(frames, noise=DAY):
    return contact_sheet([Source(each, CPU) for each in frames], Noise(*noise), 0).sources


def found(frames):
    return set(map(tuple, cleaned(frames)[0].repairs.where.T.tolist()))


def test_sound_bursts_are_left_alone():
    for frames in (shoot(fence(0.48, np.pi / 2), 8, 6), disc_burst(leaves(1), leaves(), 36, 6)[0]):
        assert not any(each.lines or each.repairs.counts.size for each in cleaned(frames))


def test_clusters_and_warm_pixels_are_found_and_drifting_stars_are_not():
    y, x = np.mgrid[:1024, :1024] / FINE
    stars = sum(np.exp(-((x - at) ** 2 + (y - 120.5) ** 2) / 0.5) * at / 900 for at in (90.5, 111.5, 140.2, 160.9))
    sky = (0.03 + stars[..., None] * np.array([0.4, 0.8, 0.5])).astype(np.float32)
    frames = [sense(look(sky, (1.3 * number, 0.5 * number)), number) for number in range(10)]
    for frame in frames:
        frame.counts[:, 9, 30], frame.counts[:2, 50, 11] = BLACK, 2000
        frame.counts[2, 12, 60] += 160  # four times the noise
    assert found(frames) == {(0, 50, 11), (1, 50, 11), (2, 12, 60)} | {(plane, 9, 30) for plane in range(4)}


def test_focus_pixels_are_found_in_detail_too_and_count_for_little():
    frames = shoot(0.1 + leaves(), 10, 6)
    for frame in frames:
        frame.counts[3, 2::6, ::2] = (frame.counts[3, 2::6, ::2] + BLACK) // 2
    dots = {(3, row, column) for row in range(2, HEIGHT // 2, 6) for column in range(0, WIDTH // 2, 2)}
    stack = plan_merge(frames, reference=0, device=CPU).stack
    repaired = set(map(tuple, stack.layers[0].source.repairs.where.T.tolist()))
    assert len(repaired & dots) > 0.9 * len(dots) > 50 * len(repaired - dots)
    weights = next(iter(stack.cut(Box(0, 0, WIDTH // 2, HEIGHT // 2)).groups)).trust[0, :, 0]
    x, y = np.round(shakes(10, 6)[1] / 2).astype(int)
    assert weights[0].min() == 1
    assert weights[1, 26 - y, 20 - x : 60 - x : 2].max() <= 1.01 * layers.GUESS < weights[1, 27 - y].median()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_lamps_bands_are_evened_out(axis):
    turns = np.indices((FINE * HEIGHT, FINE * WIDTH, 1))[axis] / (FINE * 50)
    lights = [look(leaves(), shift) for shift in shakes(6)]
    frames = [sense(each * (1 + 0.25 * np.sin(2 * np.pi * (turns + n / 6))), n) for n, each in enumerate(lights)]
    ratios = cleaned(frames)[0].values(ALL) / Source(sense(lights[0], 0), CPU).values(ALL)
    assert ratios.nanmedian(2 - axis).values.std() < 0.04  # from 0.18; the mean of the six has 0.02


@pytest.mark.parametrize("reach", [0, 6])
def test_banding_is_removed_as_far_as_it_can_be_told_from_the_scene(reach):
    rng, clean = np.random.default_rng(0), shoot(0.03 * leaves(), 10, reach, noise=DARK)
    fixed = rng.normal(0, 16, (2, 1, HEIGHT // 2, 1)) + rng.normal(0, 16, (1, 2, 1, WIDTH // 2))
    offsets = [(fixed * (reach > 0) + rng.normal(0, 12, (2, 1, HEIGHT // 2, 1))).round() for _ in clean]
    offsets = [each.reshape(4, HEIGHT // 2, -1) for each in offsets]
    frames = [replace(each, counts=(each.counts + own).astype(np.uint16)) for each, own in zip(clean, offsets)]
    left = cleaned(frames, DARK)[0].counts(ALL, ALL).numpy() - clean[0].counts
    assert left.std() < (0.3 if reach else 0.55) * offsets[0].std()


def test_bands_are_not_drawn_into_what_the_lamp_does_not_light():
    y, x = np.mgrid[: FINE * HEIGHT, : FINE * WIDTH, :1][:2] / FINE
    lamps = (1 + 0.25 * (x > 32) * np.sin(2 * np.pi * (y / 50 + number / 6)) for number in range(6))
    frames = [sense(look(leaves(), shift) * lamp, n) for n, (shift, lamp) in enumerate(zip(shakes(6), lamps))]
    np.testing.assert_array_equal(cleaned(frames)[0].counts(ALL, slice(12)), frames[0].counts[..., :12])
