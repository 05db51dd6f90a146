"""A lens for the tests' camera, which shares nothing with the one that training has."""

from functools import cache

import numpy as np
import torch
from bursts import CPU, FINE, SIZE, leaves, model, plan, shoot
from PIL import Image

from burstzoom.imaging.resample import Grid
from burstzoom.lens.measure import measure_lens
from burstzoom.lens.undo import Deblur
from burstzoom.models.weights_file import load_lens
from burstzoom.render.tiles import reconstruct

networks = cache(lambda: load_lens(None))


def contrast(cycles_px, limit=1.4):
    """Of a lens that only diffraction blurs, and that passes nothing from `limit` cycles a pixel on."""
    angle = np.arccos(np.minimum(cycles_px / limit, 1))
    return (angle - np.sin(2 * angle) / 2) / (np.pi / 2)


def through_lens(world, limit=1.4, smear_px=(0, 0)):
    fy, fx = np.fft.fftfreq(len(world), 1 / FINE)[:, None], np.fft.rfftfreq(world.shape[1], 1 / FINE)
    transfer = contrast(np.hypot(fx, fy), limit) * np.sinc(fx * smear_px[0] + fy * smear_px[1])
    spectrum = np.fft.rfft2(world, axes=(0, 1)) * transfer[..., None].astype(np.float32)
    return np.fft.irfft2(spectrum, axes=(0, 1)).clip(0)


def deblur_of(planned, amount=1):
    return Deblur(networks().to(CPU), measure_lens(planned, networks().estimator), amount)


def restore(frames, scale=2, method="lkr", amount=1):
    """Like `bursts.merge`, with the lens undone."""
    planned = plan(frames) if isinstance(frames, list) else frames
    with torch.no_grad():
        deblur = deblur_of(planned, amount)
        image = reconstruct(deblur.lens.reweighted(planned), model(method), Grid.covering(*SIZE, scale), deblur=deblur)
    return image.permute(1, 2, 0).numpy()


def fringed_burst(red_px, count, reach=3.0, **options):
    """Red lies `red_px` further out than green in the corners, and blue half as far in."""
    planes = []
    for plane, shift_px in zip(through_lens(leaves()).transpose(2, 0, 1), (red_px, 0, -red_px / 2)):
        shrink = 1 / (1 + shift_px / np.hypot(*SIZE) * 2)
        motion = shrink, 0, 512 * (1 - shrink), 0, shrink, 512 * (1 - shrink)
        image = Image.fromarray(plane.astype(np.float32))
        planes.append(image.transform(image.size, Image.Transform.AFFINE, motion, Image.Resampling.BICUBIC))
    return shoot(np.dstack(planes).clip(0), count, reach, **options)
