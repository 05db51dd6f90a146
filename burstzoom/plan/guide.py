"""The images that frames are aligned and compared by: free of the mosaic, and nearly free of aliasing."""

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, interleave, pad, pool


def noise_share(level: int, planes: int) -> float:
    """The share of a sample's noise variance that is left in a level of the luma pyramid."""
    return 0.098 * 4 / planes * 0.22**level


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
