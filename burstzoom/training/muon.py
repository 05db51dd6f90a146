"""Muon (Jordan et al., 2024), with the steps and the state of torch's.

That one takes each matrix alone and in bfloat16, which costs a GPU a thousand launches a step, and half of a step's
time on a CPU that emulates the type. This one takes all matrices of a shape at once, in float32.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Muon):
    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), by_shape = self.param_groups, defaultdict(list)
        for each in group["params"]:
            if each.grad is not None:
                by_shape[each.shape].append(each)
                if not self.state[each]:
                    self.state[each]["momentum_buffer"] = torch.zeros_like(each)
        for (rows, columns), kernels in by_shape.items():
            gradients = [each.grad for each in kernels]
            momenta = [self.state[each]["momentum_buffer"] for each in kernels]
            torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
            steps = _orthogonal(torch.stack(gradients).lerp_(torch.stack(momenta), group["momentum"]), group)
            torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(kernels, steps.unbind(), alpha=-group["lr"] * max(1, rows / columns) ** 0.5)


def _orthogonal(matrices: Tensor, group: dict[str, Any]) -> Tensor:
    """Newton-Schulz steps, which bring every singular value near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT, group).mT.contiguous()
    a, b, c = group["ns_coefficients"]
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
