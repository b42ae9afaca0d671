"""The layers' forward and backward passes as CUDA graphs. A small model otherwise leaves a GPU waiting for Python.

A graph has fixed shapes, so batches are padded to a few. Fusion stays outside: its shapes depend on the words.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...modeling.layers import set_dropout
from ...modeling.loss import IGNORED
from ...modeling.modeling_bpeatt import BpeattForConditionalGeneration
from ...modeling.packing import Packing

_LEAST_SIZE = 8


class Grids(NamedTuple):
    """A batch as [sentences, length, ...]. With twins, each half has its own padding."""

    source: Tensor
    source_mask: Tensor
    decoder_input_ids: Tensor
    labels: Tensor

    @classmethod
    def of(cls, rows: Tensor, kept: Tensor, decoder_input_ids: Tensor, labels: Tensor, halves: int) -> "Grids":
        packing = Packing.of_lengths(kept.sum(1))
        assert packing.mask is not None
        sentences, length = rounded_up(len(labels) // halves), rounded_up(max(packing.length, labels.shape[1]))

        def padded(grid: Tensor, fill: int) -> Tensor:
            margins = [0, 0] * (grid.ndim - 2) + [0, length - grid.shape[1], 0, sentences - len(grid) // halves]
            return nn.functional.pad(grid.unflatten(0, (halves, -1)), margins, value=fill).flatten(0, 1)

        mask = padded(packing.mask, 0)
        mask[:, 0] = True  # An added sentence needs something to attend to.
        return cls(padded(packing.to_grid(rows), 0), mask, padded(decoder_input_ids, 0), padded(labels, IGNORED))


def rounded_up(size: int) -> int:
    """To a power of two, or halfway between two.

    >>> [rounded_up(size) for size in (1, 9, 16, 17, 25)]
    [8, 12, 16, 24, 32]
    """
    step = 1 << max(size, _LEAST_SIZE).bit_length() - 2
    return max(_LEAST_SIZE, size + -size % step)


class GridLoss(nn.Module):
    """The summed loss of `Grids`, with no step that waits for the device."""

    def __init__(self, model: BpeattForConditionalGeneration, smoothing: float, consistency: float) -> None:
        super().__init__()
        self.model, self.smoothing, self.consistency = model, smoothing, consistency

    def forward(self, source: Tensor, source_mask: Tensor, decoder_input_ids: Tensor, labels: Tensor) -> Tensor:
        packings = Packing(len(labels), labels.shape[1], source_mask), Packing(len(labels), labels.shape[1])
        return self.model.loss_of_embedded(
            source.flatten(0, 1), *packings, decoder_input_ids, labels, self.smoothing, self.consistency
        )


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Grids
    loss: Tensor
    source_gradient: Tensor


class GraphedLoss:
    """Takes the place of the model's layers and loss in training. It captures a graph for each shape that it meets."""

    def __init__(self, loss: GridLoss) -> None:
        self.loss, self.graphs = loss, dict[torch.Size, _Graph]()
        self.weights = {
            name: weights
            for name, weights in loss.named_parameters()
            if weights.requires_grad and not {"fusion", "phrases"} & set(name.split("."))
        }
        device = loss.model.device
        self.gradients = torch.empty(sum(map(Tensor.numel, self.weights.values())), device=device)
        self.dropout_rate = torch.zeros((), device=device)  # It changes with the epochs.
        self.stream, self.pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def __call__(self, rows: Tensor, kept: Tensor, decoder_input_ids: Tensor, labels: Tensor) -> Tensor:
        grids = Grids.of(rows, kept, decoder_input_ids, labels, 2 if self.loss.consistency else 1)
        rate = self.loss.model.model.decoder.dropout_rate
        self.dropout_rate.fill_(rate)
        if grids.labels.shape not in self.graphs:
            set_dropout(self.loss, self.dropout_rate)
            try:
                self.graphs[grids.labels.shape] = self._capture(Grids(*(grid.detach().clone() for grid in grids)))
            finally:
                set_dropout(self.loss, rate)
        graph, inputs, loss, source_gradient = self.graphs[grids.labels.shape]
        for fixed, grid in zip(inputs, grids, strict=True):
            fixed.copy_(grid.detach())
        graph.replay()
        gradients = torch.cat([self.gradients, source_gradient.flatten()])
        return _WithGradients.apply(loss, gradients, *self.weights.values(), grids.source)

    def _capture(self, inputs: Grids) -> _Graph:
        self.stream.wait_stream(torch.cuda.current_stream())
        # Libraries set themselves up in a first pass. It must use no random numbers, or a resumed run would differ.
        with torch.cuda.stream(self.stream), torch.random.fork_rng([self.stream.device]):
            self._both_passes(inputs)
        graph = torch.cuda.CUDAGraph()
        # The data loader's thread pins memory meanwhile.
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            return _Graph(graph, inputs, *self._both_passes(inputs))

    def _both_passes(self, inputs: Grids) -> tuple[Tensor, Tensor]:
        # Autograd ties the parameters themselves to the default stream, so it is given aliases.
        weights = {name: weights.detach().requires_grad_() for name, weights in self.weights.items()}
        source = inputs.source.detach().requires_grad_()
        with torch.autocast("cuda", enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False):
            loss = torch.func.functional_call(self.loss, weights, (source, *inputs[1:]))
        with torch.autocast("cuda", enabled=False):
            source_gradient, *gradients = torch.autograd.grad(loss, [source, *weights.values()])
        torch.cat([gradient.flatten() for gradient in gradients], out=self.gradients)
        return loss.detach(), source_gradient


class _WithGradients(torch.autograd.Function):
    """A loss whose gradients are already known, end to end in one tensor."""

    @staticmethod
    def forward(context: Any, loss: Tensor, gradients: Tensor, *inputs: Tensor) -> Tensor:
        context.save_for_backward(gradients)
        context.shapes = [each.shape for each in inputs]
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        parts = (context.saved_tensors[0] * scale).split([shape.numel() for shape in context.shapes])
        return None, None, *map(Tensor.view, parts, context.shapes)
