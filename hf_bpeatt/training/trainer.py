"""A `Seq2SeqTrainer` that trains on raw sentence pairs."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from datasets import Dataset
from torch.utils.data import BatchSampler, DataLoader
from transformers import PrinterCallback, ProgressCallback, Seq2SeqTrainer, TrainerState
from transformers.trainer import TRAINING_ARGS_NAME
from transformers.trainer_utils import PredictionOutput

from ..evaluation.scores import Scorer
from ..progress import log, progress_bar
from ..translation.translator import Translator
from .arguments import BpeattTrainingArguments
from .batching import TokenBatches
from .budget import Budget, outlast_signals, validation_scores
from .checkpoints import SEAL, CheckpointKeeper, average_weights, final_steps, sealed_checkpoints
from .examples import Examples
from .graphs import RecordedLoss, can_record
from .muon import MuonAdamW
from .noise import EpochNoise
from .phrase_learning import learn_phrases
from .publishing import push_to_hub, write_model_card
from .reporting import TrainingReport
from .spelling import Spelling


class BpeattTrainer(Seq2SeqTrainer):
    """Its datasets have the columns `source` and `target`, and `processing_class` is the tokenizer.

    It batches by token count, segments afresh every epoch, validates with BLEU, and ends with the best or the
    averaged weights in the model.
    """

    args: BpeattTrainingArguments
    optimizer: Any
    lr_scheduler: Any
    control: Any

    def __init__(
        self, model: Any, args: BpeattTrainingArguments, *, bleu_tokenizer: str | None = None, **kwargs: Any
    ) -> None:
        # The stock rotation could delete the only sealed checkpoint, or one that is to be averaged.
        keep_last, args.save_total_limit = args.save_total_limit or 1, None
        super().__init__(model, args, **kwargs)
        if args.shared_spelling and self.optimizer is not None:
            raise ValueError("shared_spelling needs the trainer's own optimiser; pass optimizer_cls_and_kwargs instead")
        self.bleu_tokenizer = bleu_tokenizer
        self.label_smoother = None  # The model smooths, without building logits.
        self.budget = Budget(args)
        self._examples: dict[int, tuple[Dataset, Examples]] = {}
        self._noise = EpochNoise()
        self._recorded_loss: RecordedLoss | None = None
        for noisy in (PrinterCallback, ProgressCallback):
            self.remove_callback(noisy)
        for callback in (
            self._noise,
            self.budget,
            CheckpointKeeper(self.budget, keep_last),
            TrainingReport(self.budget),
        ):
            self.add_callback(callback)

    def examples(self, pairs: Dataset) -> Examples:
        if id(pairs) not in self._examples:
            with self.accelerator.local_main_process_first():
                seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
                examples = Examples(pairs, self.processing_class, seed, twins=self.args.consistency > 0)
                self._examples[id(pairs)] = pairs, examples
        return self._examples[id(pairs)][1]

    def _batches(self, examples: Examples) -> TokenBatches:
        shares = (self.args.process_index, self.args.world_size)
        return TokenBatches(
            examples.source_lengths, examples.target_lengths, self.args.batch_tokens, examples.seed, *shares
        )

    def get_train_dataloader(self) -> DataLoader:
        examples, workers = self.examples(self.train_dataset), self.args.dataloader_num_workers
        self._noise.batches = self._batches(examples)
        return DataLoader(
            examples,
            # Resuming needs a `batch_sampler`, so each batch travels as a list of one.
            batch_sampler=BatchSampler(self._noise.batches, 1, drop_last=False),
            collate_fn=itemgetter(0),
            num_workers=workers,
            worker_init_fn=outlast_signals,
            pin_memory=self.args.dataloader_pin_memory and self.args.device.type == "cuda",
            prefetch_factor=self.args.dataloader_prefetch_factor if workers else None,
            persistent_workers=self.args.dataloader_persistent_workers and workers > 0,
            multiprocessing_context=self.args.dataloader_multiprocessing_context if workers else None,
            generator=torch.Generator(),  # Or starting an epoch would take a number from dropout's generator.
        )

    def compute_loss(self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, **kwargs: Any) -> Any:
        options: dict[str, object] = {"loss_only": not return_outputs, "smoothing": self.args.label_smoothing_factor}
        options["consistency"] = self.args.consistency
        if self._recorded_loss is not None:
            options["padded_loss"] = self._recorded_loss
        return super().compute_loss(model, inputs | options, return_outputs, **kwargs)

    def floating_point_ops(self, inputs: dict[str, Any]) -> int:
        return 0  # The stock estimate counts the model's parameters at every step.

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        if self.optimizer is not None:
            return self.optimizer
        self.optimizer = MuonAdamW(self.model, self.args) if self.args.muon_factor else None
        super().create_optimizer(*args, **kwargs)
        if self.args.shared_spelling and (table := self.model.get_input_embeddings().weight).requires_grad:
            Spelling(self.processing_class.vocabulary.pieces, table, self.args.shared_spelling).join(self.optimizer)
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        if self.lr_scheduler is None and self.args.minutes is not None:
            self.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer or self.optimizer, self.budget.rate_factor)
        return super().create_scheduler(num_training_steps, optimizer)

    def train(self, resume_from_checkpoint: str | bool | None = None, **kwargs: Any) -> Any:
        """`resume_from_checkpoint=True` resumes from the last complete checkpoint, if there is one."""
        if resume_from_checkpoint is True:
            resume_from_checkpoint = next(map(str, reversed(sealed_checkpoints(self.args.output_dir).values())), None)
        if not resume_from_checkpoint and sealed_checkpoints(self.args.output_dir):
            raise ValueError(
                f"{self.args.output_dir} holds checkpoints; pass resume_from_checkpoint=True, or use another output_dir"
            )
        self.budget.start_from(
            json.loads(Path(resume_from_checkpoint, SEAL).read_text()) if resume_from_checkpoint else {}
        )
        if resume_from_checkpoint:
            log.info("Resuming from %s", resume_from_checkpoint)
        self._record_lengths()
        self._add_phrases()
        precision = "bf16" if self.args.bf16 else "fp16" if self.args.fp16 else "fp32"
        log.info(
            "Training %.1fM parameters on %s in %s", self.model.num_parameters() / 1e6, self.args.device, precision
        )
        output = None
        if resume_from_checkpoint and self.budget.finished:
            self._load_from_checkpoint(resume_from_checkpoint)
            self.state = TrainerState.load_from_json(str(Path(resume_from_checkpoint, "trainer_state.json")))
        else:
            if can_record(self.model, self.args):
                self._recorded_loss = RecordedLoss(self.model, self.args.label_smoothing_factor)
            with self.budget.catching_signals():
                output = super().train(resume_from_checkpoint, **kwargs)
            self._recorded_loss = None
        if self.budget.interrupted:
            raise KeyboardInterrupt(f"saved step {self.state.global_step}; the same command resumes from there")
        self._load_final_weights()
        return output

    def _record_lengths(self) -> None:
        """Translation uses these to split paragraphs and to stop a model that loops."""
        config, examples = self.model.config, self.examples(self.train_dataset)
        config.longest_source = max(config.longest_source, int(examples.source_lengths.max()))
        config.length_ratio = round(float(examples.target_lengths.sum() / examples.source_lengths.sum()), 2)

    def _add_phrases(self) -> None:
        if not self.args.phrases or self.model.config.num_phrases:
            return
        if hasattr(self.model, "peft_config"):
            raise ValueError("an adapter cannot save new phrases; leave the setting phrases at 0")
        if len(pairs := learn_phrases(self.examples(self.train_dataset), self.args.phrases)):
            log.info("Found %s phrases", f"{len(pairs):,}")
            self.model.get_encoder().add_phrases(torch.from_numpy(pairs))

    def _load_final_weights(self) -> None:
        self.accelerator.wait_for_everyone()
        checkpoints, scores = sealed_checkpoints(self.args.output_dir), validation_scores(self.state, self.args)
        best, averaged = (
            [step for step in steps if step in checkpoints] for steps in final_steps(self.state, self.args)
        )
        if best and len(averaged) > 1:
            self._load_weights([checkpoints[step] for step in averaged])
            score = self._measure(self.eval_dataset, self.args.generation_num_beams)[1][self.args.metric_for_best_model]
            if (score if self.args.greater_is_better else -score) >= scores[best[0]]:
                log.info("Keeping the average of the last %d checkpoints", len(averaged))
                return
        if best:
            self._load_weights([checkpoints[best[0]]])
            log.info("Keeping the weights of step %d", best[0])

    def _load_weights(self, checkpoints: Sequence[Path]) -> None:
        weights = average_weights(checkpoints)
        if hasattr(self.model, "peft_config"):
            from peft import set_peft_model_state_dict

            set_peft_model_state_dict(self.model, weights)
        else:
            self.model.load_state_dict(weights, strict=False)  # Tied weights are saved once.

    def evaluate(
        self,
        eval_dataset: Any = None,
        ignore_keys: Any = None,
        metric_key_prefix: str = "eval",
        num_beams: int | None = None,
    ) -> dict[str, float]:
        """BLEU and chrF against the raw references, and the unsmoothed loss."""
        started = time.monotonic()
        pairs = self.eval_dataset if eval_dataset is None else eval_dataset
        _, scores = self._measure(pairs, num_beams or self.args.generation_num_beams)
        scores |= {"runtime": time.monotonic() - started, "training_seconds": self.budget.seconds}
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in scores.items() if not isinstance(value, str)}
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def predict(
        self, test_dataset: Any, ignore_keys: Any = None, metric_key_prefix: str = "test", num_beams: int | None = None
    ) -> PredictionOutput:
        """The translations as text, by default with the model's own beam, and their scores with signatures."""
        translations, scores = self._measure(test_dataset, num_beams)
        return PredictionOutput(
            translations, None, {f"{metric_key_prefix}_{name}": value for name, value in scores.items()}
        )

    def translate(self, sources: Sequence[str], beam: int | None = None) -> list[str]:
        """Each process translates its share, and all get the whole."""
        rank, processes = self.args.process_index, self.args.world_size
        share = sources[rank::processes]
        with self._inference(), progress_bar("Translating", total=len(share), unit=" lines", disable=rank > 0) as bar:
            shares = gather_object([Translator(self.model, self.processing_class, beam).translate(share, bar.update)])
        return [shares[row % processes][row // processes] for row in range(len(sources))]

    def _measure(self, pairs: Dataset, beam: int | None) -> tuple[list[str], dict[str, Any]]:
        examples, summed_loss = self.examples(pairs), 0.0
        with self._inference():
            for batch in self._batches(examples):
                inputs = self._prepare_inputs(examples[batch])
                summed_loss += self.model(**inputs, loss_only=True, num_items_in_batch=1).loss.item()
        loss = sum(gather_object([summed_loss])) / int(examples.target_lengths.sum())
        translations = self.translate(list(pairs["source"]), beam)
        scorer = Scorer.for_model(
            [list(pairs["target"])],
            self.model.config.target_language,
            self.processing_class.scheme,
            self.bleu_tokenizer,
        )
        return translations, scorer(translations) | {"loss": loss}

    @contextmanager
    def _inference(self) -> Iterator[None]:
        """Run the model as its users will: without dropout, and without the autocast that Accelerate wraps it in."""
        wrapper = self.model.__dict__.pop("forward", None)
        was_training = self.model.training
        self.model.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self.model.train(was_training)
            if wrapper is not None:
                self.model.forward = wrapper

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        super().save_model(output_dir, _internal_call=True)
        if self.args.should_save:
            # A pickle that holds local paths, and that nothing reads back.
            Path(output_dir or self.args.output_dir, TRAINING_ARGS_NAME).unlink(missing_ok=True)

    def push_to_hub(self, commit_message: str | None = None, **kwargs: Any) -> str | None:
        """Upload the model, tokenizer, code and a model card to `args.hub_model_id`."""
        args, folder = self.args, Path(self.args.output_dir)
        self.save_model()
        if not args.should_save:
            return None
        write_model_card(folder, self.model.config, self.processing_class.scheme, {})
        return push_to_hub(folder, args.hub_model_id or folder.resolve().name, args.hub_private_repo, args.hub_token)
