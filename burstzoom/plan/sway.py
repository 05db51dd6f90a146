"""A second look at the places where motion bends or something moved: leaves in the wind, shimmering air, a subject.

Two aliased, noisy frames show their motion only in large windows. The merged image has neither fault, so here each
frame's raw samples are aligned to that, a few blocks at a time. Where the reference's samples then still differ from
it, the merge has lost something, such as a thin thing that moved in dim light, and the other frames give way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product

import numpy as np
import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.imaging.filters import blur, dilate, enlarge, pool
from burstzoom.imaging.formation import linearise, locate
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.patch import Patch
from burstzoom.imaging.warp import lattice, sample
from burstzoom.plan.bracket import FADE_FROM
from burstzoom.plan.layers import FULL_TRUST, Layer, Stack
from burstzoom.plan.motion.aligner import Motion, flows, parts
from burstzoom.plan.motion.coarse import DETAIL_BLOCK
from burstzoom.plan.motion.local import bend
from burstzoom.plan.motion.lucas_kanade import BLOCK, solve
from burstzoom.plan.refine import first_image, raw_equations
from burstzoom.plan.selection import make_thumbnail
from burstzoom.runtime.bands import in_batches
from burstzoom.runtime.device import upload
from burstzoom.runtime.workers import in_parallel

CPU_WINDOW_BLOCKS, GPU_WINDOW_BLOCKS, MARGIN_BLOCKS = 32, 256, 3
# These were set on training photographs that swayed by 0.15 to 1.2 pixels, and on still ones.
BEND_QUADS = 0.03  # from one block to the next
SWAYING = 0.3, 0.6  # the share of the frames that bend, from which steps are taken in part and in full
ROUNDS, STEP_SIZE, LONGEST_STEP_QUADS = 3, 1.4, 0.4
SMOOTHING, DAMPING = 0.7, 4  # of a block's equations
# These were set on the simulated scenes that docs/benchmarks.md scores.
DROPPED = 0.06  # the share of the frames that lost their trust, near which the reference is checked
LONE_DETAIL = 3  # over the noise. It is also checked where it has so much more detail than another frame
CLEAR_DETAIL = 100  # over the noise. Where the reference has more, pairs of frames show all that matters
PLAIN_CONTRAST = 3  # over the noise. Where the merge has more, aliasing may explain a misfit as large
COHERENT = 2  # how much more a misfit counts that is alike over 3×3 samples of one colour
SUSPICION = 1  # how much more it counts where all frames lost their trust
FLOOR_LIFT = 3  # of the read noise's variance: cutting it off at black lifts the samples, and hides how large it is
FITS, MISFITS = 1.5, 2.5  # mean squared standard errors


def follow_sway(stack: Stack) -> Stack:
    layers, device = stack.layers, stack.device
    if len(layers) < 2:
        return stack
    batches = in_batches(range(1, len(layers)), layers[0].trust.numel(), device)
    signs = in_parallel(lambda batch: _signs(stack, [layers[index] for index in batch]), batches, device)
    bent, dropped = blur(reduce(torch.add, signs) / (len(layers) - 1), 3)
    swaying = ((bent - SWAYING[0]) / (SWAYING[1] - SWAYING[0])).clamp_(0, 1)
    own, other = _details(stack)
    moved = (dropped / DROPPED).maximum(own / (LONE_DETAIL + 6 * other.relu())).sub_(1).clamp_(0, 1)
    uneasy = swaying.maximum(dilate(dilate(moved * (dilate(own) < CLEAR_DETAIL))))
    windows = list(_covering(uneasy.cpu().numpy(), CPU_WINDOW_BLOCKS if device.type == "cpu" else GPU_WINDOW_BLOCKS))
    if not windows:
        return stack
    height, width = layers[0].trust.shape
    changes, misfits = bent.new_zeros(len(layers), 2, *bent.shape), bent.new_zeros(height, width)
    for box, (change, misfit) in zip(windows, in_parallel(partial(_examine, stack, swaying), windows, device)):
        changes[..., box.rows, box.columns] = change
        misfits[2 * box.y : 2 * box.rows.stop, 2 * box.x : 2 * box.columns.stop] = misfit
    uneasy, dropped = enlarge(torch.stack([uneasy, dropped]), 2, (height, width))
    fits = ((MISFITS - misfits * (1 + SUSPICION * dropped)) / (MISFITS - FITS)).clamp_(0, 1).square_()
    fits = fits.lerp_(torch.ones_like(fits), 1 - uneasy)

    def changed(index: int) -> Layer:
        layer, local = layers[index], layers[index].motion.local
        motion = Motion(layer.motion.whole, changes[index] + (0 if local is None else local))
        return replace(layer, motion=motion, trust=(layer.trust * fits).round_().byte())

    return replace(stack, layers=[layers[0], *in_parallel(changed, range(1, len(layers)), device)])


def _covering(blocks: np.ndarray, side: int) -> Iterator[Box]:
    """In each square of a grid, the least box that holds all the blocks that are not 0."""
    for top, left in product(*(range(0, length, side) for length in blocks.shape)):
        y, x = blocks[top : top + side, left : left + side].nonzero()
        if len(y):
            yield Box(*map(int, (left + x.min(), top + y.min(), np.ptp(x) + 1, np.ptp(y) + 1)))


def _signs(stack: Stack, layers: Sequence[Layer]) -> Tensor:
    """For each block, summed over layers from 0 to 1: how far the flow bends, and trust drops below that around it."""
    (width, height), local = layers[0].source.area[2:], parts([layer.motion for layer in layers])[1]
    trust = pool(torch.stack([layer.trust for layer in layers]) / FULL_TRUST, 2)
    x, y = _places(stack, layers)
    room = x.minimum(y).minimum(width - x).minimum(height - y)
    drop = (0.9 - trust / (dilate(dilate(trust)) + 0.02)).relu_() * (room > 2 * BLOCK)
    return torch.stack([0 * drop if local is None else (bend(local).sqrt_() / BEND_QUADS).clamp_(max=1), drop]).sum(1)


def _details(stack: Stack) -> tuple[Tensor, Tensor]:
    """Each block's fine contrast over the noise: in the reference, and the most nearby in the cleanest other frame."""

    def detail(layer: Layer) -> Tensor:
        thumbnail = make_thumbnail(layer.source, layer.noise.times(layer.gain))
        variance = stack.noise.variance(thumbnail.brightness / layer.gain) * layer.gain**2
        at = (_places(stack, [layer])[:, 0] + BLOCK / 2) / DETAIL_BLOCK - 0.5
        return sample((thumbnail.detail.sum(0) / variance)[None, None], at[None])[0, 0]

    own, other = map(detail, (stack.layers[0], max(reversed(stack.layers[1:]), key=lambda each: round(each.weight))))
    return own, dilate(other)


