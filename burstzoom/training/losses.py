"""Losses and the validation score. Each takes a method's picture, (B, 3, H, W), and the batch with its truth."""

import torch
from torch import Tensor

from burstzoom.data.batch import Batch
from burstzoom.imaging.filters import dilate
from burstzoom.imaging.metrics import masked_mean

ERROR_FLOOR = 1e-5  # a mean squared error below this is nearly as good as none
GRID_WEIGHT = 8
OVERSHOOT_WEIGHT = 4


def displayed_loss(image: Tensor, batch: Batch, overshoot_weight: float = 0) -> Tensor:
    """Each burst's root mean squared error, so that the noisiest bursts do not drown the rest.

    On simulated cameras, the part of the error that repeats with the quads counts extra: it is a grid or a colour cast.
    """
    if batch.srgb_from_camera is None:
        return (squared_error(image, batch) + ERROR_FLOOR).sqrt().mean()
    shown, truth = _displayed(image, batch, batch.srgb_from_camera)
    error, period = shown - truth, round(2 * batch.grid.scale)
    repeating = error.unfold(2, period, period).mean(2).unfold(2, period, period).mean(2)
    total = error.square().mean((1, 2, 3)) + GRID_WEIGHT * repeating.square().mean((1, 2, 3))
    if overshoot_weight:
        within = shown.detach().clamp(-dilate(dilate(-truth)), dilate(dilate(truth)))
        total = total + overshoot_weight * (shown - within).square().mean((1, 2, 3))
    return (total + ERROR_FLOOR).sqrt().mean()


def restoring_loss(image: Tensor, batch: Batch) -> Tensor:
    """What leaves the range of the truth nearby counts extra too: it is a halo, a zipper or grain, not softness."""
    return displayed_loss(image, batch, OVERSHOOT_WEIGHT)


def l1_loss(image: Tensor, batch: Batch) -> Tensor:
    """Both papers' loss, in linear camera values. On real pairs it is their aligned L1."""
    image, valid = batch.conform(image)
    return masked_mean((image.clamp(0, 1) - batch.truth.clamp(0, 1)).abs(), valid).mean()


def squared_error(image: Tensor, batch: Batch) -> Tensor:
    """For each burst, on a display curve if the batch has a colour matrix and else on linear values: (B,)."""
    if batch.srgb_from_camera is None:
        image, valid = batch.conform(image)
        return masked_mean((image - batch.truth).square(), valid)
    return torch.sub(*_displayed(image, batch, batch.srgb_from_camera)).square().mean((1, 2, 3))


def _displayed(image: Tensor, batch: Batch, matrix: Tensor) -> tuple[Tensor, Tensor]:
    clip = batch.patch.clip

    def display(camera_rgb: Tensor) -> Tensor:
        # What lies above the clip level is not shown, and counts only enough to stay bounded.
        camera_rgb = camera_rgb.sub((camera_rgb - clip).relu(), alpha=0.9)
        linear = (matrix @ camera_rgb.flatten(2)).view_as(camera_rgb)
        return linear * torch.rsqrt(linear.abs() + 0.004)  # close to the sRGB curve, and odd: black has no bias

    border = round(2 * batch.grid.scale)
    inner = ..., slice(border, -border), slice(border, -border)
    return display(image[inner]), display(batch.truth[inner].minimum(2 * clip))
