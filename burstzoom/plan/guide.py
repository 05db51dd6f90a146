"""The images that frames are aligned and compared by: free of the mosaic, and nearly free of aliasing."""

from collections.abc import Sequence

import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.imaging.filters import blur, halve, interleave, pad, pool, repeat, smooth
from burstzoom.imaging.warp import enlarge_flow, warp
from burstzoom.plan.layers import FULL_TRUST, Layer
from burstzoom.plan.motion.aligner import Aligner
from burstzoom.plan.motion.global_motion import Cells
from burstzoom.plan.motion.lucas_kanade import BLOCK
from burstzoom.plan.source import Source
from burstzoom.runtime.bands import by_bands, widened
from burstzoom.runtime.device import upload


class Template:
    """An area of the reference's view, clipped at `ceiling` as a frame of some exposure would be."""

    def __init__(self, images: Sequence[Tensor], area: Box, ceiling: float, planes: int) -> None:
        self.area, self.ceiling, self.planes = area, ceiling, planes
        smoothed, self.colour, self.texture = images
        self.aligner = Aligner(smoothed, Cells(area.x, area.y, 1, area.height, area.width), planes)

    @classmethod
    def of(cls, reference: Source, area: Box, ceiling: float) -> "Template":
        return cls(_images(reference, area, 1, ceiling), area, ceiling, len(reference.frame.colours))

    def renewed(self, layer: Layer, ceiling: float) -> "Template":
        """Redrawn from another frame where that is trusted, so that it can serve exposures far from the reference's."""
        area, device = self.area, self.colour.device
        smoothed, colour, texture = _images(layer.source, layer.source.area._replace(x=0, y=0), layer.gain, ceiling)
        trust = layer.trust / FULL_TRUST
        flow = enlarge_flow(layer.motion.flow(self.aligner.levels[0].blocks, device), BLOCK)[:, BLOCK:, BLOCK:]
        flow += upload(area[:2], flow.device)[:, None, None]

        def band(rows: slice) -> list[Tensor]:
            size = 2 * (rows.stop - rows.start), 2 * area.width
            shift = 2 * (repeat(flow[:, rows], 2, size) + upload([0, rows.start], flow.device)[:, None, None])
            new = warp(smoothed[None, None], shift[None], "bicubic")[0, 0]
            old = self.aligner.levels[0].smoothed[2 * rows.start : 2 * rows.stop].clamp(max=ceiling)
            return [old.lerp_(new, repeat(trust[_halved(rows)], 4, size))]

        old = torch.cat([self.colour.clamp(max=ceiling), self.texture[None]])
        coarse = old.lerp_(self.aligner.warp(torch.cat([colour, texture[None]])[None], [layer.motion])[0], trust)
        images = *by_bands(band, area.height, area.width, device), coarse[:3], coarse[3]
        return Template(images, area, ceiling, self.planes)

    def guide(self, source: Source, gain: float) -> list[Tensor]:
        """All of another frame, at the reference's exposure: luma for each quad, and colour for each 2×2 quads."""
        height, width = source.area.height, source.area.width

        def band(rows: slice) -> list[Tensor]:
            wide, inner = widened(rows, 2, height)
            values, colours = source.values(wide, gain=gain).clamp_(max=self.ceiling), source.colours(wide)
            return [halve(smooth(grey_mosaic(values, colours)))[inner], mean_colour(values, colours)[:, _halved(inner)]]

        return by_bands(band, height, width, source.device)


def _images(source: Source, area: Box, gain: float, ceiling: float) -> list[Tensor]:
    """The smoothed mosaic, and the colour and the texture of each 2×2 quads."""

    def band(rows: slice) -> list[Tensor]:
        wide, inner = widened(rows, 4, area.height)
        cut = slice(area.y + wide.start, area.y + wide.stop), area.columns
        values, colours = source.values(*cut, gain).clamp_(max=ceiling), source.colours(*cut)
        smoothed = smooth(grey_mosaic(values, colours))[2 * inner.start : 2 * inner.stop]
        gap = source.frame.colours.shape[-1]
        return [smoothed, mean_colour(values, colours)[:, _halved(inner)], texture(values, gap)[_halved(inner)]]

    return by_bands(band, area.height, area.width, source.device)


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
