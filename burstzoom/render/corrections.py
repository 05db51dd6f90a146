"""A DNG's lens corrections, evaluated at points of the upright picture."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from burstzoom.core.camera import Lens, Radial

_VIGNETTE_NODES = 129


def gain_grid(lens: Lens, size: tuple[int, int]) -> np.ndarray | None:
    """Shading and vignetting together, from edge to edge of a picture of `size`: (3, rows, columns)."""
    if lens.vignette is None:
        return lens.shading
    shading = np.ones((3, _VIGNETTE_NODES, _VIGNETTE_NODES)) if lens.shading is None else lens.shading
    ys, xs = (np.linspace(0, side, nodes) for side, nodes in zip(size, shading.shape[1:]))
    (x, y), radius_px = lens.vignette.centre_px, lens.vignette.radius_px
    squared = ((xs - x) ** 2 + (ys[:, None] - y) ** 2) / radius_px**2
    return shading * np.polynomial.polynomial.polyval(squared, lens.vignette.terms[0])


def sample_gains(grid: Tensor, points: Tensor, size: tuple[int, int]) -> Tensor:
    """The (3, h, w) gains of a `gain_grid` at (h, w, 2) points."""
    normalised = torch.stack([points[..., 0] * (2 / size[1]) - 1, points[..., 1] * (2 / size[0]) - 1], -1)
    return functional.grid_sample(grid[None], normalised.clamp_(-1, 1)[None], align_corners=True)[0]


def distort(warp: Radial, xs: Tensor, ys: Tensor) -> Tensor:
    """Where the sensor saw the corrected picture's columns `xs` and rows `ys`: (planes, h, w, 2)."""
    (centre_x, centre_y), radius_px = warp.centre_px.tolist(), warp.radius_px
    x, y = (xs - centre_x) / radius_px, (ys[:, None] - centre_y) / radius_px
    squared = x * x + y * y
    planes = []
    for (k0, k1, k2, k3), (tx, ty) in zip(warp.terms.tolist(), warp.tangential.tolist()):
        factor = k0 + squared * (k1 + squared * (k2 + squared * k3)) + 2 * (tx * x + ty * y)
        source_x, source_y = factor * x + tx * squared, factor * y + ty * squared
        planes.append(torch.stack([centre_x + radius_px * source_x, centre_y + radius_px * source_y], -1))
    return torch.stack(planes)
