"""What can be had without learning: one frame enlarged, an aligned average and its sharpening, and least squares."""

import math
from itertools import product, starmap

import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.core.frame import Frame
from burstzoom.imaging.filters import blur, gaussian_means, pad
from burstzoom.imaging.formation import accumulate, spread
from burstzoom.imaging.metrics import trim
from burstzoom.imaging.patch import Patch
from burstzoom.imaging.resample import Grid, resample
from burstzoom.imaging.warp import sample
from burstzoom.methods.base import Estimate, Method
from burstzoom.methods.lkr.paper import first_image
from burstzoom.plan.layers import Layer
from burstzoom.plan.motion.global_motion import Cells
from burstzoom.plan.motion.lucas_kanade import BLOCK
from burstzoom.plan.planner import Plan
from burstzoom.plan.source import Source


def bicubic(frame: Frame, grid: Grid, device: torch.device) -> Tensor:
    """One frame, demosaicked bilinearly and enlarged: (3, H, W)."""
    return _developed(Source(frame, device), centres(grid, device))


def average(plan: Plan, grid: Grid) -> Tensor:
    """The plain mean of all frames, each developed as by `bicubic` and warped, wherever it has a view."""
    points = centres(grid, plan.stack.layers[0].source.device)
    total, count = points.new_zeros(3, *points.shape[1:]), points.new_zeros(points.shape[1:])
    size = points.new_tensor(plan.reference.view[2:]).view(2, 1, 1)
    for layer in plan.stack.layers:
        moved = points + flow_px(layer, points)
        inside = ((moved >= 0) & (moved <= size)).all(0)
        total += _developed(layer.source, moved) * inside
        count += inside
    return total / count.clamp(min=1)


def sharpened(image: Tensor, scale: float, truth: Tensor | None) -> Tensor:
    """After the unsharp mask that comes nearest to the truth (1, 3, H, W), or without one, after a usual mask."""

    def masked(amount: float, sigma_px: float) -> Tensor:
        radius = math.ceil(3 * sigma_px * scale)
        return image.lerp(gaussian_means(pad(image, *[radius] * 4), radius, sigma_px * scale), -amount)

    if truth is None:
        return masked(1, 0.7)
    tried = starmap(masked, product((0, 0.5, 1, 2, 3), (0.35, 0.5, 0.7, 1)))
    return min(tried, key=lambda each: float(trim(each.cpu().clamp(0, 1) - truth, round(8 * scale)).square().mean()))


def centres(grid: Grid, device: torch.device) -> Tensor:
    """The (x, y) of every pixel, in sensor pixels: (2, H, W)."""
    return torch.stack(torch.meshgrid(grid.x.centres(device), grid.y.centres(device), indexing="xy"))


def flow_px(layer: Layer, points: Tensor) -> Tensor:
    """The motion of a layer of a whole frame, at `points`; both (2, H, W) in sensor pixels."""
    width, height = layer.source.area[2:]
    flow = layer.motion.flow(Cells(0, 0, 1, height, width).coarser(BLOCK), points.device)
    return 2 * sample(flow[None], points[None] / (2 * BLOCK) + 0.5)[0]


def _developed(source: Source, points: Tensor) -> Tensor:
    values = source.values(slice(None))
    sites = source.colours(slice(None)) == torch.arange(3, device=values.device).view(3, 1, 1, 1)
    known, mosaic = (F.pixel_shuffle(each, 2).sum(1) for each in (sites * torch.ones_like(values), sites * values))
    image = (blur(mosaic) / blur(known)).lerp(mosaic, known)
    return sample(image[None], points[None] - 0.5, "bicubic")[0]


class LeastSquares(Method):
    """Preconditioned gradient steps on LKR's data term, plus total variation weighted by `smoothing` × the noise."""

    halo_px = 16
    sums_only = True
    STEPS, SOFTNESS = 20, 0.5  # differences below this share of the noise count as their square

    def __init__(self, smoothing: float) -> None:
        super().__init__(None)
        self.smoothing = smoothing

    def forward(self, patch: Patch, grid: Grid) -> Estimate:
        sums, noise = accumulate(patch), (0.1 * patch.shot + patch.read).sqrt()
        image, reach = first_image(sums), 1 / (spread(sums.weight) + 0.5)
        for _ in range(self.STEPS):
            padded = pad(image, 0, 1, 0, 1)
            slopes = torch.stack([padded[..., :-1, 1:] - image, padded[..., 1:, :-1] - image])
            x, y = slopes / (slopes.square().sum((0, 2), keepdim=True) + (self.SOFTNESS * noise).square()).sqrt()
            divergence = F.pad(x, (1, 0)).diff(dim=-1) + F.pad(y, (0, 0, 1, 0)).diff(dim=-2)
            image = image + reach * (sums.misfit(image) + self.smoothing * noise * divergence)
        return Estimate(resample(image, 2, grid) / patch.balance)
