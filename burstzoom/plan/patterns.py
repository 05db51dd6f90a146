"""Give fine, still patterns back the frames that local motion and trust took from them, because moiré seems to move."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from burstzoom.imaging.filters import dilate, pool, repeat
from burstzoom.plan.layers import FULL_TRUST, Layer, Stack
from burstzoom.plan.moire import Moire, fit_moire, left_by_chance
from burstzoom.plan.motion.aligner import Motion
from burstzoom.plan.motion.local import BREAK_CELLS
from burstzoom.plan.motion.lucas_kanade import BLOCK
from burstzoom.runtime.workers import in_parallel

FEWEST_FRAMES = 8  # a wave fits fewer too easily
DOUBTED = 0.1  # the share of frames that a block must have lost to be looked at
ASTRAY_QUADS = 0.25  # a frame that local motion has moved this far is lost to a still pattern
MOST_LEFT = 0.25  # of the differences between frames, by moiré
LIKELY, SURE = 1e-3, 1e-6  # chances of a false find, at which trust is raised, and at which local motion is dropped
CHUNK = 2**16  # blocks times frames


def restore_patterns(stack: Stack, motions: list[Motion]) -> tuple[Stack, list[Motion]]:
    """Where moiré explains how the frames differ, they follow the global motion, and those that fit it are trusted."""
    layers, device = stack.layers, stack.layers[0].source.device
    mixed_planes = layers[0].source.frame.colours.shape[-1] > 1  # as on X-Trans
    if len(layers) < FEWEST_FRAMES or mixed_planes:
        return stack, motions
    lost = reduce(torch.add, map(_lost, layers, motions)) / len(layers)
    likely = min(MOST_LEFT, left_by_chance(LIKELY, len(layers)))

    def examine(places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        places = places[_fit(stack, motions, places, 2).left < likely]  # a quick look rules out most
        return places, *_fit(stack, motions, places, BLOCK + 2)  # with the rim into which trust is interpolated

    chunks = (lost > DOUBTED).nonzero().split(CHUNK // len(layers))
    places, left, misfit = map(torch.cat, zip(*in_parallel(examine, chunks, device)))
    fits = (2 - misfit).clamp(0, 1)
    found = (left < likely) & (fits[:, 0] > 0)
    if not found.any():
        return stack, motions

    def as_map(values: Tensor) -> Tensor:
        return values.new_zeros(lost.shape).index_put_(tuple(places[found].T), values[found])

    still = as_map(left < left_by_chance(SURE, len(layers)))
    restored = [
        _restore(stack, layer, motion, as_map(fit), still) for layer, motion, fit in zip(layers, motions, fits.T)
    ]
    return replace(stack, layers=[layer for layer, _ in restored]), [motion for _, motion in restored]


def _lost(layer: Layer, motion: Motion) -> Tensor:
    """How much of a frame each block would lack, if it were still."""
    lost = 1 - pool(torch.from_numpy(layer.trust).to(layer.source.device).float(), 2) / FULL_TRUST
    return lost if motion.local is None else lost.maximum(motion.local.abs().amax(0).div_(ASTRAY_QUADS).clamp_(max=1))


def _fit(stack: Stack, motions: Sequence[Motion], places: Tensor, side: int) -> Moire:
    """In squares of `side` quads around the middles of the blocks at `places`, which are (row, column)."""
    middles = (places.flip(1) + 0.5) * BLOCK + places.new_tensor(stack.area[:2])
    basis = motions[0].whole.basis(*middles.cpu().numpy().T)
    flows = middles.new_tensor(np.einsum("nk,kap->pna", [motion.whole.parameters for motion in motions], basis))
    squares = [
        layer.source.squares(middles + flow - side / 2, side, layer.gain)
        for layer, flow in zip(stack.layers, flows.unbind(1))
    ]
    return fit_moire(torch.stack(squares, 1).flatten(3), flows)


def _restore(stack: Stack, layer: Layer, motion: Motion, fit: Tensor, still: Tensor) -> tuple[Layer, Motion]:
    trust = torch.from_numpy(layer.trust).to(fit.device)
    size = trust.shape[0], trust.shape[1]
    if motion.local is not None:
        trust = trust * ~repeat(still & (motion.local.abs().amax(0) > ASTRAY_QUADS), 2, size)  # it was for that flow
        local = motion.local * ~still
        fit, motion = fit * (dilate(local.abs().amax(0)) < BREAK_CELLS), replace(motion, local=local)
        layer = replace(layer, flow=motion.flow(stack.blocks, fit.device).cpu().numpy())
    return replace(layer, trust=trust.maximum(repeat((fit * FULL_TRUST).byte(), 2, size)).cpu().numpy()), motion
