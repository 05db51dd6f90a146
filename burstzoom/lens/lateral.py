"""Lateral colour: how far from green a lens draws red and blue, measured by aligning them to it in raw frames."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.imaging.filters import blur, differences, dilate, halve, pad, smooth
from burstzoom.imaging.warp import lattice, sample
from burstzoom.lens.estimator import Squares
from burstzoom.runtime.device import upload

USUAL_PX = np.array([0.15, 0.15, 1.5, 0.3])  # the size of each term in lenses
INDEPENDENT = 0.15  # the share of a square's quads that count as measurements of their own
SIGNIFICANT = 12  # χ² from which a find is believed
LEAST_PX = 0.08  # a shift below this is not worth placing the colours apart
SMOOTHING = (3, 3, 1, 0, 0)  # of each step, in passes over the quads
RIM = 3  # quads of a square that its filters and the shift spoil


@dataclass(frozen=True)
class LateralColour:
    terms: np.ndarray  # (2, 4) for red and blue, in pixels: the factors of `_basis`

    def at(self, points: Tensor) -> Tensor:
        """The shifts of red and blue at points (2, ...), by `from_centre`: (2, 2, ...) in pixels."""
        terms = upload(self.terms, points.device, points.dtype).view(2, 4, *[1] * points.ndim)
        return (terms * _basis(points)).sum(1)


def _basis(points: Tensor) -> Tensor:
    """A shift, as in a frame that was cropped off centre, and two terms of a change in scale: (4, 2, ...)."""
    one, zero = torch.ones_like(points[0]), torch.zeros_like(points[0])
    return torch.stack([torch.stack([one, zero]), torch.stack([zero, one]), points, points * points.square().sum(0)])


def measure_lateral_colour(squares: Squares, points: Tensor, known: np.ndarray) -> LateralColour | None:
    """Gauss-Newton steps from the `known` terms, which stand as far as the frames' squares at `points` tell nothing."""
    images, frames = _colours(squares), len(squares.values) // points.shape[1]
    clipped = dilate(dilate((squares.values >= 0.98 * squares.clip).float().amax(1)))
    basis, terms = _basis(points).permute(2, 0, 1).numpy(), known.copy()
    for passes in SMOOTHING:
        shifts = upload(LateralColour(terms).at(points).permute(2, 0, 1).repeat(frames, 1, 1), images.device)
        equations = _equations(images, shifts, 1 - clipped[:, None], passes).unflatten(1, (frames, -1)).sum(1)
        xx, xy, yy, x, y = equations.permute(0, 2, 1).cpu().numpy().astype(float)
        normals, pulls = np.stack([xx, xy, xy, yy], -1).reshape(2, -1, 2, 2), np.stack([x, y], -1)
        fits = [_step(*each, basis) for each in zip(normals, pulls, terms - known)]
        terms = known + np.stack([offset for offset, _ in fits])
    terms = known + (terms - known) * np.array([[min(1, max(0, chi2 / SIGNIFICANT - 1))] for _, chi2 in fits])
    found = LateralColour(terms)
    return found if found.at(points).norm(dim=1).max() > LEAST_PX else None


def _colours(squares: Squares) -> Tensor:
    """Each colour on the sensor's grid, all through one filter that hides the mosaic: (n, 3, 2h, 2w)."""
    values = squares.values
    masks = (squares.colours.unsqueeze(-4) == torch.arange(3, device=values.device).view(3, 1, 1, 1)).float()
    planes = torch.stack([masks * values[:, None], masks.expand(len(values), -1, -1, *values.shape[-2:])])
    total, count = blur(F.pixel_shuffle(planes, 2).sum(3), 2 if squares.colours.shape[-1] == 1 else 4)
    return total / count


def _equations(images: Tensor, shifts: Tensor, usable: Tensor, passes: int) -> Tensor:
    """Lucas-Kanade's five sums for red and blue in each square, (5, n, 2), for a further shift in pixels.

    In each small window, a colour's detail is taken for some multiple of green's, as it is at an edge between colours.
    """
    at = lattice(images.shape[-2], images.shape[-1], images.device) + shifts.flatten(0, 1)[..., None, None]
    moved = sample(images[:, ::2].flatten(0, 1)[:, None], at, "bicubic").view_as(images[:, ::2])
    planes = blur(halve(smooth(torch.cat([images[:, 1:2], moved], 1))), passes)
    green, colours = (planes - blur(planes, 2 + 2 * passes)).split([1, 2], 1)
    ratio = blur(green * colours, 2) / (blur(green.square(), 2) + 1e-12)
    residual = colours - ratio * green
    gx, gy = (each * ratio / -4 for each in differences(pad(green, 1, 1, 1, 1)))
    weight = INDEPENDENT * usable / (blur(residual.square() + 0.003 * colours.square(), 2) + 1e-12)
    sums = torch.stack([gx * gx, gx * gy, gy * gy, gx * residual, gy * residual]) * weight
    return sums[..., RIM:-RIM, RIM:-RIM].sum((-2, -1))


def _step(normals: np.ndarray, pulls: np.ndarray, offset: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, float]:
    """One colour's new terms, as an `offset` from the known ones, and their χ². Squares that disagree count less."""
    weights, prior = np.ones(len(pulls)), np.diag(USUAL_PX**-2.0)
    for _ in range(4):
        normal = np.einsum("n,nia,nab,njb->ij", weights, basis, normals, basis)
        change = np.linalg.solve(normal + prior, np.einsum("n,nia,na->i", weights, basis, pulls) - prior @ offset)
        left = pulls - np.einsum("nab,i,nib->na", normals, change, basis)
        misfit = np.einsum("na,nab,nb->n", left, np.linalg.inv(normals + np.eye(2)), left) / 2
        scatter = max(1, float(np.median(misfit)))
        weights = 1 / (scatter + misfit / 3)
    return offset + change, float((offset + change) @ normal @ (offset + change))
