"""`train`: from photographs or real pairs to a weights file."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import torch

from burstzoom.core.errors import OutputError, SettingsError, TrainingError, WeightsError
from burstzoom.core.progress import SILENT, Progress
from burstzoom.core.settings import LENS
from burstzoom.data.batch import Batch, Dataset
from burstzoom.data.burstsr import BurstSR
from burstzoom.data.photos import Photos
from burstzoom.data.synthetic import Synthetic
from burstzoom.data.syntheticburst import SyntheticBurst
from burstzoom.data.through_lens import ThroughLens
from burstzoom.enhancing.gpu_check import working_device
from burstzoom.methods.base import Network
from burstzoom.methods.burstm.slim import BurstM
from burstzoom.models.catalogue import ARCHITECTURES, resized
from burstzoom.models.weights_file import Weights, load_model, load_weights, shipped_path
from burstzoom.runtime.pool import bounded_map
from burstzoom.training.recipes import Recipe, choose_recipe
from burstzoom.training.run_files import Entry, RunFiles, restore_optimisers
from burstzoom.training.settings import SHIPPED, TrainSettings
from burstzoom.training.team import Team, join_team
from burstzoom.training.trainer import Trainer, validate

DIVERGED_DB = 6  # a validation score this far below the run's best ends it
GPU_STRIDE = 32  # steps between the looks at the loss and the clock, for which a GPU must catch up
MAKERS = 3  # threads that make batches for a GPU
FREE_OPTIONS = ("data", "device", "save_seconds", "resume", "overwrite")  # may differ when a run is resumed


def train(settings: TrainSettings, output: Path, progress: Progress = SILENT) -> list[Entry]:
    """Train until the steps or minutes are spent, saving to `output` and beside it on the way. Returns the log."""
    files = RunFiles(output)
    options = {name: value for name, value in asdict(settings).items() if name not in FREE_OPTIONS}
    start, entries = _open_run(settings, options, files)
    replaces = not entries and bool(files.existing())
    with join_team(working_device(settings.device, progress)) as team:
        progress = progress if team.leads else SILENT
        model, recipe = start.model.to(team.device), choose_recipe(settings, start.preset)
        dataset = _open_dataset(settings, recipe, model, team, progress)
        if _borrows_lkr(model, settings):  # the rate that new layers need would undo what it knows
            model.skip.requires_grad_(False)
        held_out = dataset.validation(recipe.validation_batches)
        trainer = Trainer(team.wrap(model), recipe)
        restore_optimisers(start, trainer.optimisers)

        def check_and_save(step: int, seconds: float, loss: float) -> None:
            best = max((each.psnr_db for each in entries), default=-math.inf)
            entries.append(Entry(step, seconds, loss, team.leaders(validate(model, held_out) if team.leads else 0)))
            if not entries[-1].psnr_db > best - DIVERGED_DB:
                kept = ""
                if team.leads and files.best_entry and (len(entries) > 2 or not replaces):
                    files.save_log(entries)
                    kept = f" {output} keeps the weights of step {files.best_entry.step}."
                raise TrainingError(f"Training diverged by step {step}.{kept} Try a lower --rate.")
            if team.leads:
                files.consider(start, entries[-1])
                if step or not replaces:  # an earlier run's files stay until this one has something to show
                    files.save(start, trainer.optimisers, options, entries)
            progress.note(
                f"Step {step}: " + f"loss {loss:.4g}, " * (step > 0) + f"validation {entries[-1].psnr_db:.2f} dB"
            )

        def share_done(step: int, seconds: float) -> float:
            return seconds / (60 * settings.minutes) if settings.minutes else step / recipe.steps

        if not entries:
            check_and_save(0, 0, math.nan)
        step, seconds, losses = entries[-1].step, entries[-1].seconds, []
        began = time.monotonic() - seconds
        batches, stride = _batches(dataset, settings.seed, team, step), 1 if team.device.type == "cpu" else GPU_STRIDE
        while (done := share_done(step, seconds)) < 1:
            progress.advance("Training", done, 1)
            losses.append(trainer.step(next(batches), recipe.schedule(step, done)))
            step += 1
            if step % stride:
                continue
            seconds = team.leaders(time.monotonic() - began)
            due = seconds - entries[-1].seconds >= settings.save_seconds or team.leaders(math.isnan(losses[-1]))
            if due and share_done(step, seconds) < 1:
                check_and_save(step, seconds, float(torch.stack(losses).mean()))
                losses.clear()
        if losses:
            check_and_save(step, seconds, float(torch.stack(losses).mean()))
        elif team.leads:
            files.save(start, trainer.optimisers, options, entries)
        progress.advance("Training", 1, 1)
        if files.best_entry and files.best_entry.step < step:
            progress.note(f"{output} holds the weights of step {files.best_entry.step}, which validate best.")
    return entries


def _batches(dataset: Dataset, seed: int, team: Team, first: int) -> Iterator[Batch]:
    """For a GPU, threads make them ahead."""

    def make(step: int) -> Batch:
        return dataset.batch(np.random.default_rng([seed, team.rank, step]), step)

    return map(make, count(first)) if team.device.type == "cpu" else bounded_map(make, count(first), MAKERS, 0)


def _open_run(settings: TrainSettings, options: dict[str, object], files: RunFiles) -> tuple[Weights, list[Entry]]:
    """The weights to start from, and the log so far."""
    if files.weights.suffix.lower() != ".safetensors":
        raise SettingsError(f"{files.weights} must end in .safetensors.")
    if not files.weights.parent.is_dir():
        raise OutputError(f"Cannot write {files.weights}: there is no folder {files.weights.parent}.")
    if settings.resume and files.checkpoint.exists():
        checkpoint = load_weights(settings.method, files.checkpoint)
        try:
            theirs, entries = dict(checkpoint.run["options"]), [Entry(*each) for each in checkpoint.run["entries"]]
            is_own = files.resume(checkpoint, entries[-1])
        except (LookupError, TypeError, ValueError) as error:
            raise WeightsError(f"{files.checkpoint} is damaged, or is not a checkpoint.") from error
        for name, value in theirs.items():
            if options.get(name) != value:
                was = f"without --{name}" if value is None else f"with --{name} {value}"
                raise SettingsError(f"{files.checkpoint} is of a run {was}. Resume it with the same options.")
        if not (is_own or settings.overwrite):
            raise OutputError(f"{files.weights} is not of the run in {files.checkpoint}. Move it, or add --overwrite.")
        return checkpoint, entries
    if (existing := files.existing()) and not settings.overwrite:
        raise OutputError(f"{existing[0]} exists. Use --resume to go on with its run, or --overwrite to replace it.")
    if settings.init:
        path = shipped_path(settings.method) if settings.init == SHIPPED else Path(settings.init)
        weights = load_weights(settings.method, path)
        if settings.preset not in (None, weights.preset):
            raise WeightsError(f"{path} holds weights for --preset {weights.preset}, not {settings.preset}.")
        return replace(weights, optimiser={}), []
    preset = settings.preset or "slim"
    architecture, config = ARCHITECTURES[settings.method, preset]
    config = resized(config, settings.width or 1, settings.depth or 1)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        model = architecture(replace(config, warping=settings.warping) if settings.warping else config)
    if _borrows_lkr(model, settings):
        model.skip.load_state_dict(load_model("lkr", None).state_dict())
    return Weights(settings.method, preset, model), []


def _borrows_lkr(model: Network, settings: TrainSettings) -> TypeGuard[BurstM]:
    """A new BurstM of the usual size has the shipped LKR as its skip branch."""
    return isinstance(model, BurstM) and not (settings.init or settings.width or settings.depth)


def _open_dataset(settings: TrainSettings, recipe: Recipe, model: Any, team: Team, progress: Progress) -> Dataset:
    if settings.method == LENS:
        merge, seed = load_model("lkr", None).to(team.device), (settings.seed, team.rank)
        return ThroughLens(
            Photos(settings.data, progress, drawn_share=0.2),
            merge,
            recipe.batch,
            recipe.sizes[0][1],
            recipe.frames,
            seed,
        )
    if settings.dataset == "burstsr" and settings.data:
        return BurstSR(settings.data, team.device, recipe.batch, recipe.sizes[0][1], model.aligns_alone)
    if settings.dataset == "syntheticburst":
        photos = Photos(settings.data, progress, drawn_share=0)
        return SyntheticBurst(photos, team.device, recipe.batch, recipe.sizes, model)
    return Synthetic(Photos(settings.data, progress), team.device, recipe.batch, recipe.sizes, recipe.frames)
