"""Everything that is decided for a whole burst before any tile is merged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from burstzoom.core.frame import Frame
from burstzoom.core.geometry import Box
from burstzoom.core.progress import SILENT, Progress
from burstzoom.imaging.noise import Noise
from burstzoom.plan.defects import repair_defects
from burstzoom.plan.layers import Layer, Stack
from burstzoom.plan.moire import restore_patterns
from burstzoom.plan.motion.aligner import Motion
from burstzoom.plan.motion.coarse import Match
from burstzoom.plan.noise_level import first_noise, noise_at_iso
from burstzoom.plan.refine import refine
from burstzoom.plan.register import register
from burstzoom.plan.selection import ALIKE, SAME_EXPOSURE, ContactSheet
from burstzoom.plan.sensor import contact_sheet
from burstzoom.plan.source import Source, open_sources
from burstzoom.plan.subject import follow
from burstzoom.plan.sway import follow_sway
from burstzoom.runtime.workers import workers_only

CONTEXT_QUADS = 64  # aligned around a crop
FAR_QUADS = 12  # a subject that has left its background by less is found as local motion


@dataclass(frozen=True)
class FrameSummary:
    name: str
    used: bool
    reason: str | None
    shift_px: tuple[float, float]  # at the middle of the region
    roll_deg: float
    gain: float
    sharpness: float  # the reference's is 1
    local_motion: float  # the share of the area that has any


@dataclass(frozen=True)
class Plan:
    stack: Stack
    region: Box  # what the picture covers, in the coordinates of `Frame.view`
    frames: list[FrameSummary]  # in the order given
    order: list[int]  # the frame of each layer

    @property
    def reference(self) -> Frame:
        return self.stack.layers[0].source.frame

    @property
    def noise(self) -> Noise:
        return self.stack.noise

    @property
    def clip_level(self) -> float:
        return self.stack.clip_level

    @property
    def display_gain(self) -> float:
        """From the reference's exposure to the middle one of a bracket."""
        stops = np.sort(np.log2([layer.gain for layer in self.stack.layers]))
        exposures = np.split(stops, np.flatnonzero(np.diff(stops) > math.log2(SAME_EXPOSURE)) + 1)
        return float(2 ** np.median([np.median(each) for each in exposures])) if len(exposures) > 1 else 1.0


class _Choice(NamedTuple):
    reference: int
    region: Box  # the crop, carried into the reference
    matches: list[Match]  # of every frame with the reference
    sharpness: list[float]


@torch.no_grad()
@workers_only()
def plan_merge(
    frames: Sequence[Frame],
    *,
    reference: int | None = None,
    keep: int | None = None,
    crop: Box | None = None,
    device: torch.device,
    progress: Progress = SILENT,
    refined: bool = True,
) -> Plan:
    """Choose the reference and the `keep` best frames, and find the noise and each frame's motion and trust.

    `crop` counts in the view of the named reference, or else of the first frame.
    """
    progress.advance("Aligning", 0, len(frames))
    sources: Sequence[Source] = open_sources(frames, device)
    given = sources[reference or 0]
    noise, floored = first_noise(sources, given)
    sheet = contact_sheet(repair_defects(sources, noise), noise, reference)
    sources, choice = sheet.sources, _choose(sheet, reference, crop)

    order, area = _best(choice, keep), _quads(choice.region, given, CONTEXT_QUADS)
    noise = noise_at_iso(noise, given, sources[choice.reference])
    matches = [choice.matches[index] for index in order]
    layers, noise = register([sources[index] for index in order], matches, area, noise, floored, progress)
    reasons = {index: f"not among the best {keep}" for index in range(len(frames)) if index not in order}
    for index in (index for index, layer in zip(order, layers) if not layer):
        reasons[index] = "it does not show the same scene as the reference"
        progress.note(f"Left out {frames[index].path}: {reasons[index]}.")

    stack = Stack([layer for layer in layers if layer], area, noise, floored)
    stack = restore_patterns(follow_sway(refine(stack)) if refined else stack)
    kept = dict(zip((index for index in order if index not in reasons), stack.layers))
    local = dict(zip(kept, _local_shares(stack)))
    summary = [
        _summary(each, index, choice, kept.get(index), reasons.get(index), local.get(index, 0.0))
        for index, each in enumerate(sources)
    ]
    return Plan(stack, choice.region, summary, list(kept))


