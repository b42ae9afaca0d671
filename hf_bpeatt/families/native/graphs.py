"""The layers' forward and backward pass, recorded as CUDA graphs.

A GPU runs a small model's thousand kernels several times faster than Python can launch them, and a graph launches
them all at once. It needs fixed shapes, so batches are padded to a few sizes, and each size is recorded when first
met. Embedding and fusion depend on the words, so they stay outside.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...config.arguments import BpeattTrainingArguments
from ...modeling.layers import set_dropout
from ...modeling.loss import IGNORED
from ...modeling.modeling_bpeatt import BpeattForConditionalGeneration
from ...modeling.packing import Packing

_SIZES_PER_DOUBLING = 4
_SHORTEST_STEP = 8  # Attention's kernels pad other lengths to a multiple of this.
# Tokens in a batch times the model's width. Above this the GPU is the bottleneck, and padding would only slow it.
_LARGEST_BATCH = 8192 * 512


def can_record(model: nn.Module, args: BpeattTrainingArguments) -> bool:
    """fp16 must scale the loss before the backward pass, and the other settings change how a step runs."""
    unusual = args.fp16 or args.consistency or args.torch_compile or args.gradient_checkpointing
    return (
        args.device.type == "cuda"
        and type(model) is BpeattForConditionalGeneration
        and not (unusual or model.is_gradient_checkpointing)
        and args.batch_tokens // args.world_size * model.config.d_model <= _LARGEST_BATCH
    )


def rounded_up(size: int, least_step: int = 1) -> int:
    """
    >>> [rounded_up(size) for size in (3, 9, 65, 128)]
    [3, 10, 80, 128]
    """
    step = max(least_step, (1 << (size - 1).bit_length()) // (2 * _SIZES_PER_DOUBLING))
    return size + -size % step


class PaddedBatch(NamedTuple):
    embedded: Tensor  # [sentences, length, width]; the others are [sentences, length].
    source_mask: Tensor
    decoder_input_ids: Tensor
    labels: Tensor

    def empty(self, sentences: int, length: int) -> "PaddedBatch":
        return PaddedBatch(*(part.new_empty(sentences, length, *part.shape[2:]) for part in self))

    def fill(self, smaller: "PaddedBatch") -> None:
        for whole, part, padding in zip(self, smaller, (0, False, 0, IGNORED), strict=True):
            whole.fill_(padding)[: part.shape[0], : part.shape[1]] = part
        self.source_mask[:, 0].fill_(True)  # Attention over no key at all is undefined.


class PaddedLoss(nn.Module):
    """The summed loss of a `PaddedBatch`, with no shape that depends on its contents."""

    def __init__(self, model: BpeattForConditionalGeneration, smoothing: float) -> None:
        super().__init__()
        self.model, self.smoothing = model, smoothing

    def forward(self, embedded: Tensor, source_mask: Tensor, decoder_input_ids: Tensor, labels: Tensor) -> Tensor:
        sources, targets = Packing(len(labels), labels.shape[1], source_mask), Packing(*labels.shape)
        rows = sources.to_rows(embedded)
        return self.model.loss_of_embedded(rows, sources, decoder_input_ids, labels, targets, self.smoothing)


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: PaddedBatch  # What the graph reads.
    loss: Tensor  # What it writes, with the gradient of `batch.embedded`.
    embedded_gradient: Tensor


class RecordedLoss:
    """Called like `PaddedLoss`, with a batch of any shape."""

    def __init__(self, model: BpeattForConditionalGeneration, smoothing: float) -> None:
        self.function = PaddedLoss(model, smoothing)
        self.weights = {name: weights for name, weights in self.function.named_parameters() if weights.requires_grad}
        self.sizes = [weights.numel() for weights in self.weights.values()]
        self.gradients = model.lm_head.weight.new_empty(sum(self.sizes))  # Every graph writes the weights' here.
        self.dropout_rate = torch.zeros((), device=model.device)  # It rises with the epochs, so it is an input too.
        self.stream, self.memory = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.recordings: dict[tuple[int, int], _Recording] = {}

    def __call__(self, embedded: Tensor, source_mask: Tensor, decoder_input_ids: Tensor, labels: Tensor) -> Tensor:
        batch = PaddedBatch(embedded.detach(), source_mask, decoder_input_ids, labels)
        shape = rounded_up(len(labels)), rounded_up(max(embedded.shape[1], labels.shape[1]), _SHORTEST_STEP)
        self.dropout_rate.fill_(self.function.model.model.encoder.dropout_rate)
        if shape not in self.recordings:
            padded = batch.empty(*shape)
            padded.fill(batch)
            self.recordings[shape] = self._record(padded)
        recording = self.recordings[shape]
        recording.batch.fill(batch)
        recording.graph.replay()
        embedded_gradient = recording.embedded_gradient[: embedded.shape[0], : embedded.shape[1]]
        return _KnownGradients.apply(
            recording.loss, embedded_gradient, self.gradients, self.sizes, embedded, *self.weights.values()
        )

    def _record(self, batch: PaddedBatch) -> _Recording:
        model, graph = self.function.model, torch.cuda.CUDAGraph()
        rate = model.model.encoder.dropout_rate
        set_dropout(model, self.dropout_rate)
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            # A rehearsal lets the libraries set themselves up. It must not use up the run's random numbers.
            with torch.random.fork_rng([model.device]):
                self._forward_and_backward(batch)
            # Other threads go on pinning batches meanwhile.
            graph.capture_begin(self.memory, capture_error_mode="thread_local")
            results = self._forward_and_backward(batch)
            graph.capture_end()
        torch.cuda.synchronize()
        set_dropout(model, rate)
        return _Recording(graph, batch, *results)

    def _forward_and_backward(self, batch: PaddedBatch) -> tuple[Tensor, Tensor]:
        # Autograd ties the real weights to the default stream, which a recording may not touch.
        aliases = {name: weights.detach().requires_grad_() for name, weights in self.weights.items()}
        embedded = batch.embedded.detach().requires_grad_()
        with torch.autocast("cuda", torch.bfloat16, torch.is_autocast_enabled("cuda"), cache_enabled=False):
            loss = torch.func.functional_call(self.function, aliases, (embedded, *batch[1:]))
        with torch.autocast("cuda", enabled=False):
            first, *others = torch.autograd.grad(loss, [embedded, *aliases.values()], materialize_grads=True)
            torch.cat([gradient.detach().flatten() for gradient in others], out=self.gradients)
        return loss.detach(), first


class _KnownGradients(torch.autograd.Function):
    """Hands autograd a loss whose gradients are already computed."""

    @staticmethod
    def forward(
        context: Any, loss: Tensor, embedded_gradient: Tensor, gradients: Tensor, sizes: Sequence[int], *inputs: Tensor
    ) -> Tensor:
        context.sizes, context.shapes = sizes, [weights.shape for weights in inputs[1:]]
        context.save_for_backward(embedded_gradient.clone(), gradients.clone())  # The next replay overwrites them.
        return loss.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        embedded_gradient, gradients = context.saved_tensors
        parts = map(Tensor.view, (gradients * scale).split(context.sizes), context.shapes)
        return None, None, None, None, embedded_gradient * scale, *parts
