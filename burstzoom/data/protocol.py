"""The SyntheticBurst protocol (Bhat et al., "Deep Burst Super-Resolution", 2021). See docs/benchmarks.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.frame import BAYER
from burstzoom.imaging.resample import Axis, Grid
from burstzoom.imaging.warp import lattice, sample
from burstzoom.runtime.device import upload

FRAMES, TRUTH_PX = 14, 384
MARGIN_PX = 24  # of the truth, on each side; also the largest shift
LARGEST_ROLL_DEG = 1
CAMERAS_FROM_XYZ = np.array(
    [
        [[1.0234, -0.2969, -0.2266], [-0.5625, 1.6328, -0.0469], [-0.0703, 0.2188, 0.6406]],
        [[0.4913, -0.0541, -0.0202], [-0.6130, 1.3513, 0.2906], [-0.1564, 0.2151, 0.7183]],
        [[0.8380, -0.2630, -0.0639], [-0.2887, 1.0725, 0.2496], [-0.0627, 0.1427, 0.5438]],
        [[0.6596, -0.2079, -0.0562], [-0.4782, 1.3016, 0.1933], [-0.0970, 0.1581, 0.5181]],
    ]
)
XYZ_FROM_RGB = np.array(
    [[0.4124564, 0.3575761, 0.1804375], [0.2126729, 0.7151522, 0.0721750], [0.0193339, 0.1191920, 0.9503041]]
)
BALANCE = (2.15, 1.0, 1.7)  # what methods are told of every burst: the middle of the ranges that are drawn from


@dataclass(frozen=True)
class Bursts:
    values: Tensor  # (B, N, 4, h, w): R, G, G, B
    truth: Tensor  # (B, 3, 2 × scale × h, 2 × scale × w)
    flow: Tensor  # (B, N, 2, h, w): the true one, in quads
    shot: Tensor  # (B, 1, 1, 1)
    read: Tensor  # (B, 1, 1, 1)


def generate(
    pictures: Sequence[np.ndarray],
    rng: np.random.Generator,
    device: torch.device,
    *,
    scale: int,
    frames: int = FRAMES,
    truth_px: int = TRUTH_PX,
    placed: bool = False,
) -> Bursts:
    """One burst from each (H, W, 3) uint8 picture.

    With `placed`, shifts lose their whole quads, as they do when the pipeline cuts a window from each frame.
    """
    count = len(pictures)

    def tensor(values: np.ndarray, *shape: int) -> Tensor:
        return upload(values, device).view(count, *shape)

    crops = np.stack([_crop(picture, truth_px + 2 * MARGIN_PX, rng) for picture in pictures])
    matrix = np.tensordot(rng.random((count, len(CAMERAS_FROM_XYZ))), CAMERAS_FROM_XYZ, 1) @ XYZ_FROM_RGB
    gains = rng.normal(0.8, 0.1, (count, 1)) / rng.uniform((1.9, 1, 1.5), (2.4, 1, 1.9), (count, 3))
    scene = unprocess(
        torch.from_numpy(crops).to(device), tensor(matrix / matrix.sum(2, keepdims=True), 3, 3), tensor(gains, 3, 1, 1)
    )
    shot = np.exp(rng.uniform(np.log(1e-4), np.log(0.012), count))
    read = np.exp(2.18 * np.log(shot) + 1.20 + rng.normal(0, 0.26, count))

    shift = rng.uniform(-MARGIN_PX, MARGIN_PX, (count, frames, 2))
    roll = np.radians(rng.uniform(-LARGEST_ROLL_DEG, LARGEST_ROLL_DEG, (count, frames)))
    shift[:, 0], roll[:, 0] = (scale - 1) / 2, 0
    if placed:
        shift -= 2 * scale * np.round((shift - shift[:, :1]) / (2 * scale))
    clean, flow = sense(scene, tensor(shift, frames, 2, 1, 1), tensor(roll, frames, 1, 1, 1), scale)

    generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
    deviation = (tensor(shot, 1, 1, 1, 1) * clean + tensor(read, 1, 1, 1, 1)).sqrt()
    values = (clean + deviation * torch.randn(clean.shape, generator=generator, device=device)).clamp_(0, 1)
    truth = scene[..., MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
    return Bursts(values, truth, flow, tensor(shot, 1, 1, 1), tensor(read, 1, 1, 1))


def unprocess(crops: Tensor, camera_from_rgb: Tensor, gains: Tensor) -> Tensor:
    """Undo a camera's tone curve, gamma, colour matrix and gains: (B, H, W, 3) uint8 to (B, 3, H, W)."""
    tones = 0.5 - torch.sin(torch.asin(torch.linspace(1, -1, 256, device=crops.device)) / 3)
    linear = (tones.clamp(min=1e-8) ** 2.2).index_select(0, crops.flatten().int()).view(len(crops), -1, 3)
    camera = (camera_from_rgb @ linear.mT).unflatten(2, crops.shape[1:3])
    spared = ((camera.mean(1, keepdim=True) - 0.9).relu_() / 0.1).square_()
    return (camera * torch.maximum(spared + (1 - spared) * gains, gains)).clamp_(0, 1)


