"""A frame's picture area as linear values on the device. Rows and columns count quads from that area's corner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.frame import MONOCHROME, Frame
from burstzoom.core.geometry import Box
from burstzoom.runtime.device import free_bytes, upload

HELD_SHARE = 0.3  # of a GPU's free memory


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
    held: Tensor | None = None  # the area's counts, if a GPU keeps them

    @cached_property
    def area(self) -> Box:
        """The quads that hold the picture."""
        x, y, width, height = self.frame.view
        return Box(x // 2, y // 2, (x + width + 1) // 2 - x // 2, (y + height + 1) // 2 - y // 2)

    @cached_property
    def white(self) -> float:
        """The value at which the frame clips."""
        return float(((self.frame.clip_dn - self.frame.black_dn) / (self.frame.white_dn - self.frame.black_dn)).min())

    @cached_property
    def brightness(self) -> float:
        """Roughly, from a few rows."""
        area = self.area
        rows = self.frame.window(slice(area.y, area.rows.stop, -(-area.height // 16)), area.columns)
        black = self.frame.black_dn
        return max(1e-6, float(np.mean((rows.mean((1, 2)) - black) / (self.frame.white_dn - black))))

    @property
    def monochrome(self) -> bool:
        return np.array_equal(self.frame.colours, MONOCHROME)

    def with_lines(self, light: np.ndarray | float = 1, offsets: np.ndarray | float = 0) -> "Source":
        """Less `offsets`, with white at 1, and then divided by `light`."""
        black = self.frame.black_dn[:, None, None]
        term = black - (black + offsets * (self.frame.white_dn - black)) / light
        factor, term = np.broadcast_arrays(1 / light, term)
        return replace(self, lines=(*self.lines, (factor.astype(np.float32), term.astype(np.float32))))

    def counts(self, rows: slice, columns: slice) -> Tensor:
        """A repaired copy: (P, h, w) float32."""
        (top, bottom, _), (left, right, _) = rows.indices(self.area.height), columns.indices(self.area.width)
        x, y, device = self.area.x, self.area.y, self.device
        if self.held is None:
            window = self.frame.window(slice(y + top, y + bottom), slice(x + left, x + right))
            counts = upload(window, device, None).float()
        else:
            counts = self.held[:, rows, columns].float()
        first, last = np.searchsorted(self.repairs.where[1], (top, bottom))
        where = self.repairs.where[:, first:last] - np.array([[0], [top], [left]])
        if (inside := (where[2] >= 0) & (where[2] < right - left)).any():
            mended = upload(self.repairs.counts[first:last][inside], device)
            counts[tuple(upload(where[:, inside], device, None))] = mended
        if not self.lines:
            return counts
        evened, shape = counts, (len(counts), self.area.height, self.area.width)
        for each in self.lines:
            factor, term = (upload(part, device).expand(shape)[:, rows, columns] for part in each)
            evened = torch.addcmul(term, evened, factor)
        return evened.where(counts < self.frame.clip_dn, counts)

    def values(self, rows: slice, columns: slice = slice(None), gain: float = 1.0) -> Tensor:
        """Black at 0 and white at 1 / `gain`: (P, h, w)."""
        return self.linear(self.counts(rows, columns), gain)

    def windows(self, corners: np.ndarray, side: int, gain: float = 1.0) -> tuple[Tensor, Tensor]:
        """The values in a few squares at whole corners (n, 2), x first, and their colours: (n, P, side, side)."""
        cuts = [(slice(y, y + side), slice(x, x + side)) for x, y in corners]
        whole = None if self.held is None else self.counts(slice(None), slice(None))  # for fewer launches
        counts = torch.stack([self.counts(*cut) if whole is None else whole[:, cut[0], cut[1]] for cut in cuts])
        colours = self.colours(*cuts[0])
        if colours.shape[-1] > 1:
            colours = torch.stack([self.colours(*cut) for cut in cuts])
        return self.linear(counts, gain), colours

    def squares(self, corners: Tensor, side: int, gain: float) -> Tensor:
        """Like `values`, for many small squares at fractional corners (n, 2), x first: (n, P, side, side)."""
        whole = corners.floor().clamp(min=0).minimum(upload(self.area[2:], self.device) - side - 1)
        x, y = whole.long().T
        top, bottom = (int(y.min()), int(y.max())) if len(y) and y.is_cpu else (0, self.area.height - side - 1)
        counts = self.counts(slice(top, bottom + side + 1), slice(None))
        squares = self.linear(counts.unfold(1, side + 1, 1).unfold(2, side + 1, 1).movedim(0, 2)[y - top, x], gain)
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
        return upload(colours.astype(np.int64), self.device, None)

    def linear(self, counts: Tensor, gain: float = 1.0) -> Tensor:
        """Overwrite `counts` with their values."""
        black, step = self._levels
        return counts.sub_(black).mul_(step if gain == 1 else step / gain)

    @cached_property
    def _levels(self) -> tuple[Tensor, Tensor]:
        black = upload(self.frame.black_dn, self.device)[:, None, None]
        return black, 1 / (self.frame.white_dn - black)


def open_sources(frames: Sequence[Frame], device: torch.device) -> list[Source]:
    """A GPU gets each frame once, as far as its memory allows. The others are sent anew for each use."""
    sources, room = [], 0 if device.type == "cpu" else HELD_SHARE * free_bytes(device)
    for source in (Source(frame, device) for frame in frames):
        room -= 2 * math.prod(source.frame.counts.shape)
        held = upload(source.frame.window(source.area.rows, source.area.columns), device, None) if room > 0 else None
        sources.append(replace(source, held=held))
    return sources


def rough_exposures(sources: Sequence[Source]) -> list[float]:
    """From Exif, or else from the brightness, which is enough to put a bracket in order."""
    stated = [source.frame.exposure for source in sources]
    if all(stated):
        return [each for each in stated if each]
    return [source.brightness for source in sources]
