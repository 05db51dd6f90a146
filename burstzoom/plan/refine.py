"""Lucas-Kanade Reloaded's motion step: raw samples are aligned to the merged image, not to another aliased frame."""

from dataclasses import replace

import torch
from torch import Tensor

from burstzoom.core.geometry import Box
from burstzoom.imaging.filters import blur, differences, pad, pool
from burstzoom.imaging.formation import Samples, accumulate, linearise, locate
from burstzoom.imaging.least_squares import solve_linear
from burstzoom.imaging.noise import Noise
from burstzoom.imaging.patch import Patch
from burstzoom.plan.layers import Stack
from burstzoom.plan.motion.aligner import Motion, parts, step
from burstzoom.plan.motion.lucas_kanade import BLOCK, INDEPENDENT

REFINED_QUADS = 2**17  # a larger area has so many blocks that the first alignment leaves no error to speak of
NOISE_SLOPE = 0.1  # of a sample's variance: more than noise gives the squared differences of the local mean


def refine(stack: Stack, rounds: int = 2) -> Stack:
    """Gauss-Newton steps on every frame's motion against the least-squares image of them all."""
    area, blocks = stack.area, stack.blocks
    if area.height * area.width > REFINED_QUADS or len(stack.layers) < 3 or stack.is_wide_bracket:
        return stack
    for _ in range(rounds):
        equations = raw_equations(stack.cut(Box(0, 0, area.width, area.height), every_frame=True), stack.noise)
        motions = [layer.motion for layer in stack.layers]
        motions = step(_from_global(equations, parts(motions)[1]), blocks, motions)
        # The image is held by the reference, not the other way round: what moved that, moves all the others back.
        drift = motions[0].whole.parameters
        motions = [Motion(each.whole.plus(-drift), each.local if index else None) for index, each in enumerate(motions)]
        stack = replace(stack, layers=[replace(layer, motion=each) for layer, each in zip(stack.layers, motions)])
    return stack


def first_image(patch: Patch) -> tuple[Tensor, Tensor]:
    """The least-squares image in the samples' own units, and its local mean brightness."""
    solution = solve_linear(accumulate(patch))
    return solution.image / patch.balance, (solution.level / patch.balance).mean(1)


def raw_equations(patch: Patch, noise: Noise) -> Tensor:
    """The `motion_equations` of one burst's frames against the `first_image` of them all: (5, N, ...)."""
    image, level = first_image(patch)
    variance = noise.variance(pool(level, BLOCK))
    equations = [motion_equations(image, locate(group, patch.clip), variance)[:, 0] for group in patch.groups]
    # A frame fits its own noise best where it lies now, so blocks that hold nothing else would only hold it back.
    slope = torch.hypot(*differences(pad(level, 1, 1, 1, 1))).square_()
    return torch.cat(equations, 1) * (1 - NOISE_SLOPE * variance / (blur(pool(slope, BLOCK)) + 1e-14)).relu_().square_()


def motion_equations(image: Tensor, samples: Samples, variance: Tensor) -> Tensor:
    """The equations of `lucas_kanade` for a further flow: (5, B, N, h / BLOCK, w / BLOCK).

    No block is taken to fit better than `variance`, the noise.
    """
    e, gx, gy = linearise(image, samples)
    pairs = (gx, gx), (gx, gy), (gy, gy), (gx, e), (gy, e), (e, e)
    weights = samples.weights[:, :, 0]
    means = torch.stack([pool(_dot(first, second) * weights, BLOCK) for first, second in pairs])
    spread = blur(means[5]) / (blur(pool(weights * e.shape[2], BLOCK)) + 1e-6)
    return means[:5] * INDEPENDENT / spread.maximum(variance)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    """Over the planes."""
    total = first[:, :, 0] * second[:, :, 0]
    for plane in range(1, first.shape[2]):
        total.addcmul_(first[:, :, plane], second[:, :, plane])
    return total


def _from_global(equations: Tensor, local: Tensor | None) -> Tensor:
    """Equations for a further flow, as equations for all of the flow that the global motion leaves."""
    if local is None:
        return equations
    return torch.cat([equations[:3], equations[3:] + equations[:2] * local[0] + equations[1:3] * local[1]])