def _places(stack: Stack, layers: Sequence[Layer]) -> Tensor:
    """Where the frames show the corner of each block, in quads: (2, N, h, w)."""
    flow = flows([layer.motion for layer in layers], stack.blocks, stack.device)[..., 1:-1, 1:-1]
    corner = upload(stack.area[:2], flow.device)[:, None, None]
    return flow + (BLOCK * lattice(flow.shape[2], flow.shape[3], flow.device) + corner)[:, None]


def _examine(stack: Stack, swaying: Tensor, box: Box) -> tuple[Tensor, Tensor]:
    """For a box of blocks: each frame's further flow, and the `_misfit` that is then left in each 2×2 quads."""
    left, top = (max(0, start - MARGIN_BLOCKS) for start in box[:2])
    right, bottom = (span.stop + MARGIN_BLOCKS for span in (box.columns, box.rows))
    size = min(stack.area.width, BLOCK * right) - BLOCK * left, min(stack.area.height, BLOCK * bottom) - BLOCK * top
    patch, swaying = stack.cut(Box(BLOCK * left, BLOCK * top, *size), every_frame=True), swaying[top:bottom, left:right]
    groups, change = list(patch.groups), swaying.new_zeros(len(stack.layers), 2, *swaying.shape)
    patch = replace(patch, groups=groups)
    for _ in range(ROUNDS * bool(swaying.any())):
        equations = raw_equations(patch, stack.noise)
        equations = equations.lerp(blur(equations), SMOOTHING)
        step = solve(equations, 0 * swaying, DAMPING).clamp_(-LONGEST_STEP_QUADS, LONGEST_STEP_QUADS).transpose(0, 1)
        change += (step - step[0]) * (STEP_SIZE * swaying)  # the image is held by the reference
        further = enlarge(change, BLOCK, patch.quads)[None].split([group.flow.shape[1] for group in groups], 1)
        patch = replace(patch, groups=[replace(group, flow=group.flow + flow) for group, flow in zip(groups, further)])
    x, y = box.x - left, box.y - top
    misfit = _misfit(patch, stack.noise)[2 * y :, 2 * x :]
    return change[..., y : y + box.height, x : x + box.width], misfit[: 2 * box.height, : 2 * box.width]


def _misfit(patch: Patch, noise: Noise) -> Tensor:
    """How the reference's samples differ from the merged image, over the variance of noise and aliasing."""
    reference = next(iter(patch.groups)).first
    samples = locate(reference, patch.clip)
    values, errors = samples.values[0, 0], linearise(first_image(patch)[0], samples)[0][0, 0]
    seen = values - errors
    variance = blur(noise.variance(seen), 3) + FLOOR_LIFT * noise.read * patch.floored[0]
    contrast = blur((seen - blur(seen)).square_(), 3)
    allowed = variance + contrast.square() / (contrast + PLAIN_CONTRAST * variance)
    detail, colour = blur(errors.square().mean(0), 3) / allowed.mean(0), blur(blur(errors).square_()) / allowed
    score = dilate(detail.maximum(COHERENT * colour.amax(0)))
    score *= blur((values.amax(0) > FADE_FROM * reference.ceiling[0, 0, 0]).float(), 5) == 0  # clipped, it has no say
    return pool(score, 2)
