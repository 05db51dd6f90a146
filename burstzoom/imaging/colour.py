"""Transfer curves."""

import torch
from torch import Tensor

_LINEAR_KNEE, _DISPLAY_KNEE = 0.0031308, 0.04045


def srgb_encode(linear: Tensor) -> Tensor:
    """The sRGB curve. It goes on as a straight line below 0, and its gradient is finite everywhere."""
    return torch.where(
        linear > _LINEAR_KNEE, 1.055 * linear.clamp(min=_LINEAR_KNEE) ** (1 / 2.4) - 0.055, 12.92 * linear
    )


def srgb_decode(display: Tensor) -> Tensor:
    """The inverse of `srgb_encode`."""
    return torch.where(
        display > _DISPLAY_KNEE, ((display.clamp(min=_DISPLAY_KNEE) + 0.055) / 1.055) ** 2.4, display / 12.92
    )
