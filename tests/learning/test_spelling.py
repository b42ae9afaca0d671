import pytest
import torch
from helpers import TOY

import hf_bpeatt
from hf_bpeatt.learning.spelling import Spelling, features_of
from hf_bpeatt.segmentation.vocabulary import RESERVED_TOKENS

PIECES = ["▁walk", "▁Walk", "walked", "▁talked", "ed", "▁12", "7", "▁"]
FIRST = len(RESERVED_TOKENS)
ROWS = FIRST + len(PIECES) + 1  # with one added token


def dense_matrix(weight):
    names = {name for piece in PIECES for name in features_of(piece)}
    columns = torch.tensor([[name in features_of(piece) for piece in PIECES] for name in sorted(names)]).double()
    rows = columns[columns.sum(1) > 1].T
    return torch.nn.functional.pad(weight * torch.nn.functional.normalize(rows), (0, 0, FIRST, 1))


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.SGD])
def test_training_equals_that_of_explicit_ngram_vectors(kind):
    torch.manual_seed(0)
    start, goal, matrix = *torch.randn(2, ROWS, 4).double(), dense_matrix(1.4)
    table, own = start.clone().requires_grad_(), start.clone().requires_grad_()
    shared = torch.zeros(matrix.shape[1], 4, dtype=torch.float64, requires_grad=True)
    folded, explicit = kind([table], lr=0.05), kind([own, shared], lr=0.05)
    Spelling(PIECES, table, 1.4).join(folded)
    for _ in range(5):
        for optimizer, embeddings in [(folded, table), (explicit, own + matrix @ shared)]:
            optimizer.zero_grad()
            (embeddings - goal).pow(2).sum().backward()
            optimizer.step()
    torch.testing.assert_close(table, own + matrix @ shared)
    assert shared.abs().min() > 0


def test_pieces_that_are_spelled_alike_start_alike():
    torch.manual_seed(0)
    table = torch.randn(ROWS, 2000)
    Spelling(PIECES, table, 1.4).initialize()
    walk, capital_walk, *_, number, _, _ = table[FIRST:-1]
    assert torch.cosine_similarity(walk, capital_walk, 0) > 0.5
    assert abs(torch.cosine_similarity(walk, number, 0)) < 0.1
    assert walk.std() == pytest.approx(1, abs=0.1)


def test_both_conventions_for_word_edges_give_the_same_features():
    assert features_of("▁walk") == features_of("walk</w>") != features_of("walk")


def test_a_vocabulary_that_shares_nothing_trains(corpus, tmp_path):
    record = hf_bpeatt.train(corpus, "de", "en", tmp_path, **TOY | {"method": "bpeatt-plus", "vocab_size": 2})
    assert record["steps"] == TOY["max_steps"]
