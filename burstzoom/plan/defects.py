"""Hot and dead pixels.

A defect stands out from its own colour's neighbours in every frame, and leaves the pixels beside it untouched. Light
from a star or a glint has passed through a lens, so it spills onto those, and it moves when the camera does.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.filters import pad
from burstzoom.imaging.noise import Noise
from burstzoom.plan.source import Repairs, Source
from burstzoom.runtime.bands import by_bands, widened

EXAMINED_FRAMES = 6
SPILL = 0.07  # the least share of a real point of light that its four neighbours get, on average
RING = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1)])  # the first four are sides


def repair_defects(sources: Sequence[Source], noise: Noise) -> list[Source]:
    first = sources[0]
    if first.frame.demosaicked:  # developed frames have had theirs smeared or removed
        return list(sources)
    examined = [sources[int(index)] for index in np.unique(np.linspace(0, len(sources) - 1, EXAMINED_FRAMES).round())]
    height, period = first.area.height, first.frame.colours.shape[-1]

    def search(rows: slice) -> list[Tensor]:
        wide, inner = widened(rows, period + 1, height)
        low = high = examined[0].values(wide)
        for source in examined[1:]:
            values = source.values(wide)
            low, high = low.minimum(values), high.maximum(values)
        gains = low.new_tensor(first.frame.balance)[first.colours(wide)]
        kinds, change = ((1, low), (-1, high)), high - low
        found = torch.cat([_spikes(each, change, gains, sign, noise, period, len(examined)) for sign, each in kinds])
        found = found[(found[:, 1] >= inner.start) & (found[:, 1] < inner.stop)]
        return [found + found.new_tensor([0, wide.start, 0])]

    where = by_bands(search, height, first.area.width, first.device)[0].T.cpu().numpy()
    where = where[:, where[1].argsort()]
    return [replace(source, repairs=_interpolate(source, where)) for source in sources] if where.size else list(sources)


def _spikes(least: Tensor, change: Tensor, gains: Tensor, sign: int, noise: Noise, period: int, frames: int) -> Tensor:
    """The (plane, row, column) of pixels that stand out by `sign` even in the frame where they do so least."""
    padded, reach = pad(sign * least, period, period, period, period), 2 * period
    inner = slice(period, -period)
    highest = padded[:, :-reach, inner].maximum(padded[:, reach:, inner])
    highest = highest.maximum(padded[:, inner, :-reach]).maximum(padded[:, inner, reach:])
    sigma = noise.variance(sign * highest).sqrt_()
    threshold = 4 if frames > 2 else 6
    plane, row, column = torch.add(highest, sigma, alpha=threshold).lt(padded[:, inner, inner]).nonzero().T

    def read(image: Tensor, y: Tensor, x: Tensor) -> Tensor:
        """At sensor pixels, keeping to the same plane at the edges."""
        rows, columns = (y // 2).clamp(0, image.shape[1] - 1), (x // 2).clamp(0, image.shape[2] - 1)
        return image[2 * (y % 2) + x % 2, rows, columns]

    dy, dx = torch.from_numpy(RING).to(least.device).T
    y, x = (2 * row + plane // 2)[:, None], (2 * column + plane % 2)[:, None]
    ring = sign * read(least, y + reach * dy, x + reach * dx)
    excess = sign * least[plane, row, column] - ring.mean(1)
    own, level = least[plane, row, column], sign * ring.mean(1)
    # Where the neighbours change from frame to frame and the pixel does not, less of an excess gives it away.
    stuck = read(change, y + reach * dy, x + reach * dx).mean(1) > 4 * change[plane, row, column] + 1e-6
    stands_out = excess > torch.where(stuck, 1, 4) * (ring.amax(1) - ring.amin(1))
    stands_out &= own > 1.4 * level if sign > 0 else own < 0.25 * level

    side_y, side_x = y + dy[:4], x + dx[:4]
    around = read(least, side_y[..., None] + reach * dy[:4], side_x[..., None] + reach * dx[:4]).mean(2)
    spill = (sign * (read(least, side_y, side_x) - around) * read(gains, side_y, side_x)).mean(1)
    spill /= read(gains, y, x)[:, 0]
    sigma = sigma[plane, row, column]
    movement = stuck * (read(change, side_y, side_x).mean(1) - 3 * sigma).relu()
    defect = stands_out & (spill < SPILL * excess + sigma + 0.5 * movement)
    return torch.stack([plane, row, column], 1)[defect]


def _interpolate(source: Source, where: np.ndarray) -> Repairs:
    """The median of each defect's four nearest neighbours of its own colour."""
    counts, period = source.frame.window(source.area.rows, source.area.columns), source.frame.colours.shape[-1]
    rows = (where[1, :, None] + period * RING[:4, 0]).clip(0, source.area.height - 1)
    columns = (where[2, :, None] + period * RING[:4, 1]).clip(0, source.area.width - 1)
    return Repairs(where, np.median(counts[where[0, :, None], rows, columns], 1).astype(np.uint16))
