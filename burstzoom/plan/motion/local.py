"""Local motion: what is left of each block's flow after the global motion, (2, ..., blocks down, across), in quads.

It is exactly zero wherever it does not explain the frame clearly better, so still scenes lose nothing by it.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from burstzoom.imaging.filters import dilate, pad
from burstzoom.plan.motion.lucas_kanade import significance, solve

AROUND = [([(-1, 0), (0, -1), (0, 1), (1, 0)], 0.5), ([(-1, -1), (-1, 1), (1, -1), (1, 1)], 0.25)]  # with their weights
BREAK_CELLS = 0.5
SAME_CHI2 = 25  # neighbours whose flows differ by less share their equations
REAL_CHI2 = 8  # a local flow starts to count here


def breaks(local: Tensor, side: int) -> Tensor:
    """The blocks that lie on the edge of something that moves, on a level whose cells are `side` quads."""
    return (dilate(local) + dilate(-local)).amax(0) > BREAK_CELLS * side


def bend(local: Tensor) -> Tensor:
    """The squared change from block to block. A clean break has none: on one side or the other, the flow goes on."""
    padded = pad(local, 1, 1, 1, 1)
    pairs = (padded[..., 1:-1, :-2], padded[..., 1:-1, 2:]), (padded[..., :-2, 1:-1], padded[..., 2:, 1:-1])
    along_x, along_y = (torch.minimum(*((side - local).square().sum(0) for side in pair)) for pair in pairs)
    return along_x + along_y


def settle(equations: Tensor, local: Tensor, side: int, steps: tuple[int, ...]) -> Tensor:
    """A Lucas-Kanade step in which each block's window grows, by `steps`, over the neighbours that move as it does."""
    height, width = local.shape[-2:]
    batches = [([each], share) for ring, share in AROUND for each in ring] if local.is_cpu else AROUND  # fewer launches
    for number, step in enumerate(steps):
        padded, total = F.pad(torch.cat([equations, local]), (step,) * 4), equations.clone()
        for offsets, share in batches:
            shifted = [padded[..., step + dy * step :, step + dx * step :][..., :height, :width] for dy, dx in offsets]
            others = torch.stack(shifted, 1) if len(shifted) > 1 else shifted[0][:, None]
            apart = others[5:] - local[:, None]
            distance = torch.addcmul(apart[0].square(), apart[1], apart[1])
            distance *= (1.5 if number == 0 else 0.7) ** -2 / side**2
            if number:
                distance.add_(significance(equations, apart), alpha=1 / SAME_CHI2)
            for other, likeness in zip(others[:5].unbind(1), distance.neg_().add_(1).relu_()):
                total.addcmul_(other, likeness, value=share)
        equations = total
        local = local + (solve(equations, local, 1 / side**2) - local).clamp_(-side, side)
    if len(steps) == 1:
        return local
    size = local.square().sum(0) / side**2
    return (
        local * (significance(equations, local) / REAL_CHI2 - 1 + size).clamp_(0, 1) * (size / 0.02**2 - 1).clamp_(0, 1)
    )
