import pytest
import torch
from helpers import SHAPE, random_model
from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, MarianConfig, MarianMTModel
from transformers.modeling_outputs import BaseModelOutput
from transformers.models.gptj.modeling_gptj import apply_rotary_pos_emb, create_sinusoidal_positions

from hf_bpeatt.modeling.layers import dropout
from hf_bpeatt.modeling.loss import projected_cross_entropy
from hf_bpeatt.modeling.positions import rotate
from hf_bpeatt.segmentation.vocabulary import CLOSE, EOS, FIRST_BYTE, OPEN, PAD, SEPARATOR

LAYER_KINDS = pytest.mark.parametrize(
    "kind", [{}, {"normalize_before": True, "rotary_positions": True, "gated_ffn": True}], ids=["marian", "rotary"]
)


@pytest.fixture
def batch(tokenizer, demo):
    pairs = demo["test"][:9]
    encoded = tokenizer(pairs["source"], text_target=pairs["target"], padding=True, return_tensors="pt")
    return dict(encoded) | {"labels": encoded.labels.masked_fill(encoded.labels == PAD, -100)}


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()))


def test_without_fusion_it_is_stock_marian(batch, tokenizer):
    shape = SHAPE | {"encoder_layers": 2, "decoder_layers": 2, "activation_function": "swish"}
    ours = random_model(len(tokenizer), fusion_layers=0, **shape).float()
    ids = {"pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": PAD, "forced_eos_token_id": None}
    marian = MarianMTModel(MarianConfig(vocab_size=len(tokenizer), scale_embedding=True, **shape, **ids)).eval()
    loaded = marian.load_state_dict(ours.state_dict(), strict=False)
    assert not loaded.unexpected_keys
    assert all("embed_positions" in key or key == "final_logits_bias" for key in loaded.missing_keys)
    batch["input_ids"] = batch["input_ids"].masked_fill(
        (batch["input_ids"] >= OPEN) & (batch["input_ids"] <= CLOSE), 50
    )
    torch.testing.assert_close(ours(**batch).logits, marian(**batch).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("first", [0, 37])
def test_rotary_positions_are_gptjs(first):
    torch.manual_seed(first)
    queries, keys = torch.randn(2, 3, 4, 5, 8)
    sines, cosines = create_sinusoidal_positions(first + 5, 8)[None, first:].chunk(2, dim=2)
    expected = [apply_rotary_pos_emb(grid.transpose(1, 2), sines, cosines).transpose(1, 2) for grid in (queries, keys)]
    torch.testing.assert_close([rotate(grid, first) for grid in (queries, keys)], expected)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("rows", [1, 700, 1300])
def test_the_fast_loss_equals_cross_entropy(smoothing, rows):
    torch.manual_seed(rows)
    states, weight = (torch.randn(size, 8, dtype=torch.float64, requires_grad=True) for size in (rows, 50))
    labels = torch.randint(50, (rows,))
    labels[1::7] = -100
    fast = projected_cross_entropy(states, weight, labels, smoothing)
    slow = torch.nn.functional.cross_entropy(states @ weight.T, labels, label_smoothing=smoothing, reduction="sum")
    torch.testing.assert_close(*((loss, *torch.autograd.grad(loss / 3, [states, weight])) for loss in (fast, slow)))


@pytest.mark.parametrize("twins", [1, 400])
def test_the_fast_consistency_loss_equals_kl_divergence(twins):
    torch.manual_seed(twins)
    states, weight = (torch.randn(size, 8, dtype=torch.float64, requires_grad=True) for size in (2 * twins, 50))
    labels = torch.randint(50, (twins,))
    labels[1::7] = -100
    fast = projected_cross_entropy(states, weight, labels.repeat_interleave(2), 0.1, consistency=1.5)
    first, second = ((states[twin::2] @ weight.T).log_softmax(1)[labels != -100] for twin in (0, 1))
    slow = sum(
        torch.nn.functional.cross_entropy(own, labels[labels != -100], label_smoothing=0.1, reduction="sum")
        + 1.5 * torch.nn.functional.kl_div(own, other.detach(), reduction="sum", log_target=True)
        for own, other in [(first, second), (second, first)]
    )
    torch.testing.assert_close(*((loss, *torch.autograd.grad(loss / 3, [states, weight])) for loss in (fast, slow)))


@LAYER_KINDS
def test_accumulated_fast_steps_equal_one_plain_step(batch, tokenizer, kind):
    model = random_model(len(tokenizer), **kind).train()
    logits = model(**batch).logits
    plain = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch["labels"].flatten(), label_smoothing=0.1)
    options = {"loss_only": True, "smoothing": 0.1, "num_items_in_batch": (batch["labels"] != -100).sum()}
    parts = [
        model(**{name: rows[part] for name, rows in batch.items()}, **options) for part in (slice(2), slice(2, None))
    ]
    assert parts[0].logits is None
    fast = sum(part.loss for part in parts)
    torch.testing.assert_close((fast, gradients(model, fast)), (plain, gradients(model, plain)))


