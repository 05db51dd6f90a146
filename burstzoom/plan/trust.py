"""How far each part of an aligned frame can be believed, from 0 to 1, for every 2×2 quads.

Aliasing makes aligned frames differ too, and it is what carries the detail. So frames are compared only after it has
been filtered out, and what is left is set against what noise and the local contrast explain.
"""

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, differences, dilate, enlarge, pad, pool
from burstzoom.imaging.noise import Noise
from burstzoom.plan.guide import Template
from burstzoom.plan.motion.local import bend, breaks
from burstzoom.plan.motion.lucas_kanade import Comparison

# These were set on the simulated scenes that docs/benchmarks.md scores, not on real bursts.
SLIP = 0.13  # quads of misalignment that count as one standard error
ALIASING = 0.02  # of the variance between neighbouring samples, what the luma guide lets through
COLOUR_ALIASING = 0.25  # likewise for colour, which is sampled half as densely
COLOUR_SLIP = 0.2  # cells, on each scale
MOST_COLOUR = 0.6  # of the brightness, the most that those two explain
SHADING = 0.012  # of the brightness: frames see the lens's vignetting in different places
TRUSTED, REJECTED = 2.5, 5.0  # mean squared standard errors
STRAIN = 0.1  # quads from one block to the next, at which the tolerance is halved
LUMA_WITHHELD, COLOUR_WITHHELD = 0.75, 0.96  # of each tolerance, beside something moving
COLOUR_SCALES = 3
BLUR_LIMIT = 0.06  # a frame that lacks this share of the reference's detail counts half


class TrustModel:
    """What a template leads one to expect. A frame's black may be off by `black_error` times its read noise."""

    def __init__(self, template: Template, noise: Noise, black_error: float = 0) -> None:
        finest, colour, texture = template.aligner.levels[0], template.colour[:, None], template.texture
        luma, luma_share = finest.image, finest.noise_share
        self.luma_share, self.colour_share, self.noise = luma_share, 1 / template.planes, noise
        self.colour, self.brightness = colour, pool(luma, 2)
        self.size = self.brightness.shape[0], self.brightness.shape[1]
        self.black_variance = black_error**2 * noise.variance(0 * self.brightness) + 1e-14
        own_noise = noise.variance(self.brightness)
        slope = (blur(pool(_squared_slope(luma), 2)) - luma_share * own_noise).relu_()
        texture = blur(texture) - 1.6 * own_noise
        self.detail = texture.relu()
        self.luma_tolerance = SLIP**2 * slope + ALIASING * self.detail
        self.colour_scales = []
        for scale in range(COLOUR_SCALES):
            level = blur(colour)
            slipped = COLOUR_SLIP**2 / 4**scale * blur(_squared_slope(colour))
            tolerance = slipped + COLOUR_ALIASING * blur(texture).relu_()
            darker = level.minimum(colour).mean(0)  # a bright neighbour's contrast does not excuse a ghost in the dark
            tolerance = tolerance.minimum((MOST_COLOUR * darker).square())
            self.colour_scales.append((level, self._offset(level, scale), tolerance))
            colour, texture = pool(colour, 2), pool(texture, 2)

    def trust(self, luma: Comparison, colour: Tensor, local: Tensor | None, noise: Noise, clear: Tensor) -> Tensor:
        """For N frames. `colour` is theirs, (3, N, h, w), warped onto the reference; `noise` is that of the difference.

        Sharpness is compared where it is `clear` of clipping, which makes edges of its own.
        """
        trust, near_motion = self._by_luma(luma, local, noise)
        trust = self._by_colour(trust, colour - self.colour, near_motion, noise)
        return trust * enlarge(self._by_sharpness(luma, pool(trust * clear, 2)), 2, self.size)

    def _by_luma(self, luma: Comparison, local: Tensor | None, noise: Noise) -> tuple[Tensor, Tensor]:
        """Also tells, from 0 to 1, what lies beside something moving. A difference there is seldom aliasing."""
        tolerance, near_motion = self.luma_tolerance, torch.zeros_like(self.brightness)
        if local is not None:  # a flow that bends is only roughly right, and gets no tolerance
            tolerance = tolerance * enlarge(1 / (1 + bend(local) / STRAIN**2), 2, self.size)
            near_motion = enlarge(breaks(local, 1).float(), 2, self.size)
        squares = pool(luma.residual.square(), 2)
        allowed = noise.variance(self.brightness) * self.luma_share + self._offset(self.brightness, 0)
        near_motion = near_motion.maximum(blur(dilate(1 - _agreement(blur(squares / (allowed + tolerance))))))
        score = blur(squares / allowed.addcmul_(tolerance, 1 - LUMA_WITHHELD * near_motion))
        return _agreement(score.lerp_(dilate(score), 0.3)) * (pool(luma.inside, 2) > 0.99), near_motion

    def _by_colour(self, trust: Tensor, difference: Tensor, near_motion: Tensor, noise: Noise) -> Tensor:
        """Ever wider differences of colour find what has the background's brightness, and what hides in the noise.

        Each looks only at what is still trusted, so that a strong difference does not spoil its surroundings.
        """
        granted = 1 - COLOUR_WITHHELD * near_motion.mul_(2).clamp_(max=1)
        for scale, (level, offset, tolerance) in enumerate(self.colour_scales):
            allowed = noise.variance(level) * (0.14 * self.colour_share / 4**scale) + offset
            allowed.addcmul_(tolerance, pool(granted, 2**scale))
            errors = blur(pool(difference * trust, 2**scale)).square_().div_(allowed)
            agreement = _agreement(blur((errors[0] + errors[1] + errors[2]) / 2.5))
            trust *= enlarge(agreement, 2**scale, self.size) if scale else agreement
        return trust

    def _offset(self, level: Tensor, scale: int) -> Tensor:
        """The variance of what averaging does not lessen."""
        return (SHADING * level).square() + pool(self.black_variance, 2**scale)

    def _by_sharpness(self, luma: Comparison, trust: Tensor) -> Tensor:
        """A blurred frame is of full use where there is no detail to lose, and of little where there is."""
        noise = 0.5 * self.luma_share * self.noise.variance(pool(self.brightness, 2))
        lost, detail = blur(trust * (luma.lost - noise), 4), blur(trust * luma.detail, 4)
        visible = detail + blur(8 * noise, 4) + 1e-14
        # Shake blurs a whole frame, so what it costs where that is plain to see, it also costs where it is not.
        shake = (lost / visible).sum((2, 3), keepdim=True) / ((detail / visible).sum((2, 3), keepdim=True) + 1)
        lost = (lost.maximum(shake * detail) / visible).amax(0)
        return 1 / (1 + (lost.relu_() / BLUR_LIMIT) ** 4).clamp(max=60)


def _squared_slope(image: Tensor) -> Tensor:
    gx, gy = differences(pad(image, 1, 1, 1, 1))
    return torch.addcmul(gx.square(), gy, gy).mul_(0.25)


def _agreement(score: Tensor) -> Tensor:
    return ((REJECTED - score) / (REJECTED - TRUSTED)).clamp_(0, 1).square_()
