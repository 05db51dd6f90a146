"""A second motion for a whole part of the view, such as a sky that drifts over still land.

Local motion is found only where there is plain detail. If such places are scattered and move as one, then so does the
faint detail between them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.imaging.filters import blur, enlarge, pool
from burstzoom.imaging.noise import Noise
from burstzoom.plan.motion.global_motion import Cells, GlobalMotion, global_flows
from burstzoom.plan.motion.lucas_kanade import BLOCK, INDEPENDENT, Level, compare, fit_global, significance

PLAIN_CHI2 = 30  # a block's own motion is beyond doubt from here, and its vote counts no more
SAME_QUADS = 0.6
PATCH, FEWEST_PATCHES, MOST_FILLED = 8, 8, 0.3  # blocks a side; scattered places lie in so many, and fill so little
NOISE_CHI2 = 5  # the least mean vote that counts, over the side of the blocks that are pooled


def second_motions(
    equations: Tensor, blocks: Cells, wholes: Sequence[GlobalMotion], local: Tensor
) -> dict[int, GlobalMotion]:
    """By frame, that which most of the local motion follows, if it is scattered. `equations` are for what is left."""
    moved = (significance(equations, local) > PLAIN_CHI2) & (local.abs().amax(0) > SAME_QUADS / 2)
    scattered = _is_scattered(moved)
    if not scattered.any():
        return {}
    second = local.where(moved, torch.nan).flatten(2).nanmedian(2).values[..., None, None]
    for reach in (2, 2, 1):
        follows = moved & ((local - second).abs().amax(0) < reach * SAME_QUADS)
        fitted = fit_global(equations * follows, blocks, wholes, simplest=True)
        second = global_flows(fitted, blocks, local.device) - global_flows(wholes, blocks, local.device)
    follows &= second.abs().amax(0) > SAME_QUADS / 2  # or else it is the global motion, and they only sway about it
    found = scattered & (2 * follows.sum((1, 2)) > moved.sum((1, 2))) & _is_scattered(follows)
    return {frame: fitted[frame] for frame, is_found in enumerate(found.tolist()) if is_found}


def fill_in(
    level: Level,
    frames: Tensor,
    wholes: Sequence[GlobalMotion],
    local: Tensor,
    seconds: Sequence[GlobalMotion],
    noise: Noise,
) -> Tensor:
    """A new local motion, in which each block sides with the nearest ones that tell the two motions apart."""

    def misfit(local: Tensor | None) -> Tensor:
        found = compare(level, frames, wholes, local, noise)
        squares = pool(found.residual.square().where(found.inside > 0, torch.nan), BLOCK)
        return INDEPENDENT * squares / level.variance(noise)

    apart = global_flows(seconds, level.blocks, frames.device) - global_flows(wholes, level.blocks, frames.device)
    own, size = misfit(apart), (level.blocks.height, level.blocks.width)
    votes = (misfit(None) - own).nan_to_num_().clamp_(-PLAIN_CHI2, PLAIN_CHI2)
    verdict = F.softshrink(blur(votes), NOISE_CHI2)
    for side in (2, 4, 8, 16, 32):
        wider = enlarge(F.softshrink(blur(pool(votes, side)), NOISE_CHI2 / side), side, size)
        verdict = verdict.where(verdict != 0, wider)
    return apart.where((verdict > 0) & ~(own > misfit(local) + PLAIN_CHI2), local)


def _is_scattered(blocks: Tensor) -> Tensor:
    shares = pool(blocks.float(), PATCH)
    patches = shares.count_nonzero((1, 2))
    return (patches >= FEWEST_PATCHES) & (shares.sum((1, 2)) < MOST_FILLED * patches)
