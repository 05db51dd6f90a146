"""Lucas-Kanade Reloaded's motion step: raw samples are aligned to the merged image, not to another aliased frame."""

import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.imaging.filters import blur, differences, pool
from burstzoom.imaging.formation import RIM, SLOPE, Samples, aperture
from burstzoom.plan.motion.lucas_kanade import BLOCK, INDEPENDENT


def linearise(image: Tensor, samples: Samples) -> tuple[Tensor, Tensor, Tensor]:
    """Each sample's residual y − Ax, and the derivatives of Ax by its frame's flow in quads: each (B, N, P, h, w).

    `image` is (B, 3, 4h, 4w), in the samples' own units.
    """
    seen = aperture(image)
    maps = F.pad(torch.cat([seen[..., 1:-1, 1:-1], *differences(seen)]), (RIM,) * 4, mode="replicate")
    cells = samples.cells
    value, along_x, along_y = (each.reshape(-1)[cells] for each in maps.chunk(3))
    along_x, along_y = SLOPE * along_x, SLOPE * along_y
    residual = samples.values - value - samples.offsets[:, :, :1] * along_x - samples.offsets[:, :, 1:] * along_y
    return residual, -4 * along_x, -4 * along_y  # more flow puts a sample further back, by four cells a quad


def motion_equations(image: Tensor, samples: Samples, variance: Tensor) -> Tensor:
    """The equations of `lucas_kanade` for a further flow: (5, B, N, h / BLOCK, w / BLOCK).

    No block is taken to fit better than `variance`, the noise.
    """
    e, gx, gy = linearise(image, samples)
    pairs = (gx, gx), (gx, gy), (gy, gy), (gx, e), (gy, e), (e, e)
    means = torch.stack([pool((samples.weights * first * second).sum(2), BLOCK) for first, second in pairs])
    spread = blur(means[5]) / (blur(pool(samples.weights[:, :, 0] * e.shape[2], BLOCK)) + 1e-6)
    return means[:5] * INDEPENDENT / spread.maximum(variance)
