"""A flickering lamp under a rolling shutter: bands of gain along the sensor's rows, elsewhere in each frame."""

from collections.abc import Sequence

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, dilate, pool
from burstzoom.imaging.warp import lattice, sample
from burstzoom.plan.motion.coarse import Thumbnail
from burstzoom.plan.motion.global_motion import Cells, GlobalMotion

FAINTEST = 0.01  # the deviation of bands that are worth evening out
PATCH, MOST_UNLIT = 8, 0.03  # cells a side, and the share of such patches that may lack the bands
LEAST_LIT = 0.1  # the share of a line that must be above the noise and below white


def find_bands(thumbnails: Sequence[Thumbnail], motions: Sequence[GlobalMotion], explained: float) -> Tensor | None:
    """Each frame's light over the mean: (N, rows, 1) or, from a camera held upright, (N, 1, columns) of quads.

    None unless the share `explained` of the frames' differences is due to them.
    """
    ratios, usable = _ratios(thumbnails, motions)
    overall = ratios.where(usable, torch.nan).flatten(1).nanmedian(1).values.nan_to_num_()[:, None, None]
    ratios -= overall
    for axis, quads in ((2, motions[0].height), (1, motions[0].width)):
        bands = ratios.where(usable, torch.nan).nanmedian(axis, keepdim=True).values.nan_to_num_()
        known = (usable.float().mean(axis, keepdim=True) > LEAST_LIT).float()
        bands = _smoothed(bands, known)
        before, after = ((each * usable).square().clamp_(max=0.25).sum() for each in (ratios, ratios - bands))
        if bands.std() > FAINTEST and after < (1 - explained) * before and _are_everywhere(bands * usable, ratios):
            bands = bands + 1.5 * (blur(bands) - blur(bands, 2))  # narrow bands were weakened with the thumbnails
            at = (torch.arange(quads, device=bands.device) + 0.5) / (2 * thumbnails[0].side) - 0.5
            at = torch.stack([at, at])[None].unsqueeze(axis + 1).expand(len(bands), -1, -1, -1)
            return sample((bands + overall)[:, None], at, "bicubic")[:, 0].exp()
    return None


def _ratios(thumbnails: Sequence[Thumbnail], motions: Sequence[GlobalMotion]) -> tuple[Tensor, Tensor]:
    """In each frame's own view, at half a thumbnail's size: its logarithm over the mean frame, and where that holds."""
    luma = blur(pool(torch.stack([each.luma for each in thumbnails]), 2))
    clear = (dilate(pool(torch.stack([each.peak for each in thumbnails]), 2)) < 0.85).float()
    cells, device = Cells(0, 0, 2 * thumbnails[0].side, *luma.shape[1:]), luma.device
    flows = torch.stack([each.flow(cells, device) for each in motions]) / cells.side
    places = lattice(cells.height, cells.width, device)
    both = torch.stack([luma, clear, torch.ones_like(luma)], 1)
    total, unclipped, count = sample(both, places + flows, outside="zeros").sum(0)
    mean = torch.stack([total, unclipped]).div(count + 1e-6).expand(len(luma), -1, -1, -1)
    mean, unclipped = sample(mean, places - sample(flows, places - flows)).unbind(1)
    usable = (unclipped > 0.99) & (luma.minimum(mean) > 4 * thumbnails[0].noise.variance(mean).sqrt())
    return (luma / mean).where(usable, 1).log_(), usable


def _are_everywhere(bands: Tensor, ratios: Tensor) -> bool:
    """Where another light shines, evening out the lamp's bands would draw their opposite."""
    shown, expected = (pool((bands * each).mean(0), PATCH) for each in (ratios.clamp(-0.5, 0.5), bands))
    telling = expected > 0.25 * expected.mean()
    return bool((shown < 0.5 * expected)[telling].float().mean() < MOST_UNLIT)


def _smoothed(bands: Tensor, known: Tensor) -> Tensor:
    """Lines that tell nothing take after those around them."""
    around = blur(bands * known, 8) / (blur(known, 8) + 1e-3)
    return around.lerp(bands, known)
