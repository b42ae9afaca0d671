"""What the segmenter network trains on. The methods differ only in what its encoder reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..segmentation.network import MASK
from ..segmentation.ragged import Ragged
from ..segmentation.segmenters import NeuralSegmenter, network_inputs
from ..segmentation.words import Words

_MASK_RATE = _UNMASKED_SHARE = 0.15
_LONGEST_WORD = 40  # symbols; a longer word would pad a whole batch to its length
_SOURCE_DROPOUT = 0.1


def _mask_nothing(context: Ragged, random: np.random.Generator) -> np.ndarray:
    return np.zeros(len(context.values), bool)


def _mask_a_half(context: Ragged, random: np.random.Generator) -> np.ndarray:
    """MASS: a consecutive half. An odd length rounds either way, so a lone piece is masked half the time."""
    count = (context.lengths + random.integers(2, size=len(context))) // 2
    first = random.integers(context.lengths - count + 1)
    place = context.columns - first[context.rows]
    return (place >= 0) & (place < count[context.rows])


def _mask_some(context: Ragged, random: np.random.Generator) -> np.ndarray:
    is_masked_row = random.random(len(context)) >= _UNMASKED_SHARE
    return is_masked_row[context.rows] & (random.random(len(context.values)) < _MASK_RATE)


MASKINGS: dict[str, Callable[[Ragged, np.random.Generator], np.ndarray]] = {
    "lm": _mask_nothing,
    "mass": _mask_a_half,
    "mask": _mask_some,
}


@dataclass
class SegmenterBatches:
    """A collator that makes batch number `step` from the seed and that number alone."""

    method: str
    segmenter: NeuralSegmenter
    examples: Words  # Each sentence is one example; for WDPE that is one word.
    weights: np.ndarray | None  # How often to draw each word; sentences are drawn evenly.
    sources: Words | None  # For DPE.
    batch_symbols: int
    seed: int

    def __post_init__(self) -> None:
        sentences = self.examples.sentences
        self.lengths = np.bincount(sentences.rows, self.examples.types.lengths[sentences.values], len(sentences))
        if self.weights is None:
            # Neighbours in length, so that little is padding. Each sentence is in one batch, so all are drawn alike.
            rows, self.batches = np.argsort(-self.lengths, kind="stable"), []
            while len(rows):
                batch, rows = np.split(rows, [max(1, int(self.batch_symbols / self.lengths[rows[0]]))])
                self.batches.append(batch)
            self.steps_in_a_pass = len(self.batches)
        else:
            weights = np.where(self.lengths <= max(_LONGEST_WORD, self.lengths.min()), self.weights, 0)
            self.cumulative = np.cumsum(weights) / weights.sum()
            self.words_per_batch = max(1, round(self.batch_symbols / np.average(self.lengths, weights=weights)))
            self.steps_in_a_pass = int(weights.sum() / self.words_per_batch)

    def __call__(self, steps: Sequence[int]) -> dict[str, Tensor]:
        random = np.random.default_rng([self.seed, *steps])
        rows = self._draw_rows(random, steps[0])
        sentences = self.examples.sentences.take(rows)
        words = self.examples.types.take(sentences.values)
        if self.sources is not None:
            source = self.sources.sentences.take(rows)
            seeds = random.integers(2**62, size=len(source.values))
            pieces = self.segmenter.bpe.draw(self.sources.types, source.values, seeds, _SOURCE_DROPOUT)
            context = pieces.regroup(source.offsets)
        else:
            context = self.segmenter.context_of(words).regroup(sentences.offsets)
            masked = MASKINGS[self.method.partition("-")[2]](context, random)
            context = Ragged(np.where(masked, MASK, context.values), context.offsets)
        inputs = network_inputs(context, words.regroup(sentences.offsets), self.segmenter.trie.edges(words))
        return inputs | {"word_offsets": torch.from_numpy(words.offsets)}

    def _draw_rows(self, random: np.random.Generator, step: int) -> np.ndarray:
        if self.weights is not None:
            return np.searchsorted(self.cumulative[:-1], random.random(self.words_per_batch), side="right")
        done, place = divmod(step, len(self.batches))
        return self.batches[np.random.default_rng([self.seed, done, 0]).permutation(len(self.batches))[place]]
