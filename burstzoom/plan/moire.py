"""Telling moiré from movement.

A fence or a weave near the sensor's limit looks different in every frame, and no pair of frames can tell that from
something that moves. The whole burst can. A plane of samples shows stripes of `m + δ` cycles a quad, with `m` whole,
as stripes of `δ` whose phase turns `m` times for each quad that the camera shifts.
"""

import math
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.filters import dilate, pool, repeat
from burstzoom.plan.layers import FULL_TRUST, Layer, Stack
from burstzoom.plan.motion.local import BREAK_CELLS
from burstzoom.plan.motion.lucas_kanade import BLOCK
from burstzoom.runtime.device import upload
from burstzoom.runtime.workers import in_parallel

CARRIERS = ((1, 0), (0, 1), (1, 1), (1, -1), (2, 0), (0, 2))  # the values of m that a pixel's aperture lets through
LEAST_TURNS = 0.3  # the phases' deviation. Over less, a wave cannot be told from parallax, which is a line
FEWEST_FRAMES = 8  # a wave fits fewer too easily
LEAST_LOST = 0.1  # the share of frames that a block must have lost to be looked at
ASTRAY_QUADS = 0.25  # a frame that local motion has moved this far is lost to a still pattern
MOST_LEFT = 0.25  # of the differences between frames, by moiré
LIKELY, SURE = 1e-3, 1e-6  # chances of a false find, at which trust is raised, and at which local motion is dropped
CHUNK = 2**16  # blocks times frames


class Moire(NamedTuple):
    left: Tensor  # (places,): the share of the variance between frames that it does not explain
    misfit: Tensor  # (places, N): each frame's worst squared error in any quad, over the moiré's own variance


def restore_patterns(stack: Stack) -> Stack:
    """Where moiré explains how the frames differ, they follow the global motion, and those that fit it are trusted."""
    layers, device = stack.layers, stack.device
    mixed_planes = layers[0].source.frame.colours.shape[-1] > 1  # as on X-Trans
    if len(layers) < FEWEST_FRAMES or mixed_planes or stack.is_wide_bracket:
        return stack
    lost = reduce(torch.add, map(_lost, layers)) / len(layers)
    likely = min(MOST_LEFT, left_by_chance(LIKELY, len(layers)))

    def examine(places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        places = places[_fit(stack, places, 2).left < likely]  # a quick look rules out most
        return places, *_fit(stack, places, BLOCK + 2)  # with the rim into which trust is interpolated

    chunks = (lost > LEAST_LOST).nonzero().split(CHUNK // len(layers))
    places, left, misfit = map(torch.cat, zip(*in_parallel(examine, chunks, device)))
    fits = (2 - misfit).clamp(0, 1)
    found = (left < likely) & (fits[:, 0] > 0)
    if not found.any():
        return stack

    def as_map(values: Tensor) -> Tensor:
        return values.new_zeros(lost.shape).index_put_(tuple(places[found].T), values[found])

    still = as_map(left < left_by_chance(SURE, len(layers)))
    return replace(stack, layers=[_restore(layer, as_map(fit), still) for layer, fit in zip(layers, fits.T)])


def _lost(layer: Layer) -> Tensor:
    """How much of a frame each block would lack, if it were still."""
    lost = 1 - pool(layer.trust.float(), 2) / FULL_TRUST
    local = layer.motion.local
    return lost if local is None else lost.maximum(local.abs().amax(0).div_(ASTRAY_QUADS).clamp_(max=1))


def _fit(stack: Stack, places: Tensor, side: int) -> Moire:
    """In squares of `side` quads around the middles of the blocks at `places`, which are (row, column)."""
    middles = (places.flip(1) + 0.5) * BLOCK + upload(stack.area[:2], places.device)
    motions = [layer.motion for layer in stack.layers]
    basis = motions[0].whole.basis(*middles.cpu().numpy().T)
    flows = upload(np.einsum("nk,kap->pna", [motion.whole.parameters for motion in motions], basis), middles.device)
    squares = [
        layer.source.squares(middles + flow - side / 2, side, layer.gain)
        for layer, flow in zip(stack.layers, flows.unbind(1))
    ]
    return fit_moire(torch.stack(squares, 1).flatten(3), flows)


def _restore(layer: Layer, fit: Tensor, still: Tensor) -> Layer:
    trust, motion = layer.trust, layer.motion
    size = trust.shape[0], trust.shape[1]
    if motion.local is not None:
        trust = trust * ~repeat(still & (motion.local.abs().amax(0) > ASTRAY_QUADS), 2, size)  # it was for that flow
        local = motion.local * ~still
        fit = fit * (dilate(local.abs().amax(0)) < BREAK_CELLS)
        motion = replace(motion, local=local)
    return replace(layer, motion=motion, trust=trust.maximum(repeat((fit * FULL_TRUST).byte(), 2, size)))


def fit_moire(values: Tensor, flows: Tensor) -> Moire:
    """Fit each place's best carrier to `values` (places, N, P, quads), which `flows` (places, N, 2) have aligned."""
    turns = upload(CARRIERS, flows.device) @ _centred(flows).mT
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
