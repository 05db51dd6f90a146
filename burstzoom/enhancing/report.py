"""What `--report` writes: the facts of a merge as JSON, and a sheet that shows them."""

import json
import math
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from burstzoom import __version__
from burstzoom.core.frame import Frame
from burstzoom.core.geometry import Box
from burstzoom.core.settings import EnhanceSettings
from burstzoom.core.spaces import SRGB
from burstzoom.enhancing.task import Task
from burstzoom.files.write.jpeg import to_image
from burstzoom.plan.planner import Plan, plan_merge
from burstzoom.render.finish import PictureFinish
from burstzoom.render.look import Fit
from burstzoom.render.tiles import Render
from burstzoom.render.tone import Look

_PANEL_PX, _GAP_PX, _CAPTION_PX = 576, 16, 30
PAPER, INK, _FAINT, ACCENT = (24, 24, 27), (235, 235, 235), (90, 90, 96), (255, 176, 59)
_FEW_TO_MANY = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])


def describe(task: Task, result: Path, render: Render, fit: Fit, faults: dict[Path, str]) -> str:
    plan, numbers = render.plan, _numbers(task, faults)
    frames = [
        {
            "number": number,
            "name": frame.name,
            "used": bool(frame.used),
            "reason": frame.reason,
            "share": _number(share),
            "shift_px": [_number(value) for value in frame.shift_px],
            **{key: _number(getattr(frame, key)) for key in ("roll_deg", "gain", "sharpness", "local_motion")},
        }
        for number, frame, share in zip(numbers, plan.frames, render.shares)
    ]
    frames += [
        {
            "number": task.number(path),
            "name": path.name,
            "used": False,
            "reason": fault.replace(str(path), path.name),
            "share": 0.0,
        }
        for path, fault in faults.items()
    ]
    report = {
        "burstzoom": __version__,
        "result": result.name,
        "width": task.size[1],
        "height": task.size[0],
        "reference": plan.reference.path.name,
        "reference_number": task.number(plan.reference.path),
        "effective_frames": _number(render.effective_frames),
        "look": {
            "used": "camera" if fit.look else "neutral",
            "reason": fit.reason,
            "error": fit.error and _number(fit.error),
        },
        "settings": task.record.settings,
        "noise": {"shot": _number(plan.noise.shot), "read": _number(plan.noise.read)},
        "lens": render.deblur and render.deblur.lens.describe(),
        "mean_frames_per_area": _number(render.coverage.mean()),
        "advice": render.advice,
        "frames": sorted(frames, key=itemgetter("number")),
    }
    return json.dumps(report, indent=2) + "\n"


def draw_report(task: Task, render: Render, look: Look | None, faults: dict[Path, str]) -> np.ndarray:
    """One frame beside the result, the frames' positions, and the frames used in each area: (h, w, 3) uint16 sRGB."""
    plan, settings = render.plan, task.settings
    detail = _busiest_part(plan.reference, plan.region, round(_PANEL_PX / max(2, settings.scale)))
    single, merged = _compare(replace(plan, region=detail), render, settings, look)
    used = sum(frame.used for frame in plan.frames)
    panels = {
        f"The reference, frame {task.number(plan.reference.path)}, alone and processed alike": single,
        f"The result, from {render.effective_frames:.0f} of {len(task.burst.paths)} frames": merged,
        "Where each frame fell within 2 x 2 sensor pixels": _positions(plan, _numbers(task, faults)),
        f"Frames used, from 1 (violet) to {used} (yellow); the detail is boxed": _map(
            render.coverage, used, plan.region, detail
        ),
    }
    across, down = _PANEL_PX + _GAP_PX, _PANEL_PX + _GAP_PX + _CAPTION_PX
    sheet = Image.new("RGB", (2 * across + _GAP_PX, 2 * down + _GAP_PX), PAPER)
    for index, (caption, panel) in enumerate(panels.items()):
        x, y = _GAP_PX + index % 2 * across, _GAP_PX + index // 2 * down
        ImageDraw.Draw(sheet).text((x, y), caption, INK, ImageFont.load_default(17))
        sheet.paste(panel, (x, y + _CAPTION_PX))
    return np.asarray(sheet).astype(np.uint16) * 257


