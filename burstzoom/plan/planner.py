"""Everything that is decided for a whole burst before any tile is merged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from burstzoom.core.frame import Frame
from burstzoom.core.geometry import Box
from burstzoom.core.progress import SILENT, Progress
from burstzoom.imaging.noise import Noise
from burstzoom.plan.defects import repair_defects
from burstzoom.plan.layers import Stack
from burstzoom.plan.motion.aligner import Motion
from burstzoom.plan.motion.coarse import Match
from burstzoom.plan.noise_level import is_floored, noise_at_iso, noise_of_frame
from burstzoom.plan.patterns import restore_patterns
from burstzoom.plan.register import refine, register
from burstzoom.plan.source import Source
from burstzoom.plan.survey import ALIKE, SAME_EXPOSURE, Survey, choose_reference, look_at
from burstzoom.runtime.workers import in_parallel, workers_only

CONTEXT_QUADS = 64  # aligned around a crop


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
    sources = [Source(frame, device) for frame in frames]
    gauge = sources[reference or 0]
    floored = is_floored(gauge)
    noise = noise_of_frame(gauge, floored)
    sources = repair_defects(sources, noise)
    looks = in_parallel(lambda source: look_at(source, noise_at_iso(noise, gauge, source)), sources, device)
    survey = Survey(sources, list(looks))

    anchor, matches = survey.typical() if reference is None else (reference, survey.matches(reference))
    regions = _carry(crop, survey, matches, reference or 0)
    sharpness = [
        survey.sharpness(index, matches[index].gain, _quads(regions[index], gauge, 0)) for index in range(len(frames))
    ]
    gains = {index: each.gain for index, each in enumerate(matches) if each.likeness > ALIKE}
    chosen = choose_reference(gains, sharpness) if reference is None else reference
    if chosen != anchor:
        matches = survey.matches(chosen)

    others = [index for index in range(len(frames)) if index != chosen]
    ranked = sorted(others, key=lambda index: (matches[index].likeness <= ALIKE, -sharpness[index]))
    order = [chosen, *sorted(ranked[: None if keep is None else keep - 1])]
    reasons = {index: f"not among the best {keep}" for index in others if index not in order}
    area = _quads(regions[chosen], gauge, CONTEXT_QUADS)
    registered, noise = register(
        [sources[index] for index in order],
        [matches[index] for index in order],
        area,
        noise_at_iso(noise, gauge, sources[chosen]),
        floored,
        progress,
    )
    kept = dict(zip(order, registered))
    for index in order:
        if matches[index].likeness <= ALIKE and not kept[index].agrees:
            del kept[index]
            reasons[index] = "it does not show the same scene as the reference"
            progress.note(f"Left out {frames[index].path}: {reasons[index]}.")

    stack = Stack([each.layer for each in kept.values()], area, noise, floored)
    motions = [each.motion for each in kept.values()]
    if refined:
        stack, motions = refine(stack, motions)
    stack, motions = restore_patterns(stack, motions)
    final, within = dict(zip(kept, motions)), _quads(regions[chosen], gauge, 0)

    def summary(index: int) -> FrameSummary:
        motion = final.get(index, Motion(matches[index].motion))
        x, y = 2 * motion.whole.at(within.x + within.width / 2, within.y + within.height / 2)
        return FrameSummary(
            frames[index].path.name,
            index in kept,
            reasons.get(index),
            (float(x), float(y)),
            math.degrees(motion.whole.roll_rad),
            matches[index].gain,
            sharpness[index] / sharpness[chosen],
            0.0 if motion.local is None else float(motion.local.any(0).float().mean()),
        )

    return Plan(stack, regions[chosen], [summary(index) for index in range(len(frames))], list(kept))


def _carry(crop: Box | None, survey: Survey, matches: Sequence[Match], given_in: int) -> list[Box]:
    """The crop in each frame, following what it shows and staying within the view."""
    source = survey.sources[given_in]
    view = source.frame.view
    if crop is None:
        return [view] * len(matches)
    within = _quads(crop._replace(x=view.x + crop.x, y=view.y + crop.y), source, 0)
    middle = (crop.x + crop.width / 2) / 2, (crop.y + crop.height / 2) / 2
    shifts = [each.motion.at(*middle) * (each.likeness > ALIKE) for each in matches]
    shifts = [survey.follow(given_in, index, within, shift - shifts[given_in]) for index, shift in enumerate(shifts)]
    room = view.width - crop.width, view.height - crop.height
    corners = [(crop[:2] + 2 * shift).round().clip(0, room) for shift in shifts]
    return [Box(view.x + int(x), view.y + int(y), crop.width, crop.height) for x, y in corners]


def _quads(region: Box, source: Source, margin: int) -> Box:
    """The quads of a source's area that hold `region` and a margin. They start on a block, as those of the whole do."""
    area = source.area
    left, top = (max(0, start // 2 - origin - margin) // 8 * 8 for start, origin in zip(region[:2], area[:2]))
    right = min(area.width, (region.columns.stop + 1) // 2 - area.x + margin)
    bottom = min(area.height, (region.rows.stop + 1) // 2 - area.y + margin)
    return Box(left, top, right - left, bottom - top)
