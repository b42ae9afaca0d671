"""A whole run: raw text in, a scored model folder out."""

import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, DatasetDict
from safetensors.numpy import save_file
from transformers import set_seed
from transformers.integrations import get_reporting_integration_callbacks

from ..data.cleaning import Cleaning, clean
from ..data.corpus import held_out_tests, public_name, text_bytes, with_validation
from ..data.splits import TRAIN, VALIDATION
from ..evaluation.scores import Scorer
from ..progress import log
from ..segmentation.scheme import Scheme
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..translation.loading import SHORTLIST_FILE, load_tokenizer
from ..translation.translator import check_line_lengths
from .arguments import BpeattTrainingArguments
from .given_segmentation import with_given_labels
from .hardware import device_defaults
from .inputs import Inputs
from .models import initial_model, model_shape
from .output_folder import OutputFolder
from .processes import alone, is_main_process
from .publishing import create_repository, push_to_hub, write_model_card
from .record import digests_of_tests, identity_of, progress_of, recorded_settings, score_new_tests
from .settings import Recipe, Settings
from .shortlist import learn_shortlist
from .tokenizer_learning import Material, build_tokenizer
from .trainer import BpeattTrainer

_FINE_TUNING_RATE = 0.2  # of the preset's


class Run:
    def __init__(self, inputs: Inputs, settings: Settings, output_dir: str | Path, overwrite: bool = False) -> None:
        self.inputs, self.settings, self.overwrite = inputs, settings, overwrite
        self.folder = OutputFolder(output_dir)
        origin = inputs.tokenizer or inputs.init_from
        if origin and Path(origin).resolve().is_relative_to(self.folder.checkpoints.resolve()):
            raise ValueError(f"this run would delete {origin}, which it starts from; choose another --output-dir")
        self.start = load_tokenizer(origin) if origin else None
        self.dropped: dict[str, int] = {}

    def execute(self) -> dict[str, Any]:
        """Train, resume, or find the run finished. Returns its record."""
        # The first process prepares everything, while the others wait for it in `_arguments`.
        shared: list[Any] = [None]
        if is_main_process():
            with alone():
                shared = [self._prepare()]
        if self._arguments().world_size > 1:
            torch.distributed.broadcast_object_list(shared)
        record = shared[0] or self._train()
        if self.settings.values.get("push_to_hub") and is_main_process():
            log.info("Uploaded to the Hub as %s", push_to_hub(self.folder.path, *self._hub_target()))
        return record

    @cached_property
    def corpus(self) -> DatasetDict:
        """Cleaned, and with a validation split."""
        inherited = self.start.scheme if self.start else Scheme(pretokenized=self.inputs.codes is not None)
        corpus = self.inputs.corpus(self.settings.values.get("lowercase", inherited.lowercase))
        for name in corpus.keys() - {TRAIN}:
            for side in ("source", "target"):
                check_line_lengths(list(corpus[name][side]), origin=f"the {name} set")
        pretokenized = self.settings.values.get("pretokenized", inherited.pretokenized)
        corpus[TRAIN], self.dropped = clean(corpus[TRAIN], self.settings.group(Cleaning), pretokenized)
        return with_validation(corpus)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return identity_of(self.inputs, self.settings, self.corpus, self.start)

    def learn_tokenizer(self, material: Material) -> BpeattTokenizer:
        return build_tokenizer(material, self.settings, self.start)

    def initial_model(self, tokenizer: BpeattTokenizer) -> Any:
        return initial_model(self.settings, tokenizer, self.inputs.init_from)

    def fit(self, model: Any, tokenizer: BpeattTokenizer, arguments: BpeattTrainingArguments) -> list[BpeattTrainer]:
        """Train the model, and return the trainer of each stage."""
        return [self.train_on(self._training_pairs(tokenizer), model, tokenizer, arguments)]

    def train_on(
        self, pairs: Dataset, model: Any, tokenizer: BpeattTokenizer, arguments: BpeattTrainingArguments
    ) -> BpeattTrainer:
        trainer = BpeattTrainer(
            model,
            arguments,
            train_dataset=pairs,
            eval_dataset=self.corpus[VALIDATION],
            processing_class=tokenizer,
            bleu_tokenizer=self.settings.group(Recipe).bleu_tokenizer,
        )
        trainer.train(arguments.resume_from_checkpoint or True)
        return trainer

    def _arguments(self) -> BpeattTrainingArguments:
        values = self.settings.of(BpeattTrainingArguments)
        if self.inputs.init_from and "learning_rate" not in self.settings.given:
            values["learning_rate"] *= _FINE_TUNING_RATE
        values |= {"output_dir": str(self.folder.checkpoints), "push_to_hub": False}
        return BpeattTrainingArguments(**device_defaults(values) | values)

    def _suit_settings_to_inputs(self) -> None:
        given, implied = self.settings.given, {}
        if self.start is not None:  # Its scheme holds, so train as its own method would.
            implied["method"] = "bpeatt-plus" if self.start.scheme.draw_frequency else "bpe"
        self.settings = Settings(Settings.resolve(implied | given, text_bytes(self.corpus[TRAIN])).values, given)

    def _hub_target(self) -> tuple[str, bool | None, str | None]:
        get = self.settings.values.get
        return get("hub_model_id") or self.folder.path.resolve().name, get("hub_private_repo"), get("hub_token")

    def _prepare(self) -> dict[str, Any] | None:
        """Meet every fault that can be met before training. Returns the record if this very run has finished."""
        try:
            for logger in get_reporting_integration_callbacks(self._arguments().report_to):
                logger()
        except RuntimeError as error:  # Its package is not installed.
            raise ValueError(str(error)) from None
        model_shape(self.settings)
        Scorer([["x"]], self.inputs.tgt, self.settings.group(Recipe).bleu_tokenizer)
        self._suit_settings_to_inputs()
        identity = self.identity
        if self.settings.values.get("push_to_hub"):
            create_repository(*self._hub_target())
        if not self.overwrite and (record := self.folder.finished_record(identity)):
            log.info("%s already holds this run's model; pass --overwrite to train it again", self.folder.path)
            score_new_tests(record, self.folder, self.corpus, self.settings)
            return record
        if not self.folder.can_resume(identity, self.overwrite):
            started = time.monotonic()
            tokenizer = self.learn_tokenizer(self.inputs.material(self.corpus[TRAIN]))
            seconds = time.monotonic() - started
            self.initial_model(tokenizer)
            self._training_pairs(tokenizer)
            self.folder.start(identity, tokenizer, seconds)
        return None

    def _training_pairs(self, tokenizer: BpeattTokenizer) -> Dataset:
        pairs, given = self.corpus[TRAIN], self.inputs.target_segmentation
        return pairs if given is None else with_given_labels(pairs, tokenizer, given, self.inputs.encoding)

    def _train(self) -> dict[str, Any]:
        self._suit_settings_to_inputs()
        arguments, tokenizer = self._arguments(), load_tokenizer(self.folder.tokenizer)
        set_seed(arguments.seed)
        model = self.initial_model(tokenizer)
        model.config.source_language, model.config.target_language = self.inputs.src, self.inputs.tgt
        stages = self.fit(model, tokenizer, arguments)
        model.config.use_cache = True  # The stock trainer turns it off.

        outputs = {name: stages[-1].predict(self.corpus[name]) for name in [VALIDATION, *held_out_tests(self.corpus)]}
        record = self._record(stages, {name: output.metrics for name, output in outputs.items()})
        if is_main_process():
            with self.folder.replacing_model() as draft:
                model.save_pretrained(draft)
                tokenizer.save_pretrained(draft)
                if model.config.model_type == "bpeatt":
                    save_file(learn_shortlist(stages[0].examples(stages[0].train_dataset)), draft / SHORTLIST_FILE)
                write_model_card(draft, model.config, tokenizer.scheme, record)
            for name, output in outputs.items():
                self.folder.save_translations(name, output.predictions)
            self.folder.finish(record)
        stages[-1].accelerator.wait_for_everyone()
        return record

    def _record(self, stages: Sequence[BpeattTrainer], metrics: dict[str, dict[str, Any]]) -> dict[str, Any]:
        search = stages[-1].model.generation_config
        settings = recorded_settings(self.settings) | {
            "beam": search.num_beams,
            "length_penalty": search.length_penalty,
        }
        if self.start is not None and "method" not in self.settings.given:
            for name in ("method", *vars(self.start.scheme)):  # The starting tokenizer decided these.
                settings.pop(name, None)
        training_seconds = sum(stage.budget.seconds for stage in stages)
        return {
            "settings": settings,
            "data": {"name": public_name(self.inputs.data), "pairs": len(self.corpus[TRAIN]), "dropped": self.dropped},
            "seconds": {"tokenizer": self.folder.tokenizer_seconds(), "training": training_seconds},
            "scores": {
                name: {key.removeprefix("test_"): value for key, value in scores.items()}
                for name, scores in metrics.items()
            },
            **progress_of(stages),
            "test_digests": digests_of_tests(self.corpus),
            "identity": self.identity,
        }
