import pytest
import torch
from helpers import random_model

from hf_bpeatt.modeling.fusion import Roles
from hf_bpeatt.segmentation.mgs import split_group
from hf_bpeatt.segmentation.vocabulary import CLOSE, EOS, OPEN, PAD, SEPARATOR


def fused(model, ids):
    encoder, ids = model.get_encoder(), torch.as_tensor(ids)
    return encoder.fusion(encoder.embed_tokens(ids), Roles.of(ids, ids != PAD, model.config))[0]


def equation_2(model, word):
    """One word at a time, with torch's own attention."""
    own, *candidates = split_group(word)
    vectors = model.get_input_embeddings().weight[[*own, *(piece for candidate in candidates for piece in candidate)]]
    for layer in model.get_encoder().fusion.layers if candidates else []:
        attention = torch.nn.MultiheadAttention(model.config.d_model, layer.heads, dtype=torch.float64)
        projections = (layer.q_proj, layer.k_proj, layer.v_proj)
        attention.in_proj_weight.data = torch.cat([projection.weight for projection in projections])
        attention.in_proj_bias.data = torch.cat([projection.bias for projection in projections])
        attention.out_proj = layer.out_proj
        vectors = vectors + attention(vectors, vectors, vectors)[0]
    return vectors[: len(own)]


@pytest.mark.parametrize(("layers", "candidates"), [(1, 1), (1, 3), (2, 1)])
@pytest.mark.parametrize("training", [False, True])
def test_fusion_equals_a_loop_over_words(tokenizer, demo, layers, candidates, training):
    tokenizer = tokenizer.with_settings(num_candidates=candidates, bpe_dropout=0.4)
    model, lines = random_model(len(tokenizer), fusion_layers=layers).train(training), demo["test"]["source"][:12]
    expected = [
        equation_2(model, word) for line in lines for word in [*tokenizer.segment([line]).words.tolist(), [EOS]]
    ]
    torch.testing.assert_close(fused(model, tokenizer(lines, padding=True).input_ids), torch.cat(expected))


def test_a_candidate_changes_its_own_word_and_no_other():
    model = random_model(40)
    before, after = (
        fused(model, [[10, OPEN, 11, 12, SEPARATOR, *candidate, CLOSE, OPEN, 13, 14, SEPARATOR, 15, CLOSE, EOS]])
        for candidate in ([20, 21], [22, 23, 24])
    )
    assert [not torch.allclose(old, new) for old, new in zip(before, after, strict=True)] == [
        False,
        True,
        True,
        False,
        False,
        False,
    ]
    assert torch.equal(before[[0, 5]], model.get_input_embeddings().weight[[10, EOS]])


@pytest.mark.parametrize(
    ("ids", "kept"),
    [
        ([10, OPEN, 11, 12, SEPARATOR, 13, EOS], [10, 11, 12, EOS]),
        ([SEPARATOR, 13, CLOSE, 10, EOS], [10, EOS]),
        ([10, CLOSE, 11], [10, 11]),
    ],
)
def test_a_group_that_was_cut_keeps_the_other_words(ids, kept):
    ids = torch.tensor([ids])
    assert ids[Roles.of(ids, ids != PAD, random_model(40).config).kept].tolist() == kept


def test_fusion_has_gradients_even_without_a_rare_word():
    model = random_model(40).train()
    model(torch.tensor([[10, EOS]]), labels=torch.tensor([[11, EOS]]), loss_only=True).loss.backward()
    assert all(weights.grad is not None and weights.grad.isfinite().all() for weights in model.parameters())
