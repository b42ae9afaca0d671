"""The text that a tokenizer learns from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from datasets import Dataset

from ..config.inputs import Inputs
from ..data.counts import count_words, load_text, read_word_counts
from ..segmentation.scheme import Scheme

_MOST_SENTENCES, _SAMPLE = 200_000, 10_000


@dataclass(frozen=True, eq=False)
class Material:
    """Sentence pairs, if there are any, and the files `text` and `word_counts` of the inputs."""

    pairs: Dataset | None
    inputs: Inputs

    @cached_property
    def text(self) -> Dataset | None:
        return load_text(self.inputs.text, self.inputs.encoding) if self.inputs.text else None

    def samples(self) -> list[list[str]]:
        """Some sentences of each language that the vocabulary is for."""
        if self.pairs is not None:
            return [sample_sentences(self.pairs, _SAMPLE)[side] for side in ("source", "target")]
        return [] if self.text is None else [sample_sentences(self.text, _SAMPLE)["target"]]

    def counts(self, sides: Sequence[str], scheme: Scheme, extra: bool) -> Counter[str]:
        """The words of some sides of the pairs; with `extra`, or without pairs, those of the other material too."""
        options = (scheme.pretokenized, scheme.lowercase, scheme.word_marks)
        counts: Counter[str] = Counter()
        for side in sides if self.pairs is not None else ():
            counts += count_words(self.pairs, side, *options)
        if (extra or self.pairs is None) and self.text is not None:
            counts += count_words(self.text, "target", *options)
        if (extra or self.pairs is None) and self.inputs.word_counts is not None:
            counts += read_word_counts(self.inputs.word_counts, self.inputs.encoding, *options)
        return counts


def sample_sentences(dataset: Dataset, most: int = _MOST_SENTENCES) -> dict[str, list[str]]:
    """At most so many rows, evenly spaced."""
    if len(dataset) <= most:
        return dataset[:]
    return dataset[np.linspace(0, len(dataset) - 1, most).astype(int).tolist()]
