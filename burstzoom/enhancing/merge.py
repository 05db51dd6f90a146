"""Decoded frames through the pipeline and into a file."""

import math
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import torch

from burstzoom.core.camera import Lens
from burstzoom.core.exif import Exif
from burstzoom.core.frame import Frame
from burstzoom.core.progress import Progress
from burstzoom.core.settings import EnhanceSettings
from burstzoom.core.spaces import SPACES, SRGB, Space
from burstzoom.enhancing.carried import carried_metadata
from burstzoom.enhancing.destination import publish, report_paths
from burstzoom.enhancing.gpu_check import working_device
from burstzoom.enhancing.report import describe, draw_report
from burstzoom.enhancing.task import Outcome, Task
from burstzoom.files.opcodes import encode_lens
from burstzoom.files.orientation import Orientation
from burstzoom.files.write.atomic import partial_file, whole_file
from burstzoom.files.write.dng import write_dng
from burstzoom.files.write.jpeg import write_jpeg
from burstzoom.files.write.picture import Picture
from burstzoom.files.write.png import write_png
from burstzoom.files.write.tiff import write_tiff
from burstzoom.lens.measure import measure_lens
from burstzoom.lens.network import LensNetworks
from burstzoom.lens.undo import Deblur, without_lateral_colour
from burstzoom.methods.base import Method
from burstzoom.models.weights_file import load_lens, load_model
from burstzoom.plan.planner import Plan, plan_merge
from burstzoom.render.finish import Finish, PictureFinish, RawFinish
from burstzoom.render.look import Fit, fit_look
from burstzoom.render.tiles import Render
from burstzoom.render.tone import Look
from burstzoom.runtime.device import describe_device

WRITERS = {"tiff": write_tiff, "png": write_png, "jpeg": write_jpeg}


class Networks(NamedTuple):
    method: Method
    lens: LensNetworks | None
    device: torch.device


def load(settings: EnhanceSettings, progress: Progress) -> Networks:
    device = working_device(settings.device, progress)
    method = load_model(settings.method, settings.weights)
    return Networks(method, load_lens(settings.lens_weights) if settings.deblur else None, device)


def merge(task: Task, frames: list[Frame], faults: dict[Path, str], networks: Networks, progress: Progress) -> Outcome:
    """Write the result of `frames`, and its report if one is wanted. `faults` are the files that gave no frame."""
    settings = task.settings
    named = [frame.path for frame in frames].index(task.reference.path) if task.reference else None
    plan = plan_merge(
        frames, reference=named, keep=settings.frames, crop=task.crop, device=networks.device, progress=progress
    )
    if settings.color != "camera" or settings.format == "dng":
        for doubt in plan.reference.camera.doubts:
            progress.note(f"{plan.reference.path} {doubt}.")
    fit = _fit(plan, task.orientation, SPACES.get(settings.color, SRGB), settings)
    render = make_render(plan, task.size, networks, settings, fit.look, progress)
    space = None if settings.format == "dng" else SPACES.get(settings.color)
    exif, xmp = carried_metadata(plan.reference, gps=settings.gps)
    picture = Picture(task.size, render, space, exif, task.record.to_json(), xmp, settings.is_compressed)
    reports: list[Path] = []
    with partial_file(task.path) as file:
        if isinstance(render.finish, RawFinish):
            _write_dng(file, picture, render, render.finish.headroom, settings, progress)
        else:
            WRITERS[settings.format or "tiff"](file, picture)
        sheet = None
        if settings.report:
            in_srgb = fit if space in (SRGB, None) else _fit(plan, task.orientation, SRGB, settings)
            sheet = draw_report(task, render, in_srgb.look, faults)
        path = publish(file, task.destination, task.record, settings)
    if sheet is not None:
        reports += report_paths(path)
        with whole_file(reports[0], overwrite=settings.overwrite) as file:
            file.write(describe(task, path, render, fit, faults).encode())
        with whole_file(reports[1], overwrite=settings.overwrite) as file:
            write_jpeg(file, Picture(sheet.shape[:2], [sheet], SRGB, Exif(), picture.comment))
    used = sum(frame.used for frame in plan.frames)
    outcome = Outcome("written", task.burst.paths, path, task.size, render.advice, used, describe_device(render.device))
    return replace(outcome, reports=reports, effective_frames=render.effective_frames, reference=plan.reference.path)


def make_render(
    plan: Plan,
    size: tuple[int, int],
    networks: Networks,
    settings: EnhanceSettings,
    look: Look | None,
    progress: Progress,
) -> Render:
    model, lens, device = networks
    deblur = Deblur(lens.to(device), measure_lens(plan, lens.estimator), settings.deblur) if lens else None
    plan = deblur.lens.reweighted(plan) if deblur else plan
    finish = _finish(_as_finished(plan, deblur), plan, settings, look, device)
    denoise, tile = settings.denoise, settings.tile
    return Render(
        plan, model, size, finish, deblur=deblur, denoise=denoise, tile=tile, device=device, progress=progress
    )


def _fit(plan: Plan, orientation: Orientation, space: Space, settings: EnhanceSettings) -> Fit:
    if settings.is_linear or settings.look == "neutral":
        return Fit(None, "the output is linear" if settings.is_linear else "it was asked for")
    return fit_look(plan.reference, orientation, space, plan.clip_level * plan.display_gain)


def _as_finished(plan: Plan, deblur: Deblur | None) -> Frame:
    return without_lateral_colour(plan.reference) if deblur else plan.reference


def _finish(frame: Frame, plan: Plan, settings: EnhanceSettings, look: Look | None, device: torch.device) -> Finish:
    if settings.format == "dng":
        return RawFinish(frame, plan.clip_level, device)
    if settings.color == "camera":
        return Finish()
    return PictureFinish(
        frame,
        SPACES[settings.color],
        device,
        clip_level=plan.clip_level,
        display_gain=plan.display_gain,
        exposure_stops=settings.exposure,
        sharpen=settings.sharpen,
        scale=settings.scale,
        shadows_stops=settings.shadows,
        look=look,
    )


def _write_dng(
    file: BinaryIO,
    picture: Picture,
    render: Render,
    headroom: float,
    settings: EnhanceSettings,
    progress: Progress,
) -> None:
    plan = render.plan
    frame, region = _as_finished(plan, render.deblur), plan.region
    opcodes = encode_lens(frame.camera.lens, region._replace(x=region.x - frame.view.x, y=region.y - frame.view.y))
    if opcodes is None:
        progress.note("The crop leaves out the lens's centre, so the DNG cannot carry its distortion and vignetting.")
    stops = frame.camera.baseline_stops + math.log2(headroom * plan.display_gain) + settings.exposure
    as_written = replace(frame, camera=replace(frame.camera, lens=Lens(), baseline_stops=stops))
    preview_finish = PictureFinish(as_written, SRGB, torch.device("cpu"))

    def develop(counts: np.ndarray) -> np.ndarray:
        values = torch.from_numpy(counts).permute(2, 0, 1).float().contiguous() / 65535
        return preview_finish(values, torch.arange(values.shape[2]), torch.arange(values.shape[1])).numpy()

    write_dng(file, picture, frame, stops, opcodes or b"", develop)
