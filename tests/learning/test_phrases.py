import math
from collections import Counter
from itertools import pairwise

import pytest
import torch
from helpers import TOY, random_model
from transformers import AutoModelForSeq2SeqLM

import hf_bpeatt
from hf_bpeatt.feeding.examples import Examples
from hf_bpeatt.learning.phrases import learn_phrases
from hf_bpeatt.modeling.phrases import Phrases


@pytest.mark.parametrize("seed", range(5))
def test_each_piece_gets_the_phrases_on_its_two_sides(seed):
    torch.manual_seed(seed)
    pairs = torch.randint(4, (8, 2)).unique(dim=0)
    phrases = Phrases(len(pairs), 3).eval()
    phrases.load_state_dict({"pairs": pairs, "weight": torch.randn(len(pairs), 3)})
    ids, sentences = torch.randint(5, (60,)), torch.randint(20, (60,)).sort().values
    vectors, expected = dict(zip(map(tuple, pairs.tolist()), phrases.weight, strict=True)), torch.zeros(60, 3)
    for place, pair in enumerate(pairwise(ids.tolist())):
        if pair in vectors and sentences[place] == sentences[place + 1]:
            expected[place : place + 2] += vectors[pair]
    assert expected.any()
    torch.testing.assert_close(phrases(ids, sentences, dropout=0.5), expected)
    assert not phrases.train()(ids, sentences, dropout=1).any()


@pytest.mark.parametrize("most", [10, 10_000])
def test_the_phrases_are_the_pairs_most_above_chance(tokenizer, demo, most):
    pairs = demo["train"].take(400)
    rows = tokenizer.with_settings(num_candidates=0).segment(pairs["source"][:]).sentences.tolist()
    singles = Counter(piece for row in rows for piece in row)
    scores = {
        pair: count * (math.log(count * singles.total() / (singles[pair[0]] * singles[pair[1]])) - 2)
        for pair, count in Counter(pair for row in rows for pair in pairwise(row)).items()
        if count >= 3
    }
    best = sorted((pair for pair in scores if scores[pair] > 0), key=scores.get, reverse=True)[:most]
    assert (
        list(map(tuple, learn_phrases(Examples(pairs, tokenizer, 0).sample(400, "source"), most).tolist()))
        == sorted(best)
        != []
    )


def test_new_phrases_leave_the_output_as_it_was(tokenizer):
    model, batch = random_model(len(tokenizer)), tokenizer(["Die Frau"], text_target=["The"], return_tensors="pt")
    before = model(**batch).logits
    model.get_encoder().add_phrases(batch.input_ids[:, :2])
    assert torch.equal(model(**batch).logits, before)
    model.get_encoder().phrases.weight.data[0, 0] = 1
    assert not torch.allclose(model(**batch).logits, before)


def test_phrases_survive_averaging_saving_and_fine_tuning(corpus, tmp_path):
    hf_bpeatt.train(corpus, "de", "en", tmp_path / "a", **TOY | {"eval_steps": 2, "average_checkpoints": 3})
    hf_bpeatt.train(corpus, "en", "de", tmp_path / "b", init_from=tmp_path / "a", max_steps=2, use_cpu=True, beam=1)
    first, second = (AutoModelForSeq2SeqLM.from_pretrained(tmp_path / name).get_encoder().phrases for name in "ab")
    assert first.weight.any()
    assert torch.equal(first.pairs, second.pairs)
