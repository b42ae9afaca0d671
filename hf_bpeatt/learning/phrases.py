"""Which pairs of neighbouring source pieces deserve a vector of their own."""

import numpy as np

from ..segmentation.ragged import Ragged

MOST_SENTENCES = 500_000
_LEAST_COUNT = 3
_LEAST_ASSOCIATION = 2  # in nats of pointwise mutual information: about seven times as often as by chance


def learn_phrases(sources: Ragged, most: int) -> np.ndarray:
    """Up to `most` pairs of ids, sorted: those with the largest count times association beyond the least."""
    ids, sentences = sources.values, sources.rows
    keys, counts = np.unique((ids[:-1] << 32 | ids[1:])[sentences[:-1] == sentences[1:]], return_counts=True)
    pairs = np.stack(np.divmod(keys, 1 << 32), axis=1)
    association = np.log(counts * len(ids) / np.bincount(ids)[pairs].prod(1))
    scores = counts * (association - _LEAST_ASSOCIATION) * (counts >= _LEAST_COUNT)
    best = np.argsort(-scores, kind="stable")[:most]
    return pairs[np.sort(best[scores[best] > 0])]
