"""Training data is a list of parts: the corpus, and whatever pairs a stage of the run adds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute
from datasets import Dataset, concatenate_datasets

from ..data.cache import PAIRS, batches, cached, digest


class Part(NamedTuple):
    pairs: Dataset
    weight: float = 1.0  # How often an epoch reads each pair. A fraction takes evenly spaced pairs.
    tag: str | None = None  # A word put before each source, by which the model can tell this part from the others.


def joined(parts: Sequence[Part]) -> Dataset:
    """The pairs of one epoch."""
    return concatenate_datasets([_weighted(_tagged(part.pairs, part.tag), part.weight) for part in parts])


def _weighted(pairs: Dataset, weight: float) -> Dataset:
    if weight == 1:
        return pairs
    return pairs.select((np.arange(round(weight * len(pairs))) / weight).astype(int))


def _tagged(pairs: Dataset, tag: str | None) -> Dataset:
    if tag is None:
        return pairs

    def make() -> Iterator[pa.Table]:
        for table in batches(pairs, "Tagging"):
            yield table.select(["source"]).set_column(
                0, "source", pyarrow.compute.binary_join_element_wise(tag, table["source"], " ")
            )

    sources = cached(("tagged", digest(pairs), tag), pa.schema([PAIRS.field("source")]), make)
    return concatenate_datasets([sources, pairs.remove_columns("source")], axis=1)
