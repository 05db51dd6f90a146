import copy

import numpy as np
import pytest
import torch
from bursts import BALANCE, CPU, DAY, FINE, HEIGHT, NIGHT, SIZE, WIDTH, leaves, look, model, plan, sense, shoot, shown
from lenses import deblur_of, fringed_burst

from burstzoom.bench.stand_in import STAND_IN, stand_in
from burstzoom.core.camera import Camera, Lens, Radial
from burstzoom.core.frame import BAYER
from burstzoom.core.settings import METHODS
from burstzoom.core.spaces import SPACES
from burstzoom.data.synthetic import X_TRANS
from burstzoom.imaging.resample import Grid
from burstzoom.methods.base import feature_dtype
from burstzoom.plan.planner import plan_merge
from burstzoom.render import tiles as render
from burstzoom.render.finish import Finish, PictureFinish
from burstzoom.render.tiles import Render


def rendered(planned, method, scale, tile):
    size = planned.region.scaled_size(scale)
    return np.concatenate(list(Render(planned, model(method), size, Finish(), tile=tile, device=CPU))) / 65535


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "noise"), [(2, DAY), (2.7, DAY), (2, NIGHT)])
def test_tiles_leave_no_seams(method, scale, noise, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # bfloat16 would scatter its own rounding on top
    planned = plan(shoot(leaves(), 5, noise=noise))
    monkeypatch.setattr(render, "FULL_HALO_PX", 0)  # the short halo of automatic tiles
    small, whole = (shown(rendered(planned, method, scale, tile) + 0.002) for tile in (64, 512))
    assert np.abs(small - whole).max() < 1 / 255


def test_the_tile_size_that_is_asked_for_does_not_change_the_picture(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # bfloat16 rounds by the size of oneDNN's blocks
    planned = plan(shoot(leaves(), 5))
    small, whole = (rendered(planned, "lkr", 2, tile) for tile in (64, 512))
    assert np.abs(small - whole).max() < 2.5 / 65535


def test_several_workers_make_the_picture_of_one():
    frames, before, pictures = shoot(leaves(), 5), torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            pictures.append(rendered(plan(frames), "lkr", 2, 64))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert np.abs(pictures[0] - pictures[1]).max() < 2.5 / 65535


def test_the_summary_says_why_a_burst_adds_little():
    def advice(frames):
        return Render(plan(frames), model(), SIZE, Finish(), device=CPU).advice

    assert advice(shoot(leaves(), 4)) is None
    assert "no movement" in advice(shoot(leaves(), 4, reach=0))
    assert "rejected" in advice([sense(look(leaves(seed)), seed) for seed in range(3)])


def test_running_out_of_memory_goes_on_with_smaller_tiles(monkeypatch, notes):
    planned, real = plan(shoot(leaves(), 2)), render.reconstruct
    expected = rendered(planned, "lkr", 1, 64)

    def cramped(plan, model, grid, *others):
        if grid.x.length > 64:
            raise torch.OutOfMemoryError
        return real(plan, model, grid, *others)

    monkeypatch.setattr(render, "reconstruct", cramped)
    bands = Render(planned, model(), SIZE, Finish(), tile=256, device=CPU, progress=notes)
    np.testing.assert_array_equal(np.concatenate(list(bands)) / 65535, expected)
    assert "64 pixels" in notes.text


@pytest.mark.parametrize(("colours", "gain"), [(BAYER, 8), (X_TRANS, 1)])
def test_a_tile_waits_only_once_for_its_device(colours, gain):
    frames = shoot(leaves(), 1, colours=colours, gain=gain) + shoot(leaves(), 3, colours=colours)[1:]
    deblur, grid = copy.deepcopy(deblur_of(plan(fringed_burst(2, 3)))), Grid.covering(40, 40, 2.5)
    with stand_in() as counts, torch.no_grad():
        planned = plan_merge(frames, reference=0, device=STAND_IN, refined=False)
        deblur.networks.to(STAND_IN)
        for method in [copy.deepcopy(model(name)).to(STAND_IN) for name in METHODS]:
            counts.waits = 0
            assert render.reconstruct(planned, method, grid, deblur=deblur).device == STAND_IN and counts.waits == 1


emulated_too_slowly = pytest.mark.skipif(feature_dtype(CPU) != torch.bfloat16, reason="this CPU emulates bfloat16")


@pytest.mark.parametrize("method", ["lkr", pytest.param("burstm", marks=emulated_too_slowly)])
def test_automatic_tiles_leave_no_seams_in_bfloat16(method, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    planned, pictures = plan(shoot(leaves(), 5, noise=NIGHT)), []
    for tile in (64, 512):
        monkeypatch.setattr(model(method), "tile_px", tile)
        pictures.append(shown(rendered(planned, method, 2, None) + 0.002))
    errors = 255 * np.abs(pictures[0] - pictures[1])
    assert 0 < errors.max() < 4  # rounding scatters, but gathers along no row or column
    assert max(errors.mean(axes).max() for axes in ((0, 2), (1, 2))) < 0.15


def test_undistortion_puts_a_grid_of_spots_where_it_belongs():
    centre, radius, bend = np.array([76.0, 66.0]), 100, -0.08
    spots = np.array([(x, y) for x in (16, 58, 102, 144) for y in (14, 64, 112)])
    seen = centre + (spots - centre) * (1 + bend * np.square((spots - centre) / radius).sum(1, keepdims=True))
    y, x = (np.mgrid[: FINE * HEIGHT, : FINE * WIDTH] + 0.5) / FINE
    light = 0.02 + sum(0.5 * np.exp(-((x - at[0]) ** 2 + (y - at[1]) ** 2) / 8) for at in seen)
    camera = Camera(lens=Lens(warp=Radial(centre, radius, np.array([[1, bend, 0, 0]]))))
    planned = plan([sense(light[..., None] / BALANCE, 0, noise=(0, 0), camera=camera)])
    finish = PictureFinish(planned.reference, SPACES["linear"], CPU)
    bands = Render(planned, model(), (2 * HEIGHT, 2 * WIDTH), finish, tile=96, device=CPU)
    weights = (np.concatenate(list(bands))[..., 1] / 65535 - 0.05).clip(0)
    y, x = (np.indices(weights.shape) + 0.5) / 2
    for spot in spots:
        near = weights * (np.hypot(x - spot[0], y - spot[1]) < 10)
        assert [np.average(each, weights=near) for each in (x, y)] == pytest.approx(spot, abs=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_the_kernels_of_a_cpu_without_onednn_give_the_same_picture(method, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    planned = plan(shoot(leaves(), 2))
    usual = rendered(planned, method, 3, None)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    np.testing.assert_allclose(rendered(planned, method, 3, None), usual, atol=1e-4)
