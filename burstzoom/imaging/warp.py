"""Lattices and warps.

A flow is (..., 2, H, W), x first: what the reference shows at index `i`, the frame shows at index `i + flow[i]`.
Only this module knows the [−1, 1] coordinates of `grid_sample`.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.imaging.filters import enlarge, pad

SMOOTH_QUADS = 0.25  # how far interpolation may take a flow from that of its own block


def lattice(height: int, width: int, device: torch.device) -> Tensor:
    """The (x, y) index of every pixel: (2, H, W)."""
    xs, ys = (torch.arange(side, device=device, dtype=torch.float32) for side in (width, height))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"))


def sample(image: Tensor, at: Tensor, mode: str = "bilinear", outside: str = "border") -> Tensor:
    """Read (N, C, H, W) at the fractional indices (N, 2, h, w)."""
    height, width = image.shape[-2:]
    grid = torch.stack([at[:, 0] * (2 / width) + (1 / width - 1), at[:, 1] * (2 / height) + (1 / height - 1)], -1)
    return F.grid_sample(image, grid, mode, outside, align_corners=False)


def warp(image: Tensor, flow: Tensor, mode: str = "bilinear", outside: str = "border") -> Tensor:
    """Bring frames (N, C, H, W) into the reference's view along (N, 2, h, w)."""
    return sample(image, flow + lattice(flow.shape[-2], flow.shape[-1], flow.device), mode, outside)


def enlarge_flow(flow: Tensor, factor: int, size: tuple[int, int] | None = None) -> Tensor:
    """Interpolate a flow, but not across its breaks: between two motions lies nothing that moves by their mean."""
    smooth = enlarge(flow, factor, size)
    # Asking a GPU whether there are any would cost more than it saves.
    axes = (axis for axis in (-1, -2) if flow.shape[axis] > 1)
    if flow.is_cpu and all(flow.diff(dim=axis).abs_().amax() < SMOOTH_QUADS / 2 for axis in axes):
        return smooth
    stepped = _continued(flow, factor)[..., : smooth.shape[-2], : smooth.shape[-1]]
    x, y = (smooth - stepped).abs_().split(1, -3)
    return smooth.lerp_(stepped, x.add(y).sub_(SMOOTH_QUADS).sign_().relu_())


def _continued(flow: Tensor, factor: int) -> Tensor:
    """Each block goes on at the gentler of the slopes on its two sides, so a roll stays exact and a break sharp."""
    padded, places = pad(flow, 1, 1, 1, 1), [(each + 0.5) / factor - 0.5 for each in range(factor)]

    def slope(before: Tensor, after: Tensor) -> Tensor:
        return (flow - before).clamp((after - flow).clamp(max=0), (after - flow).clamp(min=0))

    across, down = (
        slope(padded[..., 1:-1, :-2], padded[..., 1:-1, 2:]),
        slope(padded[..., :-2, 1:-1], padded[..., 2:, 1:-1]),
    )
    wide = torch.stack([flow.add(across, alpha=each) for each in places], -1).flatten(-2)
    down = torch.stack([down] * factor, -1).flatten(-2)
    return torch.stack([wide.add(down, alpha=each) for each in places], -2).flatten(-3, -2)


def nearest(at: Tensor, height: int, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels of a `height` × `width` image that are nearest to the fractional indices (..., 2, h, w).

    Returns their flat int32 index (..., 1, h, w), how far they lie from `at` (..., 2, h, w), and 1 where they exist.
    """
    whole = at.detach().round()
    x, y = whole.split(1, -3)
    inner_x, inner_y = x.clamp(0, width - 1), y.clamp(0, height - 1)
    inside = 1 - ((x - inner_x).abs_() + (y - inner_y).abs_()).clamp_(max=1)
    return inner_x.int().add_(inner_y.int(), alpha=width), whole - at, inside
