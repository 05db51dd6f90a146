"""Block matching, which finds the local motions that are too large for Lucas-Kanade steps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, differences, dilate, pad, pool, repeat
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.warp import lattice, nearest, sample
from burstzoom.plan.motion.global_motion import GlobalMotion, global_flows
from burstzoom.plan.motion.local import breaks, settle
from burstzoom.plan.motion.lucas_kanade import BLOCK, Level, compare
from burstzoom.runtime.device import upload

WIDE_REACH, PAN_REACH, REACH = 7, 3, 1  # cells searched on the coarsest level, around a pan, and otherwise
PREFERENCE = 0.35  # by this much of a block's cost, a local motion must beat the global one
FEWEST = 0.001  # a smaller share of blocks is not worth a search, and trust drops it
FAR_PAN = 0.2  # of half the frame's diagonal
UNEXPLAINED = 1.4  # the cost from which a block is taken to move on its own


def search(
    level: Level,
    frames: Tensor,
    motions: Sequence[GlobalMotion],
    coarser: Tensor | None,
    noise: Noise,
    depth: int,
    black_error: float,
    *,
    anew: bool,
) -> Tensor | None:
    """The local motion on the level `depth` below the coarsest, from that of the one above. None if nothing can move.

    A frame that had none there is searched only `anew`.
    """
    if not anew and (coarser is None or not coarser.any()):
        return None
    matcher = _Matcher(level, frames, motions, noise, black_error)
    panned = -global_flows(motions, level.blocks, frames.device)
    none, pan = torch.zeros_like(panned), panned.abs().amax((0, 2, 3), keepdim=True)[0]
    # After a far pan, a followed subject may be in view where its background is not.
    still = matcher.cost(matcher.warp(none)) * (matcher.in_view() | (pan >= FAR_PAN * motions[0].radius))
    moving = (_share(still > UNEXPLAINED) >= max(2.5 / still[0].numel(), FEWEST)) & anew
    if coarser is not None:
        moving |= _share(coarser.any(0)) > 0
    followed = moving & (pan > 2 * level.cells.side) & (depth < 3)
    any_moving, any_followed = torch.stack([moving, followed]).flatten(1).any(1).tolist()
    if not any_moving:
        return None
    start = none if coarser is None else propagate(level, frames, motions, coarser, noise)
    local = matcher.explore(start, REACH if depth else WIDE_REACH)
    if any_followed:  # a subject that the camera follows stays about where it was in the frame
        panned = matcher.explore(panned, PAN_REACH if depth else WIDE_REACH)
        fits = matcher.cost(matcher.warp(panned)) + PREFERENCE <= matcher.cost(matcher.warp(local))
        local = panned.where(fits & followed, local)
    local = settle(compare(level, frames, motions, local, noise).equations, local, level.cells.side, (1,))
    better = matcher.cost(matcher.warp(local)) + PREFERENCE < still
    better &= moving & (_share(better) > FEWEST / 4)
    return local * better


def _share(blocks: Tensor) -> Tensor:
    """Of each frame: (N, 1, 1)."""
    return blocks.mean((1, 2), keepdim=True, dtype=torch.float32)


def propagate(level: Level, frames: Tensor, motions: Sequence[GlobalMotion], coarser: Tensor, noise: Noise) -> Tensor:
    """Carry a local motion one level down. Blocks near a break in it take whichever flow from around fits them best."""
    height, width, side, device = level.blocks.height, level.blocks.width, level.cells.side, frames.device
    local = repeat(coarser, 2, (height, width)).clone()
    frame, row, column = repeat(breaks(coarser, side), 2, (height, width)).nonzero().T
    if not len(row):
        return local
    dy, dx = upload([(0, 0, 0, -2, 2, -2, -2, 2, 2), (0, -2, 2, 0, 0, -2, 2, -2, 2)], device, None)[..., None]
    options = local[:, frame, (row + dy).clamp(0, height - 1), (column + dx).clamp(0, width - 1)]
    options = torch.cat([torch.zeros_like(options[:, :1]), options], 1)  # (2, options, blocks)

    # Each block with a rim of one cell: (2, blocks, cells)
    cells = torch.stack([column, row])[..., None] * BLOCK + (lattice(BLOCK + 2, BLOCK + 2, device) - 1).view(2, 1, -1)
    whole = global_flows(motions, level.blocks, device)[:, frame, row, column]
    corner = upload(level.cells[:2], device)[:, None]
    at = cells[:, None] + ((options + (whole + corner)[:, None]) / side)[..., None]
    at[1].clamp_(0, frames.shape[1] - 1).add_(frame[:, None], alpha=frames.shape[1])  # the frames lie stacked
    theirs = sample(frames.flatten(0, 1)[None, None], at.flatten(1, 2)[None]).view_as(at[0])
    costs = theirs.sub_(sample(level.image[None, None], cells[None])[0]).square_().mean(2)
    costs[0] = 0.8 * costs[0] - 0.5 * level.variance(noise).expand_as(local[0])[frame, row, column]
    costs[1] *= 0.9
    local[:, frame, row, column] = options.gather(1, costs.T.argmin(1).expand(2, 1, -1))[:, 0]
    return local


class _Matcher:
    """Costs of the frames' blocks on one level. They are logarithmic, so that a neighbour cannot outvote a block."""

    def __init__(
        self, level: Level, frames: Tensor, motions: Sequence[GlobalMotion], noise: Noise, black_error: float
    ) -> None:
        self.level, self.frames = level, frames
        self.indices = level.indices(level.cells, global_flows(motions, level.cells, frames.device))
        gx, gy = differences(pad(level.image, 1, 1, 1, 1))
        slope = blur(pool(gx.square_().addcmul_(gy, gy), BLOCK))
        self.tolerance = level.variance(noise) + 0.003 * slope + (0.005 * level.brightness).square()
        self.tolerance += black_error**2 * noise.variance(0 * slope)

    def in_view(self) -> Tensor:
        """The blocks that the global motion keeps inside the frame, with their neighbours."""
        outside = 1 - nearest(self.indices, *self.frames.shape[1:])[2][:, 0]
        return dilate(pool(outside, BLOCK)) == 0

    def warp(self, local: Tensor) -> Tensor:
        size = self.level.cells.height, self.level.cells.width
        at = torch.add(self.indices, repeat(local, BLOCK, size).movedim(0, 1), alpha=1 / self.level.cells.side)
        return sample(self.frames[:, None], at)[:, 0]

    def cost(self, warped: Tensor) -> Tensor:
        own = pool((warped - self.level.image).square_(), BLOCK).div_(self.tolerance).add_(1).log_()
        return own.lerp_(blur(own), 0.7)

    def explore(self, local: Tensor, reach: int) -> Tensor:
        """Try every whole shift within `reach` cells."""
        height, width = self.level.image.shape
        padded, span = pad(self.warp(local), reach, reach, reach, reach), 2 * reach + 1
        rows = (padded[:, top : top + height].unfold(2, width, 1).movedim(2, 0) for top in range(span))
        offsets = torch.arange(-reach, reach + 1, device=local.device, dtype=local.dtype)
        shifts = torch.cartesian_prod(offsets, offsets).flip(1)
        costs = torch.cat([self.cost(each) for each in rows]) + 0.15 * shifts.norm(dim=1).sqrt().view(-1, 1, 1, 1)
        return local + self.level.cells.side * shifts[costs.min(0).indices].movedim(-1, 0)
