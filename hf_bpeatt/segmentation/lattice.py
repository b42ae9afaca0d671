"""All the ways to cut words into pieces, searched by dynamic programming (SSDPE, equation 1).

The words of a batch lie end to end. `scores[p, k]` is the log-probability of the piece that covers the `k + 1`
symbols from place `p`, or -inf where the vocabulary has none. No piece crosses the end of a word.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .ragged import Ragged
from .seeds import uniform
from .vocabulary import RESERVED_TOKENS, Vocabulary

NO_PIECE = -1


class PieceTrie:
    """Finds the edges of the lattice: every vocabulary piece, at every place where it occurs in a word."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        children: dict[int, int] = {}  # (node, symbol) -> node; the root is node 0
        piece_at = {}
        for index, piece in enumerate(vocabulary.pieces, start=len(RESERVED_TOKENS)):
            node = 0
            for symbol in vocabulary.symbols_of(piece):
                node = children.setdefault(node << 32 | symbol, len(children) + 1)
            piece_at[node] = index
        self.steps = np.array(sorted(children))
        self.targets = np.array([children[step] for step in self.steps.tolist()])
        self.pieces = np.array([piece_at.get(node, NO_PIECE) for node in range(len(children) + 1)])

    def edges(self, words: Ragged) -> np.ndarray:
        """The id of the piece of `k + 1` symbols that starts at place `p`, or NO_PIECE: [places, longest]."""
        symbols, word_ends = words.values, words.offsets[1:][words.rows]
        places, nodes = np.arange(len(symbols)), np.zeros(len(symbols), np.int64)
        columns: list[np.ndarray] = []
        while len(places) or not columns:
            steps = nodes << 32 | symbols[places + len(columns)]
            found = np.searchsorted(self.steps, steps).clip(max=len(self.steps) - 1)
            exists = self.steps[found] == steps
            places, nodes = places[exists], self.targets[found[exists]]
            columns.append(np.full(len(symbols), NO_PIECE))
            columns[-1][places] = self.pieces[nodes]
            has_room = places + len(columns) < word_ends[places]
            places, nodes = places[has_room], nodes[has_room]
        # Every symbol is a piece, bytes included, so every word has a path.
        return np.stack([symbols, *columns[1:]], axis=1)


def log_marginal(scores: Tensor, offsets: np.ndarray) -> Tensor:
    """For each word, the log of the summed probability of all its segmentations."""
    return _totals(scores, offsets, torch.logsumexp)[torch.from_numpy(offsets[:-1])].logsumexp(1)


def best_steps(scores: Tensor, offsets: np.ndarray) -> np.ndarray:
    """Viterbi: at each place, the edge that begins the best segmentation of the rest of the word."""
    return _totals(scores, offsets, torch.amax).argmax(1).cpu().numpy()


def step_probabilities(scores: Tensor, offsets: np.ndarray) -> np.ndarray:
    """At each place, the exact posterior of each edge, given that a piece starts there."""
    return _totals(scores, offsets, torch.logsumexp).softmax(1).cpu().numpy()


def viterbi(scores: Tensor, edges: np.ndarray, offsets: np.ndarray) -> Ragged:
    """The most probable pieces of each word."""
    steps = best_steps(scores, offsets)
    return _walk(edges, offsets[:-1], offsets[1:], lambda places, _: steps[places])


def sample(scores: Tensor, edges: np.ndarray, offsets: np.ndarray, words: np.ndarray, seeds: np.ndarray) -> Ragged:
    """Draw a segmentation of each of `words`, which may repeat, from the posterior."""
    cumulative = step_probabilities(scores, offsets).cumsum(1, dtype=np.float64)
    starts = offsets[words]

    def draw(places: np.ndarray, walkers: np.ndarray) -> np.ndarray:
        chance = uniform(seeds[walkers], places - starts[walkers]) * cumulative[places, -1]
        return (cumulative[places] <= chance[:, None]).sum(1)

    return _walk(edges, starts, offsets[words + 1], draw)


def _totals(scores: Tensor, offsets: np.ndarray, combine: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Add to each edge's score the combined score of all ways to finish the word after it.

    One step handles every word's place at the same distance from its end, so Python loops over the longest word.
    """
    lengths = np.diff(offsets)
    longest_first = np.argsort(-lengths, kind="stable")
    ends = offsets[1:][longest_first]
    places = [ends[: (lengths >= distance).sum()] - distance for distance in range(1, lengths.max() + 1)]
    order = torch.from_numpy(np.concatenate(places)).to(scores.device)

    # ahead[w, k]: the score of finishing word w from k + 1 places further on; 0 at the word's end.
    ahead = scores.new_full((len(ends), scores.shape[1]), -torch.inf)
    ahead[:, 0] = 0
    totals = []
    for step_scores in scores.index_select(0, order).split([len(step) for step in places]):
        ahead = ahead[: len(step_scores)]
        totals.append(step_scores + ahead)
        ahead = torch.cat([combine(totals[-1], 1)[:, None], ahead[:, :-1]], dim=1)
    return torch.empty_like(scores).index_copy(0, order, torch.cat(totals))


def _walk(
    edges: np.ndarray, starts: np.ndarray, ends: np.ndarray, choose: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> Ragged:
    """Follow the edges that `choose(places, walkers)` picks, from each start to its end."""
    places, walkers = starts, np.arange(len(starts))
    pieces, owners = [], []
    while len(walkers):
        steps = choose(places, walkers)
        pieces.append(edges[places, steps])
        owners.append(walkers)
        places = places + steps + 1
        unfinished = places < ends[walkers]
        places, walkers = places[unfinished], walkers[unfinished]
    owner = np.concatenate(owners)
    return Ragged.from_lengths(np.concatenate(pieces)[np.argsort(owner, kind="stable")], np.bincount(owner))
