"""One motion for a whole frame. Everything is in quads, from the corner of the frame's picture area."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from burstzoom.runtime.device import upload

MODELS = (2, 3, 4, 6, 8)  # the leading parameters of a shift, a rigid motion, a similarity, an affine map, a homography


class Cells(NamedTuple):
    """A lattice of square cells on the reference."""

    x: float
    y: float
    side: int
    height: int
    width: int

    def coarser(self, factor: int) -> "Cells":
        return Cells(self.x, self.y, self.side * factor, -(-self.height // factor), -(-self.width // factor))

    def band(self, rows: slice) -> "Cells":
        return self._replace(y=self.y + rows.start * self.side, height=rows.stop - rows.start)

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """x as a row and y as a column."""
        xs, ys = (self.side * (np.arange(count) + 0.5) for count in (self.width, self.height))
        return (self.x + xs)[None], (self.y + ys)[:, None]


@dataclass(frozen=True)
class GlobalMotion:
    """A homography to second order, which makes it linear in its parameters: shift, roll, zoom, shears and tilts."""

    height: int
    width: int
    parameters: np.ndarray = field(default_factory=lambda: np.zeros(8))

    @property
    def radius(self) -> float:
        return math.hypot(self.height, self.width) / 2

    @property
    def roll_rad(self) -> float:
        return math.atan2(self.parameters[2], self.radius + self.parameters[3])

    def plus(self, change: np.ndarray) -> "GlobalMotion":
        return replace(self, parameters=self.parameters + change)

    def then(self, other: "GlobalMotion") -> "GlobalMotion":
        """This motion followed by another: exact for the shift at the centre, and to first order for the rest."""
        centre = np.array([self.width, self.height]) / 2 + self.parameters[:2]
        return self.plus(np.concatenate([other.at(*centre), other.parameters[2:]]))

    def basis(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The flow that each parameter makes at the points: (8, 2, ...)."""
        u, v = np.broadcast_arrays(*self.centred(x, y))
        one, zero = np.ones_like(u), np.zeros_like(u)
        return np.array([(one, zero), (zero, one), (-v, u), (u, v), (u, -v), (v, u), (u * u, u * v), (u * v, v * v)])

    def at(self, x: float, y: float) -> np.ndarray:
        return self.parameters @ self.basis(np.array(x), np.array(y))

    def flow(self, cells: Cells, device: torch.device) -> Tensor:
        """At every cell: (2, h, w)."""
        return global_flows([self], cells, device)[:, 0]

    def centred(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (x - self.width / 2) / self.radius, (y - self.height / 2) / self.radius


def global_flows(motions: Sequence[GlobalMotion], cells: Cells, device: torch.device) -> Tensor:
    """The sum of the basis at every cell, (2, N, h, w), factored into rows and columns."""
    x, y, roll, zoom, stretch, shear, tilt_x, tilt_y = np.stack([each.parameters for each in motions], 1)[
        ..., None, None
    ]
    u, v = motions[0].centred(*cells.centres())
    across, down = x + (zoom + stretch + tilt_x * u) * u, y + (zoom - stretch + tilt_y * v) * v
    rows = upload(np.stack(np.broadcast_arrays(across, shear - roll + tilt_y * u, u)), device)
    columns = upload(np.stack(np.broadcast_arrays(v, down, shear + roll + tilt_x * v)), device)
    return torch.stack([torch.addcmul(rows[0], rows[1], columns[0]), torch.addcmul(columns[1], columns[2], rows[2])])
