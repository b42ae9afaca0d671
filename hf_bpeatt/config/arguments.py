"""`Seq2SeqTrainingArguments` with translation's defaults and a few more fields."""

import os
import sys
from dataclasses import dataclass, fields
from typing import Annotated

import torch
from transformers import Seq2SeqTrainingArguments

# The stock fields that our trainer has no use for, by the reason. Each is refused unless it is left at its default.
_UNUSED_BY_REASON = {
    "batches are sized by batch_tokens": "per_device_train_batch_size per_device_eval_batch_size auto_find_batch_size",
    "the trainer sorts and batches raw text itself": (
        "train_sampling_strategy length_column_name sortish_sampler group_by_length dataloader_drop_last "
        "dataloader_in_order remove_unused_columns label_names"
    ),
    "validation always translates and scores the whole set in full precision": (
        "predict_with_generate prediction_loss_only bf16_full_eval fp16_full_eval eval_do_concat_batches "
        "eval_use_gather_object eval_accumulation_steps include_for_metrics batch_eval_metrics"
    ),
    "the model does not support it": "neftune_noise_alpha use_liger_kernel liger_kernel_config use_cache",
    "a run always saves on a signal, and resumes exactly": "save_only_model ignore_data_skip enable_jit_checkpoint",
    "every process holds the whole model and takes a share of each batch": (
        "fsdp deepspeed parallelism_config average_tokens_across_devices save_on_each_node"
    ),
    "only a finished model is uploaded": "hub_strategy hub_always_push",
}
UNUSED = {name: reason for reason, names in _UNUSED_BY_REASON.items() for name in names.split()}
VARIATIONS = ("swap_words", "text_noise", "short_lines")


@dataclass
class BpeattTrainingArguments(Seq2SeqTrainingArguments):
    """The arguments of `BpeattTrainer`.

    Args:
        output_dir: Where the checkpoints go.
        **fields: Those of `Seq2SeqTrainingArguments`, and the ones that `bpeatt train --help` explains under
            "training". A stock field that could have no effect, such as a per-device batch size, is refused.

    Example:
        >>> BpeattTrainingArguments("out", minutes=30, batch_tokens=2000, use_cpu=True).metric_for_best_model
        'bleu'
    """

    minutes: Annotated[float | None, "the budget in time, validation included; the rate anneals to it"] = None
    batch_tokens: Annotated[int, "pieces in a batch, on its longer side, over all devices together"] = 4096
    patience: Annotated[int | None, "stop after this many validations without a new best"] = None
    average_checkpoints: Annotated[int, "average this many last checkpoints, unless the best one beats that"] = 1
    load_best_model_at_end: Annotated[bool, "end with the weights that validated best, instead of the last"] = True
    save_minutes: Annotated[float, "save a checkpoint this often, besides at each validation"] = 10.0
    muon_factor: Annotated[float, "unless 0, Muon updates the layers at this multiple of the learning rate"] = 0.0
    consistency: Annotated[float, "unless 0, read each pair twice, and weigh how the predictions differ"] = 0.0
    shared_spelling: Annotated[float, "the weight of a piece's character n-grams, against 1 for its own vector"] = 0.0
    phrases: Annotated[int, "the most pairs of source pieces that get a vector of their own"] = 0
    swap_words: Annotated[float, "how often a rare word on both sides of a pair gives way to a fresh one"] = 0.0
    text_noise: Annotated[float, "the share of pairs that get typing errors or odd case in an epoch"] = 0.0
    short_lines: Annotated[float, "the share of pairs from which a word or phrase is cut as a pair of its own"] = 0.0
    dropout_warmup: Annotated[float, "epochs until dropout is at its full rate"] = 0.0
    draw_warmup: Annotated[float, "epochs until every batch has freshly drawn segmentations"] = 0.0

    adam_beta2: float = 0.98
    label_smoothing_factor: float = 0.1
    metric_for_best_model: str = "bleu"
    predict_with_generate: bool = True
    generation_num_beams: int | None = 1
    remove_unused_columns: bool = False
    save_strategy: str = "no"
    hub_strategy: str = "end"
    disable_tqdm: bool = False
    logging_steps: float = 50
    logging_nan_inf_filter: bool = False
    # Python's default would import everything again in each worker, and rerun a script that has no main guard.
    dataloader_multiprocessing_context: str | None = "fork" if sys.platform == "linux" else None
    ddp_find_unused_parameters: bool | None = False
    ddp_timeout: int = 4 * 3600  # The other processes wait while the first learns the tokenizer.

    @property
    def watched_metric(self) -> str:
        """The name under which validation logs `metric_for_best_model`."""
        return f"eval_{self.metric_for_best_model.removeprefix('eval_')}"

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
        self._check()
        if self.use_cpu and int(os.environ.get("WORLD_SIZE", 1)) > 1 and not torch.distributed.is_initialized():
            # On a CPU transformers would join the processes without the timeout.
            torch.distributed.init_process_group(self.ddp_backend or "gloo", timeout=self.ddp_timeout_delta)
        # The stock check wants saving and validation on one schedule, but our trainer saves at every validation.
        keeps_best, self.load_best_model_at_end = self.load_best_model_at_end, False
        super().__post_init__()
        self.load_best_model_at_end = keeps_best

    def _check(self) -> None:
        defaults = {item.name: getattr(type(self), item.name, None) for item in fields(self)}
        for name in UNUSED.keys() & defaults.keys():
            value = getattr(self, name)
            if value != defaults[name] and (value or defaults[name]):
                raise ValueError(f"{name} would have no effect: {UNUSED[name]}")
        if self.fp16 and self.use_cpu:
            raise ValueError("fp16 would have no effect: it needs a GPU")
        if not 0 <= self.seed < 2**32:
            raise ValueError(f"seed must be from 0 to {2**32 - 1}, not {self.seed}")
        if self.muon_factor and self.optim != defaults["optim"]:
            raise ValueError("optim would have no effect: muon_factor chooses Muon with AdamW")
        if self.eval_strategy == "no" and (self.patience or self.average_checkpoints > 1):
            name = "patience" if self.patience else "average_checkpoints"
            raise ValueError(f"{name} would have no effect: eval_strategy is no, so nothing is validated")
        counts = ("batch_tokens", "patience", "average_checkpoints", "gradient_accumulation_steps")
        for name in (*counts, "minutes", "num_train_epochs", "max_steps"):
            value = getattr(self, name)
            if value is not None and not value > 0 and (name, value) != ("max_steps", -1):
                raise ValueError(f"{name} must be above 0, not {value}")
        for name in ("consistency", "shared_spelling", "phrases", "dropout_warmup", "draw_warmup", "muon_factor"):
            if getattr(self, name) < 0:
                raise ValueError(f"{name} cannot be negative, not {getattr(self, name)}")
        for name in (*VARIATIONS, "label_smoothing_factor"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} is a probability, so it cannot be {getattr(self, name)}")
        if self.minutes is not None and self.lr_scheduler_type not in ("linear", "inverse_sqrt", "cosine"):
            raise ValueError("with a time budget, lr_scheduler_type must be linear, cosine or inverse_sqrt")
