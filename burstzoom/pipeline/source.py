"""A frame's picture area as linear values on the device. Rows and columns count quads from that area's corner."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from burstzoom.frame import MONOCHROME, Frame
from burstzoom.geometry import Box


@dataclass(frozen=True)
class Repairs:
    """Counts that replace a frame's hot and dead pixels."""

    where: np.ndarray = field(default_factory=lambda: np.empty((3, 0), int))  # planes, rows and columns, by row
    counts: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint16))


@dataclass(frozen=True, eq=False)
class Source:
    frame: Frame
    device: torch.device
    repairs: Repairs = field(default_factory=Repairs)

    @cached_property
    def area(self) -> Box:
        """The quads that hold the picture."""
        x, y, width, height = self.frame.view
        return Box(x // 2, y // 2, (x + width + 1) // 2 - x // 2, (y + height + 1) // 2 - y // 2)

    @cached_property
    def white(self) -> float:
        """The value at which the frame clips."""
        return float(((self.frame.clip_dn - self.frame.black_dn) / (self.frame.white_dn - self.frame.black_dn)).min())

    @property
    def monochrome(self) -> bool:
        return np.array_equal(self.frame.colours, MONOCHROME)

    def counts(self, rows: slice, columns: slice) -> np.ndarray:
        """A repaired copy: (P, h, w) uint16."""
        (top, bottom, _), (left, right, _) = rows.indices(self.area.height), columns.indices(self.area.width)
        x, y = self.area[:2]
        counts = self.frame.window(slice(y + top, y + bottom), slice(x + left, x + right)).copy()
        first, last = np.searchsorted(self.repairs.where[1], (top, bottom))
        if last > first:
            plane, row, column = self.repairs.where[:, first:last]
            inside = (column >= left) & (column < right)
            counts[plane[inside], row[inside] - top, column[inside] - left] = self.repairs.counts[first:last][inside]
        return counts

    def values(self, rows: slice, columns: slice = slice(None), gain: float = 1.0) -> Tensor:
        """Black at 0 and white at 1 / `gain`: (P, h, w)."""
        black, span = self._levels
        counts = torch.from_numpy(self.counts(rows, columns)).to(self.device, non_blocking=True)
        return counts.float().sub_(black).mul_(1 / (span * gain))

    def colours(self, rows: slice, columns: slice = slice(None)) -> Tensor:
        """(P, 1, 1), or (P, h, w) for a mosaic that is larger than a quad."""
        colours, period = self.frame.colours, self.frame.colours.shape[-1]
        if period > 1:
            down = (np.arange(self.area.height)[rows] + self.area.y) % period
            across = (np.arange(self.area.width)[columns] + self.area.x) % period
            colours = np.ascontiguousarray(colours[:, down[:, None], across])
        return torch.from_numpy(colours.astype(np.int64)).to(self.device, non_blocking=True)

    @cached_property
    def _levels(self) -> tuple[Tensor, Tensor]:
        black = torch.tensor(self.frame.black_dn, dtype=torch.float32, device=self.device)[:, None, None]
        return black, self.frame.white_dn - black
