"""What stays with the sensor while the scene moves is not the scene.

It is found on whole frames, from the motion of their thumbnails, so a crop is corrected as the whole picture is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from burstzoom.imaging.noise import Noise
from burstzoom.plan.banding import find_offsets
from burstzoom.plan.defects import find_fixed_points, repaired
from burstzoom.plan.flicker import find_bands
from burstzoom.plan.motion.global_motion import GlobalMotion
from burstzoom.plan.noise_level import noise_at_iso
from burstzoom.plan.selection import ALIKE, ContactSheet, make_thumbnail
from burstzoom.plan.source import Source, rough_exposures
from burstzoom.runtime.workers import in_parallel

# The share of the frames' differences that bands must explain: less is movement, or a lamp that lights only part of the
# scene. They mislead the motion from which they are found, so further rounds take what is left of them.
FLICKER_ROUNDS = (0.6, 0.15, 0.15)
ONE_EXPOSURE = 1.3  # the ratio within which frames are compared


def contact_sheet(sources: Sequence[Source], noise: Noise, named: int | None) -> ContactSheet:
    """Of the sources without flicker, faint defects and banding. `noise` is that of the named one, or of the first."""
    noises = [noise_at_iso(noise, sources[named or 0], each) for each in sources]

    def sheet_of(sources: Sequence[Source], changed: Mapping[int, Source]) -> ContactSheet:
        sources = [changed.get(index, each) for index, each in enumerate(sources)]
        thumbnails = in_parallel(lambda each: make_thumbnail(*each), zip(sources, noises), sources[0].device)
        return ContactSheet(sources, list(thumbnails))

    sheet = sheet_of(sources, {})
    peers = _peers(sheet, named)
    for explained in FLICKER_ROUNDS:
        if not (changed := _without_flicker(sheet, peers, explained)):
            break
        sheet = sheet_of(sheet.sources, changed)
        peers = _peers(sheet, named)
    noise = noises[min(peers)]
    where = find_fixed_points([sheet.sources[index] for index in peers], list(peers.values()), noise)
    sheet = replace(sheet, sources=repaired(sheet.sources, where))
    changed = _without_banding(sheet.sources, peers, noise)
    return sheet_of(sheet.sources, changed) if changed else sheet


def _peers(sheet: ContactSheet, named: int | None) -> dict[int, GlobalMotion]:
    """The frames of the burst's scene that share its commonest exposure."""
    matches = sheet.typical if named is None else sheet.matches(named)
    stops = np.log(rough_exposures(sheet.sources))
    near = (abs(stops - stops[:, None]) < np.log(ONE_EXPOSURE)) & [each.likeness > ALIKE for each in matches]
    return {int(index): matches[index].motion for index in np.flatnonzero(near[near.sum(1).argmax()])}


def _without_flicker(sheet: ContactSheet, peers: Mapping[int, GlobalMotion], explained: float) -> dict[int, Source]:
    thumbnails = [sheet.thumbnails[index] for index in peers]
    if len(peers) < 2 or (bands := find_bands(thumbnails, list(peers.values()), explained)) is None:
        return {}
    return {index: sheet.sources[index].with_lines(light=own) for index, own in zip(peers, bands.cpu().numpy())}


def _without_banding(sources: Sequence[Source], peers: Mapping[int, GlobalMotion], noise: Noise) -> dict[int, Source]:
    if len(peers) < 2 or sources[0].frame.colours.shape != (4, 1, 1):
        return {}
    changed: dict[int, Source] = {}
    for axis in (0, 1):
        own = [changed.get(index, sources[index]) for index in peers]
        if (offsets := find_offsets(own, list(peers.values()), noise, axis)) is not None:
            planes = (offsets[:, [0, 1, 0, 1], None] if axis else offsets[:, [0, 0, 1, 1], :, None]).cpu().numpy()
            changed = {index: each.with_lines(offsets=lines) for index, each, lines in zip(peers, own, planes)}
    return changed
