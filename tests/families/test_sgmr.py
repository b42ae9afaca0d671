import json

import numpy as np
import pytest
import torch
from datasets import Dataset
from helpers import SHAPE, record_of, write_lines
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_bpeatt.families.sgmr import model as sgmr
from hf_bpeatt.families.sgmr.builder import each_others_translations
from hf_bpeatt.families.sgmr.model import SgmrConfig, SgmrForConditionalGeneration
from hf_bpeatt.feeding.examples import Batch, Examples
from hf_bpeatt.feeding.parts import Part, joined
from hf_bpeatt.modeling.positions import sinusoids

SIZE = 50
SOURCES, TARGETS = [[10, 11, 12, 1], [13, 14, 1]], [[15, 21, 1], [22, 23, 24, 20, 1]]


@pytest.fixture
def model():
    torch.manual_seed(0)
    shape = SHAPE | {"encoder_layers": 2, "decoder_layers": 2}
    return (
        SgmrForConditionalGeneration(SgmrConfig(vocab_size=SIZE, unigram_vocab_size=45, fusion_layers=0, **shape))
        .double()
        .eval()
    )


def one_row(streams):
    return [*streams[0], *(token + SIZE for token in streams[1][:-1]), 1]


def attend(layer, queries, memory, causal=False):
    q, k, v = (
        projection(rows).unflatten(1, (2, -1)).transpose(0, 1)
        for projection, rows in [(layer.q_proj, queries), (layer.k_proj, memory), (layer.v_proj, memory)]
    )
    return layer.out_proj(
        torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(0, 1).flatten(1)
    )


def naive_logits(model):
    """The paper's equations for one sentence pair."""

    def embed(stack, ids):
        return stack.embed_tokens(torch.tensor(ids)) * 4 + sinusoids(torch.arange(len(ids)), 16)

    def feed_forward(layer, rows):
        return layer.final_layer_norm(rows + layer.fc2(layer.fc1(rows).relu()))

    encoded = [embed(stack, ids) for stack, ids in zip(model.encoder.streams, SOURCES, strict=True)]
    for layers in zip(*(stack.layers for stack in model.encoder.streams), strict=True):
        mixed = [
            attend(layers[s].self_attn, encoded[s], encoded[s]) / 2
            + 0.8 * attend(layers[1 - s].self_attn, encoded[s], encoded[1 - s]) / 2
            for s in (0, 1)
        ]
        encoded = [feed_forward(layers[s], layers[s].self_attn_layer_norm(encoded[s] + mixed[s])) for s in (0, 1)]
    for s, stack in enumerate(model.decoders):
        y = embed(stack, [0, *TARGETS[s][:-1]])
        for layer in stack.layers:
            y = layer.self_attn_layer_norm(y + attend(layer.self_attn, y, y, causal=True))
            both = (
                attend(layer.encoder_attn, y, encoded[s]) / 2 + 0.7 * attend(layer.encoder_attn, y, encoded[1 - s]) / 2
            )
            y = feed_forward(layer, layer.encoder_attn_layer_norm(y + both))
        yield y @ stack.embed_tokens.weight.T


def test_the_loss_follows_the_equations(model):
    expected = torch.nn.functional.cross_entropy
    losses = [
        expected(logits, torch.tensor(ids), label_smoothing=0.1, reduction="sum")
        for logits, ids in zip(naive_logits(model), TARGETS, strict=True)
    ]
    input_ids, labels = torch.tensor([[*one_row(SOURCES), 0, 0]]), torch.tensor([[*one_row(TARGETS), -100]])
    torch.testing.assert_close(model(input_ids, labels=labels, smoothing=0.1).loss, sum(losses) / 8)


@pytest.mark.parametrize("stream", [0, 1])
def test_each_stream_decodes_alone(model, stream):
    model.stream, forced = stream, TARGETS[stream]
    options = {
        "prefix_allowed_tokens_fn": lambda _, ids: [forced[len(ids) - 1]],
        "return_dict_in_generate": True,
        "output_logits": True,
    }
    logits = torch.cat(model.generate(torch.tensor([one_row(SOURCES)]), max_length=9, **options).logits)
    torch.testing.assert_close(logits[:, 37:], list(naive_logits(model))[stream][:, 37:].float())


def test_a_stream_knows_where_the_others_pieces_stand(toy_model):
    """With one rotary layer, only attention across the streams can tell stream A of the order of B's pieces."""
    encoder = AutoModelForSeq2SeqLM.from_pretrained(toy_model("sgmr")).get_encoder()
    size = encoder.config.vocab_size
    a, swapped = (
        encoder(torch.tensor([[300, 301, 1, size + x, size + y, 1]]))[0][0, :3] for x, y in ([270, 280], [280, 270])
    )
    assert not torch.allclose(a, swapped, atol=1e-4)


def test_segment_and_analyze_see_the_bpe_stream(bpeatt, toy_model, tmp_path):
    text = write_lines(tmp_path / "text", ["Die Frau malt das Gartenhäuschen.", "Der Hund"])

    def seen(folder):
        [speed] = json.loads(bpeatt("analyze", "speed", folder, "--text", text, "--json"))
        [domain] = json.loads(bpeatt("analyze", "domains", folder, "--test", text, text, "--json"))
        return bpeatt("segment", folder, "-i", text), speed["words"], domain["split_words"]

    assert seen(toy_model("sgmr")) == seen(toy_model("bpe"))


def test_the_gate_closes_at_its_rate():
    torch.manual_seed(0)
    gates = [sgmr._gate(0.3, training=True) for _ in range(4000)]
    assert set(gates) == {0, 1}
    assert sum(gates) / 4000 == pytest.approx(0.7, abs=0.03)


def test_co_teaching_gives_each_stream_the_others_output(toy_model, model):
    tokenizer = AutoTokenizer.from_pretrained(toy_model("sgmr"))

    def streams(labels):
        end = labels.index(1)
        return tokenizer.decode(labels[:end]), tokenizer.unigram.decode(
            [token - len(tokenizer) for token in labels[end + 1 : -1]]
        )

    (part,) = each_others_translations(model, tokenizer, {"source": ["die"]}, lambda _: [f"from {'AB'[model.stream]}"])
    examples = Examples(joined([Part(Dataset.from_dict({"source": ["die"], "target": ["the"]})), part]), tokenizer, 0)
    rows = [examples[Batch(np.array([row]), 0)]["labels"][0].tolist() for row in (0, 1)]
    assert list(map(streams, rows)) == [("the", "the"), ("from B", "from A")]
    assert record_of(toy_model("sgmr"))["steps"] == record_of(toy_model("bpe"))["steps"]
