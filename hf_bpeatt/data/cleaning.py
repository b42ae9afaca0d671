"""Dropping training pairs that would do harm. Lengths are in words, so every method trains on the same pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pyarrow as pa
from datasets import Dataset

from ..progress import log
from ..segmentation.words import split_words
from .cache import PAIRS, batches, cached, digest, subset

_CHARACTERS_PER_WORD = 12  # Bounds the length of a line that has few spaces, such as a URL or encoded data.
_LENGTHS = pa.schema({f"{side}_{unit}": pa.int32() for side in PAIRS.names for unit in ("words", "characters")})


@dataclass(frozen=True)
class Cleaning:
    max_words: Annotated[int, "drop a training pair with more words than this on either side"] = 250
    max_ratio: Annotated[float, "drop one whose longer side has more than this times the other's words"] = 9.0


def clean(pairs: Dataset, limits: Cleaning, pretokenized: bool = False) -> tuple[Dataset, dict[str, int]]:
    """The pairs to train on, and how many were dropped for each reason."""

    def measure() -> Iterator[pa.Table]:
        for table in batches(pairs, "Cleaning"):
            columns = []
            for side in PAIRS.names:
                texts = table[side].to_pylist()
                columns += [split_words(texts, pretokenized)[1].lengths, list(map(len, texts))]
            yield pa.table(columns, schema=_LENGTHS)

    lengths = cached(("lengths", digest(pairs), pretokenized), _LENGTHS, measure).data
    words, characters = (
        np.stack([lengths[f"{side}_{unit}"].to_numpy() for side in PAIRS.names]) for unit in ("words", "characters")
    )
    faults = {
        "empty": words.min(0) == 0,
        "too long": (words.max(0) > limits.max_words) | (characters.max(0) > _CHARACTERS_PER_WORD * limits.max_words),
        "bad length ratio": words.max(0) > limits.max_ratio * words.min(0),
    }
    keep, dropped = np.ones(len(pairs), bool), {}
    for reason, faulty in faults.items():
        dropped[reason] = int((keep & faulty).sum())
        keep &= ~faulty
    summary = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    if not keep.any():
        raise ValueError(f"cleaning left no training pairs ({summary}); check the files, --max-words and --max-ratio")
    log.info("Kept %s of %s training pairs (dropped: %s)", f"{keep.sum():,}", f"{len(pairs):,}", summary)
    return subset(pairs, keep), dropped
