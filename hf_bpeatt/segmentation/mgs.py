"""The Mixed Granularity Sequence (BPEATT, Algorithm 1), written in ordinary vocabulary ids.

A rare word becomes a *group*: OPEN, its pieces, SEPARATOR and a candidate's pieces for each candidate, CLOSE.

    ▁the <word> ▁sand box <alt> ▁s and bo x </word> ▁is ▁full
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from .ragged import Ragged
from .vocabulary import CLOSE, OPEN, SEPARATOR

# Attention within a group is quadratic. A word whose group would be larger, such as a hash, stays unmarked.
MAX_GROUP_SIZE = 96


def mix_granularities(pieces: Ragged, rare: np.ndarray, candidates: Sequence[Ragged]) -> Ragged:
    """Turn the rows `rare` of `pieces` into groups. Each of `candidates` has a row for each rare word."""

    def markers(marker: int) -> Ragged:
        return Ragged.column(np.full(len(rare), marker))

    parts = [markers(OPEN), pieces.take(rare)]
    for candidate in candidates:
        parts += [markers(SEPARATOR), candidate]
    groups = Ragged.side_by_side([*parts, markers(CLOSE)])
    fitting = np.flatnonzero(groups.lengths <= MAX_GROUP_SIZE)
    return pieces.replace(rare[fitting], groups.take(fitting))


def find_groups(ids: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """For each well-formed group: the place of OPEN, the end of the word's own pieces, and the place of CLOSE."""
    opening = pieces_end = None
    for place, token in enumerate(ids):
        if token == OPEN:
            opening, pieces_end = place, None
        elif token == SEPARATOR and pieces_end is None:
            pieces_end = place
        elif token == CLOSE and opening is not None:
            yield opening, place if pieces_end is None else pieces_end, place
            opening = None


def drop_candidates(ids: Sequence[int], keep: int = 0) -> list[int]:
    """Unmark groups, last first, until at most `keep` ids remain or no group does.

    >>> drop_candidates([10, OPEN, 11, 12, SEPARATOR, 13, 14, 12, CLOSE])
    [10, 11, 12]
    """
    parts, end, length = [], len(ids), len(ids)
    for opening, pieces_end, closing in reversed(list(find_groups(ids))):
        if length <= keep:
            break
        parts += [ids[closing + 1 : end], ids[opening + 1 : pieces_end]]
        end, length = opening, length - (closing - pieces_end + 2)
    return [token for part in reversed([*parts, ids[:end]]) for token in part]


def split_group(word: Sequence[int]) -> list[list[int]]:
    """One word's own pieces, then each of its candidates.

    >>> split_group([OPEN, 11, 12, SEPARATOR, 13, 14, 12, CLOSE])
    [[11, 12], [13, 14, 12]]
    """
    return [list(pieces) for is_marker, pieces in groupby(word, lambda token: OPEN <= token <= CLOSE) if not is_marker]
