"""A second look at the places where motion bends: leaves in the wind, shimmering air, the rim of a subject.

Two aliased, noisy frames show their motion only in large windows. The merged image has neither fault, so here each
frame's raw samples are aligned to that, a few blocks at a time. Where the reference's samples then still differ from
it, the merge has lost something, such as a thin thing that moved, and the other frames give way.
"""

from dataclasses import replace
from functools import partial, reduce

import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.imaging.filters import blur, dilate, enlarge, pool
from burstzoom.imaging.formation import locate
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.patch import Patch
from burstzoom.plan.bracket import FADE_FROM
from burstzoom.plan.layers import FULL_TRUST, Layer, Stack
from burstzoom.plan.motion.aligner import Motion
from burstzoom.plan.motion.local import bend
from burstzoom.plan.motion.lucas_kanade import BLOCK, solve
from burstzoom.plan.refine import first_image, linearise, raw_equations
from burstzoom.runtime.workers import in_parallel

WINDOW_BLOCKS, MARGIN_BLOCKS = {"cpu": 32, "cuda": 256, "mps": 128}, 3
# The rest were set on training photographs that swayed by 0.15 to 1.2 pixels, and on still ones.
BEND_QUADS = 0.03  # from one block to the next
SWAYING = 0.3, 0.6  # the share of the frames that bend, from which steps are taken in part and in full
DOUBTED = 0.02  # the share of them whose trust is undecided, from which the reference is checked
ROUNDS, STEP_SIZE, LONGEST_STEP_QUADS = 3, 1.4, 0.4
SMOOTHING, DAMPING = 0.7, 4  # of a block's equations
PLAIN_CONTRAST = 3  # over the noise. Above it, aliasing may explain any misfit, and pairs of frames show a real one
FLOOR_LIFT = 3  # of the read noise's variance: cutting it off at black lifts the samples, and hides how large it is
SUSPICION = 2  # how much more a misfit counts where trust was undecided in every frame
FITS, MISFITS = 1.5, 2.5  # mean squared standard errors
COHERENT = 2  # how much more a difference counts that is alike over 3×3 samples of one colour


def follow_sway(stack: Stack) -> Stack:
    layers, blocks, device = stack.layers, stack.blocks, stack.layers[0].source.device
    if len(layers) < 2:
        return stack
    bent, doubted = blur(reduce(torch.add, map(_signs, layers[1:])) / (len(layers) - 1), 3)
    swaying = ((bent - SWAYING[0]) / (SWAYING[1] - SWAYING[0])).clamp_(0, 1)
    uneasy, side = dilate(dilate(doubted / DOUBTED - 1).clamp_(0, 1)).maximum(swaying), WINDOW_BLOCKS[device.type]
    windows = [Box(side * x, side * y, side, side) for y, x in pool(uneasy, side).nonzero().tolist()]
    if not windows:
        return stack
    changes, misfits = bent.new_zeros(len(layers), 2, *bent.shape), bent.new_zeros(layers[0].trust.shape)
    for box, (change, misfit) in zip(windows, in_parallel(partial(_examine, stack, swaying), windows, device)):
        changes[..., box.rows, box.columns] = change
        misfits[2 * box.y : 2 * box.rows.stop, 2 * box.x : 2 * box.columns.stop] = misfit
    uneasy, doubted = enlarge(torch.stack([uneasy, doubted]), 2, (len(misfits), misfits.shape[1]))
    fits = ((MISFITS - misfits * (1 + SUSPICION * doubted)) / (MISFITS - FITS)).clamp_(0, 1).square_()
    fits = fits.lerp_(torch.ones_like(fits), 1 - uneasy)

    def changed(layer: Layer, change: Tensor) -> Layer:
        local = change if layer.motion.local is None else change + layer.motion.local
        trust = (torch.from_numpy(layer.trust).to(device) * fits).round_().byte().cpu().numpy()
        return replace(layer.moved(Motion(layer.motion.whole, local), blocks), trust=trust)

    return replace(stack, layers=[layers[0], *map(changed, layers[1:], changes[1:])])


def _signs(layer: Layer) -> Tensor:
    """For each block, from 0 to 1: how far the flow bends, and how far trust is undecided."""
    trust, local = torch.from_numpy(layer.trust).to(layer.source.device) / FULL_TRUST, layer.motion.local
    doubt = pool(4 * trust * (1 - trust), 2)
    return torch.stack([0 * doubt if local is None else (bend(local).sqrt_() / BEND_QUADS).clamp_(max=1), doubt])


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
        flows = enlarge(change, BLOCK, patch.quads)[None].split([group.flow.shape[1] for group in groups], 1)
        patch = replace(patch, groups=[replace(group, flow=group.flow + flow) for group, flow in zip(groups, flows)])
    x, y = box.x - left, box.y - top
    misfit = _misfit(patch, stack.noise)[2 * y :, 2 * x :]
    return change[..., y : y + box.height, x : x + box.width], misfit[: 2 * box.height, : 2 * box.width]


def _misfit(patch: Patch, model: Noise) -> Tensor:
    """How the reference's samples differ from the merged image, over the variance of noise and aliasing."""
    reference = next(iter(patch.groups)).first
    samples = locate(reference, patch.clip)
    values, errors = samples.values[0, 0], linearise(first_image(patch)[0], samples)[0][0, 0]
    seen = values - errors
    noise, contrast = blur(model.variance(seen), 3), blur((seen - blur(seen)).square_(), 3)
    noise += FLOOR_LIFT * model.read * patch.floored[0]
    allowed = noise + contrast.square() / (contrast + PLAIN_CONTRAST * noise)
    detail, colour = blur(errors.square().mean(0), 3) / allowed.mean(0), blur(blur(errors).square_()) / allowed
    score = dilate(detail.maximum(COHERENT * colour.amax(0)))
    score *= blur((values.amax(0) > FADE_FROM * reference.ceiling[0, 0, 0]).float(), 5) == 0  # clipped, it has no say
    return pool(score, 2)
