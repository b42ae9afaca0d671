"""Byte pair encoding (Sennrich et al. 2016) and seeded BPE-dropout (Provilkov et al. 2020)."""

from functools import lru_cache

import numpy as np

from .kernel import Kernel
from .ragged import Ragged
from .vocabulary import Vocabulary

_MASK = 2**31 - 1  # A 31-bit generator: its products fit 64 bits, so numba and plain Python agree.
_EMPTY = -1


class Bpe:
    """Applies the first `num_merges` merges of a vocabulary, or all of them."""

    def __init__(self, vocabulary: Vocabulary, num_merges: int | None = None) -> None:
        ids = vocabulary.ids
        merges = [(ids[left], ids[right], ids[left + right]) for left, right in vocabulary.merges[:num_merges]]
        self.products = np.array([product for _, _, product in merges], np.int64)

        # A hash table of (pair, rank). Probing finds a repeated merge's first rank, as subword-nmt does.
        size = 4 << len(merges).bit_length()
        table = [(_EMPTY, len(merges))] * size
        for rank, (left, right, _) in enumerate(merges):
            slot = (left * 40_503 + right * 9_973) & (size - 1)
            while table[slot][0] != _EMPTY:
                slot = (slot + 1) & (size - 1)
            table[slot] = (left << 32 | right, rank)
        self.table = np.array(table, np.int64)

    def split(self, words: Ragged) -> Ragged:
        """Merge each row of symbols into pieces."""
        rows = np.arange(len(words))
        return self.draw(words, rows, rows, dropout=0)

    def draw(self, words: Ragged, rows: np.ndarray, seeds: np.ndarray, dropout: float) -> Ragged:
        """BPE-dropout of each of `rows`, which may repeat, with a seed for each."""
        lengths = words.lengths[rows]
        pieces, offsets = np.empty(lengths.sum(), np.int64), np.zeros(len(rows) + 1, np.int64)
        scratch = np.empty((2, lengths.max(initial=0)), np.int64)
        threshold = int(dropout * (_MASK + 1))
        _merge(
            pieces, offsets, *scratch, words.values, words.offsets, rows, seeds, threshold, self.table, self.products
        )
        return Ragged(pieces[: offsets[-1]], offsets)


@lru_cache(maxsize=8)
def shared_bpe(vocabulary: Vocabulary, num_merges: int | None = None) -> Bpe:
    """Tokenizers that differ only in their settings use one table."""
    return Bpe(vocabulary, num_merges)


@Kernel
def _merge(
    pieces: np.ndarray,
    piece_offsets: np.ndarray,
    ranks: np.ndarray,
    survivors: np.ndarray,
    symbols: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    seeds: np.ndarray,
    threshold: int,
    table: np.ndarray,
    products: np.ndarray,
) -> None:
    """Fills the first two. The next two are scratch space as long as the longest word."""
    no_merge, last_slot = len(products), len(table) - 1
    for word in range(len(rows)):
        row = rows[word]
        start, length = piece_offsets[word], offsets[row + 1] - offsets[row]
        for place in range(length):
            pieces[start + place] = symbols[offsets[row] + place]
            ranks[place] = _EMPTY
        state = seeds[word] & _MASK

        while length > 1:
            # Each applicable merge is skipped with the dropout probability, afresh at every step.
            best = no_merge
            for place in range(length - 1):
                if ranks[place] == _EMPTY:
                    left, right = pieces[start + place], pieces[start + place + 1]
                    slot = (left * 40_503 + right * 9_973) & last_slot
                    while table[slot, 0] != _EMPTY and table[slot, 0] != left << 32 | right:
                        slot = (slot + 1) & last_slot
                    ranks[place] = table[slot, 1]
                state = (state * 1_103_515_245 + 12_345) & _MASK
                survivors[place] = no_merge if state < threshold else ranks[place]
                best = survivors[place] if survivors[place] < best else best
            if best == no_merge:
                break

            # The best remaining pair merges at all its surviving places, from the left.
            read = kept = 0
            while read < length:
                merges = read < length - 1 and survivors[read] == best
                pieces[start + kept] = products[best] if merges else pieces[start + read]
                ranks[kept] = _EMPTY if merges else ranks[read]
                if merges and kept:
                    ranks[kept - 1] = _EMPTY
                read, kept = read + 1 + merges, kept + 1
            length = kept
        piece_offsets[word + 1] = start + length
