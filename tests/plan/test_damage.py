"""A damaged frame never becomes the reference, and a frame that is merely different still can."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from bursts import BLACK, CPU, DAY, FINE, NIGHT, WHITE, leaves, look, merge, plan, psnr, sense, shakes, shrink

from burstzoom.core.frame import BAYER, FULL_COLOUR
from burstzoom.imaging.filters import gaussian_means, pad
from burstzoom.imaging.noise import Noise
from burstzoom.plan.damage import is_damaged
from burstzoom.plan.motion.coarse import Match
from burstzoom.plan.motion.global_motion import GlobalMotion
from burstzoom.plan.selection import make_thumbnail
from burstzoom.plan.source import Source


def junk(counts):
    return np.random.default_rng(0).integers(0, WHITE, counts.shape)


DAMAGES = {  # where, in planes of quads, and with what
    "junk rows": (np.s_[:, 20:26], junk),
    "junk in part of a row": (np.s_[:2, 40, 20:64], junk),
    "junk in the last row": (np.s_[2:4, -1], junk),
    "junk column": (np.s_[::2, :, 30], junk),
    "zeros in a row": (np.s_[:2, 30], lambda counts: BLACK),
    "black lower half": (np.s_[:, 30:], lambda counts: BLACK),
    "grey lower part": (np.s_[:, 56:], lambda counts: 4000),
    "grey tile": (np.s_[:, 8:40, 40:72], lambda counts: 4000),
    "darker lower part": (np.s_[:, 44:], lambda counts: BLACK + (counts - BLACK) // 2),
}


@cache
def shaken(seed=0, blur=0):
    """Blurred as light is, not as its display values are."""
    planes, radius = torch.from_numpy(leaves(seed)).permute(2, 0, 1), math.ceil(2.5 * FINE * blur)
    return gaussian_means(pad(planes, *[radius] * 4), radius, FINE * blur + 1e-3).permute(1, 2, 0).numpy()


def burst(count, moving=False, blurs=(0.5, 0), world=shaken, **options):
    """Frame 1 is the sharpest. In a moving scene, a disc crosses a soft background."""
    y, x = (np.mgrid[:1024, :1024] - 512) / FINE
    frames = []
    for number, shift in enumerate(shakes(count)):
        blur = blurs[number == 1]
        light = look(0.5 * leaves(blur=2) if moving else world(blur=blur), shift)
        if moving:
            disc = np.dstack([leaves(1, blur), np.hypot(x + 30, y) < 18]).astype(np.float32)
            near = look(disc, shift + np.array([12, 3]) * number)
            light = light * (1 - near[..., 3:]) + near[..., :3] * near[..., 3:]
        frames.append(sense(light, number, **options))
    return frames


def reference(frames):
    return plan(frames, reference=None, keep=1).order[0]


@cache
def sound_burst(count, moving, demosaicked):
    frames = burst(count, moving, colours=FULL_COLOUR if demosaicked else BAYER)
    assert reference(frames) == 1
    return frames


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize(("count", "moving", "demosaicked"), [(3, False, False), (5, True, False), (3, False, True)])
def test_a_damaged_frame_is_not_the_reference(damage, count, moving, demosaicked):
    frames, (where, fill) = sound_burst(count, moving, demosaicked).copy(), DAMAGES[damage]
    frames[1] = replace(frames[1], counts=frames[1].counts.copy())
    for planes in frames[1].counts.reshape(-1, 4, *frames[1].quads):
        planes[where] = fill(planes[where])
    assert reference(frames) != 1


@cache
def lights(blur):
    """Points of light at night, which clip where they are sharp."""
    y, x = np.mgrid[:256, :256] / FINE
    variance = 0.5**2 + blur**2
    spots = sum(np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * variance)) for a, b in ((9, 9), (22.3, 9), (40.6, 41)))
    return (0.02 * shaken(blur=blur) + np.tile(spots / variance, (4, 4))[..., None]).astype(np.float32)


@pytest.mark.parametrize("count", [3, 5])
@pytest.mark.parametrize(
    "options",
    [{}, {"moving": True}, {"world": lights}, {"noise": NIGHT, "floored": True}],
)
def test_the_one_sharp_frame_is_not_taken_for_damaged(count, options):
    assert reference(burst(count, blurs=(2.5, 0), **options)) == 1


def test_glitter_is_not_taken_for_junk():
    specks = np.random.default_rng(0).exponential(0.8, (256, 256, 1)).repeat(FINE, 0).repeat(FINE, 1)
    frame = sense(look(specks.repeat(3, 2).astype(np.float32)), 0)
    source, still = Source(frame, CPU), Match(GlobalMotion(*frame.quads), 1, 1)
    assert not is_damaged(source, [make_thumbnail(source, Noise(*DAY))], [still])


def test_two_damaged_frames_leave_no_trace():
    frames = burst(6, blurs=(0, 0))
    frames[1].counts[:, 30:] = 4000
    frames[3].counts[:, 10:14] = junk(frames[3].counts[:, 10:14])
    planned = plan(frames, reference=None)
    sound = [frames[index] for index in planned.order if index not in (1, 3)]
    truth = shrink(look(leaves(), shakes(6)[planned.order[0]]), 2)
    assert planned.order[0] not in (1, 3)
    assert psnr(merge(planned), truth) > psnr(merge(sound), truth) - 0.2
