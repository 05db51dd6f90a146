"""Bursts through real lenses, with a sharp truth: what the lens stage is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.core.frame import BAYER, FULL_COLOUR, MONOCHROME
from burstzoom.data.batch import Batch
from burstzoom.data.optics import draw_optics, transfer_at
from burstzoom.data.photos import Photos
from burstzoom.data.synthetic import MOSAICS, OVERSAMPLE, Simulator
from burstzoom.imaging.formation import accumulate
from burstzoom.imaging.resample import Grid
from burstzoom.lens.blur import GREEN, NUMBERS, PROBES, blur_of
from burstzoom.lens.estimator import Squares
from burstzoom.lens.network import SQUARES_A_LENS
from burstzoom.lens.restorer import describe_merge
from burstzoom.methods.base import Method
from burstzoom.runtime.device import upload

MOSAIC_SHARES = (0.84, 0.05, 0.08, 0.03)
SQUARE_PX = 42  # the side of what the estimator reads; with its margins, a size that suits the FFT
READING_ERRORS = (0.018, 0.018, 0.015, 0.025, 0.04, 0.045, 0.045, 0.012, 0.012, 0.012, 0.012, 0.25)  # each number's own
LENSES = 6000  # each is worked out once
USES, REST = 4, 16  # shooting and merging cost more than learning, so a shot is used again after so many others


@cache
def _optics(seed: int) -> tuple[Tensor, float, np.ndarray]:
    """A lens, and its transfer function at the PROBES."""
    optics = draw_optics(np.random.default_rng(seed), OVERSAMPLE)
    return *optics, transfer_at(optics.spread, PROBES.reshape(-1, 2), OVERSAMPLE)


class LensSimulator(Simulator):
    """Each `alike` successive bursts share their camera and lens. After a shot, `blur` is (B, N, NUMBERS)."""

    def __init__(
        self, rng: np.random.Generator, device: torch.device, bursts: int, *, wild: bool, alike: int = 1
    ) -> None:
        super().__init__(rng, device, bursts, wild=wild)
        self.alike = alike

    def shoot(self, pictures: Sequence[np.ndarray], frames: int, side: int, scale: float, mosaic: np.ndarray) -> Batch:
        self.mosaic = mosaic
        lenses = self.bursts // self.alike
        shaky = self.rng.random() < self.wild * (0.5 if self.alike > 1 else 0.15)  # the estimator learns it slowly
        reach = self.rng.uniform(1, 4, (lenses, 1)) * shaky * (self.rng.random((lenses, 1)) < 0.8)
        smears = reach * self.rng.random((lenses, frames)) * np.exp(1j * self.rng.uniform(0, np.pi, (lenses, frames)))
        self.smears_px = np.stack([smears.real, smears.imag], -1).repeat(self.alike, 0)
        batch = super().shoot(pictures, frames, side, scale, mosaic)
        tremor = np.sinc(self.smears_px @ PROBES.reshape(-1, 2).T)[:, :, None]
        transfer = (self.transfer[:, None] * tremor).reshape(self.bursts, frames, 3, *PROBES.shape[:2])
        blur = blur_of(transfer[:, :, [1, 1, 1]] if mosaic is MONOCHROME else transfer, self.low_pass_px[:, None])
        self.blur = self._tensor(blur, 3)
        self.blur[..., GREEN].relu_()
        return self._flawed(batch) if self.wild else batch

    def _flawed(self, batch: Batch) -> Batch:
        """What real files have and the merge passes on unseen, until deconvolution magnifies it."""
        patch, (group,) = batch.patch, batch.patch.groups
        values = group.values
        # Some files were cut off after white balance, so that red and blue clip early and unannounced.
        cuts = (1 / patch.balance).where(self._tensor(self._sometimes(0.08), 4) > 0, 100)
        colours = (
            group.colours.expand_as(values) if group.colours.ndim == 5 else group.colours.expand(len(cuts), 1, -1, 1, 1)
        )
        values = values.minimum(cuts.flatten(1).gather(1, colours.flatten(1)).view_as(colours))
        misjudged = self._tensor(self._spread(0.4, 1.2) ** self._sometimes(0.3), 4)
        patch = replace(patch, shot=patch.shot * misjudged, read=patch.read * misjudged)
        patch = replace(patch, groups=[replace(group, values=values)])
        return replace(batch, patch=patch, truth=batch.truth.minimum(cuts))

    def _levels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """More scenes are blown out than for a method, since that is where halos show."""
        shot, read, brightness, glowing = super()._levels()
        more = self._sometimes(0.1)
        return shot, read, np.where(more, self._spread(1.5, 12), brightness), glowing | (more & self._sometimes(0.5))

    def _light(
        self, pictures: Sequence[np.ndarray], side: int, glowing: np.ndarray, camera_from_srgb: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """The light behind the lens, and the scene itself. What is out of focus is so in both."""
        chances = self.rng.random((2, self.bursts)) / max(self.wild, 1e-9)
        # Of the bursts that share a lens, one shows what it can do.
        soft = (np.arange(self.bursts) % self.alike > 0) | (self.alike == 1)
        scenes = self._scenes(pictures, side, soft & (chances[0] < 0.15), glowing, camera_from_srgb)
        lights, ideals, transfers, low_passes = [], [], [], []
        for index, (ideal, defocused) in enumerate(zip(scenes, soft & (chances[1] < 0.2))):
            if index % self.alike == 0:
                transfer, sharpened, probed, low_pass_px = self._lens(ideal.shape[-1])
            spectrum = torch.fft.rfft2(ideal)
            if defocused:
                spectrum = spectrum * self._disc(ideal.shape[-1], np.exp(self.rng.uniform(np.log(0.6), np.log(7))))
            if defocused or sharpened is not None:
                ideal = torch.fft.irfft2(spectrum if sharpened is None else spectrum * sharpened).relu_()
            lights.append(torch.fft.irfft2(spectrum * transfer).relu_())
            ideals.append(ideal)
            transfers.append(probed)
            low_passes.append(low_pass_px)
        self.transfer, self.low_pass_px = np.stack(transfers), np.array(low_passes)
        return torch.stack(lights), torch.stack(ideals)

    def _lens(self, size: int) -> tuple[Tensor, Tensor | None, np.ndarray, float]:
        """Its transfer function; any of a camera's sharpening that the truth keeps; the former at the PROBES."""
        probes = PROBES.reshape(-1, 2)
        if self.rng.random() < 0.12:
            transfer, probed, low_pass_px = torch.ones((), device=self.device), np.ones((3, len(probes))), 0.0
        else:
            spread, low_pass_px, probed = _optics(int(self.rng.integers(LENSES)))
            padded = F.pad(upload(spread, self.device), (0, size - spread.shape[-1]) * 2)
            transfer = torch.fft.rfft2(padded.roll((-(spread.shape[-1] // 2),) * 2, (1, 2)))
            if self.alike > 1 and self.rng.random() < 0.6:  # the estimator reads frames with all their lateral colour
                transfer = transfer * self._lateral_colour(size)
        if self.mosaic is not FULL_COLOUR or self.rng.random() < 0.3:
            return transfer, None, probed, low_pass_px
        amount, radius_px, limit = self.rng.uniform(0, 2), self.rng.uniform(0.5, 1.2), self.rng.uniform(0.42, 0.65)

        def developed(cycles: Tensor) -> Tensor:
            """Demosaicking and an unsharp mask."""
            mask = 1 - (-2 * (np.pi * radius_px * cycles) ** 2).clamp(min=-30).exp()
            return (1 + amount * mask) / (1 + (cycles / limit) ** 6)

        transfer = transfer * developed(self._cycles(size))
        probed = probed * developed(torch.from_numpy(np.hypot(*probes.T))).numpy()
        return transfer, transfer.abs().clamp(min=1), probed, low_pass_px

    def _lateral_colour(self, size: int) -> Tensor:
        reach, angle = np.exp(self.rng.uniform(np.log(0.1), np.log(3))), self.rng.uniform(0, 2 * np.pi)
        shifts = reach * np.outer([np.cos(angle), np.sin(angle)], [1, 0, self.rng.uniform(-1, 0.7)])
        x, y = self._tensor(shifts[:, :: self.rng.choice([-1, 1])], 4)
        cycles = torch.fft.fftfreq(size, 1 / OVERSAMPLE, device=self.device)
        phase = 2 * np.pi * (x * cycles[: size // 2 + 1] + y * cycles[:, None])
        return torch.complex(phase.cos(), phase.sin())

    def _cycles(self, size: int) -> Tensor:
        down = torch.fft.fftfreq(size, 1 / OVERSAMPLE, device=self.device)
        return torch.hypot(down[:, None], down[: size // 2 + 1])

    def _disc(self, size: int, radius_px: float) -> Tensor:
        """The transfer function of defocus: a disc with a soft rim."""
        angle = (2 * np.pi * radius_px * self._cycles(size)).clamp(min=1e-3)
        return 2 * torch.special.bessel_j1(angle) / angle / (1 + (self.rng.uniform(0.05, 0.4) * angle) ** 2)

    def _sense(self, light: Tensor, flow: Tensor, colours: Tensor) -> Tensor:
        """A frame that is smeared along a line is nearly the weighted mean of three points on it."""
        signal = super()._sense(light, flow, colours)
        if self.smears_px.any():
            aside = self._tensor(self.smears_px * 0.15**0.5 / 2, 5)
            ends = super()._sense(light, flow + aside, colours) + super()._sense(light, flow - aside, colours)
            signal = signal.lerp(ends / 2, 5 / 9)
        return signal

    def _sometimes(self, chance: float) -> np.ndarray:
        return super()._sometimes(chance)[:: self.alike].repeat(self.alike)

    def _spread(self, low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
        return super()._spread(low, high)[:: self.alike].repeat(self.alike)


@dataclass(frozen=True)
class LensBatch(Batch):
    given: tuple[object, ...] = field(default=())

    @property
    def inputs(self) -> tuple[object, ...]:
        return self.given


class ThroughLens:
    """Bursts that `merge` has merged, for the restorer, beside squares of single frames for the estimator."""

    def __init__(
        self, photos: Photos, merge: Method, bursts: int, side: int, frames: range, seed: Sequence[int]
    ) -> None:
        self.photos, self.merge, self.bursts, self.side = photos, merge, bursts, side
        self.frames, self.seed, self.device = frames, seed, next(merge.parameters()).device
        self._shot = lru_cache((USES + 2) * REST)(self._shoot)

    def batch(self, rng: np.random.Generator, step: int) -> Batch:
        number, use = divmod(step, USES)
        return self._batch(rng, *self._shot(max(number - use * min(REST, number // USES), 0)), use)

    def validation(self, count: int) -> list[Batch]:
        rng, pictures = np.random.default_rng(0), cycle(self.photos.held_out())
        batches = []
        for _ in range(count):
            merged = self._merged(rng, list(islice(pictures, self.bursts)), 14, BAYER, wild=False)
            single = self._single(rng, list(islice(pictures, SQUARES_A_LENS * self.bursts)), BAYER, wild=False)
            batches.append(self._batch(rng, merged, single, 0))
        return batches

    def _shoot(self, number: int) -> tuple[tuple, tuple]:
        rng, alike, step = np.random.default_rng([*self.seed, number, 1]), np.random.default_rng(number), USES * number
        first, second = (MOSAICS[each] for each in alike.choice(len(MOSAICS), 2, p=MOSAIC_SHARES))
        fewest, most = self.frames[0], self.frames[-1]
        frames = round(alike.triangular(fewest - 0.49, (2 * fewest + most) / 3, most + 0.49))
        merged = self._merged(rng, [self.photos.pick(rng, step) for _ in range(self.bursts)], frames, first, wild=True)
        pictures: list[np.ndarray] = []
        for _ in range(3 * self.bursts // 2):  # a frame shows one scene, or unlike things
            scenes = [self.photos.pick(rng, step) for _ in range(rng.choice([1, 2, *[SQUARES_A_LENS] * 3]))]
            pictures += islice(cycle(scenes), SQUARES_A_LENS)
        return merged, self._single(rng, pictures, second, wild=True)

    @torch.no_grad()
    def _merged(
        self, rng: np.random.Generator, pictures: list[np.ndarray], frames: int, mosaic: np.ndarray, *, wild: bool
    ) -> tuple:
        simulator = LensSimulator(rng, self.device, len(pictures), wild=wild)
        batch = simulator.shoot(pictures, frames, self.side, 2, mosaic)
        patch, (group,) = batch.patch, batch.patch.groups
        image = self.merge(patch, Grid.covering(self.side, self.side, 2)).image.minimum(patch.clip) * patch.balance
        blur = torch.einsum("bnz,bnhw->bzhw", simulator.blur, group.trust[:, :, 0]) / group.trust.sum(1)
        return replace(batch, patch=replace(patch, groups=())), describe_merge(image, accumulate(patch), patch), blur

    def _single(self, rng: np.random.Generator, pictures: list[np.ndarray], mosaic: np.ndarray, *, wild: bool) -> tuple:
        simulator = LensSimulator(rng, self.device, len(pictures), wild=wild, alike=SQUARES_A_LENS)
        return simulator.shoot(pictures, USES, SQUARE_PX, 1, mosaic).patch, simulator.blur[::SQUARES_A_LENS]

    def _batch(self, rng: np.random.Generator, merged: tuple, single: tuple, frame: int) -> Batch:
        (batch, described, blur), (patch, true) = merged, single
        # The restorer is told the blur about as well as the estimator reads it.
        gain = rng.normal(1, 0.08, (len(blur), 1)) * np.ones(NUMBERS)
        gain[:, GREEN.stop :] = rng.uniform(0.3, 1.1, (len(blur), NUMBERS - GREEN.stop))
        error = rng.normal(0, READING_ERRORS, gain.shape)
        fooled = rng.uniform(0, 0.22, (len(blur), 1)) * (rng.random((len(blur), 1)) < 0.15)  # by a soft scene
        error[:, GREEN] += (rng.normal(0, 0.025, (len(blur), 1)) + fooled) * np.array([0.4, 0.8, 1, 1.2, 1.2])
        gains, errors = upload(np.stack([gain, error]), self.device)[..., None, None]
        told = blur * gains + errors
        told[:, GREEN].clamp_(0, 1.1)

        (group,) = patch.groups
        colours = group.colours[:, frame] if group.colours.ndim == 5 else group.colours
        ceiling = group.ceiling[:, frame]
        noise = patch.shot * ceiling, patch.read * ceiling**2
        squares = Squares(group.values[:, frame], colours, patch.balance, *noise, ceiling)
        given = described, told, batch.patch.balance, squares, true[:, frame]
        return LensBatch(batch.patch, batch.grid, batch.truth, batch.srgb_from_camera, given=given)
