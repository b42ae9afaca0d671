"""Fresh segmentations for a stock `Seq2SeqTrainer`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..modeling.loss import IGNORED
from ..segmentation.seeds import mix
from ..segmentation.splitter import Segmentation
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..segmentation.vocabulary import EOS, PAD

Example = dict[str, list[int]]

_ROWS_INSPECTED = 200


def resample_each_epoch(trainer: Trainer, max_length: int | None = None) -> None:
    """Give a stock trainer's tokenized training set, and nothing else, a fresh segmentation in every epoch.

    Args:
        trainer: A `Seq2SeqTrainer` with an hf-bpeatt tokenizer, before `train()`. It is changed in place.
        max_length: A segmentation longer than this, or than the one width that all rows were padded to, leaves its
            row as it was. By default the tokenizer's `model_max_length`.

    Example:
        ```python
        hf_bpeatt.resample_each_epoch(trainer)
        trainer.train()
        ```
    """
    tokenizer: Any = trainer.processing_class or getattr(trainer.data_collator, "tokenizer", None)
    if not hasattr(tokenizer, "scheme"):
        raise ValueError("the trainer needs an hf-bpeatt tokenizer as its processing_class")
    if not hasattr(trainer.train_dataset, "__len__"):
        raise ValueError("a streamed dataset has no epochs to resample; pass seed= to the tokenizer instead")
    trainer.train_dataset = _FreshDraws(
        trainer.train_dataset, tokenizer, trainer.args.seed, max_length or tokenizer.model_max_length
    )
    trainer.add_callback(_EpochCounter(trainer.train_dataset))


class _FreshDraws(torch.utils.data.Dataset):
    """The tokenizer is lossless, so an example's ids give its text back, to be segmented anew."""

    def __init__(self, examples: Sequence[Example], tokenizer: BpeattTokenizer, seed: int, max_length: int) -> None:
        self.examples, self.tokenizer, self.seed, self.max_length = examples, tokenizer, seed, max_length
        # Rows that came padded to one width keep it, since their collator may not pad.
        sample = [examples[index] for index in range(0, len(examples), len(examples) // _ROWS_INSPECTED + 1)]
        widths = {column: {len(row[column]) for row in sample} for column in ("input_ids", "labels")}
        self.widths = {column: found.pop() if len(found) == 1 else None for column, found in widths.items()}
        self.epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # Persistent workers must see it change.

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> Example:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: list[int]) -> list[Example]:
        examples = [dict(self.examples[index]) for index in indices]
        seeds, scheme = mix(self.seed, int(self.epoch), np.array(indices)), self.tokenizer.scheme
        sources = self._texts(examples, "input_ids")
        if scheme.sample_source or scheme.num_candidates:
            self._redraw(examples, "input_ids", PAD, self.tokenizer.segment(sources, "source", seeds))
        if scheme.sample_target:
            targets = self._texts(examples, "labels")
            self._redraw(examples, "labels", IGNORED, self.tokenizer.segment(targets, "target", seeds, sources))
        return examples

    def _texts(self, examples: list[Example], column: str) -> list[str]:
        # Not `skip_special_tokens`, which would lose tags that the user added.
        rows = ([int(token) for token in example[column] if token > EOS] for example in examples)
        return [self.tokenizer.decode(row) for row in rows]

    def _redraw(self, examples: list[Example], column: str, padding: int, drawn: Segmentation) -> None:
        width = self.widths[column]
        for example, ids in zip(examples, drawn.sentences.ending_in(EOS).tolist(), strict=True):
            if len(ids) <= (width or self.max_length):
                spare = width - len(ids) if width else 0
                example[column] = ids + [padding] * spare
                if column == "input_ids" and "attention_mask" in example:
                    example["attention_mask"] = [1] * len(ids) + [0] * spare


class _EpochCounter(TrainerCallback):
    def __init__(self, dataset: _FreshDraws) -> None:
        self.dataset = dataset

    def on_epoch_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        self.dataset.epoch.fill_(math.floor((state.epoch or 0) + 1e-9))
