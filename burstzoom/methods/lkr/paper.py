"""Lucas-Kanade Reloaded (Lecouat, Ponce and Mairal, 2021) as published. See docs/lkr.md.

Each iteration takes one step on each variable of ½ Σ ‖y − U(p) z‖² + ½ μ ‖z − x‖² + λ φ(x):

    image:   z ← z − η [Uᵀ (U z − y) + μ (z − x)]
    motion:  p ← p − (JᵀJ)⁻¹ Jᵀ (U z − y)
    prior:   x ← f(z)

z and x lie on the fine grid of `formation`, or above ×2 on one twice as fine, whose 2×2 pixels U first averages.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from burstzoom.imaging.filters import blur, enlarge, pad, pool
from burstzoom.imaging.formation import Sums, accumulate, locate, spread
from burstzoom.imaging.least_squares import local_mean
from burstzoom.imaging.patch import Group, Patch
from burstzoom.imaging.resample import Grid, resample
from burstzoom.imaging.warp import lattice
from burstzoom.methods.base import Estimate, Method, feature_dtype
from burstzoom.plan.motion.lucas_kanade import BLOCK
from burstzoom.plan.refine import motion_equations

LONE_SAMPLE = 0.25  # the norm of UᵀU for a sample that has no neighbour
MOTION_DAMPING = 0.1**-2  # where a crop shows nothing, a step stays well below a tenth of a quad


@dataclass(frozen=True)
class LkrPaperConfig:
    widths: tuple[int, ...] = (64, 128, 256, 512)
    blocks: int = 2  # residual blocks at each scale, on the way down and again on the way up
    iterations: int = 4


class LkrPaper(Method):
    halo_px = 24
    tile_px = 128
    sums_only = True

    def __init__(self, config: LkrPaperConfig) -> None:
        super().__init__(config)
        self.prior = ResUNet(config.widths, config.blocks)
        self.steps = nn.Parameter(torch.full((config.iterations,), 1.5).log())  # η, as logarithms
        self.ties = nn.Parameter(torch.linspace(0.3, 0.6, config.iterations).log())  # μ, likewise

    def forward(self, patch: Patch, grid: Grid) -> Estimate:
        groups, sums = list(patch.groups), accumulate(patch)
        reach, variance = _data_reach(sums), 0.1 * patch.shot + patch.read
        finer = 2 if grid.scale > 2 else 1
        image = estimate = enlarge(first_image(sums), finer) if finer > 1 else first_image(sums)
        for iteration, (step, tie) in enumerate(zip(self.steps.exp(), self.ties.exp())):
            if iteration:
                sums = accumulate(replace(patch, groups=groups))
            descent = F.interpolate(sums.misfit(pool(image, finer)) * reach, scale_factor=finer)
            image = image + step * (descent - tie * (image - estimate))
            seen = pool(image, finer) / patch.balance
            groups = [
                affine_step(group, seen, patch.clip, variance, hold_first=index == 0)
                for index, group in enumerate(groups)
            ]
            estimate = self.prior(image, variance.sqrt())
        flow = torch.cat([group.flow for group in groups], 1)
        return Estimate(resample(estimate, 2 * finer, grid) / patch.balance, flow=flow)


def affine_step(group: Group, image: Tensor, clip: Tensor, variance: Tensor, *, hold_first: bool) -> Group:
    """One Gauss-Newton step on each frame's affine motion, against `image` (B, 3, 4h, 4w) in the samples' units."""
    height, width = group.flow.shape[-2:]
    xx, xy, yy, x, y = motion_equations(image, locate(group, clip), variance)

    def basis(points: Tensor) -> Tensor:
        centred = (points - points.new_tensor([width / 2, height / 2]).view(2, 1, 1)) / max(height, width)
        return torch.cat([torch.ones_like(centred[:1]), centred])

    blocks = basis(BLOCK * (lattice(xx.shape[-2], xx.shape[-1], xx.device) + 0.5))
    products = torch.stack([xx, xy, xy, yy]).unflatten(0, (2, 2))
    normal = torch.einsum("ijbnhw,khw,lhw->bnikjl", products, blocks, blocks).flatten(4).flatten(2, 3)
    pull = torch.einsum("ibnhw,khw->bnik", torch.stack([x, y]), blocks).flatten(2)
    damping = MOTION_DAMPING + 1e-5 * normal.detach().amax((2, 3), keepdim=True)  # the second part is for float32
    change = torch.linalg.solve_ex(normal + damping * torch.eye(6, device=xx.device), pull)[0].unflatten(2, (2, 3))
    if hold_first:  # or else the image and all the motions would drift together
        change = torch.cat([torch.zeros_like(change[:, :1]), change[:, 1:]], 1)
    return replace(group, flow=group.flow + torch.tensordot(change, basis(lattice(height, width, xx.device) + 0.5), 1))


def first_image(sums: Sums) -> Tensor:
    """Uᵀy over Uᵀ1, both blurred. The local mean colour fills the gaps that are left."""
    backdrop = enlarge(local_mean(sums.value, sums.weight, 4)[0], 4)
    return (blur(spread(sums.value), 2) + 0.005 * backdrop) / (blur(spread(sums.weight), 2) + 0.005)


def _data_reach(sums: Sums) -> Tensor:
    """The inverse of the norm of UᵀU, (B, 1, 4h, 4w). Counted in it, a step suits any number of frames."""
    return enlarge(1 / blur(pool(sums.weight.sum(1, keepdim=True), 4)).clamp(min=LONE_SAMPLE), 4)


class ResUNet(nn.Module):
    """The prior of USRNet (Zhang, Van Gool and Timofte, 2020), as a correction: the image itself stays in float32."""

    def __init__(self, widths: tuple[int, ...], blocks: int) -> None:
        super().__init__()

        def residuals(width: int) -> list[nn.Module]:
            return [_Block(width) for _ in range(blocks)]

        self.head, self.tail = _convolution(4, widths[0]), _convolution(widths[0], 3)
        self.down = nn.ModuleList(
            nn.Sequential(*residuals(fine), nn.Conv2d(fine, coarse, 2, 2, bias=False))
            for fine, coarse in pairwise(widths)
        )
        self.bottom = nn.Sequential(*residuals(widths[-1]))
        self.up = nn.ModuleList(
            nn.Sequential(nn.ConvTranspose2d(coarse, fine, 2, 2, bias=False), *residuals(fine))
            for coarse, fine in pairwise(widths[::-1])
        )
        nn.init.zeros_(self.tail.weight)

    def forward(self, image: Tensor, noise: Tensor) -> Tensor:
        """`image` is (B, 3, H, W), and `noise` is (B, 1, 1, 1)."""
        (height, width), multiple = image.shape[-2:], 2 ** len(self.down)
        planes = pad(torch.cat([image, noise.expand_as(image[:, :1])], 1), 0, -width % multiple, 0, -height % multiple)
        skips, dtype = [self.head(planes.contiguous(memory_format=torch.channels_last))], feature_dtype(image.device)
        with torch.autocast(image.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            skips[0] = skips[0].to(dtype)
            for down in self.down:
                skips.append(down(skips[-1]))
            features = self.bottom(skips[-1])
            for up in self.up:
                features = up(features + skips.pop())
            return image + self.tail(features + skips.pop())[..., :height, :width].float().contiguous()


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(width, width), _convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu_())


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
