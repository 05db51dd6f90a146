import numpy as np
import pytest
import torch
from bursts import BALANCE, DAY, FINE, NIGHT, leaves, look, merge, model, plan, psnr, sense, shakes, shrink

from burstzoom.core.geometry import Box
from burstzoom.data.synthetic import X_TRANS
from burstzoom.imaging.resample import Axis, Grid
from burstzoom.plan import planner
from burstzoom.render.tiles import reconstruct
from burstzoom.runtime import bands


def test_a_bracket_is_measured_from_its_pixels_and_keeps_its_highlights():
    gains, stated = [2, 1, 4.2, 2, 1, 3.8], [2, 1, 4, 7, 1, 4]
    frames = [
        sense(look(0.5 * leaves(), shift), number, gain=gain, exposure=exposure)
        for number, (gain, exposure, shift) in enumerate(zip(gains, stated, shakes(6)))
    ]
    planned = plan(frames, reference=None)
    assert [each.gain for each in planned.frames] == pytest.approx(gains, rel=0.01)
    assert planned.display_gain == pytest.approx(2, rel=0.01)
    for reference in (1, 4):
        assert [each.gain for each in plan(frames, reference=reference).frames] == pytest.approx(gains, rel=0.01)
    assert plan(frames, reference=2).clip_level == pytest.approx(4.2, rel=0.02)


SEVEN, THREE = (-6, -4, -2, 0, 2, 4, 6), (-6, 0, 6)
INSIDE = np.s_[16:-16, 16:-16]


def ramp():
    """Twelve stops brighter on the right than on the left."""
    stops = 12 * ((np.arange(1024) - 512) / 640).clip(-0.5, 0.5)
    return (leaves(blur=0.3) * 2 ** stops[:, None]).astype(np.float32)


def bracket(lights, stops, stated=True, **options):
    return [
        sense(light, number, gain=2.0**stop, exposure=2.0**stop if stated else None, **options)
        for number, (light, stop) in enumerate(zip(lights, stops))
    ]


def error_stops(image, truth):
    """The root mean square in each quarter of the ramp, once what no exposure resolves is averaged away."""
    ours, theirs = (each[INSIDE].reshape(28, 8, 36, 8, 3).mean((1, 3)) for each in (image, truth))
    floor = 0.3 * theirs.mean((0, 2), keepdims=True)
    errors = np.log2((ours.clip(0) + floor) / (theirs + floor))
    return np.sqrt(np.square(errors).reshape(28, 4, -1).mean((0, 2)))


@pytest.mark.parametrize(
    ("stops", "reference", "options"),
    [
        (SEVEN, None, {}),
        (SEVEN, 0, {"noise": NIGHT, "floored": True}),
        (SEVEN, 6, {"stated": False}),
        (THREE, None, {"noise": NIGHT}),
        (THREE, 0, {"colours": X_TRANS}),
        (THREE, 2, {}),
    ],
)
def test_twelve_stops_are_right_from_shadows_to_highlights(stops, reference, options):
    lights = [look(ramp(), shift) for shift in shakes(len(stops))]
    planned = plan(bracket(lights, stops, **options), reference=reference)
    chosen = planned.order[0]
    assert len(planned.order) == len(stops)
    assert reference is not None or stops[chosen] == {SEVEN: -2, THREE: 0}[stops]
    errors = error_stops(merge(planned) / 2.0 ** stops[chosen], shrink(lights[chosen], 2))
    assert errors.max() < (0.3 if stops == THREE and "noise" in options else 0.15)  # such steps leave noisy tones


@pytest.mark.parametrize("noise", [DAY, NIGHT])
def test_a_bracket_beats_its_middle_frame(noise):
    lights = [look(0.6 * leaves(blur=0.3), shift) for shift in np.roll(shakes(7), 2, 0)]
    truth, alone = shrink(lights[2], 2), merge([sense(lights[2], 0, noise=noise)])
    planned = plan(bracket(lights, SEVEN, noise=noise), reference=None)
    assert psnr(merge(planned) * planned.display_gain, truth, INSIDE) > psnr(alone, truth, INSIDE) + 1


def test_longer_exposures_leave_no_ghost_in_the_shadows():
    y, x = (np.mgrid[:512, :640, :1][:2] + 0.5) / FINE
    lights = [np.where(np.hypot(x - 30 - 25 * n, y - 64) < 10, 0.03, look(0.01 * leaves(blur=1))) for n in range(5)]
    image = merge(plan(bracket(lights, (0, 2, 4, 6, 8))))
    errors = np.abs(image - shrink(lights[0], 2))[112:144, 96:280].reshape(4, 8, -1, 8, 3).mean((1, 3, 4))
    assert errors.max() < 0.002  # a ghost would be 0.027


def test_what_the_reference_blew_out_and_no_other_frame_saw_is_neutral():
    wall = np.full((1024, 1024, 3), 0.5, np.float32) / np.float32(BALANCE)
    lights = [look(np.where(np.arange(1024)[:, None] < 400, wall, 0.03 * leaves()), (-24 * n, 0)) for n in range(2)]
    unseen = merge(plan(bracket(lights, (4, 0))))[INSIDE][:, :16].mean((0, 1)) * BALANCE
    assert unseen == pytest.approx([1, 1, 1], rel=0.1)


def test_bands_and_crops_do_not_change_a_bracket(monkeypatch):
    frames = bracket([look(ramp(), shift) for shift in shakes(3)], (-3, 0, 3))
    whole = merge(plan(frames))[128:192, 160:224]
    monkeypatch.setattr(bands, "CPU_BAND_QUADS", 1)
    monkeypatch.setattr(planner, "CONTEXT_QUADS", 16)
    planned = plan(frames, crop=Box(80, 64, 32, 32))
    with torch.no_grad():
        part = reconstruct(planned, model(), Grid(Axis(80, 0.5, 64), Axis(64, 0.5, 64))).permute(1, 2, 0).numpy()
    assert planned.stack.area[:2] == (24, 16)
    assert psnr(part, whole) > 45


def test_at_an_edge_no_exposure_outweighs_the_rest():
    y, x = (np.mgrid[:1024, :1024, :1][:2] - 512) / FINE
    disc = (np.where(np.hypot(x, y) < 40, 0.012, 0.001) / BALANCE).astype(np.float32)
    planned = plan(bracket([look(disc, shift) for shift in shakes(4)], (0, 2, 4, 6), noise=(4e-5, 2e-9)))
    weights = next(iter(planned.stack.cut(Box(0, 0, 80, 64)).groups)).trust[0, :, 0, 32]
    advantage = weights[3] / weights[1]
    assert advantage[40] > 12  # the middle of the disc
    assert advantage[[20, 59]].max() < 2
