"""A lens's blur at one place, as twelve numbers that are all 0 for a perfect lens.

They are linear in its transfer function, so the blur of a weighted mean of frames is the weighted mean of theirs.
The blur of the sensor's pixels is not among them: the merge undoes that.
"""

import numpy as np

FREQUENCIES = (0.1, 0.2, 0.3, 0.5, 0.7)  # cycles a sensor pixel
MIDDLE = 2  # the frequency at which the colours are compared

GREEN = slice(0, 5)  # the contrast that green loses at each frequency, as a mean over all directions
RED, BLUE = 5, 6  # how much more they lose
ELONGATION = slice(7, 9)  # the loss's parts in cos 2φ and sin 2φ: astigmatism and tremor
COMA = slice(9, 11)  # the transfer function's odd parts, in cos φ and sin φ
LOW_PASS = 11  # the spacing of the spots of the sensor's low-pass filter, in pixels
NUMBERS = 12

_ANGLES = np.arange(8) * np.pi / 8
PROBES = np.multiply.outer(FREQUENCIES, np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], -1))  # (5, 8, 2) as (x, y)


def blur_of(transfer: np.ndarray, low_pass_px: np.ndarray) -> np.ndarray:
    """From each colour's transfer function at the PROBES, (..., 3, 5, 8), to (..., NUMBERS)."""
    loss, blur = 1 - transfer.real, np.empty((*transfer.shape[:-3], NUMBERS))
    means = loss.mean(-1)
    blur[..., GREEN] = means[..., 1, :]
    blur[..., [RED, BLUE]] = means[..., ::2, MIDDLE] - means[..., 1:2, MIDDLE]
    for numbers, part, order in ((ELONGATION, loss, 2), (COMA, transfer.imag, 1)):
        waves = np.stack([np.cos(order * _ANGLES), np.sin(order * _ANGLES)], -1)
        blur[..., numbers] = part[..., 1, 1:4, :].mean(-2) @ waves / 4
    blur[..., LOW_PASS] = low_pass_px
    return blur
