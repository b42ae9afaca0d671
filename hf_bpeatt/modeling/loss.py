"""Label-smoothed cross-entropy that never holds the logits of a whole batch."""

from typing import Any

import torch
from torch import Tensor

IGNORED = -100
_CPU_ROWS_PER_CHUNK, _GPU_ROWS_PER_CHUNK = 512, 8192
_ALIGNMENT = 16  # A row of logits that is a multiple of this long is computed up to 1.6 times as fast.


def projected_cross_entropy(
    states: Tensor,
    weight: Tensor,
    labels: Tensor,
    smoothing: float,
    consistency: float = 0.0,
    bias: Tensor | None = None,
) -> Tensor:
    """`cross_entropy(states @ weight.T + bias, labels, label_smoothing=smoothing, reduction="sum")`; `bias` is fixed.

    With `consistency`, rows 2i and 2i + 1 are twins with one label, and each also learns what the other predicts:
    it adds `consistency * KL(twin's prediction, held fixed || own prediction)`.
    """
    device = states.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else states.dtype
    with torch.autocast(device, enabled=False):
        needs_gradients = torch.is_grad_enabled() or consistency > 0
        return _ProjectedCrossEntropy.apply(
            states, weight, bias, labels, smoothing, consistency, dtype, needs_gradients
        )


def _minus_twin(rows: Tensor) -> Tensor:
    return rows - rows.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)


class _ProjectedCrossEntropy(torch.autograd.Function):
    """Computes both gradients in the forward pass, while each chunk of logits is at hand."""

    @staticmethod
    def forward(
        context: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        smoothing: float,
        consistency: float,
        dtype: torch.dtype,
        train: bool,
    ) -> Tensor:
        exact = torch.promote_types(states.dtype, torch.float32)
        counted = (labels != IGNORED)[:, None]
        targets = labels.clamp(min=0)[:, None]
        # An ignored row becomes zero, so that it adds nothing to the weight's gradient.
        inputs = (states * counted).to(dtype)
        vocabulary = len(weight)
        projection = torch.nn.functional.pad(weight.to(dtype), (0, 0, 0, -vocabulary % _ALIGNMENT))
        # Consistency adds a multiple of (own - twin's) to the logits' gradient. Projecting is linear, so that
        # difference can be taken on the narrow side of each product, and costs no pass over the logits.
        factors = inputs + consistency * _minus_twin(inputs) if consistency else inputs
        trains_weight = train and context.needs_input_grad[1]
        state_gradient = torch.empty_like(states)
        weight_gradient = torch.zeros_like(projection[: None if trains_weight else 1])
        target_log_probability = states.new_empty(targets.shape, dtype=exact)

        step = _CPU_ROWS_PER_CHUNK if states.device.type == "cpu" else _GPU_ROWS_PER_CHUNK
        buffer = inputs.new_empty(min(step, len(inputs)), len(projection))
        lines = torch.arange(len(buffer), device=buffer.device)[:, None]
        for start in range(0, len(inputs), step):
            rows = slice(start, start + step)
            chunk = torch.mm(inputs[rows], projection.T, out=buffer[: len(inputs[rows])])
            chunk[:, vocabulary:] = -torch.inf
            if bias is not None:
                chunk[:, :vocabulary] += bias
            torch.log_softmax(chunk, 1, out=chunk)
            target_log_probability[rows] = chunk.gather(1, targets[rows])
            if train:
                # The logits' gradient is softmax - (1 - smoothing) * one_hot - smoothing / vocabulary.
                target_gradient = target_log_probability[rows].exp() - (1 - smoothing)
                # Not `scatter_`, which on a CPU takes a whole bf16 chunk to fp32 and back.
                chunk.exp_()[lines[: len(chunk)], targets[rows]] = target_gradient.to(dtype)
                state_gradient[rows] = chunk @ projection
            if trains_weight:
                weight_gradient.addmm_(chunk.T, factors[rows])

        # The uniform term needs no logits: their mean is the state times the mean weight.
        mean_weight = weight.mean(0, dtype=exact)
        margin = (states * (weight[targets[:, 0]] - mean_weight)).sum(1, keepdim=True)
        margin += 0 if bias is None else bias[targets] - bias.mean()
        losses = smoothing * margin - target_log_probability
        if consistency:
            # Two twins' divergences sum to (p - q) . (p's logits - q's logits).
            disagreement = consistency * _minus_twin(state_gradient)
            losses += (disagreement * states).sum(1, keepdim=True)
            state_gradient += disagreement
        if train:
            state_gradient.sub_(mean_weight, alpha=smoothing).mul_(counted)
            weight_gradient = weight_gradient[:vocabulary].to(exact)
            weight_gradient.sub_(inputs.sum(0, dtype=exact), alpha=smoothing / vocabulary)
            context.save_for_backward(state_gradient, weight_gradient)
        return (losses * counted).sum()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        state_gradient, weight_gradient = context.saved_tensors
        return state_gradient * scale, weight_gradient * scale if context.needs_input_grad[1] else None, *[None] * 6
