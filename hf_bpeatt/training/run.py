"""A whole run: raw text in, a scored model folder out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from datasets import DatasetDict
from transformers import set_seed

from ..data.cache import digest, file_digest
from ..data.cleaning import Cleaning, clean
from ..data.corpus import Data, Files, held_out_tests, load_corpus, public_name, with_validation
from ..data.splits import TRAIN, VALIDATION
from ..evaluation.scores import Scorer
from ..progress import log
from ..segmentation.scheme import Scheme
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..translation.loading import load_tokenizer
from ..translation.translator import check_line_lengths
from .arguments import BpeattTrainingArguments
from .examples import tokenizer_digest
from .given_segmentation import with_given_labels
from .hardware import device_defaults
from .models import initial_model, model_config, record_lengths
from .output_folder import TRANSLATIONS, OutputFolder, differences
from .processes import alone, is_main_process
from .publishing import create_repository, push_to_hub, write_model_card
from .settings import Recipe, Settings
from .tokenizer_learning import Material, build_tokenizer
from .trainer import BpeattTrainer

_FINE_TUNING_RATE = 0.2  # of the preset's
# Settings that do not change the result. They may differ when a run resumes, and are not recorded.
_INCIDENTAL = re.compile(
    r"(hub|push|logging|log|dataloader|ddp|save|trackio)_.*|report_to|run_name|project|disable_tqdm|resume_from_checkpoint"
)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Everything that a run reads."""

    data: Data
    src: str
    tgt: str
    train_files: Files = ()
    dev_files: Files = ()
    test_files: Sequence[Files] = ()
    encoding: str = "utf-8"
    tokenizer: str | Path | None = None  # Reuse this tokenizer's vocabulary and segmenters.
    init_from: str | Path | None = None  # Fine-tune this model.
    text: Files = ()  # More monolingual text for a segmenter.
    word_counts: str | Path | None = None
    codes: str | Path | None = None
    target_segmentation: str | Path | None = None

    def corpus(self, lowercase: bool) -> DatasetDict:
        files = {"train": self.train_files, "dev": self.dev_files, "tests": self.test_files}
        return load_corpus(self.data, self.src, self.tgt, **files, encoding=self.encoding, lowercase=lowercase)  # type: ignore[arg-type]


def train(
    data: Data, src: str, tgt: str, output_dir: str | Path, overwrite: bool = False, **options: Any
) -> dict[str, Any]:
    """What `bpeatt train` does. `options` are fields of `Inputs` and any settings. Returns the run's record."""
    inputs = {name: options.pop(name) for name in list(options) if name in Inputs.__dataclass_fields__}
    return Run(Inputs(data, src, tgt, **inputs), Settings.resolve(options), output_dir, overwrite).execute()


