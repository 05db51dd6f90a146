"""Our own camera model: a photograph becomes a hand-held raw burst, as alignment and trust would hand it over.

A batch's few parameters are drawn on the host. Everything with pixels is made on the training device.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.core.frame import BAYER, FULL_COLOUR, MONOCHROME
from burstzoom.data.batch import Batch
from burstzoom.data.photos import Photos
from burstzoom.imaging.colour import srgb_decode
from burstzoom.imaging.filters import blur, box_mean, enlarge
from burstzoom.imaging.noise import typical_variance
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Grid, resample
from burstzoom.imaging.warp import lattice, sample
from burstzoom.runtime.device import upload

OVERSAMPLE = 4  # scene pixels to a sensor pixel
MARGIN_PX = 3  # of the sensor, around the reference's view
MENDED_SHIFT_PX = 0.2  # of red or blue from green. No more, since a lens profile may undo the shift a second time
TYPICAL_MATRIX = np.array([[1.75, -0.62, -0.13], [-0.18, 1.55, -0.37], [0.02, -0.50, 1.48]])  # camera to sRGB
X_TRANS_ROWS = np.array(
    [[int(colour) for colour in row] for row in ["110112", "112110", "201021", "112110", "110112", "021201"]]
)
X_TRANS = np.stack([X_TRANS_ROWS[row::2, column::2] for row in (0, 1) for column in (0, 1)])
MOSAICS, MOSAIC_SHARES = (BAYER, X_TRANS, FULL_COLOUR, MONOCHROME), (0.89, 0.05, 0.04, 0.02)


class Synthetic:
    """Batches of `bursts` bursts. `sizes` lists the scales to take in turn, each with a side in sensor pixels."""

    def __init__(
        self, photos: Photos, device: torch.device, bursts: int, sizes: Sequence[tuple[float, int]], frames: range
    ) -> None:
        self.photos, self.device, self.bursts, self.sizes, self.frames = photos, device, bursts, sizes, frames

    def batch(self, rng: np.random.Generator, step: int) -> Batch:
        # What decides a step's cost is alike in all processes, so that none waits for another.
        (scale, side), alike = self.sizes[step % len(self.sizes)], np.random.default_rng(step)
        # One burst length is forced only on the published BurstM, which also knows no mosaic but Bayer's.
        mosaic = MOSAICS[alike.choice(len(MOSAICS), p=MOSAIC_SHARES)] if len(self.frames) > 1 else BAYER
        fewest, most = self.frames[0], self.frames[-1]
        frames = round(alike.triangular(fewest - 0.49, (2 * fewest + most) / 3, most + 0.49))
        pictures = [self.photos.pick(rng, step) for _ in range(self.bursts)]
        return Simulator(rng, self.device, len(pictures), wild=True).shoot(pictures, frames, side, scale, mosaic)

    def validation(self, count: int) -> list[Batch]:
        rng, pictures = np.random.default_rng(0), cycle(self.photos.held_out())
        frames = min(14, self.frames[-1])
        return [
            Simulator(rng, self.device, self.bursts, wild=False).shoot(
                list(islice(pictures, self.bursts)), frames, side, scale, BAYER
            )
            for scale, side in islice(cycle(sorted(set(self.sizes))), count)
        ]


class Simulator:
    """Shoots one batch. A `wild` one meets every mishap of real bursts; a tame one only shake and noise."""

    def __init__(self, rng: np.random.Generator, device: torch.device, bursts: int, *, wild: bool) -> None:
        self.rng, self.device, self.bursts, self.wild = rng, device, bursts, wild
        self.generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))

    def shoot(self, pictures: Sequence[np.ndarray], frames: int, side: int, scale: float, mosaic: np.ndarray) -> Batch:
        """Bursts of `frames` frames, `side` sensor pixels square, with their truth at `scale`."""
        monochrome, quads = mosaic is MONOCHROME, side // 2
        shot, read, brightness, glowing = self._levels()
        balance, matrix, to_camera = self._colour(mosaic, glowing)
        light, ideal = self._light(pictures, side, glowing, to_camera * (brightness[:, None] / balance)[..., None])
        if monochrome:
            light, ideal = (each[:, 1:2].expand_as(each) for each in (light, ideal))
        # In a wide bracket another exposure takes the reference's place, often alone, and counts as up to four frames.
        replaced = self._sometimes(0.12) if self.wild else np.zeros(self.bursts, bool)
        group, floored = self._frames(light, frames, mosaic, (shot, read), replaced)

        misjudged = np.exp(self.rng.normal(0, 0.15 * self.wild, (2, self.bursts)))
        if replaced.any():
            heavier = self._spread(1, 4) ** replaced
            group, misjudged[0] = replace(group, trust=group.trust * self._tensor(heavier, 5)), misjudged[0] * heavier
        facts = balance, shot * misjudged[0], read * misjudged[0] * misjudged[1] ** 2, np.ones(self.bursts), floored
        gains, told_shot, told_read, clip, cut = (self._tensor(each, 4) for each in facts)
        patch = Patch([group], (quads, quads), gains, told_shot, told_read, clip, cut, monochrome)
        grid = Grid.covering(side, side, scale)
        truth = resample(ideal, OVERSAMPLE, Grid(*(axis.moved(MARGIN_PX) for axis in grid)))
        lift = np.maximum(1, 0.5 / brightness) ** self.rng.uniform(0.6, 1, self.bursts)
        return Batch(patch, grid, truth, self._tensor(matrix * (lift[:, None] * balance)[:, None], 3))

    def _levels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Shot noise, read noise, the value of the picture's white, and which scenes glow."""
        shot = np.where(self._sometimes(0.2), self._spread(1e-5, 5e-2), self._spread(6e-5, 1e-2))
        read = shot**2 * self._spread(0.3, 1 / np.sqrt(shot))
        brightness = np.where(
            self._sometimes(0.17), self._spread(np.minimum(0.003 + 8 * shot, 0.3), 0.3), self._spread(0.3, 1)
        )
        glowing = self._sometimes(0.06)  # neon and stained glass: pure colours, dark and blown side by side
        brightness = np.where(glowing | self._sometimes(0.08), self._spread(1.3, 12), brightness)
        return shot, read, brightness, glowing

    def _colour(self, mosaic: np.ndarray, glowing: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """White balance, the matrix from balanced camera RGB to sRGB, and the one by which the camera sees sRGB."""
        balance = np.stack([self._spread(1.3, 2.7), np.ones(self.bursts), self._spread(1.2, 2.5)], 1)
        matrix = np.eye(3) + self._spread(0.6, 1.3)[:, None, None] * (TYPICAL_MATRIX - np.eye(3))
        matrix += self.rng.normal(0, 0.04, matrix.shape)
        matrix /= matrix.sum(2, keepdims=True)
        to_camera = np.linalg.inv(matrix)
        to_camera[glowing | self._sometimes(0.05)] = np.eye(3)  # colours beyond sRGB
        developed = self._sometimes(0.7 * (mosaic is FULL_COLOUR))  # a TIFF or JPEG, not a linear DNG
        balance[developed], matrix[developed], to_camera[developed] = 1, np.eye(3), np.eye(3)
        if mosaic is MONOCHROME:
            balance[:], matrix[:], to_camera[:] = 1, np.eye(3), (0.25, 0.6, 0.15)
        return balance, matrix, to_camera

    def _frames(
        self, light: Tensor, frames: int, mosaic: np.ndarray, noise: Sequence[np.ndarray], replaced: np.ndarray
    ) -> tuple[Group, np.ndarray]:
        """The frames with their motion and trust, and which bursts are cut off at black."""
        quads = light.shape[-1] // (2 * OVERSAMPLE) - MARGIN_PX
        shot, read = (self._tensor(each, 5) for each in noise)
        flow, known_flow, trust = self._motion(frames, quads, replaced)
        colours, gain, floored = self._colours(mosaic, frames, quads), self._exposures(frames), self._sometimes(0.18)
        signal = self._sense(light, flow, colours) * self._disagreement(trust, colours.shape[-3])
        signal = self._crosstalk(signal) if mosaic is BAYER else signal
        counts = self._expose(signal * gain, shot, read)
        counts = torch.lerp(counts, counts.relu(), self._tensor(floored, 5)).clamp_(max=1)
        variance = typical_variance(shot * gain, read)
        return Group(
            counts / gain, colours, known_flow, trust * gain**2 * variance[:, :1] / variance, 1 / gain
        ), floored

    def _light(
        self, pictures: Sequence[np.ndarray], side: int, glowing: np.ndarray, camera_from_srgb: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """The light on the sensor, and its ideal, in which the lens draws red and blue as it does green.

        Both are (B, 3, H, W) camera RGB at OVERSAMPLE, with a margin.
        """
        plain = self._sometimes(0.2)  # most of a real frame is far less detailed than a shrunk photograph
        lights, ideals = [], []
        for light, soft, glows in zip(self._scenes(pictures, side, plain, glowing, camera_from_srgb), plain, glowing):
            ideal = light
            chance, fringing = self.rng.random(), self.rng.random() * (self.wild and self.rng.random() < 0.6)
            if glows and chance < 0.7:  # where a lens's faults show most
                light, ideal = self._defocus(light, OVERSAMPLE * self.rng.uniform(0.25, 0.8), self.rng.uniform(1, 2.5))
            elif soft and chance < 0.7:
                light, ideal = self._defocus(light, OVERSAMPLE * self.rng.uniform(0.5, 2), fringing)
            elif chance < 0.25:
                light, ideal = self._defocus(light, OVERSAMPLE * self.rng.uniform(0.15, 1.1), fringing)
            elif chance < 0.4:
                light = ideal = light.lerp(blur(light, 2), -self.rng.random()).relu_()
            lights.append(light)
            ideals.append(ideal)
        return torch.stack(lights), torch.stack(ideals)

    def _scenes(
        self, pictures: Sequence[np.ndarray], side: int, plain: np.ndarray, glowing: np.ndarray, matrices: np.ndarray
    ) -> Iterator[Tensor]:
        """Each picture as linear light, (3, H, W), through its matrix from sRGB."""
        size = OVERSAMPLE * (side + 2 * MARGIN_PX)
        crops = np.stack([self._crop(picture, size, 1 if each else 3) for picture, each in zip(pictures, plain)])
        curve = srgb_decode(torch.linspace(0, 1, 256, device=self.device))
        pixels, turns = upload(crops, self.device, None), self._tensor(matrices, 3)
        for crop, matrix, glows, is_plain in zip(pixels, turns, glowing, plain):
            contrast = self.rng.uniform(1, 1.8) if self.wild and self.rng.random() < 0.2 else 1
            contrast += glows * self.rng.uniform(0.5, 1.5)
            linear = (curve**contrast).index_select(0, crop.flatten().int()).view(3, -1)
            if is_plain and self.rng.random() < 0.3:  # a sky, a wall, fog
                linear = linear.mean(1, keepdim=True).lerp(linear, 10 ** self.rng.uniform(-2.7, -0.5))
            yield (matrix.clamp(min=0) @ linear).view(3, size, size)

    def _defocus(self, light: Tensor, sigma: float, fringing: float) -> tuple[Tensor, Tensor]:
        """The image behind a soft lens, and its ideal. Many lenses draw red and blue aside, and less sharply."""
        by_colour = np.array([fringing, 0, fringing])
        shifts = self.rng.normal(0, 0.3 * OVERSAMPLE, (2, 3)) * by_colour
        mended = shifts.clip(-MENDED_SHIFT_PX * OVERSAMPLE, MENDED_SHIFT_PX * OVERSAMPLE)
        ideal = self._gaussian(light, np.full(3, sigma), shifts - mended)
        sigmas = sigma * np.exp(self.rng.normal(0.3, 0.3, 3) * by_colour)
        return self._gaussian(light, sigmas, shifts) if fringing else ideal, ideal

    def _gaussian(self, light: Tensor, sigmas: np.ndarray, shifts: np.ndarray) -> Tensor:
        """A square image with each colour blurred and shifted in its own way."""
        side = light.shape[-1]
        places = torch.arange(1 - side, side, device=self.device) + self._tensor(shifts, 3)
        distances = places / self._tensor(sigmas, 2)
        kernels = distances.square().clamp(max=40).mul(-0.5).exp().unfold(-1, side, 1).contiguous().flip(-2)
        down, across = kernels / kernels.sum(-1, keepdim=True)
        return down @ light @ across.mT

    def _crop(self, picture: np.ndarray, size: int, tries: int) -> np.ndarray:
        """The most detailed of a few random crops, shrunk to (3, size, size) and turned at random."""
        side = min(round(size * self.rng.uniform(1, tries)), *picture.shape[:2])
        corners = self.rng.integers(0, np.array(picture.shape[:2]) - side + 1, (tries, 2))
        crops = [picture[top : top + side, left : left + side] for top, left in corners]
        crop = max(crops, key=lambda each: np.abs(np.diff(each[::8, ::2, 1].astype(np.int16))).mean())
        pixels = torch.from_numpy(crop.copy()).permute(2, 0, 1)[None]
        crop = F.interpolate(pixels, (size, size), mode="bicubic", antialias=True)[0].numpy()
        colours = self.rng.permutation(3) if self.wild and self.rng.random() < 0.2 else np.arange(3)
        return np.rot90(crop[colours, :: self.rng.choice([-1, 1])], int(self.rng.integers(4)), (1, 2))

    def _motion(self, frames: int, quads: int, replaced: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """The true flow, the flow that alignment reports, and the trust: (B, N, 2 or 1, h, w)."""
        each = (self.bursts, frames)
        moved = np.arange(frames) > 0
        shake = np.where(self._sometimes(0.09), self._spread(0.01, 0.5) * self._sometimes(0.5), 1)[:, None] * moved
        shift = (
            self.rng.uniform(-0.5, 0.5, (*each, 2))
            + self.rng.integers(-1, 2, (*each, 2)) * self._sometimes(0.2)[:, None, None]
        )
        shift *= shake[..., None]
        if self.wild:  # a hand that drifts along one axis
            shift[..., self.rng.integers(2)] *= np.where(self._sometimes(0.1), self._spread(0.03, 0.4), 1)[:, None]
        shift[replaced, 0] = self.rng.uniform(-0.5, 0.5, (replaced.sum(), 2))
        x, y = lattice(quads, quads, self.device) - (quads - 1) / 2
        flow = self._tensor(shift, 5)
        flow = flow + self._tensor(self.rng.normal(0, 0.006, each) * shake, 5) * torch.stack([-y, x])

        trust = torch.ones_like(flow[:, :, :1])
        error_px = self._tensor(
            np.where(self._sometimes(0.15), self._spread(0.03, 0.15), 0.015) * (shake[:, -1] + 0.2), 5
        )
        if self.wild:
            rejection = 0.8 * self._field(1, 1, quads) + self._tensor(
                self.rng.uniform(0, 0.8, self.bursts), 5
            ) * self._field(frames, 1, quads)
            kept = ((rejection + self._tensor(self.rng.normal(0.2, 0.5, self.bursts), 5)) * 4).clamp(0, 1)
            trust = trust.lerp(kept, self._tensor(self._sometimes(0.15), 5))
            error_px = error_px + 0.5 * (1 - trust)  # what is half trusted is usually half aligned
            error_px = error_px + self._unnoticed(frames, quads)
            fewer = np.where(self._sometimes(0.1), self.rng.integers(1, 5, self.bursts), frames)
            fewer[replaced] = self.rng.choice([1, 1, 1, 2, 3], replaced.sum())
            trust = trust * self._tensor(np.arange(frames) < fewer[:, None], 5)
            trust[:, 0] = 1
        return flow, flow + self._field(frames, 2, quads) * error_px * self._tensor(0.6 * moved[None], 5), trust

    def _unnoticed(self, frames: int, quads: int) -> Tensor:
        """Errors of the flow that trust lets by: leaves that sway in most frames, or a thing that moved in a few."""
        sway = self._tensor(self._sometimes(0.12) * self._spread(0.08, 0.6), 5) * self._field(1, 1, quads).relu()
        ghost = self._tensor(self._sometimes(0.08) * self._spread(1, 6), 5)
        return sway + ghost * (self._field(frames, 1, quads) - 0.8).relu()

    def _disagreement(self, trust: Tensor, planes: int) -> Tensor:
        """A gain for the flicker, shading and faint ghosts that trust lets by. Unmet, they would become grids."""
        frames, quads = trust.shape[1], trust.shape[-1]
        strength = self._tensor(self._sometimes(0.3) * self._spread(0.003, 0.04), 5) + 0.15 * (1 - trust)
        strength[:, 0] = 0
        tint = self._field(frames, 2, quads)
        slant = self._tensor(np.array([0.7, 0, 0, -0.7] if planes == 4 else [0.7] * 4 + [0] * 4 + [-0.7] * 4), 3)
        return 1 + strength * torch.addcmul(tint[:, :, :1], tint[:, :, 1:], slant)

    def _field(self, frames: int, channels: int, quads: int) -> Tensor:
        """Smooth noise: (B, frames, channels, h, w)."""
        return enlarge(self._normal(self.bursts, frames, channels, quads // 8 + 1, quads // 8 + 1), 8, (quads, quads))

    def _colours(self, mosaic: np.ndarray, frames: int, quads: int) -> Tensor:
        period = mosaic.shape[-1]
        if period == 1:
            return upload(mosaic, self.device, None)
        rows, columns = (np.arange(quads) + self.rng.integers(period, size=(2, self.bursts, frames, 1))) % period
        colours = mosaic[:, rows[..., :, None], columns[..., None, :]]
        return upload(colours, self.device, None).permute(1, 2, 0, 3, 4).contiguous()

    def _exposures(self, frames: int) -> Tensor:
        """Each frame's exposure over the reference's, which is the shortest of a bracket."""
        stops = self.rng.integers(0, 3, (self.bursts, frames)) * self._sometimes(0.06)[:, None]
        return self._tensor(2.0 ** (stops * (np.arange(frames) > 0)), 5)

    def _sense(self, light: Tensor, flow: Tensor, colours: Tensor) -> Tensor:
        """What each site of each frame gathers: (B, N, P, h, w)."""
        pairs = box_mean(light)
        rows = pairs[..., 2:, :] + pairs[..., :-2, :]
        gathered = (rows[..., 2:] + rows[..., :-2]) / 4
        quads, height = flow.shape[-1], gathered.shape[-2]
        site = torch.arange(colours.shape[-3], device=self.device)[:, None, None]
        x, y = (OVERSAMPLE * (2 * (lattice(quads, quads, self.device) - flow) + MARGIN_PX)).split(1, 2)
        x = x + OVERSAMPLE * (site % 2)
        y = (y + OVERSAMPLE * (site // 2 % 2)).clamp(0, height - 1) + height * colours  # the colours lie stacked
        at = torch.stack([x.flatten(1, 3), y.flatten(1, 3)], 1)
        return sample(gathered.flatten(1, 2)[:, None], at, "bicubic").view_as(x)

    def _crosstalk(self, signal: Tensor) -> Tensor:
        """The greens differ, and each gathers some of the red or the blue beside it."""
        own, red, blue = (
            self._tensor(each, 4) for each in self.rng.normal(0, 0.02, (3, self.bursts)) * self._sometimes(0.25)
        )
        apart = (own * signal[:, :, 1] + red * signal[:, :, 0] + blue * signal[:, :, 3]) / 2
        return signal + torch.stack([0 * apart, apart, -apart, 0 * apart], 2)

    def _expose(self, signal: Tensor, shot: Tensor, read: Tensor) -> Tensor:
        noisy = signal + (shot * signal.relu() + read).sqrt() * self._normal(*signal.shape)
        bursts, frames, planes, quads, _ = signal.shape
        site = torch.arange(planes, device=self.device)
        lines = self._normal(bursts, frames, 2, quads, 1) * read.sqrt()
        lines = lines * self._tensor(self._sometimes(0.15) * self._spread(0.05, 0.3), 5)
        # Banding runs along the sensor's rows, which are columns in a portrait picture.
        return noisy + (lines[:, :, site // 2 % 2] if self.rng.random() < 0.6 else lines[:, :, site % 2].mT)

    def _sometimes(self, chance: float) -> np.ndarray:
        return self.rng.random(self.bursts) < chance * self.wild

    def _spread(self, low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
        """One value for each burst, uniform in the logarithm."""
        return np.exp(self.rng.uniform(np.log(low), np.log(high), self.bursts))

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def _tensor(self, values: np.ndarray, dimensions: int) -> Tensor:
        """On the device, with trailing axes added."""
        shape = values.shape + (1,) * (dimensions - values.ndim)
        return upload(values.astype(np.float32).reshape(shape), self.device)