def _numbers(task: Task, faults: dict[Path, str]) -> list[int]:
    """Those of the frames that could be read, which are the plan's."""
    return [number for number, path in enumerate(task.burst.paths, 1) if path not in faults]


def _number(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None


def _busiest_part(frame: Frame, region: Box, side_px: int) -> Box:
    """The part of the region with the most fine detail that is neither blown nor black, among a grid of candidates."""
    width, height = min(side_px, region.width), min(side_px, region.height)
    xs, ys = np.linspace(0, region.width - width, 7), np.linspace(0, region.height - height, 7)

    def contrast(box: Box) -> float:
        counts = frame.window(slice(box.y // 2, (box.y + height) // 2 + 1), slice(box.x // 2, (box.x + width) // 2 + 1))
        counts = counts[:, ::3]
        levels = (counts - frame.black_dn[:, None, None]) / (frame.clip_dn - frame.black_dn[:, None, None])
        steps = abs(np.diff(np.sqrt(levels[1].clip(0) + 0.01)))
        return float(steps.clip(max=0.05).sum() * (levels.max(0) < 0.9).mean() ** 8)

    return max((Box(region.x + int(x), region.y + int(y), width, height) for x in xs for y in ys), key=contrast)


def _compare(plan: Plan, render: Render, settings: EnhanceSettings, look: Look | None) -> list[Image.Image]:
    """The plan's region from the reference alone and from the burst, finished alike."""
    frame, region, deblur, device = plan.reference, plan.region, render.deblur, render.device
    size = region.scaled_size(max(2, settings.scale))
    unwarped = replace(frame, camera=replace(frame.camera, lens=replace(frame.camera.lens, warp=None)))
    finish = PictureFinish(
        unwarped,
        SRGB,
        device,
        clip_level=plan.clip_level,
        display_gain=plan.display_gain,
        exposure_stops=settings.exposure,
        shadows_stops=settings.shadows,
        look=look,
    )
    crop = region._replace(x=region.x - frame.view.x, y=region.y - frame.view.y)
    pairs = (plan_merge([frame], crop=crop, device=device), deblur and deblur.of_reference()), (plan, deblur)
    renders = (
        Render(
            each, render.model, size, finish, deblur=lens, denoise=settings.denoise, tile=settings.tile, device=device
        )
        for each, lens in pairs
    )
    return [to_image(np.concatenate(list(each))) for each in renders]


def _positions(plan: Plan, numbers: list[int]) -> Image.Image:
    """The more evenly the dots cover the square, the more detail the burst holds."""
    panel = Image.new("RGB", (_PANEL_PX, _PANEL_PX), PAPER)
    draw = ImageDraw.Draw(panel)
    for at in (0, _PANEL_PX // 2, _PANEL_PX - 1):
        draw.line([(at, 0), (at, _PANEL_PX)], _FAINT)
        draw.line([(0, at), (_PANEL_PX, at)], _FAINT)
    for index, (number, frame) in enumerate(zip(numbers, plan.frames)):
        if frame.used:
            x, y = ((shift + 0.5) % 2 / 2 * _PANEL_PX for shift in frame.shift_px)
            colour = ACCENT if index == plan.order[0] else INK
            draw.circle((x, y), 6, colour)
            draw.text((x + 9, y - 8), str(number), colour, ImageFont.load_default(14))
    return panel


def _map(coverage: np.ndarray, used: int, region: Box, detail: Box) -> Image.Image:
    levels, stops = (coverage - 1) / max(1, used - 1), np.linspace(0, 1, len(_FEW_TO_MANY))
    colours = np.stack([np.interp(levels, stops, channel) for channel in _FEW_TO_MANY.T], -1).astype(np.uint8)
    zoom = _PANEL_PX / max(region.width, region.height)
    panel = Image.fromarray(colours).resize(region.scaled_size(zoom)[::-1], Image.Resampling.BOX)
    x, y = (detail.x - region.x) * zoom, (detail.y - region.y) * zoom
    ImageDraw.Draw(panel).rectangle((x, y, x + detail.width * zoom, y + detail.height * zoom), outline=PAPER, width=2)
    return panel
