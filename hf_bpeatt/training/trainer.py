"""A `Seq2SeqTrainer` that trains on raw sentence pairs."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler
from torch.utils.data import BatchSampler, DataLoader
from transformers import (
    EvalPrediction,
    PreTrainedModel,
    PrinterCallback,
    ProgressCallback,
    Seq2SeqTrainer,
    TrainerControl,
    TrainerState,
)
from transformers.trainer import TRAINING_ARGS_NAME
from transformers.trainer_utils import PredictionOutput, TrainOutput

from ..config.arguments import BpeattTrainingArguments
from ..families.registry import family_of
from ..feeding.batching import TokenBatches
from ..feeding.examples import Examples, collate
from ..feeding.tokenizer import frame_of
from ..files import writing
from ..learning.spelling import Spelling
from ..modeling.loss import IGNORED
from ..progress import log
from ..publishing.contents import ADAPTER, WEIGHTS
from ..publishing.hub import has_adapter, push_trained
from ..storage import locked, saving_tensors
from .budget import Budget, outlast_signals, validation_scores
from .checkpoints import CheckpointKeeper, complete_checkpoints, final_steps, load_average, saved_budget
from .muon import MuonAdamW
from .noise import EpochNoise
from .reporting import TrainingReport
from .validation import Validator, as_deployed


class BpeattTrainer(Seq2SeqTrainer):
    """Trains on raw text: it batches by token count, segments afresh every epoch, and validates with BLEU.

    Args:
        model: One of ours, a PEFT model around one, or a pretrained one. It ends with the best or the averaged weights.
        args: The settings.
        bleu_tokenizer: sacrebleu's; by default the one for the model's target language.
        **kwargs: `Seq2SeqTrainer`'s. `processing_class` is the tokenizer, and the datasets have the columns `source`
            and `target`. `compute_metrics` gets the ids of the translations, as with `predict_with_generate`.

    Example:
        ```python
        trainer = BpeattTrainer(
            model,
            BpeattTrainingArguments("out", minutes=30, learning_rate=5e-4, warmup_steps=0.1),
            train_dataset=corpus["train"],
            eval_dataset=corpus["validation"],
            processing_class=tokenizer,
        )
        trainer.train(resume_from_checkpoint=True)
        ```
    """

    args: BpeattTrainingArguments
    optimizer: Optimizer | None
    lr_scheduler: LRScheduler | None
    control: TrainerControl

    def __init__(
        self, model: PreTrainedModel, args: BpeattTrainingArguments, *, bleu_tokenizer: str | None = None, **kwargs: Any
    ) -> None:
        _refuse_what_has_no_effect(model, args, kwargs)
        family = family_of(model.config)
        tokenizer = family.paired(model.config, kwargs.get("processing_class"))
        super().__init__(model, args, **kwargs | {"processing_class": tokenizer})
        self.model_accepts_loss_kwargs = True  # A pretrained model's loss is ours too.
        self.label_smoother = None  # The model smooths, without building logits.
        self.budget, self.builder = Budget(args), family.builder()
        shares = (args.process_index, args.world_size)
        self.validator = Validator(self.model, self.processing_class, args.batch_tokens, bleu_tokenizer, *shares)
        self._users_collator = kwargs.get("data_collator")
        self._examples: dict[int, tuple[Dataset, Examples]] = {}
        self._noise = EpochNoise()
        for noisy in (PrinterCallback, ProgressCallback):
            self.remove_callback(noisy)
        report = TrainingReport(self.budget, args.disable_tqdm)
        for callback in (self._noise, self.budget, CheckpointKeeper(self.budget, args.save_total_limit or 1), report):
            self.add_callback(callback)

    # A step.

    def examples(self, pairs: Dataset) -> Examples:
        if id(pairs) not in self._examples:
            with self.accelerator.local_main_process_first():
                seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
                examples = self.builder.examples(pairs, self.processing_class, seed, twins=self.args.consistency > 0)
                self._examples[id(pairs)] = pairs, examples
        return self._examples[id(pairs)][1]

    def get_train_dataloader(self) -> DataLoader:
        args, examples, workers = self.args, self.examples(self.train_dataset), self.args.dataloader_num_workers
        self._noise.batches = TokenBatches.of(examples, args.batch_tokens, args.process_index, args.world_size)
        return DataLoader(
            examples,
            # Resuming needs a `batch_sampler`, so each batch travels as a list of one.
            batch_sampler=BatchSampler(self._noise.batches, 1, drop_last=False),  # type: ignore[arg-type]
            collate_fn=partial(collate, self._users_collator),
            num_workers=workers,
            worker_init_fn=outlast_signals,
            pin_memory=args.dataloader_pin_memory and args.device.type == "cuda",
            prefetch_factor=args.dataloader_prefetch_factor if workers else None,
            persistent_workers=args.dataloader_persistent_workers and workers > 0,
            multiprocessing_context=args.dataloader_multiprocessing_context if workers else None,
            generator=torch.Generator(),  # Or starting an epoch would take a number from dropout's generator.
        )

    def compute_loss(
        self, model: nn.Module, inputs: Mapping[str, Tensor], return_outputs: bool = False, **kwargs: object
    ) -> Tensor:
        if self.compute_loss_func is not None:  # It is given the logits, and the model no labels.
            shifted = self.model.prepare_decoder_input_ids_from_labels(inputs["labels"])
            return super().compute_loss(model, {"decoder_input_ids": shifted, **inputs}, return_outputs, **kwargs)
        options = self.builder.loss_options(self.args)
        options = {**options, "loss_only": False} if return_outputs else options
        with self.accelerator.autocast():
            forward = self.builder.with_loss(model, self.model)
            return super().compute_loss(forward, {**inputs, **options}, return_outputs, **kwargs)

    def floating_point_ops(self, inputs: Mapping[str, Tensor]) -> int:
        return 0  # The stock estimate counts the model's parameters at every step.

    def create_optimizer(self, *args: object, **kwargs: object) -> Optimizer:
        if self.optimizer is not None:
            return self.optimizer
        self.optimizer = MuonAdamW(self.model, self.args) if self.args.muon_factor else None
        optimizer = super().create_optimizer(*args, **kwargs)
        if weight := self.args.shared_spelling:
            table = self.model.get_input_embeddings().weight
            Spelling(self.processing_class.vocabulary.pieces, table, weight).join(optimizer)
        return optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Optimizer | None = None) -> LRScheduler:
        if self.lr_scheduler is None and self.args.minutes is not None:
            self.lr_scheduler = LambdaLR(optimizer or self.create_optimizer(), self.budget.rate_factor)
        return super().create_scheduler(num_training_steps, optimizer)

    # A whole run.

    def train(self, resume_from_checkpoint: str | bool | None = None, **kwargs: object) -> TrainOutput | None:
        """Train until the budget is spent.

        Args:
            resume_from_checkpoint: A checkpoint's folder, or True for the last complete one if there is any.

        Returns:
            The stock summary, or None if the checkpoint was already that of the last step.
        """
        with locked(self.args.output_dir) if self.args.should_save else nullcontext():
            checkpoints = list(complete_checkpoints(self.args.output_dir).values())
            if checkpoints and not resume_from_checkpoint:
                raise ValueError(
                    f"{self.args.output_dir} holds checkpoints; pass resume_from_checkpoint=True, or use another "
                    "output_dir"
                )
            if resume_from_checkpoint is True:
                resume_from_checkpoint = str(checkpoints[-1]) if checkpoints else None
            output = self._train_from(resume_from_checkpoint or None, **kwargs)
            self._load_final_weights()
        return output

    def _train_from(self, checkpoint: str | None, **kwargs: object) -> TrainOutput | None:
        self.budget.start_from(saved_budget(Path(checkpoint)) if checkpoint else {})
        if checkpoint:
            log.info("Resuming from %s", checkpoint)
        self.builder.prepare(self.model, self.examples(self.train_dataset), self.args)
        precision = "bf16" if self.args.bf16 else "fp16" if self.args.fp16 else "fp32"
        millions = self.model.num_parameters() / 1e6
        log.info("Training %.1fM parameters on %s in %s", millions, self.args.device, precision)
        if checkpoint and self.budget.finished:
            self._load_from_checkpoint(checkpoint)
            self.state = TrainerState.load_from_json(str(Path(checkpoint, "trainer_state.json")))
            return None
        # The stock rotation could delete the only complete checkpoint, or one that is to be averaged.
        limit, self.args.save_total_limit = self.args.save_total_limit, None
        try:
            with self.budget.catching_signals():
                output = super().train(checkpoint, **kwargs)
        finally:
            self.args.save_total_limit = limit
        if self.budget.interrupted:
            raise KeyboardInterrupt(f"saved step {self.state.global_step}; the same command resumes from there")
        return output

    def _load_best_model(self) -> None:
        """The stock choice knows nothing of averaging. `_load_final_weights` takes its place."""

    def _load_final_weights(self) -> None:
        self.accelerator.wait_for_everyone()
        checkpoints, scores = complete_checkpoints(self.args.output_dir), validation_scores(self.state, self.args)
        best, averaged = (
            [step for step in steps if step in checkpoints] for steps in final_steps(self.state, self.args)
        )
        if len(averaged) > 1:
            load_average(self.model, [checkpoints[step] for step in averaged])
            score = self._metrics(self.eval_dataset, "eval", {})[self.args.watched_metric] if best else 0
            if not best or (score if self.args.greater_is_better else -score) >= scores[best[0]]:
                log.info("Keeping the average of the last %d checkpoints", len(averaged))
                return
        if best:
            load_average(self.model, [checkpoints[best[0]]])
            log.info("Keeping the weights of step %d", best[0])

    # Validation.

    def evaluate(
        self,
        eval_dataset: Dataset | Mapping[str, Dataset] | str | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
        **gen_kwargs: object,
    ) -> dict[str, float]:
        """Translate held-out pairs, and score them against the raw references.

        Args:
            eval_dataset: The pairs, several sets by name, or the name of one of the trainer's; by default all those.
            metric_key_prefix: Begins each name in the result.
            **gen_kwargs: For `generate`. The beam is `generation_num_beams` unless you give `num_beams`.

        Returns:
            `eval_bleu`, `eval_chrf`, the unsmoothed `eval_loss`, and what `compute_metrics` adds. Of several sets these
            are the means, and `eval_NAME_bleu` and so on are each set's own.
        """
        started = time.monotonic()
        if eval_dataset is None or isinstance(eval_dataset, str):
            eval_dataset = self.eval_dataset if eval_dataset is None else self.eval_dataset[eval_dataset]
        if eval_dataset is None:
            raise ValueError("there is nothing to evaluate; pass eval_dataset")
        metrics = self._metrics(eval_dataset, metric_key_prefix, gen_kwargs)
        metrics[f"{metric_key_prefix}_runtime"] = time.monotonic() - started
        metrics[f"{metric_key_prefix}_training_seconds"] = self.budget.seconds
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def predict(
        self,
        test_dataset: Dataset,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "test",
        **gen_kwargs: object,
    ) -> PredictionOutput:
        """Translate and score a test set.

        Args:
            test_dataset: The pairs.
            metric_key_prefix: Begins the name of each score.
            **gen_kwargs: For `generate`. The beam is the model's own unless you give `num_beams`.

        Returns:
            The translations as text in `predictions`, and the scores with their signatures in `metrics`.
        """
        translations, scores = self._measure(test_dataset, gen_kwargs)
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in scores.items()}
        self.control = self.callback_handler.on_predict(self.args, self.state, self.control, metrics)
        return PredictionOutput(translations, None, metrics)

    def _metrics(
        self, sets: Dataset | Mapping[str, Dataset], prefix: str, search: Mapping[str, object]
    ) -> dict[str, float]:
        if not isinstance(sets, Mapping):
            _, scores = self._measure(sets, {"num_beams": self.args.generation_num_beams, **search})
            return {f"{prefix}_{name}": value for name, value in scores.items() if not isinstance(value, str)}
        by_set = {name: self._metrics(pairs, "", search) for name, pairs in sets.items()}
        means = {prefix + key: fmean(each[key] for each in by_set.values()) for key in next(iter(by_set.values()))}
        return means | {f"{prefix}_{name}{key}": value for name, each in by_set.items() for key, value in each.items()}

    def _measure(self, pairs: Dataset, search: Mapping[str, object]) -> tuple[list[str], dict]:
        search = {"max_length": self.args.generation_max_length, **search}
        translations, scores = self.validator.measure(self.examples(pairs), **search)
        if self.compute_metrics is None:
            return translations, dict(scores)
        sources, frame = list(pairs["source"]), frame_of(self.processing_class)

        def ids_of(texts: Sequence[str], fill: int) -> object:
            rows = self.processing_class.segment(texts, "target", None, sources).sentences
            return frame.labels(rows).padded(fill)

        outputs = EvalPrediction(ids_of(translations, frame.pad), ids_of(list(pairs["target"]), IGNORED))
        return translations, scores | {
            name.removeprefix("eval_"): value for name, value in self.compute_metrics(outputs).items()
        }

    # Saving and sharing.

    def _save_checkpoint(self, *args: object, **kwargs: object) -> None:
        folder = Path(self.args.output_dir, f"checkpoint-{self.state.global_step}")
        with writing(folder), saving_tensors(folder / "optimizer.pt"):
            super()._save_checkpoint(*args, **kwargs)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        folder = Path(output_dir or self.args.output_dir)
        with writing(folder), saving_tensors(folder / (ADAPTER if has_adapter(self.model) else WEIGHTS)):
            super().save_model(output_dir, _internal_call=True)
        if self.args.should_save:
            # A pickle that holds local paths, and that nothing reads back.
            (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub()

    def push_to_hub(
        self,
        commit_message: str | None = None,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
    ) -> str | None:
        """Save the model, and upload it with its tokenizer, code and card to `args.hub_model_id`.

        An adapter is uploaded as an adapter, with its base model if the repository has no weights yet.

        Args:
            commit_message: By default "Upload the model".
            token: By default `args.hub_token`, or that of `hf auth login`.
            revision: The branch; by default `args.hub_revision`, or main.
            private: Whether a new repository is private; by default `args.hub_private_repo`.

        Returns:
            The repository's full id, in the first process.
        """
        args = self.args
        self.save_model(_internal_call=True)
        if not args.should_save:
            return None
        with as_deployed(self.model):
            return push_trained(
                self.model,
                self.processing_class,
                args.hub_model_id or Path(args.output_dir).resolve().name,
                private=args.hub_private_repo if private is None else private,
                token=token or args.hub_token,
                revision=revision or args.hub_revision,
                commit_message=commit_message,
            )


def _refuse_what_has_no_effect(
    model: PreTrainedModel, args: BpeattTrainingArguments, keywords: Mapping[str, Callable | Sequence | None]
) -> None:
    if not isinstance(args, BpeattTrainingArguments):
        raise TypeError("BpeattTrainer needs BpeattTrainingArguments")
    if keywords.get("processing_class") is None:
        raise ValueError("BpeattTrainer needs the model's tokenizer as its processing_class")
    given = {name for name, value in keywords.items() if value is not None}
    if not any(keywords.get("optimizers") or ()):  # type: ignore[arg-type]
        given.discard("optimizers")
    clashes = {
        "model_init": "pass the model itself",
        "preprocess_logits_for_metrics": "validation translates, and keeps no logits",
        "compute_loss_func": (args.consistency and "consistency needs the model's own loss")
        or (not hasattr(model, "prepare_decoder_input_ids_from_labels") and "this model gives only its own loss"),
        "optimizer_cls_and_kwargs": args.muon_factor and "muon_factor chooses the optimiser",
        "optimizers": (args.muon_factor or args.shared_spelling)
        and "muon_factor and shared_spelling need the trainer's own optimiser",
    }
    for name in sorted(given & clashes.keys()):
        if clashes[name]:
            raise ValueError(f"BpeattTrainer cannot use {name}: {clashes[name]}")
    if args.shared_spelling and not model.get_input_embeddings().weight.requires_grad:
        raise ValueError("shared_spelling would have no effect: the embeddings are frozen")
