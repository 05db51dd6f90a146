"""Bursts in memory with a known truth, made with Pillow and so independent of the code under test."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from simulate import view

from burstzoom.core.frame import BAYER, Frame
from burstzoom.core.geometry import Box
from burstzoom.data.generated import generate_picture
from burstzoom.imaging.resample import Grid
from burstzoom.models.weights_file import load_model
from burstzoom.plan.planner import plan_merge
from burstzoom.render.tiles import reconstruct

CPU = torch.device("cpu")
SIZE = HEIGHT, WIDTH = 128, 160
FINE = 4  # scene pixels to a sensor pixel
BALANCE = (2.0, 1.0, 1.6)
BLACK, WHITE = 512, 16383
DAY, NIGHT = (2e-4, 1e-6), (5e-3, 6e-5)

model = cache(lambda method="lkr": load_model(method, None))


@cache
def leaves(seed=0, blur=0.0):
    """Linear camera RGB, (1024, 1024, 3)."""
    picture = Image.fromarray(generate_picture(3 * seed)).resize((1024, 1024), Image.Resampling.BICUBIC)
    picture = picture.filter(ImageFilter.GaussianBlur(blur * FINE))
    return (0.8 * (np.asarray(picture) / 255) ** 2.2 / BALANCE).astype(np.float32)


def look(world, shift=(0, 0), roll_deg=0.0):
    """The light on a sensor that is centred on `world`, in which the scene has moved by `shift` and then rolled."""
    cos, sin = np.cos(np.radians(roll_deg)), np.sin(np.radians(roll_deg))
    back = np.array([[cos, sin], [-sin, cos]]) @ shift
    return view(world, (FINE * HEIGHT, FINE * WIDTH), 1, -FINE * back, -roll_deg, Image.Resampling.BILINEAR)


def shrink(light, scale):
    step = FINE // scale
    return light.reshape(HEIGHT * scale, step, WIDTH * scale, step, -1).mean((1, 3))


def sense(light, number, noise=DAY, colours=BAYER, gain=1.0, floored=False, **facts):
    image = shrink(light, 1) * gain
    sites = np.stack([image[plane // 2 % 2 :: 2, plane % 2 :: 2] for plane in range(len(colours))])
    rows, columns = (np.arange(side // 2) % colours.shape[1] for side in SIZE)
    signal = np.take_along_axis(sites, colours[:, rows[:, None], columns][..., None], 3)[..., 0]
    signal = signal + np.sqrt(noise[0] * signal + noise[1]) * np.random.default_rng(number).normal(size=signal.shape)
    counts = (BLACK + signal * (WHITE - BLACK)).round().clip(BLACK * floored, WHITE).astype(np.uint16)
    black, view = np.full(len(colours), float(BLACK)), Box(0, 0, WIDTH, HEIGHT)
    return Frame(Path(f"{number}.dng"), counts, colours, black, WHITE, WHITE, view, **{"balance": BALANCE} | facts)


def shakes(count, reach=3.0):
    shifts = np.random.default_rng(1).uniform(-reach, reach, (count, 2))
    return shifts * (np.arange(count) > 0)[:, None]


def shoot(world, count=8, reach=3.0, **options):
    return [sense(look(world, shift), number, **options) for number, shift in enumerate(shakes(count, reach))]


def plan(frames, **options):
    return plan_merge(frames, **{"reference": 0, "device": CPU} | options)


def merge(frames, scale=2, method="lkr"):
    """(H, W, 3), from frames or from their plan."""
    with torch.no_grad():
        planned = plan(frames) if isinstance(frames, list) else frames
        return reconstruct(planned, model(method), Grid.covering(*SIZE, scale)).permute(1, 2, 0).numpy()


def shown(image):
    return (image * BALANCE).clip(0, 1) ** (1 / 2.2)


def psnr(image, truth, where=np.s_[8:-8, 8:-8]):
    return -10 * np.log10(np.square(shown(image) - shown(truth))[where].mean())


def random(*shape, seed=0, dtype=torch.float32):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def flat(level):
    return np.full((1024, 1024, 3), level, np.float32) / np.float32(BALANCE)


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


def fence(cycles_px, angle):
    y, x = (np.mgrid[:1024, :1024, :1][:2] - 512) / FINE
    stripes = 0.35 + 0.2 * np.cos(2 * np.pi * cycles_px * (x * np.cos(angle) + y * np.sin(angle)))
    return np.where((abs(x) < 36) & (abs(y) < 28), stripes / BALANCE, leaves()).astype(np.float32)
