"""Hand tremor smears each frame along a line of its own, and spares the edges that run along that line.

So at each place, the frames count most that kept the contrast across the edges there.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, differences, halve, pad, pool, roughness, smooth
from burstzoom.lens.squares import Sites
from burstzoom.plan.guide import grey_mosaic
from burstzoom.plan.layers import FULL_TRUST, Layer, Stack
from burstzoom.runtime.bands import by_bands, widened
from burstzoom.runtime.device import upload

# Fitted on training photographs that the tests' camera smeared by up to 3, 4 and 6 pixels.
KEENNESS = np.array([3, 6, 6])  # the logarithm of a frame's weight, for each part of its `measure_tremor`
NOTICEABLE = (0.03, 0.06)  # the deviation of the frames' blur from which that begins to count, and counts in full
NOISE_FLOOR = 10  # the trace of an edge that counts half, over a quad's noise variance


def measure_tremor(layers: Sequence[Layer], sites: Sites, losses: np.ndarray) -> np.ndarray | None:
    """Each frame's gradient energy less the usual one, as a share of that: in all, in cos 2φ and in sin 2φ, (N, 3).

    None if the frames' `losses` of contrast are alike.
    """
    if not (believed := np.interp(losses.std(), NOTICEABLE, (0, 1))):
        return None

    def energies(layer: Layer) -> Tensor:
        source, side = layer.source, sites.side
        shifts = np.stack([layer.motion.whole.at(*middle) for middle in sites.corners + side / 2])
        corners = (sites.corners + shifts).round().clip(0, np.subtract(source.area[2:], side)).astype(int)
        values, colours = source.windows(corners, side, layer.gain)
        greys = torch.stack(list(map(grey_mosaic, values, colours if colours.ndim == 4 else repeat(colours))))
        return _structure(roughness(smooth(greys)))[..., 4:-4, 4:-4].mean((-2, -1))

    found = torch.stack([energies(layer) for layer in layers])  # (N, 3, squares)
    usual = found.mean(0)
    return believed * ((found - usual) / (usual[0] + 1e-20)).median(2).values.cpu().numpy()


def favour_sharp_frames(stack: Stack, tremor: np.ndarray) -> Stack:
    """Where there is no edge to lose, all frames still count alike, against the noise."""
    reference, area = stack.layers[0].source, stack.area

    def band(rows: slice) -> list[Tensor]:
        wide, inner = widened(rows, 8, area.height)
        cut = slice(area.y + wide.start, area.y + wide.stop), area.columns
        luma = halve(smooth(grey_mosaic(reference.values(*cut), reference.colours(*cut))))
        edges = blur(pool(_structure(luma), 2))
        edges /= edges[0] + NOISE_FLOOR / len(reference.frame.colours) * stack.noise.variance(pool(luma, 2))
        return [edges[:, inner.start // 2 : (inner.stop + 1) // 2]]

    (edges,) = by_bands(band, area.height, area.width, reference.device)
    factors = upload(KEENNESS * tremor, edges.device)

    def weight(index: int) -> Tensor:
        return torch.tensordot(factors[index], edges, 1).clamp_(-3, 3).exp_().mul_(stack.layers[index].trust)

    most = edges.new_ones(edges.shape[1:])
    for index in range(len(stack.layers)):
        most = most.maximum(weight(index))
    weights = ((FULL_TRUST * weight(index) / most).round_().byte() for index in range(len(stack.layers)))
    return replace(stack, layers=[replace(layer, trust=each) for layer, each in zip(stack.layers, weights)])


def _structure(luma: Tensor) -> Tensor:
    """The structure tensor as its trace and its parts in cos 2φ and sin 2φ: (3, ...)."""
    gx, gy = differences(pad(luma, 1, 1, 1, 1))
    return torch.stack([gx * gx + gy * gy, gx * gx - gy * gy, 2 * gx * gy])
