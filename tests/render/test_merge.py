"""The shipped weights, through the whole pipeline."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from bursts import (
    BALANCE,
    CPU,
    DAY,
    FINE,
    HEIGHT,
    NIGHT,
    SIZE,
    WIDTH,
    leaves,
    look,
    merge,
    model,
    plan,
    psnr,
    sense,
    shakes,
    shoot,
    shown,
    shrink,
)
from torch.utils._python_dispatch import TorchDispatchMode

from burstzoom.core.frame import BAYER, FULL_COLOUR, MONOCHROME
from burstzoom.core.settings import METHODS
from burstzoom.data.synthetic import X_TRANS
from burstzoom.imaging.resample import Grid
from burstzoom.plan import patterns
from burstzoom.render import tiles as render
from burstzoom.render.finish import Finish
from burstzoom.render.tiles import Render


def flat(level):
    return np.full((1024, 1024, 3), level, np.float32) / np.float32(BALANCE)


def rendered(planned, method, scale, tile):
    size = planned.region.scaled_size(scale)
    return np.concatenate(list(Render(planned, model(method), size, Finish(), tile=tile, device=CPU))) / 65535


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "noise"), [(1, DAY), (2, DAY), (4, DAY), (2, NIGHT)])
def test_a_burst_beats_one_frame(method, scale, noise):
    frames, truth = shoot(leaves(), noise=noise), shrink(look(leaves()), scale)
    assert psnr(merge(frames, scale, method), truth) > psnr(merge(frames[:1], scale, method), truth) + 2.5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("colours", [X_TRANS, FULL_COLOUR, MONOCHROME])
def test_every_kind_of_sensor_gains(method, colours):
    grey = colours is MONOCHROME
    world = leaves()[..., [1, 1, 1]] if grey else leaves()
    frames, truth = shoot(world, colours=colours, balance=(1, 1, 1) if grey else BALANCE), shrink(look(world), 2)
    assert psnr(merge(frames, 2, method), truth) > psnr(merge(frames[:1], 2, method), truth) + 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [1, 2, 2.7])
def test_a_spot_keeps_its_place(method, scale):
    y, x = (np.mgrid[:1024, :1024] + 0.5 - 512) / FINE
    spot = 0.5 * np.exp(-((x - 10.3) ** 2 + (y + 20.6) ** 2) / 18)
    image = merge(shoot((0.02 + spot[..., None] / BALANCE).astype(np.float32), 1, noise=(0, 0)), scale, method)
    weights = (image[..., 1] - 0.05).clip(0)
    centre = [((np.indices(weights.shape)[axis] + 0.5) * weights).sum() / weights.sum() for axis in (0, 1)]
    assert np.array(centre) / weights.shape * SIZE == pytest.approx([HEIGHT / 2 - 20.6, WIDTH / 2 + 10.3], abs=0.05)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "noise"), [(2, DAY), (2.7, DAY), (2, NIGHT)])
def test_tiles_leave_no_seams(method, scale, noise, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # bfloat16 would scatter its own rounding on top
    planned = plan(shoot(leaves(), 5, noise=noise))
    monkeypatch.setattr(render, "FULL_HALO_PX", 0)  # the short halo of automatic tiles
    small, whole = (shown(rendered(planned, method, scale, tile) + 0.002) for tile in (64, 512))
    assert np.abs(small - whole).max() < 1 / 255


def test_the_tile_size_that_is_asked_for_does_not_change_the_picture():
    planned = plan(shoot(leaves(), 5))
    small, whole = (shown(rendered(planned, "lkr", 2, tile) + 0.002) for tile in (64, 512))
    assert np.abs(small - whole).max() < 1 / 255


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("level", "count"), [(0.18, 8), (0.02, 8), (0.18, 1)])
def test_flat_areas_have_no_grid(method, level, count):
    image = shown(merge(shoot(flat(level), count), 2, method))[16:-16, 16:-16]
    pattern = image.reshape(len(image) // 8, 8, -1, 8, 3).mean((0, 2))
    assert np.abs(pattern - pattern.mean((0, 1))).max() < 0.25 / 255


@pytest.mark.parametrize(("floored", "cast"), [(False, 0.0005), (True, 0.003)])  # what is cut off is partly lost
def test_black_stays_neutral_when_lifted(floored, cast):
    lifted = 16 * merge(shoot(flat(0.0005), floored=floored)).mean((0, 1)) * BALANCE
    assert np.ptp(lifted) < cast


def test_blown_areas_reach_white_in_every_colour_despite_flicker():
    gains = (1, 1.06, 0.95, 1.03)
    frames = [sense(look(6 * leaves(blur=4), shift), n, gain=gains[n]) for n, shift in enumerate(shakes(4))]
    blown = shrink(look(6 * leaves(blur=4)), 2) > 1.2
    assert np.quantile(merge(frames)[blown], 0.02) > 0.98


def disc_burst(subject, background, radius, count):
    y, x = (np.mgrid[:1024, :1024] - 512) / FINE
    disc = np.dstack([subject, np.hypot(x + 15, y) < radius]).astype(np.float32)
    lights = []
    for number, shift in enumerate(shakes(count)):
        near = look(disc, shift + np.array([3.1, 1.3]) * number)
        lights.append(look(background, shift) * (1 - near[..., 3:]) + near[..., :3] * near[..., 3:])
    return [sense(light, number) for number, light in enumerate(lights)], shrink(lights[0], 2)


def ghost_db(merged, alone, truth):
    errors = [
        np.square(shown(each) - shown(truth)).reshape(8, 32, 10, 32, 3).mean((1, 3, 4)) for each in (merged, alone)
    ]
    return 10 * np.log10((errors[0] / errors[1]).max())


def test_a_moving_subject_is_followed_and_leaves_no_ghost():
    frames, truth = disc_burst(leaves(1), leaves(), 36, 8)
    merged, alone = merge(frames), merge(frames[:1])
    middle = np.s_[HEIGHT - 36 : HEIGHT + 36, WIDTH - 66 : WIDTH + 6]
    assert psnr(merged, truth, middle) > psnr(alone, truth, middle) + 2.5
    assert ghost_db(merged, alone, truth) < 2


def fence(cycles_px, angle):
    y, x = (np.mgrid[:1024, :1024, :1][:2] - 512) / FINE
    stripes = 0.35 + 0.2 * np.cos(2 * np.pi * cycles_px * (x * np.cos(angle) + y * np.sin(angle)))
    return np.where((abs(x) < 36) & (abs(y) < 28), stripes / BALANCE, leaves()).astype(np.float32)


@pytest.mark.parametrize(("cycles_px", "angle"), [(0.33, 0.1), (0.48, 1.6), (0.68, 0.8)])
def test_moire_is_not_taken_for_movement(cycles_px, angle):
    world, inside = fence(cycles_px, angle), np.s_[80:-80, 96:-96]
    frames, truth = shoot(world, 14), shrink(look(world), 2)
    assert psnr(merge(frames), truth, inside) > psnr(merge(frames[:1]), truth, inside) + 4


@pytest.mark.parametrize("fence_moves", [False, True])
def test_movement_is_not_taken_for_moire(fence_moves, monkeypatch):
    subject, background = (fence(0.3, 0.2), leaves()) if fence_moves else (leaves(1), fence(0.48, 1.6))
    frames, truth = disc_burst(subject, background, 16, 12)
    restored = merge(frames)
    monkeypatch.setattr(patterns, "FEWEST_FRAMES", len(frames) + 1)
    assert ghost_db(restored, merge(frames), truth) < 0.5


def test_the_summary_says_why_a_burst_adds_little():
    def advice(frames):
        return Render(plan(frames), model(), SIZE, Finish(), device=CPU).advice

    assert advice(shoot(leaves(), 4)) is None
    assert "no movement" in advice(shoot(leaves(), 4, reach=0))
    assert "rejected" in advice([sense(look(leaves(seed)), seed) for seed in range(3)])


def test_running_out_of_memory_goes_on_with_smaller_tiles(monkeypatch, notes):
    planned, real = plan(shoot(leaves(), 2)), render.reconstruct
    expected = rendered(planned, "lkr", 1, 64)

    def cramped(plan, model, grid, halo_px):
        if grid.x.length > 64:
            raise torch.OutOfMemoryError
        return real(plan, model, grid, halo_px)

    monkeypatch.setattr(render, "reconstruct", cramped)
    bands = Render(planned, model(), SIZE, Finish(), tile=256, device=CPU, progress=notes)
    np.testing.assert_array_equal(np.concatenate(list(bands)) / 65535, expected)
    assert "64 pixels" in notes.text


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("colours", [BAYER, X_TRANS])
def test_a_tile_stays_on_its_device_and_never_waits_for_it(method, colours):
    """Tensors on the meta device hold no data, so reading one back fails; the mode finds any left on the CPU."""

    class OneDevice(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            devices = {each.device for each in args if isinstance(each, torch.Tensor) and each.ndim}
            assert len(devices) < 2, function
            return function(*args, **kwargs or {})

    meta, planned = torch.device("meta"), plan(shoot(leaves(), 3, colours=colours))
    layers = [replace(each, source=replace(each.source, device=meta)) for each in planned.stack.layers]
    planned = replace(planned, stack=replace(planned.stack, layers=layers))
    with torch.no_grad(), OneDevice():
        image = render.reconstruct(planned, copy.deepcopy(model(method)).to(meta), Grid.covering(*SIZE, 2.5))
    assert image.device == meta and image.shape == (3, 320, 400)
