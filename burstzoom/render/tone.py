"""From the scene's light to the display's, without turning hues.

Colours come as (3, ...) linear values in the output's primaries, with the display's white at 1, and leave as square
roots, which are even to the eye. On a CPU, idle steps are skipped; asking a GPU would make it wait.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

_GLARE = 0.03  # of what a colour has beyond the display's white is added as white, which then shows its shading
_TINY = 1e-20


@dataclass(frozen=True)
class Shoulder:
    """Linear up to `knee`, and then a logarithm that leaves it at slope 1 and reaches `peak` at `top`."""

    knee: float
    top: float
    peak: float
    bend: float

    @classmethod
    def reaching(cls, white: float, gain: float, exposure: float = 1.0) -> "Shoulder":
        """For values that are blown at `white`, once they are multiplied by the camera's gain and the user's."""
        top = white * gain * exposure
        peak = min(1, max(1, white * gain) * exposure)  # blown areas are white unless the user darkens the picture
        knee = min(max(0.5, min(gain * exposure / 4, 0.8)) * peak, top / 2)
        bends = np.linspace(-20, 20, 4000)
        return cls(
            knee, top, peak, float(np.interp((top - knee) / (peak - knee), np.expm1(bends) / bends, bends)) or 1e-9
        )

    def __call__(self, linear: Tensor) -> Tensor:
        span = self.top - self.knee
        bent = (linear - self.knee).clamp_(0, span).mul_(math.expm1(self.bend) / span).add_(1).log_()
        return linear.clamp(max=self.knee).add_(bent, alpha=(self.peak - self.knee) / self.bend)


@dataclass(frozen=True, eq=False)
class Look:
    """How a camera's rendering departs from the neutral one. Black stays black, and white stays white."""

    mix: np.ndarray  # (3, 3), on linear values; its rows sum to 1
    vignette: tuple[float, float] | None  # the factors of r² and r⁴ in the logarithm of a gain; a corner has r = 1
    saturation: tuple[float, float]  # a factor at black, and one at white
    curves: np.ndarray  # (3, n), rising: the new root for n evenly spaced ones from 0 to 1

    def gain(self, squared_radius: Tensor) -> Tensor:
        r2, r4 = self.vignette or (0, 0)
        return (squared_radius * r4).add_(r2).mul_(squared_radius).exp_()

    def curved(self, roots: np.ndarray) -> np.ndarray:
        nodes = np.linspace(0, 1, self.curves.shape[1])
        return np.stack([np.interp(plane, nodes, curve) for plane, curve in zip(roots, self.curves)])


def tone(
    rgb: Tensor,
    shoulder: Shoulder,
    *,
    gain: Tensor | None = None,
    shadows_stops: float = 0.0,
    saturation: tuple[float, float] | None = None,
) -> Tensor:
    """Overwrite colours with their roots on the display. `gain` is one for each pixel, and fades out towards white."""
    if gain is not None:
        rgb *= gain / (gain - 1).mul_(_highest(rgb).div_(shoulder.top).clamp_(0, 1)).add_(1)
    if shadows_stops:
        rgb *= _shadow_gain(_highest(rgb), shadows_stops)
    low, high = rgb[0].minimum(rgb[1]).minimum(rgb[2]), _highest(rgb).relu_()
    brightest = float(high.max()) if rgb.is_cpu else math.inf
    if brightest > 1 or low.min() < 0:
        _into_gamut(rgb, low, high)
    roots = rgb.sqrt_()
    if brightest <= shoulder.knee and saturation is None:
        return roots

    # A curve on each channel would turn blue to turquoise and red to yellow. So only the outer two get it, and the
    # third keeps its place between them.
    new_low, new_high = shoulder(low).sqrt_(), shoulder(high).sqrt_()
    if saturation is not None:
        factor = (new_high * (saturation[1] - saturation[0])).add_(saturation[0])
        new_low *= new_high / factor.mul_(new_high - new_low).add_(new_low).add_(_TINY)
    slope = new_high.sub_(new_low).div_(high.sqrt_().sub_(low.sqrt_()).add_(_TINY))
    return torch.addcmul(new_low, roots.sub_(low), slope, out=roots)


def _highest(rgb: Tensor) -> Tensor:
    return rgb[0].maximum(rgb[1]).maximum(rgb[2])


def _into_gamut(rgb: Tensor, low: Tensor, high: Tensor) -> None:
    """Mix in white until no channel is negative, keeping the highest. `low` follows.

    A colour with two negative channels, such as a blue lamp's, goes further, so that all three show its shading.
    """
    negative = rgb.clamp(max=0)
    white = low.clamp(max=0).add_(negative[0]).add_(negative[1]).add_(negative[2]).mul_(-0.5)
    white.add_((high - 1).relu_(), alpha=_GLARE)
    share = high / (high + white).add_(_TINY)
    rgb.add_(white).mul_(share)
    low.add_(white).mul_(share)


def _shadow_gain(level: Tensor, stops: float) -> Tensor:
    """`stops` in the deep shadows and none from white up. It knows no neighbours, so it can draw no halo."""
    depth = level.clamp_(min=_TINY).log2_().div_(-2 - 2 * stops).clamp_(0, 1)  # a third of any contrast is left
    return (3 - 2 * depth).mul_(depth).mul_(depth).mul_(stops).exp2_()
