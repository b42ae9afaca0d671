"""The n-gram counts behind BLEU and chrF, for many lines at once. They are sacrebleu's, in its order."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from ..segmentation.ragged import Ragged
from ..segmentation.words import code_points

MOST_LINES = 512  # in a call. A key has the line's number in its top bits, and a hash of the n-gram in the other 55.
_LINE_SHIFT = np.uint64(64 - 9)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def characters(lines: Sequence[str]) -> Ragged:
    solid = ["".join(line.split()) for line in lines]
    return Ragged.from_lengths(code_points("".join(solid)), list(map(len, solid)))


def words(lines: Sequence[Sequence[str]]) -> Ragged:
    return Ragged.from_lengths(np.fromiter(map(hash, chain.from_iterable(lines)), np.int64), list(map(len, lines)))


def overlaps(reference: Ragged, outputs: Sequence[Ragged], longest: int) -> np.ndarray:
    """[output, line, order, 3]: the output's n-grams, the reference's, and how many they share."""
    counts = np.zeros((len(outputs), len(reference), longest, 3), np.int64)
    for order, ((wanted, available), *found) in enumerate(
        zip(*(_ngrams(x, longest) for x in [reference, *outputs]), strict=True)
    ):
        for own, output, (keys, used) in zip(counts, outputs, found, strict=True):
            own[:, order, 0], own[:, order, 1] = ((side.lengths - order).clip(min=0) for side in (output, reference))
            places = np.searchsorted(wanted, keys)
            shared = np.minimum(used, np.append(available, 0)[places]) * (
                np.append(wanted, np.uint64(0))[places] == keys
            )
            own[:, order, 2] = np.bincount((keys >> _LINE_SHIFT).astype(np.intp), shared, len(reference))
    return counts


def _ngrams(symbols: Ragged, longest: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each order, the sorted keys of the distinct n-grams of each line, and their counts."""
    values, lines = symbols.values.astype(np.uint64), symbols.rows.astype(np.uint64) << _LINE_SHIFT
    hashes = np.zeros(len(values), np.uint64)
    for order in range(longest):
        size = max(0, len(values) - order)
        hashes = (hashes[:size] ^ (hashes[:size] >> np.uint64(29)) ^ values[order:]) * _MULTIPLIER + _MULTIPLIER
        keys = np.sort((lines[:size] | hashes >> (np.uint64(64) - _LINE_SHIFT))[lines[:size] == lines[order:]])
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))[: len(keys)]
        yield keys[starts], np.diff(starts, append=len(keys))
