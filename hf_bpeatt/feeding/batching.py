"""Batches of about equally many tokens, from sentences of about equal length."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from .examples import Batch, Examples
from .parts import weights_of


class TokenBatches:
    """Every epoch has the same number of batches, with other members and in another order.

    All processes cut the same batches, and each takes its share of every one. So the number of processes does
    not change what an update sees.

    With weights, the pairs lie end to end by length, each as wide as its weight, and an epoch takes the one at every
    whole step from a random start. So each is read as often as its weight says, and the lengths hardly vary.
    """

    def __init__(
        self,
        source_lengths: np.ndarray,
        target_lengths: np.ndarray,
        tokens: int,
        seed: int,
        rank: int = 0,
        processes: int = 1,
        weights: np.ndarray | None = None,
    ) -> None:
        weights = np.ones(len(source_lengths)) if weights is None else weights
        copies = np.ceil(weights).astype(int)  # Shuffling parts them, or they would share a batch.
        self.rows = np.repeat(np.arange(len(weights)), copies)
        self.lengths, self.widths = np.maximum(source_lengths, target_lengths)[self.rows], (weights / copies)[self.rows]
        self.size = max(1, round(weights.sum()))
        self.widths *= self.size / weights.sum()
        self.seed, self.rank, self.processes = seed, rank, processes
        self.epoch: int | None = None
        self.drawn_share = 1.0  # of an epoch's batches

        # A batch's size follows from its longest sentence, so the cuts depend on the sorted lengths alone.
        descending, self.cuts = self.lengths[self._taken(np.argsort(-self.lengths), 0)], [0]
        while self.cuts[-1] < len(descending):
            self.cuts.append(self.cuts[-1] + max(1, tokens // int(descending[self.cuts[-1]])))

    @classmethod
    def of(cls, examples: Examples, tokens: int, rank: int = 0, processes: int = 1) -> Self:
        lengths = examples.source_lengths, examples.target_lengths
        return cls(*lengths, tokens * examples.streams, examples.seed, rank, processes, weights_of(examples.pairs))

    def _taken(self, order: np.ndarray, start: float) -> np.ndarray:
        places = np.searchsorted(np.cumsum(self.widths[order]), start + np.arange(self.size), side="right")
        return order[places.clip(max=len(order) - 1)]

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def __iter__(self) -> Iterator[Batch]:
        epoch = self.epoch
        random = np.random.default_rng([self.seed, epoch or 0])
        shuffled = random.permutation(len(self.lengths))
        order = shuffled[np.argsort(-self.lengths[shuffled], kind="stable")]
        numbers, are_drawn = random.permutation(len(self)), random.random(len(self)) < self.drawn_share
        order = self.rows[self._taken(order, random.random())]
        for number, is_drawn in zip(numbers, are_drawn.tolist(), strict=True):
            rows = order[self.cuts[number] : self.cuts[number + 1]]
            yield Batch(rows[self.rank :: self.processes], epoch, is_drawn)
