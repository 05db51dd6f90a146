"""Block matching, which finds the local motions that are too large for Lucas-Kanade steps."""

import torch
from torch import Tensor

from burstzoom.imaging.filters import blur, differences, dilate, pad, pool, repeat
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.warp import lattice, nearest, sample
from burstzoom.plan.motion.global_motion import GlobalMotion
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
    frame: Tensor,
    motion: GlobalMotion,
    coarser: Tensor | None,
    noise: Noise,
    depth: int,
    black_error: float,
) -> Tensor | None:
    """The local motion on the level `depth` below the coarsest, from that of the one above. None if nothing moves."""
    matcher = _Matcher(level, frame, motion, noise, black_error)
    none = frame.new_zeros(2, level.blocks.height, level.blocks.width)
    still = matcher.cost(matcher.warp(none))
    panned = -motion.flow(level.blocks, frame.device)
    pan = float(panned.abs().max())
    if pan < FAR_PAN * motion.radius:  # or else a followed subject may be in view where its background is not
        still *= matcher.in_view()
    if coarser is None and (still > UNEXPLAINED).sum() < max(3, FEWEST * still.numel()):
        return None
    start = none if coarser is None else propagate(level, frame, motion, coarser, noise)
    local = matcher.explore(start, REACH if depth else WIDE_REACH)
    if depth < 3 and pan > 2 * level.cells.side:
        # A subject that the camera follows stays about where it was in the frame.
        panned = matcher.explore(panned, PAN_REACH if depth else WIDE_REACH)
        local = local.where(matcher.cost(matcher.warp(local)) < matcher.cost(matcher.warp(panned)) + PREFERENCE, panned)
    local = settle(compare(level, frame, motion, local, noise).equations, local, level.cells.side, (1,))
    better = matcher.cost(matcher.warp(local)) + PREFERENCE < still
    return local * better if better.sum() > FEWEST / 4 * better.numel() else None


def propagate(level: Level, frame: Tensor, motion: GlobalMotion, coarser: Tensor, noise: Noise) -> Tensor:
    """Carry a local motion one level down. Blocks near a break in it take whichever flow from around fits them best."""
    height, width, side = level.blocks.height, level.blocks.width, level.cells.side
    local = repeat(coarser, 2, (height, width)).clone()
    row, column = repeat(breaks(coarser, side), 2, (height, width)).nonzero().T
    if not len(row):
        return local
    dy, dx = upload([(0, 0, 0, -2, 2, -2, -2, 2, 2), (0, -2, 2, 0, 0, -2, 2, -2, 2)], row.device, None)[..., None]
    options = local[:, (row + dy).clamp(0, height - 1), (column + dx).clamp(0, width - 1)]
    options = torch.cat([torch.zeros_like(options[:, :1]), options], 1)  # (2, options, blocks)

    # Each block with a rim of one cell: (2, blocks, cells)
    cells = torch.stack([column, row])[..., None] * BLOCK + (lattice(BLOCK + 2, BLOCK + 2, row.device) - 1).view(
        2, 1, -1
    )
    whole = motion.flow(level.blocks, frame.device)[:, row, column]
    corner = upload(level.cells[:2], frame.device)[:, None]
    at = cells[:, None] + ((options + (whole + corner)[:, None]) / side)[..., None]
    theirs = sample(frame[None, None], at.flatten(1, 2)[None]).view_as(at[0])
    costs = theirs.sub_(sample(level.image[None, None], cells[None])[0]).square_().mean(2)
    costs[0] = 0.8 * costs[0] - 0.5 * level.variance(noise)[row, column]
    costs[1] *= 0.9
    local[:, row, column] = options.gather(1, costs.T.argmin(1).expand(2, 1, -1))[:, 0]
    return local


class _Matcher:
    """Costs of blocks of one frame on one level. They are logarithmic, so that a neighbour cannot outvote a block."""

    def __init__(self, level: Level, frame: Tensor, motion: GlobalMotion, noise: Noise, black_error: float) -> None:
        self.level, self.frame = level, frame
        self.indices = level.indices(level.cells, motion.flow(level.cells, frame.device))
        gx, gy = differences(pad(level.image, 1, 1, 1, 1))
        slope = blur(pool(gx.square_().addcmul_(gy, gy), BLOCK))
        self.tolerance = level.variance(noise) + 0.003 * slope + (0.005 * level.brightness).square()
        self.tolerance += black_error**2 * noise.variance(0 * slope)

    def in_view(self) -> Tensor:
        """The blocks that the global motion keeps inside the frame, with their neighbours."""
        outside = 1 - nearest(self.indices, *self.frame.shape)[2][0]
        return dilate(pool(outside, BLOCK)) == 0

    def warp(self, local: Tensor) -> Tensor:
        size = self.level.cells.height, self.level.cells.width
        at = torch.add(self.indices, repeat(local, BLOCK, size), alpha=1 / self.level.cells.side)
        return sample(self.frame[None, None], at[None])[0, 0]

    def cost(self, warped: Tensor) -> Tensor:
        own = pool((warped - self.level.image).square_(), BLOCK).div_(self.tolerance).add_(1).log_()
        return own.lerp_(blur(own), 0.7)

    def explore(self, local: Tensor, reach: int) -> Tensor:
        """Try every whole shift within `reach` cells."""
        height, width = self.level.image.shape
        padded, span = pad(self.warp(local), reach, reach, reach, reach), 2 * reach + 1
        rows = (padded[top : top + height].unfold(1, width, 1).transpose(0, 1) for top in range(span))
        offsets = torch.arange(-reach, reach + 1, device=local.device, dtype=local.dtype)
        shifts = torch.cartesian_prod(offsets, offsets).flip(1)
        costs = torch.cat([self.cost(each) for each in rows]) + 0.15 * shifts.norm(dim=1).sqrt()[:, None, None]
        return local + self.level.cells.side * shifts[costs.min(0).indices].permute(2, 0, 1)