class Run:
    def __init__(self, inputs: Inputs, settings: Settings, output_dir: str | Path, overwrite: bool = False) -> None:
        if inputs.tokenizer and inputs.init_from:
            raise ValueError("--init-from brings its own tokenizer, so leave out --tokenizer")
        self.inputs, self.settings, self.overwrite = inputs, settings, overwrite
        self.folder = OutputFolder(output_dir)
        origin = inputs.tokenizer or inputs.init_from
        if origin and inputs.codes:
            raise ValueError("--codes cannot change an existing tokenizer; leave one of them out")
        self.start: BpeattTokenizer | None = load_tokenizer(origin) if origin else None
        inherited = self.start.scheme if self.start else Scheme(pretokenized=inputs.codes is not None)
        self.lowercase, self.pretokenized = (
            settings.values.get(name, getattr(inherited, name)) for name in ("lowercase", "pretokenized")
        )

    def execute(self) -> dict[str, Any]:
        # The first process prepares everything while the others wait for it in `_arguments`.
        record = None
        if is_main_process():
            with alone():
                self._check_settings()
                self._read_corpus()
                record = self._prepare_folder()
        arguments = self._arguments()
        if arguments.world_size > 1:
            shared = [record]
            torch.distributed.broadcast_object_list(shared)
            record = shared[0]
        if record is None:
            if not is_main_process():
                self._read_corpus()
            record = self._train(arguments)
        if self.settings.values.get("push_to_hub") and is_main_process():
            log.info("Uploaded to the Hub as %s", push_to_hub(self.folder.path, *self._hub_target()))
        return record

    def _arguments(self) -> BpeattTrainingArguments:
        values = self.settings.of(BpeattTrainingArguments)
        for name in ("learning_rate", "muon_learning_rate"):
            if self.inputs.init_from and values.get(name) and name not in self.settings.given:
                values[name] *= _FINE_TUNING_RATE
        defaults = device_defaults(values.get("use_cpu", False), values.get("fp16", False))
        arguments = BpeattTrainingArguments(
            **defaults | values | {"output_dir": str(self.folder.checkpoints), "push_to_hub": False}
        )
        arguments._n_gpu = min(arguments.n_gpu, 1)  # Several GPUs need a launcher, with a process for each.
        return arguments

    def _hub_target(self) -> tuple[str, bool | None, str | None]:
        values = self.settings.values
        return (
            values.get("hub_model_id") or self.folder.path.resolve().name,
            values.get("hub_private_repo"),
            values.get("hub_token"),
        )

    def _check_settings(self) -> None:
        """Fail now, not after the tokenizer or the training."""
        self._arguments()
        model_config(self.settings, vocab_size=1, has_candidates=False)
        Scorer([["x"]], self.inputs.tgt, self.settings.group(Recipe).bleu_tokenizer)
        if self.settings.values.get("push_to_hub"):
            create_repository(*self._hub_target())

    def _read_corpus(self) -> None:
        corpus = self.inputs.corpus(self.lowercase)
        for name in corpus.keys() - {TRAIN}:
            for side in ("source", "target"):
                check_line_lengths(list(corpus[name][side]), origin=f"the {name} set")
        corpus[TRAIN], self.dropped = clean(corpus[TRAIN], self.settings.group(Cleaning), self.pretokenized)
        self.corpus = with_validation(corpus)

        inputs = self.inputs
        extra_files = [*inputs.text, *filter(None, [inputs.word_counts, inputs.codes, inputs.target_segmentation])]
        self.identity = {
            "languages": f"{inputs.src}-{inputs.tgt}",
            **{
                name: _portable(value)
                for name, value in self.settings.values.items()
                if not _INCIDENTAL.fullmatch(name)
            },
            **{f"{name}_data_digest": digest(pairs) for name, pairs in self.corpus.items()},
            "extra_files_digest": file_digest(map(Path, extra_files)),
            "starting_tokenizer_digest": self.start and tokenizer_digest(self.start),
            "starting_model_digest": inputs.init_from
            and file_digest(sorted(Path(inputs.init_from).glob("*.safetensors"))),
        }

    def _prepare_folder(self) -> dict[str, Any] | None:
        """Returns the record if this very run has finished already."""
        record = None if self.overwrite else self.folder.finished_record()
        if record is not None:
            if changes := differences(record["identity"], self.identity):
                raise ValueError(
                    f"{self.folder.path} already holds a model with other settings ({changes}); "
                    "choose another --output-dir, or pass --overwrite"
                )
            log.info("%s already holds this run's model; pass --overwrite to train it again", self.folder.path)
            return record
        if not self.folder.can_resume(self.identity, self.overwrite):
            inputs = self.inputs
            material = Material(self.corpus[TRAIN], inputs.text, inputs.word_counts, inputs.codes, inputs.encoding)
            tokenizer = build_tokenizer(material, self.settings, self.start)
            if inputs.init_from:
                initial_model(self.settings, tokenizer, inputs.init_from)
            self._training_pairs(tokenizer)
            self.folder.start(self.identity, tokenizer)
        return None

    def _training_pairs(self, tokenizer: BpeattTokenizer) -> Any:
        pairs, given = self.corpus[TRAIN], self.inputs.target_segmentation
        return pairs if given is None else with_given_labels(pairs, tokenizer, given, self.inputs.encoding)

    def _train(self, arguments: BpeattTrainingArguments) -> dict[str, Any]:
        tokenizer = load_tokenizer(self.folder.tokenizer)
        set_seed(arguments.seed)
        model = initial_model(self.settings, tokenizer, self.inputs.init_from)
        model.config.source_language, model.config.target_language = self.inputs.src, self.inputs.tgt
        trainer = BpeattTrainer(
            model,
            arguments,
            train_dataset=self._training_pairs(tokenizer),
            eval_dataset=self.corpus[VALIDATION],
            processing_class=tokenizer,
            bleu_tokenizer=self.settings.group(Recipe).bleu_tokenizer,
        )
        examples = trainer.examples(trainer.train_dataset)
        record_lengths(model.config, examples)
        precision = "bf16" if arguments.bf16 else "fp16" if arguments.fp16 else "fp32"
        log.info("Training %.1fM parameters on %s in %s", model.num_parameters() / 1e6, arguments.device, precision)
        trainer.train(arguments.resume_from_checkpoint or True)
        model.config.use_cache = True  # The stock trainer turns it off.

        outputs = {name: trainer.predict(self.corpus[name]) for name in [VALIDATION, *held_out_tests(self.corpus)]}
        record = {
            "settings": {name: value for name, value in self.identity.items() if name in self.settings.values},
            "data": {"name": public_name(self.inputs.data), "pairs": len(examples), "dropped": self.dropped},
            "steps": trainer.state.global_step,
            "epochs": trainer.state.epoch,
            "target_tokens_per_epoch": int(examples.target_lengths.sum()),
            "seconds": {"training": trainer.budget.seconds, "validation": trainer.budget.validation_seconds},
            "scores": {
                name: {key.removeprefix("test_"): value for key, value in output.metrics.items()}
                for name, output in outputs.items()
            },
            "history": trainer.state.log_history,
            "identity": self.identity,
        }
        if self.start is not None and "method" not in self.settings.given:
            record["settings"] = record["settings"] | {"method": None}  # The starting tokenizer decided.
        if is_main_process():
            self._save(trainer, {name: output.predictions for name, output in outputs.items()}, record)
        trainer.accelerator.wait_for_everyone()
        return record

    def _save(self, trainer: BpeattTrainer, translations: dict[str, list[str]], record: dict[str, Any]) -> None:
        with self.folder.replacing_model() as draft:
            trainer.model.save_pretrained(draft)
            trainer.processing_class.save_pretrained(draft)
            write_model_card(draft, trainer.model.config, trainer.processing_class.scheme, record)
            (draft / TRANSLATIONS).mkdir()
            for name, lines in translations.items():
                (draft / TRANSLATIONS / f"{name}.txt").write_text("".join(line + "\n" for line in lines), "utf-8")
        self.folder.finish(record)


def _portable(value: Any) -> Any:
    return value if isinstance(value, bool | int | float | str | None) else str(value)
