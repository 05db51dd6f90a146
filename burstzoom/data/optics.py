"""Lenses for training, from their pupils: diffraction, aberrations, scattered light and the sensor's own filter."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

SUPPORT_PX = 18  # the side of a point spread, in sensor pixels
PUPIL_SAMPLES = 6 * SUPPORT_PX
WAVELENGTHS = np.array([1.12, 1, 0.87])  # over green's


class Optics(NamedTuple):
    spread: Tensor  # (3, n, n): each colour's point spread, with its centre at index n / 2
    low_pass_px: float


def draw_optics(rng: np.random.Generator, oversample: int) -> Optics:
    """One lens at one place in its field, with `oversample` points to a sensor pixel."""
    side = oversample * SUPPORT_PX
    fy, fx = torch.fft.fftfreq(side, 1 / oversample)[:, None], torch.fft.rfftfreq(side, 1 / oversample)
    transfer = _pupil_transfer(rng)[:, (fy[:, 0] * SUPPORT_PX).round().long(), : len(fx)]

    def gaussian(sigma_px: float) -> Tensor:
        return (-2 * (np.pi * sigma_px) ** 2 * (fx * fx + fy * fy)).clamp(min=-30).exp()

    glows = rng.uniform(0, 0.22) * (rng.random() < 0.75) * np.exp(rng.normal(0, 0.35, 3) * (1, 0, 1))
    glow = torch.from_numpy(glows.clip(max=0.4)).float()[:, None, None]
    transfer = transfer * (1 - glow + glow * gaussian(rng.uniform(1, 2.8)))
    transfer = transfer * gaussian(rng.uniform(0, 0.35) * (rng.random() < 0.3))  # charge that strays between pixels
    if rng.random() < 0.15:  # sharper than most lenses, so that there is no gap from them to a perfect one
        transfer = 1 + rng.uniform(0.1, 0.8) * (transfer - 1)
    low_pass_px = rng.uniform(0.5, 1) * (rng.random() < 0.3)
    along_x, along_y = rng.permutation([1, rng.random() < 0.85]) * low_pass_px  # some filters split one way only
    transfer = transfer * (np.pi * along_x * fx).cos() * (np.pi * along_y * fy).cos()

    def spread_of(transfer: Tensor) -> Tensor:
        return torch.fft.fftshift(torch.fft.irfft2(transfer, (side, side)), (-2, -1))

    # Green stays where the truth is. Red and blue keep what the measurement of lateral colour misses.
    spread, places = spread_of(transfer), (torch.arange(side) - side // 2) / oversample
    missed = torch.from_numpy(rng.normal(0, rng.choice([0.03, 0.12]), (2, 3)) * (1, 0, 1)).float()
    x, y = (torch.stack([spread.sum(1) @ places, spread.sum(2) @ places]) + missed)[..., None, None]
    return Optics(spread_of(transfer * torch.polar(torch.ones(()), 2 * np.pi * (fx * x + fy * y))), low_pass_px)


def transfer_at(spread: Tensor, frequencies: np.ndarray, oversample: int) -> np.ndarray:
    """The transfer function of spreads (..., n, n) at frequencies (F, 2) in cycles a pixel, x first: (..., F)."""
    places = (np.arange(spread.shape[-1]) - spread.shape[-1] // 2) / oversample
    across, down = torch.from_numpy(np.exp(-2j * np.pi * places[:, None] * frequencies.T[:, None])).to(torch.complex64)
    return ((spread.to(torch.complex64) @ across) * down).sum(-2).numpy()


def _pupil_transfer(rng: np.random.Generator) -> Tensor:
    """The autocorrelation of a pupil whose wavefront is a sum of Zernike terms, for each colour, as from `rfft2`."""
    airy_px = rng.uniform(0.2, 0.9) if rng.random() < 0.88 else rng.uniform(0.9, 1.6)  # wavelength × f-number / pitch
    cycles = torch.fft.fftfreq(PUPIL_SAMPLES, SUPPORT_PX / PUPIL_SAMPLES)
    rim = torch.from_numpy(0.5 / (airy_px * WAVELENGTHS)).float()[:, None, None]
    x, y = cycles / rim, cycles[:, None] / rim
    square = x * x + y * y

    # Deviations in waves, root mean square. A wide aperture has more of them, and so has a corner.
    usual = 0.055 * rng.uniform(0, 1.5) * (0.7 / airy_px) ** 0.7
    field = usual * rng.uniform(0, 2) * (rng.random() < 0.75)
    defocus = rng.normal(0, 0.5 * usual) + rng.normal(0, 0.6 * usual) * np.array([1, 0, -1])
    defocus += rng.normal(0, 0.4 * usual if rng.random() < 0.65 else 0.11, 3) * (1, 0, 1)  # the secondary spectrum
    astigmatism, coma, trefoil = rng.normal(0, field, (3, 2)) * np.array([[0.9], [0.7], [0.25]])
    waves = torch.from_numpy(defocus).float()[:, None, None] * 3**0.5 * (2 * square - 1)
    waves += rng.normal(0, usual) * 5**0.5 * (6 * square * (square - 1) + 1)
    waves += 6**0.5 * (astigmatism[0] * (x * x - y * y) + astigmatism[1] * 2 * x * y)
    waves += 8**0.5 * (3 * square - 2) * (coma[0] * x + coma[1] * y)
    waves += 8**0.5 * (trefoil[0] * x * (x * x - 3 * y * y) + trefoil[1] * y * (3 * x * x - y * y))

    opening = ((1 - square.sqrt()) * rim * SUPPORT_PX + 0.5).clamp(0, 1)
    phase = (2 * np.pi * waves / torch.from_numpy(WAVELENGTHS).float()[:, None, None]) * (opening > 0)
    field_at_sensor = torch.fft.ifft2(torch.complex(opening * phase.cos(), opening * phase.sin()))
    transfer = torch.fft.rfft2(field_at_sensor.real.square() + field_at_sensor.imag.square())
    return transfer / transfer[:, :1, :1].real
