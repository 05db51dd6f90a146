"""The picture, tile by tile. Each tile is merged with a halo that is then dropped, so nothing is blended."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.core.progress import SILENT, Progress
from burstzoom.imaging.resample import Axis, Grid
from burstzoom.imaging.warp import sample
from burstzoom.lens.undo import Deblur, changed
from burstzoom.methods.base import Method
from burstzoom.models.halo import FULL_HALO_PX
from burstzoom.plan.layers import FULL_TRUST
from burstzoom.plan.planner import Plan
from burstzoom.render.finish import Finish
from burstzoom.render.grain import grain
from burstzoom.runtime.device import free_bytes
from burstzoom.runtime.workers import in_parallel

GPU_BYTES_PER_PX = 2500  # of the sensor, at ×2, with room to spare: on Windows a full GPU crawls instead of failing
LARGEST_TILE_PX, SMALLEST_TILE_PX = 2048, 32
LARGEST_OUTPUT_TILE_PX = 1536  # on a CPU


def reconstruct(
    plan: Plan,
    model: Method,
    grid: Grid,
    halo_px: float | None = None,
    deblur: Deblur | None = None,
    denoise: float = 1.0,
) -> Tensor:
    """Linear camera RGB (3, h, w) on a grid that is given in the coordinates of `Frame.view`."""
    stack, frame = plan.stack, plan.stack.layers[0].source.area
    corner = frame.x + stack.area.x, frame.y + stack.area.y
    spans, period, halo_px = [], model.period_quads, halo_px or _halo_px(model, deblur)
    for axis, origin, quads in zip(grid, corner, stack.area[2:]):
        first = int(np.clip((axis.start - halo_px) / 2 - origin + 1e-3, 0, max(0, quads - 4))) // period * period
        last = int(np.clip(math.ceil((axis.stop + halo_px) / 2 - origin - 1e-3), min(quads, first + 4), quads))
        spans.append((first, last - first, axis.moved(-2 * (origin + first))))
    (x, width, along_x), (y, height, along_y) = spans
    window, grid = Box(x, y, width, height), Grid(along_x, along_y)
    more = [(1 - denoise, grain)] if denoise < 1 else []
    image = (
        deblur.reconstruct(model, stack, window, grid, more)
        if deblur
        else changed(model, stack.cut(window), grid, more)
    )[0]
    if stack.layers[0].source.monochrome:
        image = image.mean(0, keepdim=True).repeat(3, 1, 1)
    return image.clamp_(max=plan.clip_level)


def _halo_px(model: Method, deblur: Deblur | None) -> int:
    return deblur.halo_px(model) if deblur else model.halo_px


class Render:
    """Iterating gives the finished picture in bands from top to bottom, each (rows, width, 3) uint16."""

    def __init__(
        self,
        plan: Plan,
        model: Method,
        size: tuple[int, int],
        finish: Finish,
        *,
        deblur: Deblur | None = None,
        denoise: float = 1.0,
        tile: int | None = None,
        device: torch.device,
        progress: Progress = SILENT,
    ) -> None:
        self.plan, self.model, self.deblur, self.finish = plan, model.to(device), deblur, finish
        self.denoise, self.device, self.progress = denoise, device, progress
        x, y, width, height = plan.region
        self.grid = Grid(Axis(x, width / size[1], size[1]), Axis(y, height / size[0], size[0]))
        self.tile_px = tile or self._fitting_tile()
        # The finish's margin is dropped too, so it counts towards the halo.
        self.halo_px = max(_halo_px(model, deblur), FULL_HALO_PX if tile else 0) - finish.margin_px * self.grid.x.step

    def __iter__(self) -> Iterator[np.ndarray]:
        top, height = 0, self.grid.y.length
        self.progress.advance("Merging", 0, height * self.grid.x.length)
        while top < height:
            try:
                for band in self._bands(top):
                    top += len(band)
                    yield band
            except torch.OutOfMemoryError as error:
                if self.tile_px <= SMALLEST_TILE_PX:
                    raise MemoryError from error
                self.tile_px //= 2
                self.progress.note(f"The GPU ran out of memory, so tiles are now {self.tile_px} pixels.")

    def _bands(self, top: int) -> Iterator[np.ndarray]:
        width, height = self.grid.x.length, self.grid.y.length
        columns, rows = self._split(0, width), self._split(top, height)
        boxes = (Box(x, y, across, down) for y, down in rows for x, across in columns)
        tiles = in_parallel(self._tile, boxes, self.device, ahead=len(columns) // 2)
        for y, down in rows:
            band = np.empty((down, width, 3), np.uint16)
            for (x, across), tile in zip(columns, islice(tiles, len(columns))):
                band[:, x : x + across] = tile.cpu().numpy()
                self.progress.advance("Merging", y * width + (x + across) * down, height * width)
            yield band

    def _split(self, start: int, stop: int) -> list[tuple[int, int]]:
        """Equal runs of output pixels. They start on even ones, since BurstM decodes pixels in pairs."""
        count = math.ceil((stop - start) / (self.tile_px * self.grid.scale))
        length = 8 * math.ceil((stop - start) / count / 8)
        return [(first, min(length, stop - first)) for first in range(start, stop, length)]

    def _tile(self, box: Box) -> Tensor:
        margin = self.finish.margin_px
        grid = Grid(
            self.grid.x.part(box.x - margin, box.width + 2 * margin),
            self.grid.y.part(box.y - margin, box.height + 2 * margin),
        )
        xs, ys = grid.x.centres(self.device), grid.y.centres(self.device)
        points = self.finish.source_points(xs, ys)
        image = self._merged(grid) if points is None else self._undistorted(points)
        return self.finish(image, xs, ys)

    def _merged(self, grid: Grid) -> Tensor:
        return reconstruct(self.plan, self.model, grid, self.halo_px, self.deblur, self.denoise)

    def _undistorted(self, points: Tensor) -> Tensor:
        """The picture at the sensor positions (3 or 1, h, w, 2)."""
        axes, indices = [], []
        for axis, along in zip(self.grid, points.unbind(-1)):
            index = (along - axis.start) / axis.step - 0.5
            index = index.clamp(-0.5 * axis.length, 1.5 * axis.length)
            first = 2 * math.floor(float(index.min()) / 2) - 2
            axes.append(axis.part(first, math.ceil(float(index.max())) + 3 - first))
            indices.append(index - first)
        image = self._merged(Grid(*axes))
        return sample(image[:, None], torch.stack(indices, 1).expand(3, -1, -1, -1), "bicubic")[:, 0]

    def _fitting_tile(self) -> int:
        if self.device.type == "cpu":
            return min(self.model.tile_px, int(LARGEST_OUTPUT_TILE_PX / self.grid.scale))
        per_px = GPU_BYTES_PER_PX * max(1, self.grid.scale / 2) ** 2 * (320 / self.model.tile_px) ** 2
        return int(np.clip(math.sqrt(free_bytes(self.device) / per_px), SMALLEST_TILE_PX, LARGEST_TILE_PX))

    @property
    def coverage(self) -> np.ndarray:
        """How many frames each part of the region used."""
        return sum(
            (self._trust(index) / np.float32(FULL_TRUST) for index in range(len(self.plan.order))),
            np.zeros((), np.float32),
        )

    @property
    def effective_frames(self) -> float:
        """How many frames of equal weight would average as much as the burst did, as a mean over the region."""
        total = squares = np.float32(1e-9)
        for index, layer in enumerate(self.plan.stack.layers):
            weight = self._trust(index)[::2, ::2] * np.float32(layer.weight / FULL_TRUST)
            if layer.fade is not None:
                weight *= self._in_region(layer.fade)[::2, ::2]
            total, squares = total + weight, squares + weight**2
        return max(1.0, float(np.mean(total**2 / squares)))

    @property
    def shares(self) -> list[float]:
        """Each frame's part of the total weight, in the order in which the frames were given."""
        weights = np.zeros(len(self.plan.frames))
        weights[self.plan.order] = [
            layer.weight * self._trust(index).mean() for index, layer in enumerate(self.plan.stack.layers)
        ]
        return list(map(float, weights / weights.sum()))

    @property
    def advice(self) -> str | None:
        """Why the burst could add little, if it could."""
        used = [each for each in self.plan.frames if each.used]
        if len(self.plan.frames) == 1:
            return "one frame can add no detail"
        offered = sum(each.used or "best" not in (each.reason or "") for each in self.plan.frames)
        if offered > 1 and self.coverage.mean() - 1 < 0.3 * (offered - 1):
            return "most frames were rejected, as moving, blurred or of another scene"
        reach = math.hypot(*self.plan.region[2:]) / 2
        if len(used) > 1 and all(
            math.hypot(*each.shift_px) + reach * abs(math.radians(each.roll_deg)) < 0.2 for each in used
        ):
            return "no movement between frames, so there is less noise but little more detail"
        return None

    def _trust(self, layer: int) -> np.ndarray:
        return self._in_region(self.plan.stack.layers[layer].trust)

    def _in_region(self, cells: Tensor) -> np.ndarray:
        stack, region = self.plan.stack, self.plan.region
        frame = stack.layers[0].source.area
        left, top = (region.x // 2 - frame.x - stack.area.x) // 2, (region.y // 2 - frame.y - stack.area.y) // 2
        return cells[top : top + -(-region.height // 4), left : left + -(-region.width // 4)].cpu().numpy()
