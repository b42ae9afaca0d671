"""Dropping training pairs that would do harm. Lengths are in words, so every method trains on the same pairs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pyarrow as pa
from datasets import Dataset

from ..progress import log
from ..segmentation.words import split_words
from .cache import PAIRS, batches, cached, digest, subset

_CHARACTERS_PER_WORD = 12  # Bounds the length of a line that has few spaces, such as a URL or encoded data.


@dataclass(frozen=True)
class Cleaning:
    max_words: Annotated[int, "drop a training pair with more words than this on either side"] = 250
    max_ratio: Annotated[float, "drop one whose longer side has more than this times the other's words"] = 9.0


def find_faults(pairs: Dataset, limits: Cleaning, pretokenized: bool = False) -> dict[str, np.ndarray]:
    """Which rows have each fault. Monolingual text has only one of the two columns."""
    sides = [side for side in PAIRS.names if side in pairs.column_names]
    schema = pa.schema({f"{side}_{unit}": pa.int32() for side in sides for unit in ("words", "characters")})

    def measure() -> Iterator[pa.Table]:
        for table in batches(pairs, "Cleaning"):
            columns = []
            for side in sides:
                texts = table[side].to_pylist()
                columns += [split_words(texts, pretokenized)[1].lengths, list(map(len, texts))]
            yield pa.table(columns, schema=schema)

    lengths = cached(("lengths", digest(pairs), pretokenized), schema, measure).data
    words, characters = (
        np.stack([lengths[f"{side}_{unit}"].to_numpy() for side in sides]) for unit in ("words", "characters")
    )
    return {
        "empty": words.min(0) == 0,
        "too long": (words.max(0) > limits.max_words) | (characters.max(0) > _CHARACTERS_PER_WORD * limits.max_words),
        "bad length ratio": words.max(0) > limits.max_ratio * words.min(0),
    }


def without(pairs: Dataset, faults: Mapping[str, np.ndarray]) -> tuple[Dataset, dict[str, int]]:
    """The rows with no fault, and how many were dropped for each. A row counts for its first."""
    keep, dropped = np.ones(len(pairs), bool), {}
    for reason, faulty in faults.items():
        dropped[reason] = int((keep & faulty).sum())
        keep &= ~faulty
    return subset(pairs, keep), dropped


def clean(pairs: Dataset, limits: Cleaning, pretokenized: bool = False) -> tuple[Dataset, dict[str, int]]:
    """The pairs to train on, and how many were dropped for each reason."""
    kept, dropped = without(pairs, find_faults(pairs, limits, pretokenized))
    summary = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    if not len(kept):
        raise ValueError(f"cleaning left no training pairs ({summary}); check the files, --max-words and --max-ratio")
    log.info("Kept %s of %s training pairs (dropped: %s)", f"{len(kept):,}", f"{len(pairs):,}", summary)
    return kept, dropped
