"""Which target pieces each source piece makes likely, so that CTranslate2 can skip most of the output layer."""

import numpy as np
from scipy import sparse

from ..segmentation.ragged import Ragged

MOST_PAIRS = 200_000
_ALWAYS, _PER_PIECE = 100, 24
_ROWS_PER_CHUNK = 64


def learn_shortlist(sources: Ragged, targets: Ragged, vocab_size: int) -> dict[str, np.ndarray]:
    """`always`: the commonest target pieces. `by_source`: for each piece, those that co-occur with it best."""

    def occurrences(sentences: Ragged) -> sparse.csr_array:
        counts = sparse.coo_array(
            (np.ones(len(sentences.values), np.float32), (sentences.rows, sentences.values)),
            (len(sentences), vocab_size),
        )
        return counts.tocsr().minimum(1)

    in_source, in_target = occurrences(sources).T.tocsr(), occurrences(targets)
    target_counts = in_target.sum(0)
    always = np.argsort(-target_counts, kind="stable")[:_ALWAYS]
    # Between raw co-occurrence, which favours common pieces, and mutual information, which favours chance.
    weights = 1 / np.sqrt(target_counts + 1)
    weights[always] = 0

    by_source = []
    for start in range(0, vocab_size, _ROWS_PER_CHUNK):
        scores = (in_source[start : start + _ROWS_PER_CHUNK] @ in_target).toarray() * weights
        best = np.argpartition(-scores, _PER_PIECE, axis=1)[:, :_PER_PIECE]
        itself = np.arange(start, start + len(scores))[:, None]  # Names and numbers are copied.
        by_source.append(np.hstack([itself, np.where(np.take_along_axis(scores, best, 1) > 0, best, itself)]))
    return {"always": always.astype(np.int32), "by_source": np.vstack(by_source).astype(np.int32)}
