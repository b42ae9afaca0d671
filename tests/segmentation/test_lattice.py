import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from hf_bpeatt.segmentation.lattice import NO_PIECE, PieceTrie, log_marginal, sample, viterbi
from hf_bpeatt.segmentation.seeds import mix

WIDTH = 4


def random_lattice(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 8, size=5)
    offsets = np.concatenate([[0], lengths.cumsum()])
    room = np.concatenate([np.arange(length, 0, -1) for length in lengths])
    exists = (np.arange(WIDTH) < room[:, None]) & (random.random((len(room), WIDTH)) < 0.7)
    exists[:, 0] = True
    edges = np.where(exists, np.arange(exists.size).reshape(exists.shape), NO_PIECE)
    return torch.tensor(np.where(exists, random.normal(size=exists.shape), -np.inf)), edges, offsets


def every_path(scores, edges, start, end):
    """Brute force: each subset of the cuts whose pieces all exist, with its score."""
    paths = {}
    for cuts in itertools.product([False, True], repeat=end - start - 1):
        bounds = [start, *itertools.compress(range(start + 1, end), cuts), end]
        steps = [(left, right - left - 1) for left, right in itertools.pairwise(bounds)]
        if all(width < WIDTH and edges[place, width] != NO_PIECE for place, width in steps):
            paths[tuple(edges[step] for step in steps)] = sum(scores[step].item() for step in steps)
    return paths


@pytest.mark.parametrize("seed", range(25))
def test_marginal_and_viterbi_equal_enumeration(seed):
    scores, edges, offsets = random_lattice(seed)
    words = [every_path(scores, edges, *span) for span in itertools.pairwise(offsets)]
    assert log_marginal(scores, offsets).tolist() == pytest.approx(
        [np.logaddexp.reduce(list(paths.values())) for paths in words]
    )
    assert viterbi(scores, edges, offsets).tolist() == [list(max(paths, key=paths.get)) for paths in words]


@pytest.mark.parametrize("seed", range(3))
def test_gradients(seed):
    scores, edges, offsets = random_lattice(seed)
    missing = torch.from_numpy(edges == NO_PIECE)
    finite = scores.masked_fill(missing, 0).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda values: log_marginal(values.masked_fill(missing, -torch.inf), offsets), finite
    )


@pytest.mark.parametrize("seed", range(5))
def test_draws_follow_the_exact_posterior(seed):
    scores, edges, offsets = random_lattice(seed)
    word, draws = int(np.diff(offsets).argmax()), 50_000
    paths = every_path(scores, edges, offsets[word], offsets[word + 1])
    posterior = torch.tensor(list(paths.values()), dtype=torch.float64).softmax(0).numpy()
    seen = Counter(
        map(tuple, sample(scores, edges, offsets, np.full(draws, word), mix(seed, np.arange(draws))).tolist())
    )
    assert seen.keys() <= paths.keys()
    assert chisquare([seen[path] for path in paths], posterior * draws).pvalue > 0.001


def test_edges_are_the_vocabularys_substrings(tokenizer):
    texts = [" Holzkisten", "die", " x", " verkaufen"]
    edges = PieceTrie(tokenizer.vocabulary).edges(tokenizer.vocabulary.spell_words(texts).types)
    ids, names = tokenizer.vocabulary.ids, [text.replace(" ", "▁") for text in texts]
    expected = [
        {end - start - 1: ids[name[start:end]] for end in range(start + 1, len(name) + 1) if name[start:end] in ids}
        for name in names
        for start in range(len(name))
    ]
    assert [
        {width: piece for width, piece in enumerate(row) if piece != NO_PIECE} for row in edges.tolist()
    ] == expected
