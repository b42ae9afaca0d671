"""Our loss and our dropout in a stock model. Its own build every logit in fp32, and draw a float for each element."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import Seq2SeqLMOutput

from ...modeling.layers import dropout
from ...modeling.loss import IGNORED, projected_cross_entropy
from ...modeling.packing import Packing


def forward_with_loss(
    wrapped: Callable[..., Seq2SeqLMOutput],
    model: PreTrainedModel,
    labels: Tensor,
    smoothing: float = 0.0,
    loss_only: bool = False,
    num_items_in_batch: Tensor | int | None = None,
    **inputs: Tensor,
) -> Seq2SeqLMOutput:
    """As `BpeattForConditionalGeneration.forward`. `wrapped` is `model`, or what distributes it."""
    config, states = model.config, []

    def take_states(layer: nn.Module, args: tuple[Tensor]) -> tuple[Tensor]:
        states.append(args[0])
        return (args[0][:, :0],) if loss_only else args

    shifted = nn.functional.pad(labels[:, :-1], (1, 0), value=config.decoder_start_token_id)
    inputs = {"decoder_input_ids": shifted.masked_fill(shifted == IGNORED, config.pad_token_id), **inputs}
    with model.lm_head.register_forward_pre_hook(take_states):
        outputs = wrapped(**inputs, use_cache=False)
    packing, bias = Packing.of(labels != IGNORED), getattr(model, "final_logits_bias", None)
    targets = nn.functional.pad(packing.real(packing.to_rows(labels)), (0, packing.filler), value=IGNORED)
    rows = packing.to_rows(states[0]).float()
    total = projected_cross_entropy(
        rows, model.lm_head.weight, targets, smoothing, bias=None if bias is None else bias[0]
    )
    loss = total / ((labels != IGNORED).sum() if num_items_in_batch is None else num_items_in_batch)
    return Seq2SeqLMOutput(loss=loss, logits=outputs.logits)


def use_quick_dropout(model: PreTrainedModel) -> None:
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.forward = partial(_dropout, module)  # type: ignore[method-assign]


def _dropout(module: nn.Dropout, rows: Tensor) -> Tensor:
    return dropout(rows, module.p, module.training)
