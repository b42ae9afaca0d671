"""Pieces that are spelled alike learn together, through their character n-grams (after Bojanowski et al. 2017).

A piece's embedding acts as its own vector plus one vector for each of its n-grams. Only that sum is kept: each step of
the n-grams' vectors is added straight to the table. So the model stays a plain one, and translates no slower.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..segmentation.ragged import Ragged
from ..segmentation.vocabulary import RESERVED_TOKENS, WORD_END, WORD_START

_NGRAM_LENGTHS = range(2, 6)


def features_of(piece: str) -> set[str]:
    """The n-grams of a piece's lower-cased letters, all those letters, and the piece's shape.

    >>> sorted(features_of("▁Up"))
    ['<u', '<up', '<up>', 'edge capital', 'p>', 'up', 'up>']
    """
    letters = piece.removeprefix(WORD_START).removesuffix(WORD_END)
    marked = f"<{letters.lower()}>"
    ngrams = {marked[start : start + length] for length in _NGRAM_LENGTHS for start in range(len(marked) - length + 1)}
    kind = "capital" if letters[:1].isupper() else "number" if letters.isdigit() else "other"
    return ngrams | {marked, f"{'inner' if letters == piece else 'edge'} {kind}"}


class Spelling:
    """The sparse [ids, features] matrix of what each piece shares with others. Each piece's row has norm `weight`."""

    def __init__(self, pieces: Sequence[str], table: Tensor, weight: float) -> None:
        features = [features_of(piece) for piece in pieces]
        counts = Counter(feature for found in features for feature in found)
        numbers = {name: number for number, name in enumerate(sorted(name for name in counts if counts[name] > 1))}
        rows = [sorted(numbers[name] for name in found if name in numbers) for found in features]
        rows = [[]] * len(RESERVED_TOKENS) + rows  # Special tokens, bytes and added tokens share nothing.
        by_id = Ragged.from_lists(rows + [[]] * (len(table) - len(rows)))
        weights = weight * by_id.lengths[by_id.rows] ** -0.5
        order = np.argsort(by_id.values, kind="stable")
        by_feature = Ragged.from_lengths(by_id.rows[order], np.bincount(by_id.values))
        self.table, self.weight = table, weight
        self.sum_by_id, self.sum_by_feature = _Sums(by_id, weights, table), _Sums(by_feature, weights[order], table)
        self.step = table.new_zeros(len(numbers), table.shape[1], requires_grad=True)

    @torch.no_grad()
    def initialize(self) -> None:
        """Make a random table alike where spellings are, with the spread that it had."""
        self.table += self.sum_by_id(torch.randn_like(self.step) * self.table.std())
        self.table /= (1 + self.weight**2) ** 0.5

    def join(self, optimizer: torch.optim.Optimizer) -> None:
        """Have `optimizer`, which updates the table, update the features' vectors too."""
        optimizer.add_param_group({"params": [self.step], "weight_decay": 0.0})
        optimizer.register_step_pre_hook(self._pass_gradient)
        optimizer.register_step_post_hook(self._apply_step)

    def _pass_gradient(self, *hook_arguments: object) -> None:
        self.step.grad = None if self.table.grad is None else self.sum_by_feature(self.table.grad)

    @torch.no_grad()
    def _apply_step(self, *hook_arguments: object) -> None:
        self.table += self.sum_by_id(self.step)
        self.step.zero_()
        self.step.grad = None


class _Sums:
    """Multiplies by a sparse matrix, given as each row's columns and their weights."""

    def __init__(self, columns: Ragged, weights: np.ndarray, like: Tensor) -> None:
        self.columns, self.starts = (
            torch.tensor(part, device=like.device) for part in (columns.values, columns.starts)
        )
        self.weights = like.new_tensor(weights)

    def __call__(self, vectors: Tensor) -> Tensor:
        return nn.functional.embedding_bag(
            self.columns, vectors, self.starts, mode="sum", per_sample_weights=self.weights
        )