@LAYER_KINDS
def test_bf16_autocast_agrees_with_full_precision(batch, tokenizer, kind):
    model = random_model(len(tokenizer), **kind).float().train()
    exact = model(**batch).loss
    with torch.autocast("cpu", torch.bfloat16):
        rounded = model(**batch, loss_only=True).loss
    assert rounded.item() == pytest.approx(exact.item(), rel=0.01)
    flat = [torch.cat([gradient.flatten() for gradient in gradients(model, loss)]) for loss in (exact, rounded)]
    assert torch.cosine_similarity(*flat, dim=0) > 0.995


@pytest.mark.parametrize("bf16", [False, True])
def test_consistency_compares_the_halves_of_a_batch(batch, tokenizer, bf16):
    model, labels = random_model(len(tokenizer)).float(), batch["labels"].repeat(2, 1)
    ids = torch.cat([batch["input_ids"], batch["input_ids"].roll(1, 0)])
    plain = model(ids, labels=labels)
    own, other = (logits.log_softmax(2)[labels != -100] for logits in (plain.logits, plain.logits.roll(9, 0).detach()))
    slow = plain.loss + 30 * torch.nn.functional.kl_div(own, other, reduction="batchmean", log_target=True)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        fast = model(ids, labels=labels, loss_only=True, consistency=30).loss
    assert fast.item() == pytest.approx(slow.item(), rel=0.01)
    assert slow > 1.05 * plain.loss
    flat = [torch.cat([gradient.flatten() for gradient in gradients(model, loss)]) for loss in (fast, slow)]
    assert torch.cosine_similarity(*flat, dim=0) > 0.99
    with pytest.raises(ValueError, match="must repeat the first half's labels"):
        model(**batch, loss_only=True, consistency=1)


def test_gradient_checkpointing_replays_dropout(batch, tokenizer):
    def step(checkpointing):
        model = random_model(len(tokenizer), dropout=0.3, activation_dropout=0.1, attention_dropout=0.1).train()
        if checkpointing:
            model.gradient_checkpointing_enable()
        model(**batch, loss_only=True).loss.backward()
        return [weights.grad for weights in model.parameters()]

    torch.testing.assert_close(step(True), step(False))


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(100_001, 8), rate, training=True)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 8, abs=0.008)
    assert dropped.mean().item() == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("beams", [1, 3])
@LAYER_KINDS
def test_the_cache_and_the_padding_change_nothing(batch, tokenizer, beams, kind):
    model, ids = random_model(len(tokenizer), **kind), batch["input_ids"]
    options = {"num_beams": beams, "min_new_tokens": 6, "max_new_tokens": 6, "no_repeat_ngram_size": 1}
    expected = model.generate(ids, attention_mask=batch["attention_mask"], use_cache=False, **options)
    assert torch.equal(model.generate(ids, **options), expected)
    assert torch.equal(torch.cat([model.generate(row[row != PAD][None], **options) for row in ids]), expected)
    on_the_left = torch.stack([row.roll(int((row == PAD).sum())) for row in ids])
    assert torch.equal(model.generate(on_the_left, **options), expected)


def test_generate_never_emits_a_marker_or_a_line_break(batch, tokenizer):
    model, markers = (
        random_model(len(tokenizer)),
        torch.tensor([OPEN, SEPARATOR, CLOSE, *(FIRST_BYTE + byte for byte in b"\n\r\v\f\x1c\x1d\x1e")]),
    )
    bias = [[[marker], 100.0] for marker in markers.tolist()]
    generated = model.generate(batch["input_ids"], max_new_tokens=5, sequence_bias=bias, suppress_tokens=[20])
    assert not torch.isin(generated, markers).any()


