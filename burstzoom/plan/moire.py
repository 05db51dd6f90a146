"""Telling moiré from movement.

A fence or a weave near the sensor's limit looks different in every frame, and no pair of frames can tell that from
something that moves. The whole burst can. A plane of samples shows stripes of `m + δ` cycles a quad, with `m` whole,
as stripes of `δ` whose phase turns `m` times for each quad that the camera shifts.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

CARRIERS = ((1, 0), (0, 1), (1, 1), (1, -1), (2, 0), (0, 2))  # the values of m that a pixel's aperture lets through
LEAST_TURNS = 0.3  # the phases' deviation. Over less, a wave cannot be told from parallax, which is a line


class Moire(NamedTuple):
    left: Tensor  # (places,): the share of the variance between frames that it does not explain
    misfit: Tensor  # (places, N): each frame's worst squared error in any quad, over the moiré's own variance


def fit_moire(values: Tensor, flows: Tensor) -> Moire:
    """Fit each place's best carrier to `values` (places, N, P, quads), which `flows` (places, N, 2) have aligned."""
    turns = flows.new_tensor(CARRIERS) @ _centred(flows).mT
    cos, sin = (_centred(wave(2 * math.pi * turns), 2) for wave in (torch.cos, torch.sin))
    cos = _unit(cos)
    waves = torch.stack([cos, _unit(sin - cos * (cos * sin).sum(2, keepdim=True))], 2)
    waves *= (turns.square().mean(2) > LEAST_TURNS**2)[..., None, None]

    differences = _centred(values).flatten(2)
    amplitudes = (waves.flatten(1, 2) @ differences).unflatten(1, (-1, 2))
    explained, carrier = amplitudes.square().sum((2, 3)).max(1)
    best = torch.arange(len(values), device=values.device), carrier
    errors = (differences - waves[best].mT @ amplitudes[best]).square_().view_as(values).sum(2)
    variance = explained / errors.shape[1:].numel() + 1e-20
    return Moire(1 - explained / (explained + errors.sum((1, 2)) + 1e-20), errors.amax(2) / variance[:, None])


def left_by_chance(chance: float, frames: int) -> float:
    """So small a share a wave leaves of unrelated values only with this `chance`, by the beta distribution."""
    return float(chance ** (2 / (frames - 3)))


def _centred(values: Tensor, axis: int = 1) -> Tensor:
    return values - values.mean(axis, keepdim=True)


def _unit(waves: Tensor) -> Tensor:
    return waves * (waves.square().sum(2, keepdim=True) + 1e-3).rsqrt()