def sense(scene: Tensor, shift: Tensor, roll_rad: Tensor, scale: int) -> tuple[Tensor, Tensor]:
    """The noiseless frames (B, N, 4, h, w) of square scenes with a margin, and their flow (B, N, 2, h, w).

    A point v moves to c + R (v + shift − c). Of each warped image, only the pixels that the shrink reads are made.
    """
    centre, quads = scene.shape[-1] / 2, (scene.shape[-1] - 2 * MARGIN_PX) // (2 * scale)
    corners = 2 * scale * lattice(quads, quads, scene.device) + MARGIN_PX - centre
    sites = scale * lattice(2, 2, scene.device).flatten(1).T.reshape(4, 1, 1, 2, 1, 1)
    planes = (255 * scene).floor_()[:, BAYER.ravel().tolist()].transpose(0, 1).flatten(0, 1)[:, None]
    taps = sorted({(scale - 1) // 2, scale // 2})
    warped = []
    for tap in (corners.new_tensor([x, y]).view(2, 1, 1) for y in taps for x in taps):
        at = _turn(corners + sites + tap, -roll_rad) - shift + centre
        warped.append(_round(sample(planes, at.transpose(2, 3).flatten(0, 1).flatten(2, 3), outside="zeros")))
    frames = _round(sum(warped[1:], warped[0]) / len(warped)) / 255
    middles = corners + scale / 2
    flow = (_turn(middles + shift, roll_rad) - (scale - 1) / 2 - middles) / (2 * scale)
    return frames.view(4, len(scene), -1, quads, quads).permute(1, 2, 0, 3, 4).contiguous(), flow


def truth_grid(height: int, width: int, scale: int) -> Grid:
    """Where the truth's pixels lie: the reference's pixel j is centred on its pixel scale × j."""
    return Grid(*(Axis(0.5 - 0.5 / scale, 1 / scale, side) for side in (width, height)))


def _crop(picture: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """A picture that is too small is continued by its mirror image."""
    if min(picture.shape[:2]) < side:
        picture = np.pad(picture, [(0, max(0, side - each)) for each in picture.shape[:2]] + [(0, 0)], "symmetric")
    top, left = rng.integers(np.array(picture.shape[:2]) - side + 1)
    return picture[top : top + side, left : left + side]


def _turn(points: Tensor, angle_rad: Tensor) -> Tensor:
    x, y = points.split(1, -3)
    cos, sin = angle_rad.cos(), angle_rad.sin()
    return torch.cat([cos * x + sin * y, cos * y - sin * x], -3)


def _round(levels: Tensor) -> Tensor:
    """Halves go up, as in OpenCV, even where float32 has left them a little short."""
    return levels.add_(0.505).floor_()
