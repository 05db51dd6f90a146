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
PAIRS = (
    (0, 1),
    (1, 0),
    (1, 1),
    (1, -1),
    (0, 2),
    (2, 0),
    (2, 2),
    (2, -2),
    (0, 3),
    (3, 0),
    (0, 4),
    (4, 0),
    (0, 6),
    (6, 0),
)


def repair_defects(sources: Sequence[Source], noise: Noise) -> list[Source]:
    first = sources[0]
    if first.frame.demosaicked:  # developed frames have had theirs smeared or removed
        return list(sources)
    sources = [_repaired(source, _declared(source)) for source in sources]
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
    return [_repaired(source, source.repairs.where, where) for source in sources] if where.size else list(sources)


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


def _declared(source: Source) -> np.ndarray:
    if source.frame.bad_pixels is None:
        return np.empty((3, 0), int)
    where = source.frame.bad_pixels - np.array([[0], [source.area.y], [source.area.x]])
    return where[:, (where >= 0).all(0) & (where[1] < source.area.height) & (where[2] < source.area.width)]


def _repaired(source: Source, *wheres: np.ndarray) -> Source:
    """Each defect is read off the sound pixels of its colour on either side, most of all where those two agree."""
    area, frame, shape = source.area, source.frame, (source.area.height, source.area.width, 4)
    known = np.unique(np.ravel_multi_index(tuple(np.concatenate(wheres, 1)[[1, 2, 0]]), shape))
    if not known.size:
        return source
    counts, period = frame.window(area.rows, area.columns), frame.colours.shape[-1]
    row, column, plane = np.unravel_index(known, shape)

    def read(dy: int, dx: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The counts above black so many pixels away, their colours, and whether they are sound."""
        y, x = 2 * row + plane // 2 + dy, 2 * column + plane % 2 + dx
        at = 2 * (y % 2) + x % 2, (y // 2).clip(0, area.height - 1), (x // 2).clip(0, area.width - 1)
        index = np.ravel_multi_index((*at[1:], at[0]), shape)
        colour = frame.colours[at[0], (at[1] + area.y) % period, (at[2] + area.x) % period]
        return counts[at] - frame.black_dn[at[0]], colour, known.take(known.searchsorted(index), mode="clip") != index

    own, colour, _ = read(0, 0)
    total, weights = 1e-30 * own, 1e-30
    for dy, dx in PAIRS:
        (first, a), (second, b) = ((v, sound & (c == colour)) for v, c, sound in (read(dy, dx), read(-dy, -dx)))
        gap = np.where(a & b, abs(first - second) + 0.05 * abs(first + second) + 1, frame.white_dn)
        weight = 1 / (gap * (dy * dy + dx * dx)) ** 2
        total, weights = total + weight * (a * first + b * second), weights + weight * a + weight * b
    mended = (total / weights + frame.black_dn[plane]).round().clip(0, 65535).astype(np.uint16)
    return replace(source, repairs=Repairs(np.stack([plane, row, column]), mended))
