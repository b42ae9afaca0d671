"""Training data is a list of parts: the corpora, and whatever pairs a stage of the run adds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from datasets import Dataset, concatenate_datasets

from ..data.cache import WEIGHT

TAGGED = "is_tagged"  # The column in which a dataset says so of each pair.


class Part(NamedTuple):
    pairs: Dataset
    weight: float = 1.0  # How often an epoch reads each pair, on average. It multiplies any weights of their own.
    is_tagged: bool = False  # Its sources begin with a tag, by which the model can tell them from real ones.


def joined(parts: Sequence[Part]) -> Dataset:
    def described(part: Part) -> Dataset:
        columns = {WEIGHT: part.weight * weights_of(part.pairs), TAGGED: np.full(len(part.pairs), part.is_tagged)}
        texts = part.pairs.select_columns([name for name in part.pairs.column_names if name not in columns])
        return concatenate_datasets([texts, Dataset.from_dict(columns)], axis=1)

    return concatenate_datasets([described(part) for part in parts if len(part.pairs)])


def weights_of(pairs: Dataset) -> np.ndarray:
    return pairs.with_format("arrow")[WEIGHT].to_numpy() if WEIGHT in pairs.column_names else np.ones(len(pairs))
