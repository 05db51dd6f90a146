"""Hot and dead pixels.

A defect stands out from its own colour's neighbours in every frame, and leaves the pixels beside it untouched. Light
from a star or a glint has passed through a lens, so it spills onto those, and it moves when the camera does.
Where the scene is known to move, fainter defects and clusters give themselves away too, by staying.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.noise import Noise
from burstzoom.plan.motion.global_motion import GlobalMotion
from burstzoom.plan.source import Repairs, Source
from burstzoom.runtime.bands import by_bands, widened
from burstzoom.runtime.device import upload
from burstzoom.runtime.workers import in_parallel

EXAMINED_FRAMES = 6
SPILL = 0.07  # the least share of a real point of light that its four neighbours get, on average
MOST = 0.8  # of the examined frames
FEWEST_MOVED, MOVED_QUADS = 5, 0.75  # frames, and their median distance from the middle one, that show what stays
CERTAINTY = 5  # standard errors
LONELY = 1.5  # times the range of its neighbours, by which a fixed point stands out
WEAKEST = 0.05  # of the brightness
STUCK = 4  # times its neighbours. Less, and not white, may be the tip of something bright that hardly moved
FEWEST_IN_LINE = 8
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
        wide, inner = widened(rows, 2 * period + 1, height)
        frames = [source.values(wide) for source in examined]
        low, high = reduce(torch.minimum, frames), reduce(torch.maximum, frames)
        gains = upload(first.frame.balance, low.device)[first.colours(wide)]
        kinds, change = ((1, low), (-1, high)), high - low
        found = torch.cat([_spikes(each, change, gains, sign, noise, period, len(examined)) for sign, each in kinds])
        own = (found[:, 1] >= inner.start) & (found[:, 1] < inner.stop)
        found = found[own & _stand_out_in_most(frames, found, period, first.white)]
        return [found + upload([0, wide.start, 0], found.device, None)]

    where = by_bands(search, height, first.area.width, first.device)[0].T.cpu().numpy()
    return repaired(sources, where)


def repaired(sources: Sequence[Source], where: np.ndarray) -> list[Source]:
    """With further defects: their planes, rows and columns."""
    if not where.size:
        return list(sources)
    return list(in_parallel(lambda each: _repaired(each, each.repairs.where, where), sources, sources[0].device))


def find_fixed_points(sources: Sequence[Source], motions: Sequence[GlobalMotion], noise: Noise) -> np.ndarray:
    """Warm, weak and clustered pixels, from frames of one exposure. Their unaligned mean blurs all else."""
    first, frames = sources[0], len(sources)
    height, width, period = first.area.height, first.area.width, first.frame.colours.shape[-1]
    corners = np.array([0, 0, width, width]), np.array([0, height, 0, height])
    if first.frame.demosaicked or frames < FEWEST_MOVED or not _has_moved(motions, *corners).any():
        return np.empty((3, 0), int)

    span = first.frame.white_dn - first.frame.black_dn.mean()

    def search(rows: slice) -> list[Tensor]:
        wide, inner = widened(rows, 2 * period + 1, height)
        counts = [source.counts(wide, slice(None)) for source in sources]
        mean = first.linear(reduce(Tensor.add_, counts[1:], counts[0].clone()) / frames)
        gains = upload(first.frame.balance, mean.device)[first.colours(wide)]
        plane, row, column = _lone_points(mean, gains, noise, period, frames).T

        dy, dx = upload(period * RING[:4].T[..., None], mean.device, None)
        ys, xs = 2 * (row + dy) + plane // 2, 2 * (column + dx) + plane % 2
        excess = torch.stack([each[plane, row, column] - _read(each, ys, xs, period).mean(0) for each in counts])
        variance, usual = 1.25 * noise.variance(mean[plane, row, column]) * span**2, excess.mean(0)
        scatter = (excess - usual).square().sum(0) / (frames - 1)
        variance += 4 * (scatter - variance).relu_()  # few frames may understate the scene's own
        found = (usual.square() > CERTAINTY**2 * variance / frames) & (row >= inner.start) & (row < inner.stop)
        return [torch.stack([plane, row + wide.start, column], 1)[found]]

    found = by_bands(search, height, width, first.device)[0].cpu().numpy().T
    return reduce(_completed, (2, 1, 2), found[:, _has_moved(motions, found[2], found[1])])


def _has_moved(motions: Sequence[GlobalMotion], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether, at each of these quads, no point of the scene stayed for most of the frames."""
    flows = np.einsum("nk,kap->nap", [each.parameters for each in motions], motions[0].basis(x, y))
    return np.median(np.linalg.norm(flows - np.median(flows, 0), axis=1), 0) > MOVED_QUADS


