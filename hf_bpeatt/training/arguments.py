"""`Seq2SeqTrainingArguments` with translation's defaults and a few more fields."""

from dataclasses import dataclass

import torch
from transformers import Seq2SeqTrainingArguments


@dataclass
class BpeattTrainingArguments(Seq2SeqTrainingArguments):
    # Pieces in a batch, on its longer side, over all devices together. It replaces the per-device batch sizes.
    batch_tokens: int = 4096
    # A budget for the training loop, validation included. Fractional `warmup_steps` and `eval_steps` refer to it.
    minutes: float | None = None
    # Stop after this many validations without a new best.
    patience: int | None = None
    # Average this many last checkpoints, and keep the average unless the best single one beats it.
    average_checkpoints: int = 1
    # Besides each validation, save a checkpoint this often.
    save_minutes: float = 10.0
    # Unless 0, Muon updates the layers' matrices at this multiple of the learning rate, and AdamW only the rest.
    muon_factor: float = 0.0
    # Unless 0, a step reads each pair twice, with two draws of the source, and this weighs how the predictions differ.
    consistency: float = 0.0
    # Unless 0, pieces share embeddings through their character n-grams, which weigh this against a piece's own vector.
    shared_spelling: float = 0.0
    # A model without phrases gets up to this many: pairs of source pieces with a vector of their own.
    phrases: int = 0
    # Epochs until `dropout` is at its full rate, and until every batch has drawn segmentations.
    dropout_warmup: float = 0.0
    draw_warmup: float = 0.0

    adam_beta2: float = 0.98
    label_smoothing_factor: float = 0.1
    metric_for_best_model: str = "bleu"
    generation_num_beams: int | None = 1
    save_strategy: str = "no"
    logging_steps: float = 50
    logging_nan_inf_filter: bool = False
    ddp_find_unused_parameters: bool | None = False
    ddp_timeout: int = 4 * 3600  # The other processes wait while the first learns the tokenizer.

    @property
    def n_gpu(self) -> int:
        """Several GPUs need a launcher, with a process for each: DataParallel cannot divide a packed batch well."""
        return min(super().n_gpu, 1)

    @property
    def device(self) -> torch.device:
        """A distributed CPU is called `cpu:0`, to which transformers 5.17 cannot restore an optimiser."""
        device = super().device
        return torch.device("cpu") if device.type == "cpu" else device

    def __post_init__(self) -> None:
        for name in ("batch_tokens", "minutes", "patience", "average_checkpoints", "num_train_epochs", "max_steps"):
            value = getattr(self, name)
            if value is not None and not value > 0 and (name, value) != ("max_steps", -1):
                raise ValueError(f"{name} must be above 0, not {value}")
        for name in ("consistency", "shared_spelling", "phrases", "dropout_warmup", "draw_warmup"):
            if getattr(self, name) < 0:
                raise ValueError(f"{name} cannot be negative, not {getattr(self, name)}")
        if self.minutes is not None and self.lr_scheduler_type not in ("linear", "inverse_sqrt", "cosine"):
            raise ValueError("with a time budget, lr_scheduler_type must be linear, cosine or inverse_sqrt")
        if self.metric_for_best_model not in ("bleu", "chrf", "loss"):
            raise ValueError(f"metric_for_best_model must be bleu, chrf or loss, not {self.metric_for_best_model}")
        # The trainer picks the final weights itself, and uploads only the finished model.
        self.load_best_model_at_end, self.hub_strategy = False, "end"
        super().__post_init__()
