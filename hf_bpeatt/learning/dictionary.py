"""Which target word translates each source word, as far as their co-occurrence leaves no doubt."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..text.literals import WORD

_LEAST_COUNT, _LEAST_DICE = 2, 0.3
_FUNCTION_WORDS = 40  # The commonest words of each side, which align poorly and are no terms.


def learn_dictionary(sources: Sequence[str], targets: Sequence[str]) -> dict[str, str]:
    """Pairs of words that are each other's best by Dice's coefficient over sentences."""
    (source_words, in_source), (target_words, in_target) = _occurrences(sources), _occurrences(targets)
    together = (in_source.T @ in_target).tocoo()
    rows, columns, counts = (part[together.data >= _LEAST_COUNT] for part in (*together.coords, together.data))
    dice = 2 * counts / (in_source.sum(0)[rows] + in_target.sum(0)[columns])
    is_strong = dice >= _LEAST_DICE
    rows, columns, dice = rows[is_strong], columns[is_strong], dice[is_strong]

    def is_sole_best(keys: np.ndarray) -> np.ndarray:
        best = np.zeros(keys.max(initial=0) + 1)
        np.maximum.at(best, keys, dice)
        is_best = dice == best[keys]
        return is_best & (np.bincount(keys, is_best)[keys] == 1)

    chosen = is_sole_best(rows) & is_sole_best(columns)
    return dict(
        sorted(
            (source_words[row], target_words[column]) for row, column in zip(rows[chosen], columns[chosen], strict=True)
        )
    )


def _occurrences(sentences: Sequence[str]) -> tuple[list[str], sparse.csr_array]:
    """The words, and a matrix of which sentence has which."""
    numbers: dict[str, int] = {}
    rows = [{numbers.setdefault(word, len(numbers)) for word in WORD.findall(sentence)} for sentence in sentences]
    columns = np.fromiter((number for row in rows for number in row), np.int64)
    counts = np.bincount(columns, minlength=len(numbers))
    is_kept = counts >= _LEAST_COUNT
    is_kept[np.argsort(-counts, kind="stable")[: min(_FUNCTION_WORDS, len(counts) // 10)]] = False
    offsets = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_array((is_kept[columns].astype(np.float32), columns, offsets), (len(rows), len(numbers)))
    matrix.eliminate_zeros()
    return list(numbers), matrix
