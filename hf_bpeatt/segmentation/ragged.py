"""Rows of unequal length in two flat arrays, so that a whole batch moves in one NumPy call."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`.

    >>> words = Ragged.from_lists([[7], [8, 9]])
    >>> words.take(np.array([1, 0, 1])).regroup(np.array([0, 2, 3])).tolist()
    [[8, 9, 7], [8, 9]]
    """

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray | Sequence[int]) -> Self:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, offsets)

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> Self:
        return cls.from_lengths(np.fromiter(chain.from_iterable(rows), np.int64), [len(row) for row in rows])

    @classmethod
    def column(cls, values: np.ndarray) -> Self:
        """One row for each value."""
        return cls(values, np.arange(len(values) + 1))

    @classmethod
    def stack(cls, parts: Sequence["Ragged"]) -> Self:
        """The rows of each part, one part after another."""
        values = np.concatenate([part.values for part in parts])
        return cls.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    @classmethod
    def side_by_side(cls, parts: Sequence["Ragged"]) -> Self:
        """Row `i` of every part, joined into row `i` of the result."""
        rows = np.arange(len(parts) * len(parts[0]))
        interleaved = cls.stack(parts).take(rows.reshape(len(parts), -1).T.ravel())
        return cls(interleaved.values, interleaved.offsets[:: len(parts)])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def starts(self) -> np.ndarray:
        return self.offsets[:-1]

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def rows(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def columns(self) -> np.ndarray:
        """The place of each value within its row."""
        return np.arange(len(self.values)) - np.repeat(self.starts, self.lengths)

    def take(self, rows: np.ndarray) -> Self:
        lengths = self.lengths[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        places = np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        places += np.arange(len(places))
        return type(self)(self.values[places], offsets)

    def replace(self, rows: np.ndarray | list[int], new_rows: "Ragged") -> Self:
        chosen = np.arange(len(self))
        chosen[rows] = len(self) + np.arange(len(new_rows))
        return self.stack([self, new_rows]).take(chosen)

    def ending_in(self, value: int) -> Self:
        """Append `value` to every row."""
        return type(self)(np.insert(self.values, self.offsets[1:], value), self.offsets + np.arange(len(self) + 1))

    def regroup(self, offsets: np.ndarray) -> Self:
        """Join rows `offsets[i]` up to `offsets[i + 1]` into row `i`."""
        return type(self)(self.values, self.offsets[offsets])

    def padded(self, fill: int) -> np.ndarray:
        lengths = self.lengths
        table = np.full((len(self), lengths.max(initial=0)), fill, np.int64)
        table[np.arange(table.shape[1]) < lengths[:, None]] = self.values
        return table

    def tolist(self) -> list[list[int]]:
        values = self.values.tolist()
        with collector_paused():
            return [values[start:end] for start, end in pairwise(self.offsets.tolist())]


@contextmanager
def collector_paused() -> Iterator[None]:
    """Making many lists sets off garbage collections that find nothing and take longer than the work."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
