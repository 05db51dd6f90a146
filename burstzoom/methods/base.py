"""What every method offers, and the layers that they share."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from burstzoom.imaging.formation import Sums
from burstzoom.imaging.patch import Patch
from burstzoom.imaging.resample import Grid

_WIDE = {4: torch.int32, 8: torch.int64, 16: torch.complex128}  # by size in bytes


class Estimate(NamedTuple):
    image: Tensor  # (B, 3, H, W) on the grid asked for: camera RGB, not white-balanced
    side_loss: Tensor | None = None  # while training: what supervises a learned flow, or the reading of a lens
    flow: Tensor | None = None  # (B, N, 2, h, w), from a method that refines the motion that it was given
    sums: Sums | None = None  # the patch's, if they were taken


class Network(nn.Module):
    """What a weights file holds. `config` is a frozen dataclass that is saved with it."""

    halo_px: int  # sensor pixels of context that a tile needs on each side: the least, until weights say more

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    def probe(self, patch: Patch, grid: Grid) -> Tensor:
        """A picture that shows how far the network looks."""
        return self(patch, grid).image


class Method(Network):
    """Turns a patch of a burst into a picture."""

    tile_px: int  # the side of a tile that suits a CPU's cache
    period_quads = 2  # its layers work on blocks of this size, which every tile must cut alike
    sums_only = False  # whether it meets samples only through `formation`, so that they may lie anywhere

    @property
    def aligns_alone(self) -> bool:
        """Whether it finds the motion itself, and so is trained and scored on frames that nothing has aligned."""
        return getattr(self.config, "aligns_alone", False)

    def forward(self, patch: Patch, grid: Grid) -> Estimate:
        raise NotImplementedError


class Conv(nn.Module):
    """A zero-padded convolution whose kernel is kept as a matrix, which Muon needs, in channels-last order."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, *, stride: int = 1, gain: float = 1.0) -> None:
        super().__init__()
        self.size, self.stride = size, stride
        bound = gain / math.sqrt(inputs * size * size)
        self.weight = nn.Parameter(torch.empty(outputs, size * size * inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, features: Tensor) -> Tensor:
        kernel = self.weight.to(features.dtype).unflatten(1, (self.size, self.size, -1)).permute(0, 3, 1, 2)
        bias = self.bias.to(features.dtype)
        if self.size == self.stride == 4:  # on a CPU, twice as fast as a stride over a few planes
            return pointwise(fold_blocks(features, 4), kernel.flatten(1), bias)
        if self.size == 1:
            return pointwise(features, kernel.flatten(1), bias)
        return F.conv2d(features, kernel, bias, self.stride, (self.size - self.stride) // 2)


def pointwise(features: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1×1 convolution, by the kernels that torch's `Convolution.cpp` gives each kind of CPU."""
    if features.is_cpu and not torch.backends.mkldnn.is_available():
        # Apple's: a product goes to Accelerate, and yields whole planes, which its only fast depthwise kernel needs.
        planes = features.flatten(2)
        matrices = matrix.expand(len(planes), -1, -1)
        product = matrices @ planes if bias is None else torch.baddbmm(bias[:, None], matrices, planes)
        return product.unflatten(2, features.shape[2:])
    # Dilation changes nothing here, but makes torch choose oneDNN, which is faster in float32.
    dilation = 2 if features.is_cpu and features.dtype == torch.float32 else 1
    return F.conv2d(features, matrix[..., None, None], bias, dilation=dilation)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Conv(width, width), Conv(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(relu_(self.first(features))).add_(features)


def residuals(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(Residual(width) for _ in range(count)))


class InvertedResidual(nn.Module):
    """An inverted residual (Sandler et al., 2018). Three cost as much as one block of two full 3×3 convolutions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.widen, self.narrow = Conv(width, 2 * width, 1, gain=1.7), Conv(2 * width, width, 1, gain=0.5)
        kernel = torch.empty(2 * width, 1, 3, 3).uniform_(-0.35, 0.35)
        kernel[..., 1, 1].uniform_(0.25, 0.95)
        self.kernel, self.bias = nn.Parameter(kernel), nn.Parameter(torch.zeros(2 * width))

    def forward(self, state: Tensor) -> Tensor:
        wide = self.widen(state)
        wide = F.conv2d(wide, self.kernel.to(wide.dtype), self.bias.to(wide.dtype), padding=1, groups=len(self.bias))
        return self.narrow(relu_(wide)).add_(state)


def inverted_residuals(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(InvertedResidual(width) for _ in range(count)))


def relu_(features: Tensor) -> Tensor:
    """A negative number is a negative integer too, and a CPU clamps those five times as fast as bfloat16."""
    if features.requires_grad or features.dtype != torch.bfloat16:
        return features.relu_()
    features.view(torch.int16).clamp_(min=0)
    return features


def feature_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it; emulated, it is very slow. Only features and corrections pass through it."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.backends.mkldnn.is_available()
        native = native and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


def to_features(*maps: Tensor) -> Tensor:
    """Stack (B, C, H, W) maps in the type and memory order in which convolutions are fastest."""
    dtype = feature_dtype(maps[0].device)
    return torch.cat([each.to(dtype).permute(0, 2, 3, 1) for each in maps], -1).permute(0, 3, 1, 2)


def fold_blocks(planes: Tensor, side: int) -> Tensor:
    """A pixel unshuffle to channels-last features: (B, C, side × h, side × w) to (B, C × side², h, w)."""
    rows = _wide(planes.contiguous().unflatten(3, (-1, side)).unflatten(2, (-1, side)))
    blocks = rows.permute(0, 2, 4, 1, 3, 5).contiguous().flatten(3)
    return (blocks if blocks.dtype == planes.dtype else blocks.view(planes.dtype)).permute(0, 3, 1, 2)


def unfold_blocks(features: Tensor, side: int) -> Tensor:
    """The inverse of `fold_blocks`, to float32."""
    blocks = _wide(features.permute(0, 2, 3, 1).contiguous().unflatten(-1, (-1, side, side)))
    rows = blocks.permute(0, 3, 1, 4, 2, 5).contiguous().flatten(4).flatten(2, 3)
    return (rows if rows.dtype == features.dtype else rows.view(features.dtype)).float()


def _wide(rows: Tensor) -> Tensor:
    """A block's row moves three times as fast as one wide number, but no gradient passes through that view."""
    wide = _WIDE.get(rows.shape[-1] * rows.itemsize) if rows.is_cpu and not rows.requires_grad else None
    return rows.view(wide) if wide else rows
