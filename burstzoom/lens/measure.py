"""All that a burst tells of its lens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from burstzoom.core.frame import Frame
from burstzoom.lens.blur import BLUE, ELONGATION, FREQUENCIES, GREEN, LOW_PASS, MIDDLE, NUMBERS, RED
from burstzoom.lens.estimator import Estimator, Squares
from burstzoom.lens.field import BlurField, fit_field
from burstzoom.lens.lateral import LateralColour, measure_lateral_colour
from burstzoom.lens.squares import choose_sites
from burstzoom.lens.tremor import favour_sharp_frames, measure_tremor
from burstzoom.plan.noise_level import noise_at_iso
from burstzoom.plan.planner import Plan
from burstzoom.plan.selection import SAME_EXPOSURE
from burstzoom.runtime.bands import in_batches
from burstzoom.runtime.workers import in_parallel, workers_only

MOST_FRAMES = 24  # that are read; the others are taken to be like them
LATERAL_FRAMES = 3
ESTIMATOR_COST = 8  # its memory for a quad, over alignment's
_CORNER = torch.full((2,), 0.5**0.5, dtype=torch.float64)


@dataclass(frozen=True)
class Measurement:
    blur: BlurField  # its frames are the layers of the plan
    lateral: LateralColour | None
    tremor: np.ndarray | None
    evidence: float

    def reweighted(self, plan: Plan) -> Plan:
        """With each frame counting for what tremor has left of it."""
        return plan if self.tremor is None else replace(plan, stack=favour_sharp_frames(plan.stack, self.tremor))

    def describe(self) -> dict[str, object]:
        """For the report; see docs/lens.md."""

        def rounded(values: np.ndarray) -> list[float]:
            return (values.round(2) + 0.0).tolist()

        def place(point: torch.Tensor) -> dict[str, object]:
            blur = self.blur.belief * self.blur.at(point).numpy()
            colours = rounded(1 - (blur[MIDDLE] + np.array([blur[RED], 0, blur[BLUE]])).clip(0, 1))
            green = dict(zip(map(str, FREQUENCIES), rounded(1 - blur[GREEN].clip(0, 1))))
            elongation = round(math.hypot(*blur[ELONGATION]), 2)
            return {"contrast": dict(zip(("red", "green", "blue"), colours)), "green": green, "elongation": elongation}

        lateral = self.lateral or LateralColour(np.zeros((2, 4)))
        outwards = ((lateral.at(_CORNER) - lateral.at(-_CORNER)) @ _CORNER).numpy() / 2
        return {
            "evidence": round(self.evidence, 2),
            "centre": place(0 * _CORNER),
            "corners": place(_CORNER),
            "low_pass_px": round(max(0.0, self.blur.belief * float(self.blur.centre[LOW_PASS])), 2),
            "tremor": round(float(self.blur.frames[:, MIDDLE].std()), 2),
            "lateral_colour_px": dict(zip(("red", "blue"), rounded(outwards))),
        }


@torch.no_grad()
@workers_only()
def measure_lens(plan: Plan, estimator: Estimator) -> Measurement:
    layers, reference = plan.stack.layers, plan.stack.layers[0].source
    # In a bracket, the middle exposure shows the most, and longer ones blow out the sharpest edges.
    order = sorted(range(len(layers)), key=lambda index: round(abs(math.log2(layers[index].gain / plan.display_gain))))
    order = [
        index
        for index in order
        if layers[index].gain < SAME_EXPOSURE * layers[order[0]].gain or not plan.stack.is_bracket
    ]
    sources = [layers[index].source for index in order[:MOST_FRAMES]]
    noises = [noise_at_iso(plan.noise, reference, source) for source in sources]
    sites = choose_sites(sources[0], noises[0])

    def cut(indices: Sequence[int]) -> Squares:
        return sites.cut([(sources[index], noises[index]) for index in indices])

    def read(batch: Sequence[int]) -> np.ndarray:
        return torch.cat(estimator(cut(batch)), 1).unflatten(0, (len(batch), -1)).cpu().numpy().astype(float)

    batches = in_batches(range(len(sources)), ESTIMATOR_COST * len(sites.corners) * sites.side**2, reference.device)
    readings = np.concatenate(list(in_parallel(read, batches, reference.device)))
    field = fit_field(readings[..., :NUMBERS], readings[..., NUMBERS:], sites.points, sites.evidence)
    frames = np.zeros((len(layers), NUMBERS))
    # A bracket's frames differ too much in noise and clipping to compare their edges, and count by those already.
    frames[order[:MOST_FRAMES]] = field.frames * (not plan.stack.is_bracket)
    lateral = None
    if not reference.monochrome:
        squares = cut(range(min(LATERAL_FRAMES, len(sources))))
        lateral = measure_lateral_colour(squares, sites.points, _stated_lateral_colour(reference.frame))
    tremor = measure_tremor(layers, sites, sites.evidence * frames[order[:MOST_FRAMES], MIDDLE])
    return Measurement(replace(field, frames=frames), lateral, tremor, sites.evidence)


def _stated_lateral_colour(frame: Frame) -> np.ndarray:
    """The terms of a `LateralColour` that come nearest to a DNG's warp for each plane."""
    warp, terms = frame.camera.lens.warp, np.zeros((2, 4))
    if warp is not None and len(warp.terms) == 3:
        radii = np.linspace(0, 1, 16)
        red, green, blue = radii * np.polynomial.polynomial.polyval(radii**2, warp.terms.T) * warp.radius_px
        on_sensor = green[:, None] / (math.hypot(*frame.view[2:]) / 2)
        terms[:, 2:] = np.linalg.lstsq(on_sensor ** np.array([1, 3]), np.stack([red - green, blue - green], 1))[0].T
    return terms
