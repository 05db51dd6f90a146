"""One Bayer burst as the pipeline takes it, with its truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import torch
from torch import Tensor

from burstzoom.core.errors import FrameError
from burstzoom.core.frame import BAYER, Frame
from burstzoom.core.geometry import Box
from burstzoom.data.batch import Conformed, bayer_patch
from burstzoom.files.read.photo import read_layout
from burstzoom.files.read.sensor import blaming
from burstzoom.imaging.patch import Patch
from burstzoom.imaging.resample import Grid
from burstzoom.plan.motion.global_motion import GlobalMotion
from burstzoom.plan.noise_level import is_floored, noise_of_frame
from burstzoom.plan.source import Source

BORDER_PX = 40  # of the truth: what the published scores leave out on every side


@dataclass(frozen=True)
class Case:
    name: str
    frames: list[Frame]  # the reference first
    grid: Grid  # where the truth's pixels lie on it
    truth: Tensor  # (1, 3, H, W)
    border_px: int = BORDER_PX
    motions: Sequence[GlobalMotion] = ()  # the true ones, where they are known
    conform: Callable[[Tensor], Conformed] = Conformed.whole


def bayer_frame(
    path: Path, counts: np.ndarray, black_dn: np.ndarray, white_dn: float, clip_dn: float, balance: Sequence[float]
) -> Frame:
    """`counts` is (4, h, w): R, G, G, B."""
    view, gains = Box(0, 0, 2 * counts.shape[2], 2 * counts.shape[1]), (balance[0], balance[1], balance[2])
    return Frame(path, counts.astype(np.uint16), BAYER, black_dn, white_dn, clip_dn, view, gains)


def unaligned_patch(frames: Sequence[Frame], window: Box, device: torch.device) -> Patch:
    """The same quads of every frame, for a method that aligns alone."""
    sources = [Source(frame, device) for frame in frames]
    values = torch.stack([source.values(window.rows, window.columns) for source in sources])[None]
    noise = noise_of_frame(sources[0], is_floored(sources[0]))
    facts = values.new_tensor([*frames[0].balance, *noise]).view(1, 5, 1, 1)
    return bayer_patch(values, torch.zeros_like(values[:, :, :2]), *facts.split([3, 1, 1], 1))


def read_counts(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """A 16-bit PNG that OpenCV wrote, and so has channels 0 and 2 exchanged: (C, H, W). It must begin with `shape`."""
    with blaming(path):
        read_layout(path)
        pixels = np.atleast_3d(imagecodecs.png_decode(path.read_bytes())).transpose(2, 0, 1)
    if pixels.dtype != np.uint16 or pixels.shape[: len(shape)] != shape:
        size = f" and {shape[2]}×{shape[1]} pixels" if len(shape) > 1 else ""
        raise FrameError(f"{path}: should be a 16-bit PNG of {shape[0]} channels{size}.")
    return pixels[[2, 1, 0, 3][: len(pixels)]]
