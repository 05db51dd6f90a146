"""Offsets of the sensor's rows and columns: some fixed, and some new in each frame.

Once the frames are aligned, the scene is what they have in common, and the offsets are fitted to what is left. So a
line of the scene is never taken for one, and a camera that did not move keeps its fixed offsets.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, dilate, pad
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.warp import lattice, sample
from burstzoom.plan.motion.global_motion import GlobalMotion
from burstzoom.plan.source import Source
from burstzoom.runtime.device import upload
from burstzoom.runtime.workers import in_parallel

PIECES = 32  # into which a line is cut
SAMPLED_LINES = 192  # of quads, on which banding is looked for
FAINTEST = 0.1  # of a sample's noise: offsets that are worth removing
LARGEST = 2  # times the read noise
LEAST_AGREEMENT = 0.4  # the correlation between the two halves of each line
SLIP = 0.1  # of the scene's slope, the error in comparing frames
STEPS = 40
GREEN_BLUR = 4  # twice the variance, in lines, of the window in which the greens are compared


def find_offsets(sources: Sequence[Source], motions: Sequence[GlobalMotion], noise: Noise, axis: int) -> Tensor | None:
    """For the two rows (`axis` 0) or columns (1) of pixels in each line of quads: (N, 2, lines). White is 1."""
    count = (sources[0].area.height, sources[0].area.width)[axis]
    middle = slice(max(0, count - SAMPLED_LINES) // 2, min(count, (count + SAMPLED_LINES) // 2))
    if not _Lines(sources, motions, noise, axis, middle).are_banded():
        return None
    limit = LARGEST * noise.read**0.5
    return _Lines(sources, motions, noise, axis, slice(0, count)).offsets().clamp_(-limit, limit)


class _Lines:
    """For each piece of the reference's lines, the nearest of each frame's: all (N, 2, lines, pieces)."""

    def __init__(
        self, sources: Sequence[Source], motions: Sequence[GlobalMotion], noise: Noise, axis: int, lines: slice
    ) -> None:
        length = (sources[0].area.width, sources[0].area.height)[axis]
        run = max(1, length // PIECES)

        def pieces(source: Source) -> Tensor:
            values = (source.values(slice(None), lines) if axis else source.values(lines)).unflatten(0, (2, 2))
            return (values.permute(1, 0, 3, 2) if axis else values).unfold(3, run, run).mean(4)

        sites = torch.stack(list(in_parallel(pieces, sources, sources[0].device)))
        means, self.greens = sites.mean(2), torch.stack([sites[:, 0, 1], sites[:, 1, 0]], 1).mean(0)
        frames, _, count, across = means.shape
        places = lattice(count, across, means.device)
        centres = (np.indices((count, across))[::-1] + 0.5) * [[[run]], [[1]]] + [[[0]], [[lines.start]]]
        basis = upload(motions[0].basis(*centres[:: 1 - 2 * axis]), means.device)
        flows = torch.stack([torch.tensordot(upload(each.parameters, means.device), basis, 1) for each in motions])
        piece, line = places[0] + flows[:, axis] / run, places[1] + flows[:, 1 - axis]
        nearest = line.round().clamp_(0, count - 1)
        inside = ((line - nearest).abs() <= 0.5) & (piece > -0.25) & (piece < across - 0.75)

        self.count, self.sample_variance = count, noise.variance(means.flatten()[::7].quantile(0.25))
        self.index = nearest.long()[:, None].expand(frames, 2, -1, -1).flatten(2)
        self.values = sample(means, torch.stack([piece, nearest], 1))
        self.weights = inside[:, None].float().expand_as(self.values)
        scene = self._common(self.values)[0]
        down, along = torch.gradient(scene, dim=(1, 2))
        self.values -= (nearest - line)[:, None] * down
        variance = noise.variance(scene) / (2 * run) + SLIP**2 * blur(down.square() + along.square())
        unclipped = dilate(scene) < 0.5 * sources[0].white
        # What differs by more than any offset could has moved.
        odd = blur(self._left(self.values).square()) / (4 * variance + noise.read)
        self.weights = self.weights * unclipped / variance / (1 + odd.square())

    def are_banded(self) -> bool:
        first, second = self._halves(self.values)
        shared, each = (first * second).mean(), (first.square() + second.square()).mean() / 2
        return bool(shared > torch.maximum(FAINTEST**2 * self.sample_variance, LEAST_AGREEMENT * each))

    def offsets(self) -> Tensor:
        """A first fit tells how much is fixed and how much changes, which are the priors of a second."""
        variance = torch.mul(*self._halves(self.values)).mean().clamp(min=1e-14)
        fixed, _ = self._fit(variance, variance / 4)
        left = self.values - self._spread(fixed.expand(len(self.values), -1, -1))
        changing = torch.mul(*self._halves(left)).mean().clamp(min=variance / 1000)
        offsets = torch.add(*self._fit(fixed.square().mean() + 1e-14, changing))
        return offsets + self._green_gap(offsets.mean(0)) * upload([[0.5], [-0.5]], offsets.device)

    def _green_gap(self, offsets: Tensor) -> Tensor:
        """Wide bands of colour move too little to be found by that, but they set a Bayer mosaic's two greens apart."""
        first, second = self.greens - offsets[..., None]
        gaps = first - second.lerp(pad(second, 0, 0, 1, 0)[:-1], 0.5)
        return blur((gaps - gaps.median(0).values).median(1, keepdim=True).values, GREEN_BLUR)[:, 0]

    def _fit(self, fixed_variance: Tensor, changing_variance: Tensor) -> tuple[Tensor, Tensor]:
        """Least squares. The unknowns are the fixed offsets and then each frame's, in their own deviations."""
        deviations = torch.stack([fixed_variance, *[changing_variance] * len(self.values)]).sqrt()[:, None, None]

        def to_unknowns(lines: Tensor) -> Tensor:
            return torch.cat([lines.sum(0, keepdim=True), lines])

        def pulled(values: Tensor) -> Tensor:
            return deviations * to_unknowns(self._gathered(self.weights * self._left(values)))

        def normal(unknowns: Tensor) -> Tensor:
            offsets = deviations * unknowns
            return unknowns + pulled(self._spread(offsets[:1] + offsets[1:]))

        diagonal = 1 + deviations.square() * to_unknowns(self._gathered(self.weights))
        offsets = deviations * _conjugate_gradients(normal, pulled(self.values), diagonal)
        return offsets[:1], offsets[1:]

    def _halves(self, values: Tensor) -> list[Tensor]:
        """What is left in each frame's lines, measured on either half, less what a change of exposure would leave."""
        left, half = self._left(values), torch.arange(values.shape[3], device=values.device) < values.shape[3] // 2
        parts = (self.weights * half, self.weights * ~half)
        lines = [self._gathered(each * left) / (self._gathered(each) + 4 / self.sample_variance) for each in parts]
        return [each.diff(dim=2) / 2**0.5 for each in lines]

    def _common(self, values: Tensor) -> Tensor:
        return (self.weights * values).sum(0, keepdim=True) / (self.weights.sum(0) + 1e-9)

    def _left(self, values: Tensor) -> Tensor:
        return values - self._common(values)

    def _spread(self, lines: Tensor) -> Tensor:
        return lines.gather(2, self.index).view_as(self.values)

    def _gathered(self, pieces: Tensor) -> Tensor:
        return pieces.new_zeros(len(pieces), 2, self.count).scatter_add_(2, self.index, pieces.flatten(2))


def _conjugate_gradients(apply: Callable[[Tensor], Tensor], target: Tensor, diagonal: Tensor) -> Tensor:
    solution, residual, direction = torch.zeros_like(target), target, target / diagonal
    size = (residual * direction).sum()
    for _ in range(STEPS):
        applied = apply(direction)
        step = size / ((direction * applied).sum() + 1e-20)
        solution, residual = solution + step * direction, residual - step * applied
        before, size = size, (residual.square() / diagonal).sum()
        direction = residual / diagonal + size / (before + 1e-20) * direction
    return solution
