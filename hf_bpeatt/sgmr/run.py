"""Training SGMR, then co-teaching: each stream also learns from what the other stream translates."""

import time
from dataclasses import replace
from typing import Any

import pyarrow as pa
from datasets import Dataset

from ..progress import log
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..training.examples import to_arrow
from ..training.methods import METHODS
from ..training.models import generation_config, model_shape
from ..training.run import Run
from ..training.settings import Recipe, Settings
from ..training.tokenizer_learning import Material, build_tokenizer
from ..training.trainer import BpeattTrainer
from .model import SgmrConfig, SgmrForConditionalGeneration
from .tokenizer import SgmrTokenizer

_FIRST_STAGE = 2 / 3  # of the budget, when co-teaching follows


class SgmrRun(Run):
    def learn_tokenizer(self, material: Material) -> BpeattTokenizer:
        if self.start or self.inputs.codes or self.inputs.target_segmentation:
            raise ValueError(
                "sgmr learns its own two vocabularies, so it cannot start from a tokenizer, model or codes"
            )
        for name in ("consistency", "shared_spelling", "phrases"):
            if self.settings.values.get(name):
                raise ValueError(f"sgmr does not work with {name}; leave that setting out")
        bpe, unigram = (
            build_tokenizer(material, Settings(self.settings.values | METHODS[method], {})) for method in ("bpe", "spm")
        )
        if len(bpe) + len(unigram) > 2**16 >= len(bpe):
            raise ValueError("sgmr's two vocabularies may hold 65,536 ids together; lower the vocabulary size")
        return SgmrTokenizer.joining(bpe, unigram)

    def initial_model(self, tokenizer: Any) -> Any:
        sizes = {"vocab_size": len(tokenizer), "unigram_vocab_size": len(tokenizer.unigram)}
        model = SgmrForConditionalGeneration(
            SgmrConfig(**model_shape(self.settings) | sizes | {"fusion_layers": 0}, longest_source=0)
        )
        model.generation_config = generation_config(self.settings, model.config)
        return model

    def fit(self, model: Any, tokenizer: Any, arguments: Any) -> list[BpeattTrainer]:
        arguments = replace(arguments, batch_tokens=2 * arguments.batch_tokens)  # A row holds both streams.
        if not self.settings.group(Recipe).co_teaching:
            return super().fit(model, tokenizer, arguments)
        (first,) = super().fit(model, tokenizer, _share(arguments, _FIRST_STAGE, data_factor=1))
        log.info("Co-teaching")
        arguments = replace(
            _share(arguments, 1 - _FIRST_STAGE, data_factor=2), output_dir=f"{arguments.output_dir}/co-teaching"
        )
        started = time.monotonic()
        pairs = _with_each_others_translations(first)
        first.budget.seconds += time.monotonic() - started  # For the record; it is outside the budget.
        first.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
        return [first, self.train_on(pairs, model, tokenizer, arguments)]


def _share(arguments: Any, share: float, data_factor: int) -> Any:
    """Part of the budget, so that SGMR as a whole spends what any other method would."""
    return replace(
        arguments,
        minutes=arguments.minutes and arguments.minutes * share,
        max_steps=max(1, round(arguments.max_steps * share)) if arguments.max_steps > 0 else -1,
        num_train_epochs=arguments.num_train_epochs * share / data_factor,
    )


def _with_each_others_translations(trainer: BpeattTrainer) -> Dataset:
    sources, targets = (list(trainer.train_dataset[side]) for side in ("source", "target"))
    model, tokenizer = trainer.model, trainer.processing_class
    from_a = trainer.translate(sources, beam=1)
    model.stream = tokenizer.stream = 1
    from_b = trainer.translate(sources, beam=1)
    model.stream = tokenizer.stream = 0
    labels = to_arrow(tokenizer.both_streams(targets + from_b, targets + from_a, "target"))
    return Dataset(pa.table({"source": 2 * sources, "target": targets + from_b, "labels": labels}))
