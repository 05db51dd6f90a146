"""BurstSR's way of comparing a picture with one from another camera, at ×4: flow, a colour fit and a validity mask.

The published metric takes its flow from PWC-Net. Our own alignment stands in for it, so scores do not compare.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.data.batch import Conformed
from burstzoom.imaging.filters import enlarge, gaussian_means, halve, pool, smooth
from burstzoom.imaging.metrics import trim
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.warp import warp
from burstzoom.plan.motion.aligner import Aligner
from burstzoom.plan.motion.global_motion import Cells, GlobalMotion
from burstzoom.plan.motion.lucas_kanade import BLOCK

QUAD_PX = 8  # of the truth
CELL_PX = 4  # of the truth, on the finest level of the alignment
RIM = 5  # quads that the colour fit leaves out
LARGEST_RESIDUAL = 20 / 255
MISMATCH = Noise(0, 0.05**2)  # of two cameras' pictures, each divided by its mean


def align_to_truth(image: Tensor, truth: Tensor, reference: Tensor) -> Conformed:
    """`image` and `truth` are (B, 3, 8h, 8w), and `reference` is the first frame, (B, 4, h, w)."""
    with torch.no_grad():
        flow = torch.stack([_flow(*pair) for pair in zip(truth, image.nan_to_num())])
        ours = _blurred(warp(reference[:, [0, 1, 3]], _shrunk(flow) / QUAD_PX, outside="zeros"))
        theirs = _blurred(_shrunk(truth))
        matrix = torch.stack([_colour_fit(*pair) for pair in zip(ours, theirs)])
        fits = (_mixed(matrix, ours) - theirs).square().sum(1, keepdim=True) < LARGEST_RESIDUAL**2
        valid = enlarge(F.pad(fits.float(), (RIM,) * 4), QUAD_PX) > 0.9
    return Conformed(_mixed(matrix, warp(image, flow, outside="zeros")), valid.float())


def _flow(truth: Tensor, image: Tensor) -> Tensor:
    """In the truth's pixels, (2, H, W), from the green of both."""
    theirs, ours = (smooth(pool(each[1] / (each[1].abs().mean() + 1e-6), CELL_PX // 2)) for each in (truth, image))
    height, width = halve(ours).shape
    aligner = Aligner(theirs, Cells(0, 0, 1, height, width), 4)
    (motion,), _ = aligner.align(halve(ours)[None], [GlobalMotion(height, width)], MISMATCH)
    ring = BLOCK * CELL_PX
    flow = enlarge(motion.flow(aligner.levels[0].blocks, truth.device), ring)
    return CELL_PX * flow[:, ring : ring + truth.shape[1], ring : ring + truth.shape[2]]


def _shrunk(image: Tensor) -> Tensor:
    return F.interpolate(image, scale_factor=1 / QUAD_PX, mode="bilinear")


def _blurred(image: Tensor) -> Tensor:
    return trim(gaussian_means(image, 3, 1.5), RIM - 3)


def _colour_fit(ours: Tensor, theirs: Tensor) -> Tensor:
    """In float64, since the three colours are nearly alike."""
    given, wanted = (each.flatten(1).T.cpu().numpy().astype(float) for each in (ours, theirs))
    return ours.new_tensor(np.linalg.lstsq(given, wanted, rcond=1e-5)[0].T)


def _mixed(matrix: Tensor, image: Tensor) -> Tensor:
    return (matrix @ image.flatten(2)).unflatten(2, image.shape[2:])
