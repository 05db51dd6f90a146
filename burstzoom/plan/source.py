"""A frame's picture area as linear values on the device. Rows and columns count quads from that area's corner."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from burstzoom.core.frame import MONOCHROME, Frame
from burstzoom.core.geometry import Box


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
    # For each row or each column of quads in turn, counts become counts × factor + term: (P or 1, h or 1, w or 1).
    lines: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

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

    def with_lines(self, light: np.ndarray | float = 1, offsets: np.ndarray | float = 0) -> "Source":
        """Less `offsets`, with white at 1, and then divided by `light`."""
        black = self.frame.black_dn[:, None, None]
        term = black - (black + offsets * (self.frame.white_dn - black)) / light
        factor, term = np.broadcast_arrays(np.float32(1 / light), term.astype(np.float32))
        return replace(self, lines=(*self.lines, (factor, term)))

    def counts(self, rows: slice, columns: slice) -> np.ndarray:
        """A repaired copy: (P, h, w) uint16, or float32 if lines were evened out."""
        (top, bottom, _), (left, right, _) = rows.indices(self.area.height), columns.indices(self.area.width)
        x, y = self.area[:2]
        counts = self.frame.window(slice(y + top, y + bottom), slice(x + left, x + right)).copy()
        first, last = np.searchsorted(self.repairs.where[1], (top, bottom))
        if last > first:
            plane, row, column = self.repairs.where[:, first:last]
            inside = (column >= left) & (column < right)
            counts[plane[inside], row[inside] - top, column[inside] - left] = self.repairs.counts[first:last][inside]
        if not self.lines:
            return counts
        evened, shape = counts.astype(np.float32), (len(counts), self.area.height, self.area.width)
        for each in self.lines:
            factor, term = (np.broadcast_to(part, shape)[:, rows, columns] for part in each)
            evened *= factor
            evened += term
        np.copyto(evened, counts, where=counts >= self.frame.clip_dn)
        return evened

    def values(self, rows: slice, columns: slice = slice(None), gain: float = 1.0) -> Tensor:
        """Black at 0 and white at 1 / `gain`: (P, h, w)."""
        return self.linear(self.counts(rows, columns), gain)

    def squares(self, corners: Tensor, side: int, gain: float) -> Tensor:
        """Like `values`, for many small squares at fractional corners (n, 2), x first: (n, P, side, side)."""
        whole = corners.floor().clamp(min=0).minimum(corners.new_tensor(self.area[2:]) - side - 1)
        x, y = whole.long().cpu().numpy().T
        top = y.min(initial=self.area.height - side - 1)
        counts = self.counts(slice(top, y.max(initial=top) + side + 1), slice(None))
        counts = sliding_window_view(counts, (side + 1, side + 1), (1, 2)).transpose(1, 2, 0, 3, 4)[y - top, x]
        squares = self.linear(counts, gain)
        across, down = (corners - whole).clamp_(0, 1).T[..., None, None, None]
        squares = squares[..., :-1, :].lerp(squares[..., 1:, :], down)
        return squares[..., :-1].lerp(squares[..., 1:], across)

    def colours(self, rows: slice, columns: slice = slice(None)) -> Tensor:
        """(P, 1, 1), or (P, h, w) for a mosaic that is larger than a quad."""
        colours, period = self.frame.colours, self.frame.colours.shape[-1]
        if period > 1:
            down = (np.arange(self.area.height)[rows] + self.area.y) % period
            across = (np.arange(self.area.width)[columns] + self.area.x) % period
            colours = np.ascontiguousarray(colours[:, down[:, None], across])
        return torch.from_numpy(colours.astype(np.int64)).to(self.device, non_blocking=True)

    def linear(self, counts: np.ndarray, gain: float = 1.0) -> Tensor:
        black, span = self._levels
        return torch.from_numpy(counts).to(self.device, non_blocking=True).float().sub_(black).mul_(1 / (span * gain))

    @cached_property
    def _levels(self) -> tuple[Tensor, Tensor]:
        black = torch.tensor(self.frame.black_dn, dtype=torch.float32, device=self.device)[:, None, None]
        return black, self.frame.white_dn - black


def rough_exposures(sources: Sequence[Source]) -> list[float]:
    """From Exif, or else from the brightness of a few rows, which is enough to put a bracket in order."""
    stated = [source.frame.exposure for source in sources]
    if all(stated):
        return [each for each in stated if each]
    rows = [slice(top, top + 1) for top in np.linspace(0, sources[0].area.height - 1, 16).astype(int)]
    return [max(1e-6, float(torch.cat([source.values(each) for each in rows]).mean())) for source in sources]
