"""Muon (Jordan et al. 2024): momentum whose update of each weight matrix is orthogonalised.

torch has one too, but it takes one matrix at a time and works in bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
UPDATE_SIZE = 0.2  # the root mean square of AdamW's, so that both take the same learning rate


def orthogonalised(matrices: Tensor) -> Tensor:
    """Brings the singular values of each of (count, rows, columns) close to one."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _matrices(weights: Tensor) -> Tensor:
    """A fused pair's two halves are a matrix each, and a convolution's taps are one together."""
    is_pair = weights.dim() == 4 and weights.shape[1] == 2
    return weights.flatten(0, 1) if is_pair else weights.flatten(2)


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Sequence[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,), by_shape = self.param_groups, defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
            gradients = [weight.grad for weight in weights]
            momenta = [self.state[weight]["momentum"] for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            nesterov = torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM)
            updates = orthogonalised(_matrices(nesterov))
            rate = group["lr"] * UPDATE_SIZE * max(updates.shape[1:]) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, updates.reshape_as(nesterov).unbind(), alpha=-rate)
