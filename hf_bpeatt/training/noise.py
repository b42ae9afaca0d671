"""Noise that follows the run. A model cannot overfit pairs that it has not yet seen, so there noise only slows it."""

from transformers import PreTrainedModel, TrainerCallback, TrainerControl, TrainerState

from ..config.arguments import BpeattTrainingArguments
from ..feeding.batching import TokenBatches


def strength(epoch: int, warmup_epochs: float) -> float:
    """The share of the full noise in an epoch, counted from 0.

    >>> strength(0, 2), strength(2, 2), strength(0, 0)
    (0.5, 1.0, 1.0)
    """
    return min(1.0, ((epoch + 0.5) / warmup_epochs) ** 0.5) if warmup_epochs else 1.0


class EpochNoise(TrainerCallback):
    """Sets each epoch's dropout and draws. It tells the sampler directly, since some wrappers drop `set_epoch`."""

    batches: TokenBatches

    def on_epoch_begin(
        self,
        args: BpeattTrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        model: PreTrainedModel,
        **_: object,
    ) -> None:
        updates_per_epoch = -(-len(self.batches) // args.gradient_accumulation_steps)
        epoch = state.global_step // updates_per_epoch
        self.batches.epoch, self.batches.drawn_share = epoch, strength(epoch, args.draw_warmup)
        if args.dropout_warmup:
            _set_dropout(model, model.config.dropout * strength(epoch, args.dropout_warmup))

    def on_train_end(
        self,
        args: BpeattTrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        model: PreTrainedModel,
        **_: object,
    ) -> None:
        if args.dropout_warmup:
            _set_dropout(model, model.config.dropout)


def _set_dropout(model: PreTrainedModel, rate: float) -> None:
    for module in model.modules():
        if hasattr(module, "dropout_rate"):
            setattr(module, "dropout_rate", rate)  # noqa: B010
