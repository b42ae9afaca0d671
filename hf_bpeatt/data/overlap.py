"""Pairs that a corpus repeats, and held-out sentences that training has too. Either flatters a score."""

from typing import TypedDict

import numpy as np
import xxhash
from datasets import Dataset, DatasetDict

from ..progress import log
from .cache import batches, subset
from .splits import TRAIN, VALIDATION

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 1000


class Overlap(TypedDict):
    repeated: int  # Training pairs that repeat an earlier one.
    in_training: dict[str, float]  # For each other split, the share of its sources that training has.


def with_validation(corpus: DatasetDict) -> DatasetDict:
    """Without a validation split, hold out some sources, the same whatever the seed, and drop all their other pairs."""
    if VALIDATION in corpus:
        return corpus
    pairs = corpus[TRAIN]
    sources = line_hashes(pairs, "source")
    first_rows = np.sort(np.unique(sources, return_index=True)[1])
    if len(first_rows) < 2:
        raise ValueError("the corpus has a single usable source, so none can be held out for validation")
    size = int(np.clip(len(first_rows) * _HELD_OUT_SHARE, 1, _MOST_HELD_OUT))
    held_out = np.zeros(len(pairs), bool)
    held_out[first_rows] = np.random.RandomState(0).permutation(len(first_rows)) < size
    is_kept = ~np.isin(sources, sources[held_out])
    log.info("No dev split: holding out %d of the %d training pairs for validation", size, len(pairs))
    if others := len(pairs) - size - int(is_kept.sum()):
        log.info("Dropping %d more, which have the same sources", others)
    return DatasetDict({**corpus, TRAIN: subset(pairs, is_kept), VALIDATION: subset(pairs, held_out)})


def measure_overlap(corpus: DatasetDict) -> Overlap:
    sources, targets = (line_hashes(corpus[TRAIN], side) for side in ("source", "target"))
    others = (name for name in corpus if name != TRAIN)
    return {
        "repeated": len(sources) - len(np.unique(3 * sources + targets)),
        "in_training": {name: float(np.isin(line_hashes(corpus[name], "source"), sources).mean()) for name in others},
    }


def describe_overlap(overlap: Overlap) -> list[str]:
    """A sentence for each finding."""
    repeats = [f"{overlap['repeated']:,} training pairs repeat an earlier one."] * (overlap["repeated"] > 0)
    shares = {name: share for name, share in overlap["in_training"].items() if share}
    return repeats + [f"{share:.1%} of the sources of {name} are also in training." for name, share in shares.items()]


def line_hashes(pairs: Dataset, column: str) -> np.ndarray:
    """Case and spacing make no difference."""
    tables = batches(pairs, "Looking for repeats")
    lines = (" ".join(line.lower().split()).encode() for table in tables for line in table[column].to_pylist())
    return np.fromiter(map(xxhash.xxh3_64_intdigest, lines), np.uint64, len(pairs))
