"""A burst's noise: first from one frame, then from aligned frames' differences, and from the file if it agrees."""

from collections.abc import Sequence

import numpy as np
import torch

from burstzoom.imaging.filters import blur, dilate, pool
from burstzoom.imaging.noise import WINDOW, Noise, fit_noise, spatial_variances
from burstzoom.plan.motion.lucas_kanade import Comparison, Level
from burstzoom.plan.source import Source, rough_exposures

STRIPS, STRIP_WINDOWS = 16, 2
HIDDEN_NOISE = 1e-4  # a typical variance, 6 sRGB levels, of which JPEG may leave no trace in the finest detail
CODING = Noise(3e-4, 1e-6)  # what JPEG and 8 bits add beside detail, even where plain parts show no noise
PLAINEST = 0.3  # the share of windows, those with the least detail, on which frames' differences are measured


def first_noise(sources: Sequence[Source], given: Source) -> tuple[Noise, bool]:
    """The noise at `given`'s ISO, and whether it is floored. One frame of a bracket may be all black or all white."""
    stops = np.log2(rough_exposures(sources))
    rounded = (stops - stops[sources.index(given)]).round()
    one_each = {stop: each for stop, each in zip(rounded, sources) if each.frame.iso == given.frame.iso} | {0: given}
    floored = is_floored(one_each[min(one_each)])
    return noise_of_frame(given, floored, [each for stop, each in one_each.items() if stop]), floored


def is_floored(source: Source) -> bool:
    """Whether the camera cut off the noise below black."""
    values = torch.cat([source.values(rows) for rows in _strips(source)], 1)
    one_count = 1 / (source.frame.white_dn - float(source.frame.black_dn.max()))
    return bool((values.abs() < 0.6 * one_count).sum() > 4 * (values < -0.6 * one_count).sum() + 4)


def noise_of_frame(source: Source, floored: bool, others: Sequence[Source] = ()) -> Noise:
    """An upper bound, since the finest detail passes for noise; but too low for frames that were developed."""
    period = source.frame.colours.shape[-1]
    strips = (each.values(rows) for each in (source, *others) for rows in _strips(source))
    windows = [spatial_variances(each[:, ::period, ::period]) for each in strips]
    means, variances = torch.cat([torch.stack(each).flatten(1) for each in windows], 1).cpu().numpy()
    unclipped = means < 0.8 * source.white
    return _with_rounding(fit_noise(means[unclipped], variances[unclipped], floored=floored), source)


def noise_of_burst(
    source: Source, alone: Noise, level: Level, peak: torch.Tensor, comparisons: Sequence[Comparison], floored: bool
) -> Noise:
    """`comparisons` set frames of the reference's exposure against it; `peak` is its brightest colour, on level 1."""
    measured = alone
    if comparisons:
        unclipped = dilate(pool((peak > 0.9 * source.white).float(), WINDOW // 2)) == 0
        busy = blur(pool(comparisons[0].detail[:, 0].sum(0), 2)) / (pool(level.image, WINDOW).relu() + 0.02)
        inside = torch.cat([pool(each.inside, WINDOW) for each in comparisons]) == 1
        # Reading the reference between its cells takes a tenth off its noise.
        variances = torch.cat([pool(each.residual.square(), WINDOW) for each in comparisons]) / (
            1.9 * level.noise_share
        )
        maps = torch.broadcast_tensors(busy.where(unclipped, torch.nan), inside, pool(level.image, WINDOW), variances)
        between = _noise_where_plain(torch.stack(maps).cpu().numpy(), floored)
        most = max(30 * alone.typical, HIDDEN_NOISE) if source.frame.demosaicked else 1.3 * alone.typical
        if between and between.typical < most:  # or else all of the scene moves
            measured = _with_rounding(between, source)
        if _has_eight_bits(source):
            measured = measured.plus(CODING)
    if source.frame.noise_profile:
        stated = Noise(*source.frame.noise_profile)
        # Phones write the sensor's profile on frames that they have already merged.
        if (0.6 if comparisons else 0.3) < stated.typical / measured.typical < 1.5:
            return _with_rounding(stated, source)
    return measured


def _noise_where_plain(maps: np.ndarray, floored: bool) -> Noise | None:
    busy, inside, means, variances = maps
    if np.isnan(busy).all():
        return None
    usable = (busy <= np.nanquantile(busy[0], PLAINEST)) & (inside > 0)
    return fit_noise(means[usable], variances[usable], floored=floored)


def noise_at_iso(noise: Noise, measured_on: Source, source: Source) -> Noise:
    theirs, ours = measured_on.frame.iso, source.frame.iso
    return noise.times(float(np.clip(ours / theirs, 1 / 64, 64))) if ours and theirs else noise


def _has_eight_bits(source: Source) -> bool:
    """Whether a developed frame has so few levels."""
    strips = (source.frame.window(rows)[4] for rows in _strips(source))
    return source.frame.demosaicked and len(np.unique(np.concatenate(list(strips)))) <= 256


def _strips(source: Source) -> list[slice]:
    rows = source.frame.colours.shape[-1] * (STRIP_WINDOWS * WINDOW + 2)
    count = min(STRIPS, max(1, source.area.height // rows))
    return [slice(top, top + rows) for top in np.linspace(0, max(0, source.area.height - rows), count).astype(int)]


def _with_rounding(noise: Noise | None, source: Source) -> Noise:
    rounding = 1 / (12 * (source.frame.white_dn - float(source.frame.black_dn.max())) ** 2)
    shot, read = noise or (0, 0)
    return Noise(max(shot, 1e-6), max(read, rounding, 1e-10))
