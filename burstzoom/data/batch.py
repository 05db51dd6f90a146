"""What a data set hands to training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.core.frame import BAYER
from burstzoom.imaging.filters import pad
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Grid
from burstzoom.runtime.device import upload


class Conformed(NamedTuple):
    """A method's picture once it has the truth's blur, position and colours."""

    image: Tensor  # (B, 3, H, W)
    valid: Tensor  # (B, 1, H, W): 1 where the two can be compared

    @classmethod
    def whole(cls, image: Tensor) -> "Conformed":
        return cls(image, torch.ones_like(image[:, :1]))


@dataclass(frozen=True)
class Batch:
    patch: Patch
    grid: Grid  # where the truth's pixels lie on the reference
    truth: Tensor  # (B, 3, H, W) linear camera RGB, not white-balanced
    srgb_from_camera: Tensor | None = None  # (B, 3, 3), with balance and gain, if errors count as they are displayed
    conform: Callable[[Tensor], Conformed] = Conformed.whole  # for errors that count in linear values

    @property
    def inputs(self) -> tuple[object, ...]:
        """What the model is called with."""
        return self.patch, self.grid


class Dataset(Protocol):
    def batch(self, rng: np.random.Generator, step: int) -> Batch:
        """A training batch that depends on nothing but the arguments, so that a resumed run sees the same ones."""

    def validation(self, count: int) -> list[Batch]:
        """The same `count` batches every time, from pictures that training never sees."""


def bayer_patch(values: Tensor, flow: Tensor, balance: Tensor, shot: Tensor, read: Tensor) -> Patch:
    """Bursts (B, N, 4, h, w) of one exposure, fully trusted, that are cut off at 0 and 1."""
    ones, colours = torch.ones_like(flow[:, :, :1]), upload(BAYER, values.device, None)
    group, one = Group(values, colours, flow, ones, ones[..., :1, :1]), torch.ones_like(shot)
    return Patch([group], (flow.shape[-2], flow.shape[-1]), balance, shot, read, one, one)


def join_patches(patches: Sequence[Patch]) -> Patch:
    """One batch from Bayer patches of one size. Windows and bursts are filled up with samples that have no trust."""
    bursts = [list(patch.groups) for patch in patches]
    frames = max(sum(group.values.shape[1] for group in groups) for groups in bursts)

    def joined(name: str, filling: float = 0) -> Tensor:
        parts = [[getattr(group, name) for group in groups] for groups in bursts]
        height, width = np.max([each.shape[-2:] for part in parts for each in part], 0)
        rows = [
            torch.cat([pad(each, 0, width - each.shape[-1], 0, height - each.shape[-2]) for each in part], 1)
            for part in parts
        ]
        return torch.cat([F.pad(row, (0,) * 7 + (frames - row.shape[1],), value=filling) for row in rows])

    group = Group(joined("values"), bursts[0][0].colours, joined("flow"), joined("trust"), joined("ceiling", 1))
    facts = zip(*((patch.balance, patch.shot, patch.read, patch.clip, patch.floored) for patch in patches))
    balance, shot, read, clip, floored = map(torch.cat, facts)
    return Patch([group], patches[0].quads, balance, shot, read, clip, floored)
