"""The sheet of `preview`: one large frame under a grid of coordinates, and all the frames by number."""

import math

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from burstzoom.core.frame import Frame
from burstzoom.core.geometry import Box
from burstzoom.core.progress import Progress
from burstzoom.core.spaces import SRGB
from burstzoom.enhancing.report import ACCENT, INK, PAPER
from burstzoom.enhancing.task import Task
from burstzoom.files.write.jpeg import to_image
from burstzoom.plan.planner import plan_merge
from burstzoom.render.finish import PictureFinish
from burstzoom.render.look import fit_look
from burstzoom.render.thumbnail import thumbnail
from burstzoom.runtime.workers import in_parallel

_WIDTH_PX, _LARGE_HEIGHT_PX, _GAP_PX, _RULER_PX, _LINE_PX = 1680, 1120, 16, 56, 22
_CPU = torch.device("cpu")


def draw_sheet(task: Task, frames: list[Frame], progress: Progress) -> np.ndarray:
    """(h, w, 3) uint16 sRGB. The reference is the one that `enhance` takes with the same crop."""
    named = [frame.path for frame in frames].index(task.reference.path) if task.reference else None
    plan = plan_merge(frames, reference=named, keep=1, crop=task.crop, device=_CPU, progress=progress, refined=False)
    look = fit_look(plan.reference, task.orientation, SRGB).look

    def shown(frame: Frame, region: Box, zoom: float) -> Image.Image:
        values, xs, ys = thumbnail(frame, region, region.scaled_size(zoom))
        finish = PictureFinish(frame, SRGB, _CPU, clip_level=frame.clip_level, look=look)
        # Without undistorting, since --crop counts the sensor's pixels.
        return to_image(finish.encoded(finish.linear(values, xs, ys), xs, ys).numpy())

    def part(index: int) -> Image.Image:
        region, view = plan.region, frames[index].view
        shift = plan.frames[index].shift_px if task.crop else (0, 0)
        x, y = np.add(region[:2], shift).round().clip(view[:2], np.add(view[:2], view[2:]) - region[2:])
        return shown(frames[index], Box(int(x), int(y), *region[2:]), cell_px / max(region[2:]))

    large, columns = frames[named or 0], max(3 if task.crop else 5, math.ceil(math.sqrt(len(frames) * 0.8)))
    columns = min(columns, 12)
    cell_px = (_WIDTH_PX - _GAP_PX) // columns - _GAP_PX
    zoom = min((_WIDTH_PX - _RULER_PX - _GAP_PX) / large.view.width, _LARGE_HEIGHT_PX / large.view.height)
    overview, parts = shown(large, large.view, zoom), list(in_parallel(part, range(len(frames)), _CPU))

    top, down = _RULER_PX + _LINE_PX + overview.height + _GAP_PX, parts[0].height + 2 * _LINE_PX + _GAP_PX
    sheet = Image.new("RGB", (_WIDTH_PX, top + down * math.ceil(len(frames) / columns)), PAPER)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(17 if columns < 7 else 12)
    title = f"Frame {task.number(large.path)}, {large.view.width} x {large.view.height}, in which --crop X,Y,W,H counts"
    draw.text((_RULER_PX, _GAP_PX), title, INK, ImageFont.load_default(20))
    _paste_with_grid(sheet, overview, large.view, task.crop, zoom)
    sharpest = max(each.sharpness for each in plan.frames)
    for index, (frame, summary, picture) in enumerate(zip(frames, plan.frames, parts)):
        x, y = _GAP_PX + index % columns * (cell_px + _GAP_PX), top + index // columns * down
        is_reference = index == plan.order[0]
        role = (", reference" if task.reference else ", automatic reference") if is_reference else ""
        name = "".join(letter if letter.isprintable() else "?" for letter in frame.path.name)
        lines = (
            f"{task.number(frame.path)}   {name[-cell_px // 11 :]}",
            f"sharpness {summary.sharpness / sharpest:.0%}{role}",
        )
        sheet.paste(picture, (x, y))
        for line, text in enumerate(lines):
            draw.text((x, y + picture.height + 4 + line * _LINE_PX), text, ACCENT if is_reference else INK, font)
        if is_reference:
            draw.rectangle((x - 4, y - 4, x + picture.width + 3, y + picture.height + 3), outline=ACCENT, width=3)
    return np.asarray(sheet).astype(np.uint16) * 257


def _paste_with_grid(sheet: Image.Image, picture: Image.Image, view: Box, crop: Box | None, zoom: float) -> None:
    left, top = _RULER_PX, _RULER_PX + _LINE_PX
    sheet.paste(picture, (left, top))
    draw, font = ImageDraw.Draw(sheet, "RGBA"), ImageFont.load_default(15)
    step = next(m * 10**n for n in range(6) for m in (1, 2, 5) if m * 10**n * zoom >= 70)
    for offset, colour in [(1, (0, 0, 0, 90)), (0, (255, 255, 255, 130))]:  # one of them shows on any ground
        for x in (left + offset + each * zoom for each in range(0, view.width, step)):
            draw.line([(x, top), (x, top + picture.height)], colour)
        for y in (top + offset + each * zoom for each in range(0, view.height, step)):
            draw.line([(left, y), (left + picture.width, y)], colour)
    for each in range(0, view.width, step):
        draw.text((left + each * zoom, top - 6), str(each), INK, font, "ms")
    for each in range(0, view.height, step):
        draw.text((left - 6, top + each * zoom), str(each), INK, font, "rm")
    if crop:
        x, y = left + crop.x * zoom, top + crop.y * zoom
        draw.rectangle((x, y, x + crop.width * zoom, y + crop.height * zoom), outline=ACCENT, width=3)
