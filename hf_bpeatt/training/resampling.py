"""Fresh segmentations for a stock `Seq2SeqTrainer`."""

import math
from typing import Any

import numpy as np
import torch
from transformers import Trainer, TrainerCallback, TrainerState

from ..modeling.loss import IGNORED
from ..segmentation.seeds import mix
from ..segmentation.vocabulary import EOS, PAD

_ROWS_INSPECTED = 200


def resample_each_epoch(trainer: Trainer, max_length: int | None = None) -> None:
    """Give the trainer's tokenized training set, and nothing else, a fresh draw for each (seed, epoch, example).

    A draw longer than `max_length`, or than the one width that all rows were padded to, leaves its row as it was.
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

    def __init__(self, examples: Any, tokenizer: Any, seed: int, max_length: int) -> None:
        self.examples, self.tokenizer, self.seed, self.max_length = examples, tokenizer, seed, max_length
        # Rows that came padded to one width keep it, since their collator may not pad.
        sample = [examples[index] for index in range(0, len(examples), len(examples) // _ROWS_INSPECTED + 1)]
        widths = {column: {len(row[column]) for row in sample} for column in ("input_ids", "labels")}
        self.widths = {column: found.pop() if len(found) == 1 else None for column, found in widths.items()}
        self.epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # Persistent workers must see it change.

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: list[int]) -> list[dict[str, Any]]:
        examples = [dict(self.examples[index]) for index in indices]
        seeds, scheme = mix(self.seed, int(self.epoch), np.array(indices)), self.tokenizer.scheme
        sources = self._texts(examples, "input_ids")
        if scheme.sample_source or scheme.num_candidates:
            self._redraw(examples, "input_ids", PAD, self.tokenizer.segment(sources, "source", seeds))
        if scheme.sample_target:
            targets = self._texts(examples, "labels")
            self._redraw(examples, "labels", IGNORED, self.tokenizer.segment(targets, "target", seeds, sources))
        return examples

    def _texts(self, examples: list[dict[str, Any]], column: str) -> list[str]:
        # Not `skip_special_tokens`, which would lose tags that the user added.
        rows = ([int(token) for token in example[column] if token > EOS] for example in examples)
        return [self.tokenizer.decode(row) for row in rows]

    def _redraw(self, examples: list[dict[str, Any]], column: str, padding: int, drawn: Any) -> None:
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

    def on_epoch_begin(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.dataset.epoch.fill_(math.floor((state.epoch or 0) + 1e-9))
