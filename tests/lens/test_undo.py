"""The shipped lens stage, after either method."""

import struct

import numpy as np
import pytest
import torch
from bursts import BALANCE, CPU, DAY, FINE, NIGHT, SIZE, leaves, look, merge, model, plan, psnr, shoot, shown, shrink
from lenses import deblur_of, fringed_burst, restore, through_lens
from shots import enhance, load, opcode_list
from shots import shoot as shoot_files

from burstzoom.core.frame import BAYER, FULL_COLOUR, MONOCHROME
from burstzoom.data.synthetic import X_TRANS
from burstzoom.imaging.resample import Grid
from burstzoom.lens.restorer import Restorer
from burstzoom.render.finish import Finish
from burstzoom.render.tiles import Render, reconstruct

SOFT = through_lens(leaves(), 1.1)


@pytest.mark.parametrize(("method", "scale"), [("lkr", 1), ("lkr", 2), ("lkr", 4), ("burstm", 2), ("burstm", 4)])
def test_undoing_the_lens_brings_the_picture_nearer_to_the_scene(method, scale):
    planned, truth = plan(shoot(SOFT)), shrink(look(leaves()), scale)
    assert psnr(restore(planned, scale, method), truth) > psnr(merge(planned, scale, method), truth) + 2.5


@pytest.mark.parametrize("colours", [X_TRANS, FULL_COLOUR, MONOCHROME])
def test_every_kind_of_sensor_gains(colours):
    planes, balance = ([1, 1, 1], (1, 1, 1)) if colours is MONOCHROME else ([0, 1, 2], BALANCE)
    planned = plan(shoot(SOFT[..., planes], colours=colours, balance=balance))
    truth = shrink(look(leaves()[..., planes]), 2)
    assert psnr(restore(planned), truth) > psnr(merge(planned), truth) + 1.5


def test_the_amount_scales_the_change():
    planned = plan(shoot(SOFT, 3))
    none, half, whole = (restore(planned, amount=amount) for amount in (0, 0.5, 1))
    np.testing.assert_allclose(half, (none + whole) / 2, atol=1e-5)


@pytest.mark.parametrize(("count", "noise"), [(1, NIGHT), (8, DAY)])
def test_plain_and_defocused_areas_gain_no_grain(count, noise):
    left = np.arange(1024)[:, None] < 512
    planned = plan(shoot(np.where(left, SOFT, leaves(blur=8)), count, noise=noise))
    truth, smooth = shrink(look(leaves(blur=8)), 2), np.s_[8:-8, 190:-8]
    assert deblur_of(planned).lens.blur.belief > 0.9
    assert psnr(restore(planned), truth, smooth) > min(psnr(merge(planned), truth, smooth) - 0.3, 54)  # 0.5 / 255


@pytest.mark.parametrize("units", [0.5, 5])
def test_a_restorer_that_runs_wild_leaves_a_plain_sky_alone(units, monkeypatch):
    monkeypatch.setattr(Restorer, "forward", lambda self, merged, blur: units * merged.context.unit)
    planned = plan(shoot(np.where(np.arange(1024)[:, None] < 512, SOFT, 0.4), 8))
    change = abs(restore(planned) - merge(planned))
    assert change[8:-8, 8:120].mean() > 1e-3 and change[8:-8, 190:-8].max() < 1e-3


def test_a_tile_of_sky_is_spared_the_restorer(monkeypatch):
    planned, calls, forward = plan(shoot(np.where(np.arange(1024)[:, None] < 400, SOFT, 0.4), 8)), [], Restorer.forward
    monkeypatch.setattr(Restorer, "forward", lambda *arguments: calls.append(1) or forward(*arguments))
    grid, deblur = Grid.covering(*SIZE, 2), deblur_of(planned)
    with torch.no_grad():
        whole = reconstruct(planned, model(), grid, deblur=deblur)[:, 80:176, 220:260]
        sky = reconstruct(planned, model(), Grid(grid.x.part(220, 40), grid.y.part(80, 96)), deblur=deblur)
    assert len(calls) == 1 and (sky - whole).abs().max() < 1e-3


@pytest.mark.parametrize("level", [0.6, 8])
def test_a_light_gets_no_dark_ring(level):
    y, x = (np.mgrid[:1024, :1024] - 512) / FINE
    distance = np.hypot(x, y)[..., None]
    world = np.where(distance < 20, np.where(distance < 6, level, 0.02) / BALANCE, leaves())
    image, around = restore(shoot(through_lens(world, 1.1))), shrink(look(distance.repeat(3, -1)), 2)[..., 0]
    rings = [shown(image)[abs(around - radius) < 0.25].mean() for radius in np.arange(6.5, 14, 0.5)]
    assert min(rings) > 0.02 ** (1 / 2.2) - 5 / 255


@pytest.mark.parametrize(("reach", "colours"), [(3, BAYER), (0, BAYER), (3, X_TRANS)])
def test_lateral_colour_of_three_pixels_is_removed(reach, colours):
    fringed, clean = (plan(fringed_burst(red_px, 8, reach, colours=colours)) for red_px in (3, 0))
    truth, inside = shrink(look(leaves()), 2), np.s_[16:-16, 16:-16]
    cost, left = (psnr(make(clean), truth, inside) - psnr(make(fringed), truth, inside) for make in (merge, restore))
    assert cost > 3.5 and left < cost / (7 if reach else 2)


@pytest.mark.parametrize(("deblur", "planes"), [(1, 1), (0, 3)])
def test_a_dng_carries_no_warp_for_colours_that_are_already_in_place(deblur, planes, tmp_path):
    terms = [1.004, -0.03, 0, 0, 0, 0, 1, -0.03, 0, 0, 0, 0, 0.997, -0.03, 0, 0, 0, 0]
    shoot_files(tmp_path / "burst", tags={51022: opcode_list((1, struct.pack(">I20d", 3, *terms, 0.5, 0.5)))})
    result = enhance(tmp_path / "burst", tmp_path / "out.dng", deblur=deblur).path
    data = result.read_bytes().replace(b"burstzoom ", b"otherprog ")  # or else it is not read as a frame
    result.write_bytes(data)
    warp = load(result).camera.lens.warp
    assert len(warp.terms) == planes and warp.terms[planes // 2] == pytest.approx([1, -0.03, 0, 0])


@pytest.mark.parametrize(("method", "scale", "noise"), [("lkr", 2, DAY), ("lkr", 2.7, NIGHT), ("burstm", 2.7, DAY)])
def test_tiles_leave_no_seams(method, scale, noise, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # bfloat16 would scatter its own rounding on top
    planned, pictures = plan(fringed_burst(2, 5, noise=noise)), []
    deblur, size = deblur_of(planned), planned.region.scaled_size(scale)
    for tile in (80, 512):
        monkeypatch.setattr(model(method), "tile_px", tile)
        bands = Render(planned, model(method), size, Finish(), deblur=deblur, device=CPU)
        pictures.append(shown(np.concatenate(list(bands)) / 65535 + 0.002))
    assert np.abs(pictures[0] - pictures[1]).max() < 1 / 255