def _choose(sheet: ContactSheet, named: int | None, crop: Box | None) -> _Choice:
    matches = sheet.typical if named is None else sheet.matches(named)
    view, count = sheet.sources[named or 0].frame.view, len(matches)
    subject, background = _track(crop, sheet, matches, named or 0) if crop else np.zeros((2, count, 2))
    is_lost = np.isnan(subject[:, 0])
    moves = (abs(subject - background) > 0).any()
    shifts = np.where(is_lost[:, None], background, subject)
    regions = [_carried(crop, each, view) if crop else view for each in shifts]
    within = [_quads(region, sheet.sources[0], 0) for region in regions]
    sharpness = sheet.sharpness([each.gain for each in matches], within)
    gains = {index: each.gain for index, each in enumerate(matches) if each.likeness > ALIKE}
    in_view = {index: gain for index, gain in gains.items() if not (moves and is_lost[index])}
    chosen = sheet.sound_reference(in_view or gains, sharpness) if named is None else named
    matches = sheet.matches(chosen)
    if moves:
        matches = [_with_subject(*each, within[chosen]) for each in zip(matches, subject - subject[chosen])]
    return _Choice(chosen, regions[chosen], matches, sharpness)


def _best(choice: _Choice, keep: int | None) -> list[int]:
    """The reference, and then the sharpest of its scene in the order given."""
    others = [index for index in range(len(choice.matches)) if index != choice.reference]
    others.sort(key=lambda index: (choice.matches[index].likeness <= ALIKE, -choice.sharpness[index]))
    return [choice.reference, *sorted(others[: None if keep is None else keep - 1])]


def _local_shares(stack: Stack) -> list[float]:
    none, locals_ = torch.zeros((), device=stack.device), (layer.motion.local for layer in stack.layers)
    return torch.stack([none if each is None else each.any(0).mean(dtype=none.dtype) for each in locals_]).tolist()


def _summary(
    source: Source, index: int, choice: _Choice, layer: Layer | None, reason: str | None, local: float
) -> FrameSummary:
    match, within = choice.matches[index], _quads(choice.region, source, 0)
    motion = layer.motion if layer else Motion(match.motion)
    x, y = (2 * motion.whole.at(within.x + within.width / 2, within.y + within.height / 2)).tolist()
    roll_deg = math.degrees(motion.whole.roll_rad)
    sharpness = choice.sharpness[index] / choice.sharpness[choice.reference]
    return FrameSummary(source.frame.path.name, bool(layer), reason, (x, y), roll_deg, match.gain, sharpness, local)


def _track(crop: Box, sheet: ContactSheet, matches: Sequence[Match], start: int) -> tuple[np.ndarray, np.ndarray]:
    """How far what the crop shows has moved in each frame, in quads, or NaN; and how far its background has."""
    source = sheet.sources[start]
    view = source.frame.view
    within = _quads(crop._replace(x=view.x + crop.x, y=view.y + crop.y), source, 0)
    middle = (crop.x + crop.width / 2) / 2, (crop.y + crop.height / 2) / 2
    shifts = np.array([each.motion.at(*middle) * (each.likeness > ALIKE) for each in matches])
    shifts -= shifts[start].copy()
    return follow(sheet.thumbnails, start, within, shifts), shifts


def _carried(crop: Box, shift: np.ndarray, view: Box) -> Box:
    x, y = (crop[:2] + 2 * shift).round().clip(0, (view.width - crop.width, view.height - crop.height))
    return Box(view.x + int(x), view.y + int(y), crop.width, crop.height)


def _with_subject(match: Match, shift: np.ndarray, within: Box) -> Match:
    """In a crop the subject's motion comes first, and the background's is the local one."""
    apart = shift - match.motion.at(within.x + within.width / 2, within.y + within.height / 2)
    if not np.hypot(*apart) > FAR_QUADS:
        return match
    return match._replace(motion=match.motion.plus(np.r_[apart, np.zeros(6)]))


def _quads(region: Box, source: Source, margin: int) -> Box:
    """The quads of a source's area that hold `region` and a margin. They start on a block, as those of the whole do."""
    area = source.area
    left, top = (max(0, start // 2 - origin - margin) // 8 * 8 for start, origin in zip(region[:2], area[:2]))
    right = min(area.width, (region.columns.stop + 1) // 2 - area.x + margin)
    bottom = min(area.height, (region.rows.stop + 1) // 2 - area.y + margin)
    return Box(left, top, right - left, bottom - top)
