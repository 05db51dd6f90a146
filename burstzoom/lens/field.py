"""A lens's blur across the frame, and each frame's own: a smooth fit to the estimator's readings."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from burstzoom.lens.blur import COMA, ELONGATION, LOW_PASS, MIDDLE, NUMBERS
from burstzoom.runtime.device import upload

# The next two are judged, not fitted.
STEADINESS = 0.25  # the squared error of one square's reading, over the square of the usual change towards the corners
ALIKENESS = 0.15  # the share of a usual frame's confidence with which a frame is taken to be like the others
DEFOCUSED = 0.15, 0.3  # a square that loses so much more than the usual one counts less, and not at all
MOST_CHANGE = np.array([0.1, 0.22] + [0.3] * (NUMBERS - 2))  # from the centre to the corners
# How much is believed of a reading, by green's mean loss at 0.3 cycles a pixel. A slight loss may be the scene's own,
# and a frame that is everywhere softer than any lens is out of focus.
BELIEF = (0.06, 0.18, 0.88, 1), (0, 1, 1, 0)
LEAST_BELIEF = 0.1  # less is not worth the restorer's time


@dataclass(frozen=True)
class BlurField:
    centre: np.ndarray  # (NUMBERS,)
    change: np.ndarray  # (NUMBERS,): the factors of `_shapes`
    frames: np.ndarray  # (N, NUMBERS): what each frame adds, mostly by tremor
    belief: float  # the share of this blur that is undone

    def at(self, points: Tensor) -> Tensor:
        """The usual frame's blur at points (2, ...), by `from_centre`: (NUMBERS, ...)."""
        terms = upload(np.stack([self.centre, self.change]), points.device, points.dtype)
        centre, change = terms.view(2, NUMBERS, *[1] * (points.ndim - 1))
        return torch.addcmul(centre, change, _shapes(points))


def _shapes(points: Tensor) -> Tensor:
    """How each number of the blur grows across the field of a lens that is symmetric about its axis."""
    x, y = points
    shapes = (x * x + y * y).repeat(NUMBERS, *[1] * x.ndim)
    shapes[ELONGATION], shapes[COMA], shapes[LOW_PASS] = torch.stack([x * x - y * y, 2 * x * y]), points, 0
    return shapes


def fit_field(blur: np.ndarray, confidence: np.ndarray, points: Tensor, evidence: float) -> BlurField:
    """From N frames' readings (N, n, NUMBERS) with their confidence (N, n, 1), in n squares at `points`.

    Squares that are plain or out of focus have little confidence, so they get the blur of the sharp ones.
    """
    readings, shape = np.average(blur, 0, np.broadcast_to(confidence, blur.shape)), _shapes(points).numpy().T
    weights = confidence.sum(0)
    usual = np.quantile(readings[:, MIDDLE], 0.5, weights=weights[:, 0], method="inverted_cdf")
    weights = weights * np.interp(readings[:, MIDDLE, None] - usual, DEFOCUSED, (1, 0))
    weights /= weights.sum()
    mean, middle = (weights * readings).sum(0), (weights * shape).sum(0)
    spread = (weights * (shape - middle) ** 2).sum(0) + STEADINESS * np.square(weights).sum()
    change = ((weights * (shape - middle) * readings).sum(0) / spread).clip(-MOST_CHANGE, MOST_CHANGE)
    totals = confidence.sum(1)
    frames = (confidence * (blur - readings)).sum(1) / (totals + ALIKENESS * totals.mean())
    belief = evidence * float(np.interp(mean[MIDDLE], *BELIEF))
    return BlurField(mean - change * middle, change, frames, belief * (belief > LEAST_BELIEF))
