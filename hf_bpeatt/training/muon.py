"""Muon (Jordan et al. 2024) for the layers' matrices, with AdamW for all other weights."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..config.arguments import BpeattTrainingArguments

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_MUON_GROUP = 2  # Not the first, whose rate the trainer reports.


class MuonAdamW(torch.optim.AdamW):
    """Matrices of one shape are orthogonalised together; `torch.optim.Muon` takes them one by one, and in bf16 only."""

    def __init__(self, model: nn.Module, args: BpeattTrainingArguments) -> None:
        trainable = {name: weights for name, weights in model.named_parameters() if weights.requires_grad}
        matrices = [weights for name, weights in trainable.items() if weights.ndim == 2 and ".layers." in name]
        others = [weights for weights in trainable.values() if not any(weights is matrix for matrix in matrices)]
        groups = [
            {"params": [weights for weights in others if weights.ndim > 1], "weight_decay": args.weight_decay},
            {"params": [weights for weights in others if weights.ndim == 1], "weight_decay": 0.0},
            {"params": matrices, "weight_decay": args.weight_decay, "lr": args.muon_factor * args.learning_rate},
        ]
        super().__init__(groups, args.learning_rate, (args.adam_beta1, args.adam_beta2), args.adam_epsilon, fused=True)
        self._step_supports_amp_scaling = False  # fp16's scaler must skip an overflowing step itself.
        self.dtype = torch.bfloat16 if args.bf16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        group = self.param_groups[_MUON_GROUP]
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                by_shape[matrix.shape].append(matrix)
        for (rows, columns), matrices in by_shape.items():
            gradients = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state.update(momentum=torch.zeros_like(gradients), step=torch.zeros(()))
            state["momentum"].lerp_(gradients, 1 - _MOMENTUM)
            updates = orthogonalize(gradients.lerp_(state["momentum"], _MOMENTUM).to(self.dtype)).to(gradients.dtype)
            if group["weight_decay"]:
                torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(matrices, updates.unbind(), alpha=-group["lr"] * max(1, rows / columns) ** 0.5)
            for matrix in matrices:
                matrix.grad = None  # AdamW passes over a weight without a gradient.
        return super().step(closure)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring the singular values of each of a batch of matrices close to 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x
