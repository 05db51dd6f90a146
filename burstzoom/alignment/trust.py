"""How far each part of an aligned frame can be believed, from 0 to 1, for every 2×2 quads.

Aliasing makes aligned frames differ too, and it is what carries the detail. So frames are compared only after it has
been filtered out, and what is left is set against what noise and the local contrast explain.
"""

import torch
from torch import Tensor

from burstzoom.alignment.lucas_kanade import Comparison
from burstzoom.imaging.filters import blur, differences, dilate, enlarge, pad, pool
from burstzoom.imaging.noise import Noise

SLIP = 0.13  # quads of misalignment that count as one standard error
ALIASING = 0.02  # of the variance between neighbouring samples, what the luma guide lets through
COLOUR_CONTRAST = 0.12  # of a colour's local contrast, likewise
SHADING = 0.012  # of the brightness: frames see the lens's vignetting in different places
TRUSTED, REJECTED = 2.5, 5.0  # mean squared standard errors
COLOUR_SCALES = 3
BLUR_LIMIT = 0.07  # a frame that lacks this share of the reference's detail counts half


class Judge:
    """Holds what is known of the reference: its luma, its colour, and the variance among each quad's samples."""

    def __init__(
        self, luma: Tensor, colour: Tensor, texture: Tensor, luma_share: float, planes: int, noise: Noise
    ) -> None:
        self.luma_share, self.colour_share, self.noise = luma_share, 1 / planes, noise
        self.colour, self.brightness = colour, pool(luma, 2)
        own_noise = noise.variance(self.brightness)
        slope = (blur(pool(_squared_slope(luma), 2)) - luma_share * own_noise).relu_()
        self.luma_slack = (
            SLIP**2 * slope + ALIASING * (blur(texture) - own_noise).relu_() + (SHADING * self.brightness).square()
        )
        self.colour_scales = []
        contrast = blur(_squared_slope(colour)) + 0.3 * blur(texture)
        for scale in range(COLOUR_SCALES):
            slack = COLOUR_CONTRAST**2 * 0.3**scale * contrast + (SHADING * colour).square()
            self.colour_scales.append((blur(colour), slack))
            colour, contrast = pool(colour, 2), pool(contrast, 2)

    def trust(self, luma: Comparison, colour: Tensor, noise: Noise) -> Tensor:
        """`colour` is the frame's, warped onto the reference; `noise` is that of their difference."""
        size = (self.brightness.shape[0], self.brightness.shape[1])
        allowed = noise.variance(self.brightness) * self.luma_share + self.luma_slack
        score = blur(pool(luma.residual.square(), 2) / (allowed + 1e-14))

        # Coarser differences of colour find what has the background's brightness, and what hides in the noise.
        inside = (pool(luma.inside, 2) > 0.99).float()
        difference = (colour - self.colour).mul_(inside)
        for scale, (level, slack) in enumerate(self.colour_scales):
            allowed = noise.variance(level) * (0.14 * self.colour_share / 4**scale) + slack + 1e-14
            errors = blur(difference).square_().div_(allowed)
            errors = blur((errors[0] + errors[1] + errors[2]) / 3)
            score = score.maximum(enlarge(errors, 2**scale, size) if scale else errors)
            difference = pool(difference, 2)
        score = 0.5 * (score + dilate(score))
        agreement = ((REJECTED - score) / (REJECTED - TRUSTED)).clamp_(0, 1).square_()
        return agreement * inside * enlarge(self._sharpness(luma), 2, size)

    def _sharpness(self, luma: Comparison) -> Tensor:
        """A blurred frame is of full use where there is no detail to lose, and of little where there is."""
        noise = 0.5 * self.luma_share * self.noise.variance(pool(self.brightness, 2))
        lost = (blur(luma.lost - noise, 4) / blur(luma.detail + 8 * noise + 1e-14, 4)).amax(0)
        return 1 / (1 + (lost.relu_() / BLUR_LIMIT) ** 4).clamp(max=30)


def _squared_slope(image: Tensor) -> Tensor:
    gx, gy = differences(pad(image, 1, 1, 1, 1))
    return torch.addcmul(gx.square(), gy, gy).mul_(0.25)
