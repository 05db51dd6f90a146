"""The rows of a table: each is a way to make a picture from a burst."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from burstzoom.bench.baselines import LeastSquares, average, bicubic, sharpened
from burstzoom.bench.settings import FRAMES, BenchSettings
from burstzoom.core.errors import SettingsError
from burstzoom.core.frame import Frame
from burstzoom.core.geometry import Box
from burstzoom.core.settings import LENS, METHODS
from burstzoom.data.case import unaligned_patch
from burstzoom.data.protocol_fit import OnProtocol, brighten
from burstzoom.imaging.resample import Grid
from burstzoom.lens.measure import measure_lens
from burstzoom.lens.network import LensNetworks
from burstzoom.lens.undo import Deblur
from burstzoom.methods.base import Method
from burstzoom.models.weights_file import Weights, load_lens, load_weights, ready, shipped_path
from burstzoom.plan.motion.aligner import Motion
from burstzoom.plan.motion.global_motion import GlobalMotion
from burstzoom.plan.planner import Plan, plan_merge
from burstzoom.render.tiles import reconstruct

Alignment = Literal["one frame", "coarse", "refined", "known"]
ALL = slice(None)
SMOOTHING = 0.2  # of total variation; the best on the training photographs


@dataclass
class Trial:
    """A burst, with the alignments that rows have asked for so far."""

    frames: list[Frame]
    grid: Grid
    device: torch.device
    motions: Sequence[GlobalMotion] = ()
    truth: Tensor | None = None  # only for the sharpened stack to choose its mask by
    plans: dict[Alignment, Plan] = field(default_factory=dict)

    def plan(self, alignment: Alignment) -> Plan:
        if alignment not in self.plans:
            self.plans[alignment] = self._align(alignment)
        return self.plans[alignment]

    def _align(self, alignment: Alignment) -> Plan:
        if alignment == "known":
            return self.with_true_motion(self.plan("coarse"))
        frames = self.frames[:1] if alignment == "one frame" else self.frames
        return plan_merge(frames, reference=0, device=self.device, refined=alignment == "refined")

    def with_true_motion(self, plan: Plan) -> Plan:
        layers = [
            replace(layer, motion=Motion(self.motions[index])) for layer, index in zip(plan.stack.layers, plan.order)
        ]
        return replace(plan, stack=replace(plan.stack, layers=layers))


@dataclass(frozen=True)
class Entrant:
    name: str
    render: Callable[[Trial], Tensor]  # (3, H, W) camera RGB
    alignment: Alignment | None = None  # the pipeline's, if it uses that
    parameters: int = 0
    frames: int | None = None  # the only number of frames that it takes


def count_baselines(settings: BenchSettings) -> int:
    return 3 if settings.dataset == "lens" else 2


def choose_weights(settings: BenchSettings, only: slice = ALL) -> list[tuple[str, Path, Weights]]:
    """Each set of weights to try, with its name in the table and its file."""
    if settings.weights:
        method = "lkr" if settings.ablation else settings.method
        loaded = [(path, load_weights(method, path)) for path in settings.weights[only]]
        if lens := next((path for path, each in loaded if each.method == LENS), None):
            raise SettingsError(f"{lens} holds weights for the lens stage, and --weights takes a method's.")
        return [(f"{each.method} {each.preset} ({path.stem})", path, each) for path, each in loaded]
    methods = ["lkr"] if settings.ablation else [settings.method] if settings.method else METHODS
    return [(method, shipped_path(method), load_weights(method, shipped_path(method))) for method in methods[only]]


def choose_entrants(settings: BenchSettings, device: torch.device, only: slice = ALL) -> list[Entrant]:
    """The ablation, or else the baselines and a row for each set of weights, of which `only` some may be wanted."""
    is_protocol = settings.dataset.startswith("syntheticburst")
    lens = load_lens(None).to(device) if settings.dataset == "lens" else None

    def plain(name: str, render: Callable[[Trial], Tensor], alignment: Alignment | None = None) -> Entrant:
        scale = round(settings.output_scale)
        return Entrant(name, (lambda trial: brighten(render(trial), scale)) if is_protocol else render, alignment)

    def merging(name: str, model: Method, alignment: Alignment = "refined") -> Entrant:
        model = model.to(device)
        return _merging(name, OnProtocol(model) if is_protocol else model, alignment, lens)

    models = [(name, ready(weights)) for name, _, weights in choose_weights(settings, only)]
    enlarged = plain("bicubic", lambda trial: bicubic(trial.frames[0], trial.grid, device))
    if settings.ablation:
        ((_, model),) = models
        return [
            enlarged,
            merging("least squares", LeastSquares(0)),
            merging("least squares with TV", LeastSquares(SMOOTHING)),
            merging("lkr, one frame", model, "one frame"),
            merging("lkr, coarse motion", model, "coarse"),
            merging("lkr, refined motion", model),
            *[merging("lkr, known motion", model, "known")] * (settings.dataset == "syntheticburst"),
        ]
    averaged = plain("aligned average", lambda trial: average(trial.plan("coarse"), trial.grid), "coarse")

    def stacked(trial: Trial) -> Tensor:
        return sharpened(averaged.render(trial), trial.grid.scale, trial.truth)

    baselines = [enlarged, averaged, plain("sharpened average", stacked, "coarse")][: count_baselines(settings)]
    entrants = [*baselines, *(merging(*each) for each in models)]
    for each in entrants:
        if each.frames not in (None, settings.frames or FRAMES):
            raise SettingsError(f"{each.name} takes exactly {each.frames} frames, not --frames {settings.frames}.")
    return entrants


def _merging(name: str, model: Method, alignment: Alignment, lens: LensNetworks | None) -> Entrant:
    def aligned(trial: Trial) -> Tensor:
        plan = trial.plan(alignment)
        deblur = Deblur(lens, measure_lens(plan, lens.estimator), 1) if lens else None
        return reconstruct(plan, model, trial.grid, deblur=deblur)

    def unaligned(trial: Trial) -> Tensor:
        height, width = trial.frames[0].quads
        return model(unaligned_patch(trial.frames, Box(0, 0, width, height), trial.device), trial.grid).image[0]

    parameters = sum(each.numel() for each in model.parameters())
    if model.aligns_alone:
        return Entrant(name, unaligned, None, parameters, FRAMES)
    return Entrant(name, aligned, alignment, parameters)
