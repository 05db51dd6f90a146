"""Guides of whole frames, and the reference as the yardstick that other frames are aligned to and judged by."""

from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.imaging.filters import blur, halve, smooth
from burstzoom.plan.guide import grey_mosaic, mean_colour, texture
from burstzoom.plan.motion.aligner import Aligner
from burstzoom.plan.motion.global_motion import Cells
from burstzoom.plan.source import Source
from burstzoom.runtime.bands import by_bands, widened


class Guide(NamedTuple):
    luma: Tensor  # for each quad
    colour: Tensor  # for each 2×2 quads


class Yardstick:
    """An area of the reference, clipped at `ceiling` as a frame of some exposure would be."""

    def __init__(self, reference: Source, area: Box, ceiling: float) -> None:
        self.reference, self.ceiling = reference, ceiling

        def band(rows: slice) -> list[Tensor]:
            wide, inner = widened(rows, 4, area.height)
            cut = slice(area.y + wide.start, area.y + wide.stop), area.columns
            values, colours = reference.values(*cut).clamp_(max=ceiling), reference.colours(*cut)
            smoothed = smooth(grey_mosaic(values, colours))[2 * inner.start : 2 * inner.stop]
            gap = reference.frame.colours.shape[-1]
            return [smoothed, mean_colour(values, colours)[:, _halved(inner)], texture(values, gap)[_halved(inner)]]

        smoothed, self.colour, self.texture = by_bands(band, area.height, area.width, reference.device)
        cells = Cells(area.x, area.y, 1, area.height, area.width)
        self.aligner = Aligner(smoothed, cells, len(reference.frame.colours))

    def guide(self, source: Source, gain: float) -> Guide:
        """Of all of another frame, at the reference's exposure."""
        height, width = source.area.height, source.area.width

        def band(rows: slice) -> list[Tensor]:
            wide, inner = widened(rows, 2, height)
            values, colours = source.values(wide, gain=gain).clamp_(max=self.ceiling), source.colours(wide)
            return [halve(smooth(grey_mosaic(values, colours)))[inner], mean_colour(values, colours)[:, _halved(inner)]]

        return Guide(*by_bands(band, height, width, source.device))

    @cached_property
    def headroom(self) -> Tensor | float:
        """Fades a longer exposure out before it clips. Dropping clipped samples alone would bias the rest."""
        if self.ceiling >= self.reference.white:
            return 1.0
        return ((0.97 - blur(self.colour).amax(0) / self.ceiling) / 0.12).clamp(0.02, 1)


def _halved(rows: slice) -> slice:
    return slice(rows.start // 2, (rows.stop + 1) // 2)
