import numpy as np
import pytest
import torch
from scipy import ndimage

from burstzoom.data import protocol
from burstzoom.data.batch import bayer_patch
from burstzoom.data.generated import generate_picture
from burstzoom.data.photos import Photos
from burstzoom.data.protocol_fit import OnProtocol, brighten
from burstzoom.data.syntheticburst import SyntheticBurst
from burstzoom.imaging.metrics import trim
from burstzoom.imaging.resample import Grid
from burstzoom.imaging.warp import lattice, warp
from burstzoom.methods.base import Method
from burstzoom.models.weights_file import load_model

CPU = torch.device("cpu")


def sense(scene, shifts, rolls_deg, scale):
    shifts, rolls = torch.tensor(shifts).float(), torch.tensor(rolls_deg).float().deg2rad()
    frames, flow = protocol.sense(scene[None], shifts.view(1, -1, 2, 1, 1), rolls.view(1, -1, 1, 1, 1), scale)
    return frames[0], flow[0]


def slow_frame(scene, shift, roll_deg, scale):
    """The protocol's steps one by one, on whole images."""
    cos, sin, centre = np.cos(np.radians(roll_deg)), np.sin(np.radians(roll_deg)), scene.shape[-1] / 2
    points = np.indices(scene.shape[1:])[::-1] - centre
    x, y = np.tensordot(np.linalg.inv([[cos, sin], [-sin, cos]]), points, 1) + centre - np.reshape(shift, (2, 1, 1))
    reads = scale * np.indices([(scene.shape[-1] - 48) // scale] * 2) + (scale - 1) / 2 + 24
    warped = [ndimage.map_coordinates(plane, [y, x], order=1, mode="grid-constant") for plane in np.floor(255 * scene)]
    red, green, blue = (np.floor(ndimage.map_coordinates(np.floor(p + 0.5), reads, order=1) + 0.5) for p in warped)
    return np.stack([red[::2, ::2], green[::2, 1::2], green[1::2, ::2], blue[1::2, 1::2]])


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_frames_agree_with_the_protocols_steps(scale):
    scene = torch.rand(3, 144, 144, generator=torch.Generator().manual_seed(0))
    shifts, rolls = [((scale - 1) / 2,) * 2, (23.8, -11.3)], [0, -0.9]
    for frame, shift, roll in zip(sense(scene, shifts, rolls, scale)[0], shifts, rolls):
        difference = (255 * frame).round().numpy() - slow_frame(scene.double().numpy(), shift, roll, scale)
        assert np.abs(difference).max() <= 1 and np.abs(difference).mean() < 0.02  # rounding near a half


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_flow_and_grid_describe_the_frames(scale):
    x, y = lattice(192, 192, CPU)
    scene = (0.5 + 0.2 * (x / 21).sin() + 0.2 * (y / 17).cos()).expand(3, -1, -1)
    frames, flow = sense(scene, [((scale - 1) / 2,) * 2, (9.3, -14.6)], [0, 1], scale)
    assert trim(warp(frames[1:], flow[1:], "bicubic")[0] - frames[0], 7).abs().mean() < 0.003

    error = brighten(frames[0, 0], scale) - trim(scene[0], 24)[:: 2 * scale, :: 2 * scale]
    assert error.abs().max() < 1.5 / 255  # three roundings
    assert protocol.truth_grid(144, 144, scale).x.centres(CPU)[2 * scale] == pytest.approx(2.5)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_brightening_restores_the_mean(scale):
    scene = 0.5 + 0.04 * torch.rand(3, 240, 240, generator=torch.Generator().manual_seed(0))
    frames, _ = sense(scene, np.random.default_rng(0).uniform(-9, 9, (8, 2)), [0.5] * 8, scale)
    assert (brighten(frames, scale).mean() - scene.mean()).abs() < 0.05 / 255


def test_unprocessing_is_undone_by_the_display_steps_and_spares_white():
    crops = torch.tensor([[[[40, 120, 200], [255, 255, 255]]]], dtype=torch.uint8)
    matrix = torch.tensor([[[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.0, 0.3, 0.7]]])
    gains = torch.tensor([0.4, 0.8, 0.5])
    colour, white = protocol.unprocess(crops, matrix, gains.view(1, 3, 1, 1))[0, :, 0].T
    tone = (matrix[0].inverse() @ (colour / gains)) ** (1 / 2.2)
    torch.testing.assert_close(255 * (3 * tone**2 - 2 * tone**3), crops[0, 0, 0].float(), atol=0.01, rtol=0)
    torch.testing.assert_close(white, torch.ones(3))


def test_noise_has_the_variance_that_was_drawn():
    grey = np.full((100, 100, 3), 170, np.uint8)  # smaller than a crop, too
    bursts = protocol.generate([grey] * 4, np.random.default_rng(0), CPU, scale=2, truth_px=96, placed=True)
    green = bursts.values[:, :, 1].flatten(1)
    expected = bursts.shot.flatten() * green.mean(1) + bursts.read.flatten()
    torch.testing.assert_close(green.var(1), expected, rtol=0.06, atol=0)  # four standard errors


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_fitting_a_method_to_the_protocol_lowers_its_error(scale):
    side, model = 32 * scale, load_model("lkr", None)
    pictures = [generate_picture(seed) for seed in (0, 2)]
    bursts = protocol.generate(pictures, np.random.default_rng(1), CPU, scale=scale, truth_px=side, placed=True)
    balance = torch.tensor([protocol.BALANCE] * 2)[..., None, None]
    patch = bayer_patch(bursts.values, bursts.flow, balance, bursts.shot, bursts.read)
    grid = protocol.truth_grid(side, side, scale)
    centred, moved, fitted = (
        trim(each(patch, on).image - bursts.truth, 12).square().mean()
        for each, on in [(model, Grid.covering(32, 32, scale)), (model, grid), (OnProtocol(model), grid)]
    )
    assert fitted < moved < centred


def test_a_method_that_aligns_alone_gets_the_frames_as_they_are():
    class Alone(Method):
        aligns_alone = True

    batch = SyntheticBurst(Photos(None), CPU, 1, [(4, 32)], Alone(None)).batch(np.random.default_rng(0), 0)
    (group,) = batch.patch.groups
    assert group.values.shape == (1, 14, 4, 16, 16) and not group.flow.any()