def _lone_points(mean: Tensor, gains: Tensor, noise: Noise, period: int, frames: int) -> Tensor:
    """The (plane, row, column) of pixels of a mean frame that stand out, and share that with two sides at most."""
    sides, reach = _sides(mean, period), 2 * period
    high, low = reduce(torch.maximum, sides), reduce(torch.minimum, sides)
    level = high.lerp(low, 0.5)
    sigma = noise.variance(level).div_(frames).sqrt_()
    least = torch.maximum(high.sub_(low).mul_(LONELY), CERTAINTY * 1.1 * sigma).add_(level, alpha=WEAKEST)
    plane, row, column = level.sub_(mean).abs_().gt(least).nonzero().T

    dy, dx = upload(RING, mean.device, None).T
    y, x = (2 * row + plane // 2)[:, None], (2 * column + plane % 2)[:, None]
    ring = _read(mean, y + reach * dy, x + reach * dx, period)
    excess = mean[plane, row, column] - ring.mean(1)
    spill = (_spill(mean, gains, y, x, period) * excess.sign()[:, None]).sort().values[:, :2].mean(1)
    alone = excess.abs() > LONELY * (ring.amax(1) - ring.amin(1))
    alone &= spill < SPILL * excess.abs() + sigma[plane, row, column]
    return torch.stack([plane, row, column], 1)[alone]


def _completed(where: np.ndarray, axis: int) -> np.ndarray:
    """Focus pixels lie at even steps along rows (`axis` 2) and columns (1). Those that detail hides lie in between."""
    where = np.unique(where[[0, 3 - axis, axis]], axis=1)
    parts = [where]
    for line in np.split(where, np.flatnonzero(np.diff(where[:2]).any(0)) + 1, 1):
        if line.shape[1] >= FEWEST_IN_LINE:
            places, gaps = line[2], np.diff(line[2])
            step = np.bincount(gaps).argmax()
            regular = places[places % step == np.bincount(places % step).argmax()]
            if np.mean(gaps == step) > 0.5 and len(regular) > 0.9 * len(places):
                parts.append(np.stack(np.broadcast_arrays(*line[:2, 0], np.arange(regular[0], regular[-1], step))))
    return np.concatenate(parts, 1)[[0, 3 - axis, axis]]


def _read(image: Tensor, y: Tensor, x: Tensor, period: int) -> Tensor:
    """At sensor pixels. For a neighbour beyond the edge stands the opposite one, which has its colour."""
    rows, columns = (
        (at + 2 * period * ((at < 0).long() - (at >= side).long())).clamp_(0, side - 1)
        for at, side in zip((y // 2, x // 2), image.shape[1:])
    )
    return image[2 * (y % 2) + x % 2, rows, columns]


def _sides(image: Tensor, period: int) -> list[Tensor]:
    """The four nearest pixels of each one's plane and colour, likewise."""
    sides = []
    for axis in (1, 2):
        padded = torch.cat([image.narrow(axis, period, period), image, image.narrow(axis, -2 * period, period)], axis)
        sides += [padded.narrow(axis, start, image.shape[axis]) for start in (0, 2 * period)]
    return sides


def _spill(image: Tensor, gains: Tensor, y: Tensor, x: Tensor, period: int) -> Tensor:
    """By how much the four pixels beside each of (n, 1) stand out, in the units of its colour: (n, 4)."""
    dy, dx = upload(RING[:4], image.device, None).T
    side_y, side_x = y + dy, x + dx
    around = _read(image, side_y[..., None] + 2 * period * dy, side_x[..., None] + 2 * period * dx, period).mean(2)
    to_own_colour = _read(gains, side_y, side_x, period) / _read(gains, y, x, period)
    return (_read(image, side_y, side_x, period) - around) * to_own_colour


def _spikes(least: Tensor, change: Tensor, gains: Tensor, sign: int, noise: Noise, period: int, frames: int) -> Tensor:
    """The (plane, row, column) of pixels that stand out by `sign` even in the frame where they do so least."""
    signed, reach = sign * least, 2 * period
    highest = reduce(torch.maximum, _sides(signed, period))
    sigma = noise.variance(sign * highest).sqrt_()
    threshold = 4 if frames > 2 else 6
    plane, row, column = torch.add(highest, sigma, alpha=threshold).lt(signed).nonzero().T

    dy, dx = upload(RING, least.device, None).T
    y, x = (2 * row + plane // 2)[:, None], (2 * column + plane % 2)[:, None]
    ring = sign * _read(least, y + reach * dy, x + reach * dx, period)
    excess = sign * least[plane, row, column] - ring.mean(1)
    own, level = least[plane, row, column], sign * ring.mean(1)
    # Where the neighbours change from frame to frame and the pixel does not, less of an excess gives it away.
    stuck = _read(change, y + reach * dy, x + reach * dx, period).mean(1) > 4 * change[plane, row, column] + 1e-6
    stuck &= ((own > STUCK * level) | (own > 0.9) | (own < 0.1 * level)) & (frames > 2)
    stands_out = excess > torch.where(stuck, 1, 4) * (ring.amax(1) - ring.amin(1))
    stands_out &= own > 1.4 * level if sign > 0 else own < 0.25 * level
    kept = stands_out.nonzero()[:, 0]
    plane, row, column, y, x, excess, stuck = (each[kept] for each in (plane, row, column, y, x, excess, stuck))

    # A glint that wanders by less than a pixel spills onto other sides in each frame, so the least of them hides that.
    spill, wandering = (sign * _spill(each, gains, y, x, period).mean(1) for each in (least, change))
    spill = spill + ~stuck * (0.5 * sign * wandering).relu_()
    sigma = sigma[plane, row, column]
    movement = stuck * (_read(change, y + dy[:4], x + dx[:4], period).mean(1) - 3 * sigma).relu()
    return torch.stack([plane, row, column], 1)[spill < SPILL * excess + sigma + 0.5 * movement]


def _stand_out_in_most(frames: Sequence[Tensor], places: Tensor, period: int, white: float) -> Tensor:
    """The darkest of several frames has spikes of its own where an edge moved. A frame that is blown there abstains."""
    plane, row, column = places.T[..., None]
    dy, dx = upload(RING[:4], places.device, None).T * 2 * period
    own = torch.stack([each[plane, row, column][:, 0] for each in frames])
    ring = torch.stack([_read(each, 2 * row + plane // 2 + dy, 2 * column + plane % 2 + dx, period) for each in frames])
    stands_out = (own > 1.1 * ring.amax(2)) | (own < 0.5 * ring.amin(2))
    always_white = (own > 0.99 * white).all(0) & (own > 2 * ring.amax(2)).any(0)  # which long exposures hide
    return always_white | (stands_out.sum(0) >= MOST * (ring.median(2).values < 0.9 * white).sum(0).clamp_(min=1))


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
