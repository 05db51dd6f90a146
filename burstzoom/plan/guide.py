"""The images that frames are aligned and compared by: free of the mosaic, and nearly free of aliasing."""

from functools import cached_property

import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.imaging.filters import blur, halve, interleave, pad, pool, smooth
from burstzoom.plan.motion.aligner import Aligner
from burstzoom.plan.motion.global_motion import Cells
from burstzoom.plan.source import Source
from burstzoom.runtime.bands import by_bands, widened


class Template:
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

    def guide(self, source: Source, gain: float) -> list[Tensor]:
        """All of another frame, at the reference's exposure: luma for each quad, and colour for each 2×2 quads."""
        height, width = source.area.height, source.area.width

        def band(rows: slice) -> list[Tensor]:
            wide, inner = widened(rows, 2, height)
            values, colours = source.values(wide, gain=gain).clamp_(max=self.ceiling), source.colours(wide)
            return [halve(smooth(grey_mosaic(values, colours)))[inner], mean_colour(values, colours)[:, _halved(inner)]]

        return by_bands(band, height, width, source.device)

    @cached_property
    def headroom(self) -> Tensor | float:
        """Fades a longer exposure out before it clips. Dropping clipped samples alone would bias the rest."""
        if self.ceiling >= self.reference.white:
            return 1.0
        return ((0.97 - blur(self.colour).amax(0) / self.ceiling) / 0.12).clamp(0.02, 1)


def _halved(rows: slice) -> slice:
    return slice(rows.start // 2, (rows.stop + 1) // 2)


def grey_mosaic(values: Tensor, colours: Tensor) -> Tensor:
    """Planes (P, h, w) as one image of the sensor, (2h, 2w), for `smooth`."""
    if colours.shape[-1] > 1:  # a larger mosaic has carriers that `smooth` lets through
        totals, counts = _colour_totals(values, colours)
        local = blur(totals) / blur(counts)
        values = values - (local - local.mean(0)).gather(0, colours)
    sites = values if len(values) == 4 else values.unflatten(0, (3, 4)).mean(0)
    return interleave(sites[0::2], sites[1::2]).transpose(0, 1).flatten(0, 1)


def mean_colour(values: Tensor, colours: Tensor) -> Tensor:
    """The colour of each 2×2 quads: (3, h / 2, w / 2). A colour that the sensor lacks is 0."""
    if colours.shape[-1] > 1:
        totals, counts = (pool(each, 2) for each in _colour_totals(values, colours))
    else:
        totals, counts = _colour_totals(pool(values, 2), colours)
    return totals / counts.clamp(min=1e-3)


def texture(values: Tensor, gap: int) -> Tensor:
    """The variance between samples of one colour, `gap` quads apart, in each 2×2 quads: how much there is to alias."""
    padded, inner = pad(values, gap, gap, gap, gap), slice(gap, -gap)
    sides = padded[:, : -2 * gap, inner] + padded[:, 2 * gap :, inner]
    sides = sides.add_(padded[:, inner, : -2 * gap]).add_(padded[:, inner, 2 * gap :])
    variance = sides.sub_(values, alpha=4).square_().mean(0) / 20
    if gap == 1 and len(values) == 4:  # stripes two pixels apart show only between a quad's diagonal sites
        variance += blur(values[1] - values[2]).square_()
    return pool(variance, 2)


def _colour_totals(values: Tensor, colours: Tensor) -> tuple[Tensor, Tensor]:
    masks = (colours == torch.arange(3, device=values.device).view(3, 1, 1, 1)).float()
    return (masks * values).sum(1), masks.sum(1)