def test_outputs_line_up_with_the_input(batch, tokenizer):
    model, (rows, width) = random_model(len(tokenizer)), batch["input_ids"].shape
    output = model(**batch, output_attentions=True, output_hidden_states=True)
    torch.testing.assert_close(output.logits, model(**batch).logits)
    kept = model.get_encoder()(batch["input_ids"]).attention_mask.bool()
    assert [row[mask].tolist()[:-1] for row, mask in zip(batch["input_ids"], kept, strict=True)] == [
        tokenizer.convert_tokens_to_ids(tokenizer.convert_ids_to_tokens(row, skip_special_tokens=True))
        for row in batch["input_ids"]
    ]
    assert torch.equal(output.encoder_last_hidden_state.any(2), kept)
    assert [states.shape[:2] for states in output.encoder_hidden_states] == [(rows, width)] * 2
    for weights in (output.cross_attentions[0], output.encoder_attentions[0]):
        assert torch.equal(weights.sum((1, 2)) > 0, kept)
    torch.testing.assert_close(output.cross_attentions[0].sum(3).mean(), torch.tensor(1.0).double())
    assert len(output.fusion_attentions[0]) == (batch["input_ids"] == OPEN).sum()

    rebuilt = BaseModelOutput(last_hidden_state=output.encoder_last_hidden_state)
    torch.testing.assert_close(
        model(encoder_outputs=rebuilt, attention_mask=batch["attention_mask"], labels=batch["labels"]).logits,
        output.logits,
    )


def test_every_auto_class_loads_it(batch, tokenizer, tmp_path):
    model = random_model(len(tokenizer), normalize_before=True).float()
    model.save_pretrained(tmp_path)
    assert AutoConfig.from_pretrained(tmp_path).normalize_before
    loaded = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert torch.equal(loaded(**batch).logits, model(**batch).logits)
    assert loaded.generate(batch["input_ids"][:1], suppress_tokens=[EOS]).shape[1] >= 1000
    assert loaded.num_parameters() == model.num_parameters()
    decoder_input_ids = model.prepare_decoder_input_ids_from_labels(batch["labels"])
    states = AutoModel.from_pretrained(tmp_path)(
        batch["input_ids"], decoder_input_ids=decoder_input_ids
    ).last_hidden_state
    assert torch.equal(model.lm_head(states), model(**batch).logits)


def test_resizing_keeps_the_old_logits_and_the_tying(batch, tokenizer, tmp_path):
    model = random_model(len(tokenizer)).float()
    before = model(**batch).logits
    model.resize_token_embeddings(len(tokenizer) + 1, pad_to_multiple_of=64)
    model.save_pretrained(tmp_path)
    for each in (model, AutoModelForSeq2SeqLM.from_pretrained(tmp_path)):
        assert each.config.vocab_size % 64 == 0
        assert each.lm_head.weight is each.get_encoder().embed_tokens.weight
        torch.testing.assert_close(each(**batch).logits[..., : len(tokenizer)], before)


@LAYER_KINDS
def test_returned_states_and_attentions_take_gradients(batch, tokenizer, kind):
    model = random_model(len(tokenizer), **kind)
    output = model(**batch, output_attentions=True, output_hidden_states=True)
    torch.testing.assert_close(output.logits, model(**batch).logits)
    shown = [part for name in output if name.endswith(("attentions", "hidden_states")) for part in output[name]]
    assert len(shown) == 8
    assert all(gradient.any() for gradient in torch.autograd.grad(output.loss, shown))


@LAYER_KINDS
def test_a_static_cache_and_an_assistant_change_nothing(batch, tokenizer, kind):
    model, ids = random_model(len(tokenizer), **kind).float(), batch["input_ids"]
    options = {"max_length": 9, "no_repeat_ngram_size": 1}
    for beams in (1, 3):
        static = model.generate(ids, num_beams=beams, cache_implementation="static", **options)
        assert torch.equal(static, model.generate(ids, num_beams=beams, **options))
    assisted = model.generate(ids[:1], assistant_model=random_model(len(tokenizer), seed=1).float(), **options)
    assert torch.equal(assisted, model.generate(ids[:1], **options))
