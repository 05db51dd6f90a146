"""Losses and the validation score. Each takes a method's picture, (B, 3, H, W), and the batch with its truth."""

import torch
from torch import Tensor

from burstzoom.data.batch import Batch
from burstzoom.metrics import masked_mean


def displayed_loss(image: Tensor, batch: Batch) -> Tensor:
    """The cube root of each burst's mean squared error, so that the noisiest bursts do not drown the rest."""
    return (squared_error(image, batch) + 1e-7).pow(1 / 3).mean()


def l1_loss(image: Tensor, batch: Batch) -> Tensor:
    """Both papers' loss, in linear camera values. On real pairs it is their aligned L1."""
    image, valid = batch.conform(image)
    return masked_mean((image.clamp(0, 1) - batch.truth.clamp(0, 1)).abs(), valid).mean()


def squared_error(image: Tensor, batch: Batch) -> Tensor:
    """For each burst, on a display curve if the batch has a colour matrix and else on linear values: (B,)."""
    truth, clip = batch.truth, batch.patch.clip
    if batch.srgb_from_camera is None:
        image, valid = batch.conform(image)
        return masked_mean((image - truth).square(), valid)

    def display(camera_rgb: Tensor, matrix: Tensor) -> Tensor:
        # What lies above the clip level is not shown, and counts only enough to stay bounded.
        camera_rgb = camera_rgb.sub((camera_rgb - clip).relu(), alpha=0.9)
        linear = (matrix @ camera_rgb.flatten(2)).view_as(camera_rgb)
        return linear * torch.rsqrt(linear.abs() + 0.004)  # close to the sRGB curve, and odd: black has no bias

    error = display(image, batch.srgb_from_camera) - display(truth.minimum(2 * clip), batch.srgb_from_camera)
    border = round(2 * batch.grid.scale)
    return error[..., border:-border, border:-border].square().mean((1, 2, 3))
