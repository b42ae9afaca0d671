"""Pretrained models, against what stock transformers does with the same checkpoints."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
import torch
from helpers import (
    BPEATT,
    REAL_MODEL,
    ROOT,
    assert_same_weights,
    read_lines,
    succeed,
    write_corpus,
    write_lines,
)
from safetensors import safe_open
from safetensors.torch import load_file
from tiny_checkpoints import KINDS, stock_inputs
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

import hf_bpeatt
from hf_bpeatt import Translator
from hf_bpeatt.families.loading import load_any_tokenizer, load_model
from hf_bpeatt.families.pretrained import memory
from hf_bpeatt.families.pretrained.fast_training import forward_with_loss
from hf_bpeatt.families.pretrained.prompts import find_code
from hf_bpeatt.families.registry import family_of
from hf_bpeatt.families.search import Search
from hf_bpeatt.feeding.examples import Batch, Examples
from hf_bpeatt.segmentation.vocabulary import SLOTS
from hf_bpeatt.translation.repair import without_loops
from hf_bpeatt.translation.stand_ins import StandIns, with_slots, with_stand_ins

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")

PAIR = {"src": "de", "tgt": "en"}
QUICK = {"max_steps": 4, "batch_tokens": 300, "eval_strategy": "no", "bf16": False, "use_cpu": True}
CHEROKEE = str.maketrans(dict(zip("abcdefghijklmnopqrstuvwxyz", map(chr, range(0x13A0, 0x13BA)), strict=True)))


def tune(start, data, out, languages=("de", "en"), **settings):
    hf_bpeatt.train(data, *languages, out, init_from=start, **QUICK | settings)
    return out


def opened(folder):
    return AutoModelForSeq2SeqLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


def without_looping(lines, outputs):
    """We search again where stock `generate` loops."""
    sound = [(line, text) for line, text in zip(lines, outputs, strict=True) if without_loops(text, line) == text]
    assert len({text for _, text in sound}) > 5
    return map(list, zip(*sound, strict=True))


def stock_translations(kind, folder, lines, **search):
    (model, tokenizer), results = opened(folder), []
    for line in lines:
        inputs, options = stock_inputs(kind, tokenizer, [line])
        ids = model.generate(**inputs, **options, **search, max_length=100)[0]
        results.append(re.sub(r"^__en__\s*", "", tokenizer.decode(ids, skip_special_tokens=True)))
    return results


@pytest.mark.parametrize("kind", KINDS)
def test_an_untouched_model_gives_stock_generates_output(checkpoint, demo, kind):
    lines = demo["test"]["source"][:10]
    for beam in (1, 3):
        lines, expected = without_looping(lines, stock_translations(kind, checkpoint(kind), lines, num_beams=beam))
        for engine in ("torch", "ctranslate2"):
            found = Translator.load(checkpoint(kind), beam, engine=engine, **PAIR).translate(lines)
            # CTranslate2 ends a beam search by another rule, which tells most on an unsure toy model.
            assert np.mean(np.array(found) == expected) >= (2 / 3 if beam > 1 and engine != "torch" else 1)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_a_letter_that_the_model_lacks_is_not_dropped_from_a_word(real_hub, engine):
    command = [*BPEATT, "translate", REAL_MODEL, "--src", "en", "--tgt", "de", "--engine", engine, "--device", "cpu"]
    output = succeed(command, input="Austria is a small country.")
    assert output.lower() == "österreich ist ein kleines land.\n"  # It has no Ö.


@pytest.mark.slow
def test_t5_small_gives_stock_generates_output(real_hub, real_data, tmp_path):
    sources = write_lines(tmp_path / "in", read_lines(real_data / "multi30k/val.en")[:24])
    succeed(
        [sys.executable, ROOT / "scripts/benchmarks/stock_t5.py", "translate", REAL_MODEL, 1, sources, tmp_path / "out"]
    )
    ours = succeed([*BPEATT, "translate", REAL_MODEL, "--src", "en", "--tgt", "de", "-i", sources])
    assert ours == (tmp_path / "out").read_text()


@pytest.mark.parametrize("kind", KINDS)
def test_our_batches_and_loss_are_the_stock_ones(checkpoint, demo, kind):
    (model, stock), pairs = opened(checkpoint(kind)), demo["test"].take(6)
    inputs, _ = stock_inputs(kind, stock, list(pairs["source"]), list(pairs["target"]))
    inputs["labels"][inputs["labels"] == stock.pad_token_id] = -100
    logits = model(**inputs).logits
    if kind == "mbart":  # Its stock labels end in the code, which is never generated.
        inputs["labels"][inputs["labels"] == stock.convert_tokens_to_ids("en_XX")] = -100
    expected = torch.nn.functional.cross_entropy(logits.flatten(0, 1), inputs["labels"].flatten(), label_smoothing=0.1)

    examples = Examples(pairs, family_of(model.config).paired(model.config, stock, **PAIR), seed=0)
    model.config.decoder_start_token_id, batch = examples.frame.start, examples[Batch(np.arange(6), None)]
    loss = forward_with_loss(model, model, **batch, smoothing=0.1, loss_only=True).loss
    assert torch.equal(batch["input_ids"], inputs["input_ids"])
    weights = [model.lm_head.weight, model.get_encoder().embed_tokens.weight]
    torch.testing.assert_close(
        [loss, *torch.autograd.grad(loss, weights)], [expected, *torch.autograd.grad(expected, weights)]
    )


@pytest.mark.parametrize("kind", ["marian", "m2m100", "mbart", "flan-t5"])
def test_fusion_starts_as_the_base_model_and_runs_on_both_engines(checkpoint, corpus, demo, tmp_path, kind):
    lines, settings = demo["test"]["source"][:10], {"method": "bpeatt", "bpe_dropout": 0.5, "beam": 1}
    base, tokenizer = opened(checkpoint(kind))
    inputs, _ = stock_inputs(kind, tokenizer, lines, lines)
    still = load_model(tune(checkpoint(kind), corpus, tmp_path / "still", learning_rate=0, **settings))
    assert torch.equal(still(**inputs).logits, base(**inputs).logits)

    adapter = still.get_encoder().fusion_adapter
    torch.manual_seed(0)
    torch.nn.init.normal_(adapter.fusion.layers[0].out_proj.weight, std=0.15)
    still.save_pretrained(tmp_path / "still")
    lines, expected = without_looping(lines, stock_translations(kind, tmp_path / "still", lines))
    assert expected != stock_translations(kind, checkpoint(kind), lines, num_beams=1)
    for engine in ("torch", "ctranslate2"):
        assert Translator.load(tmp_path / "still", engine=engine).translate(lines) == expected


def test_the_adapter_is_equation_2_word_by_word(checkpoint, corpus, tmp_path):
    folder = tune(checkpoint("nllb"), corpus, tmp_path, method="bpeatt", candidate="characters", learning_rate=0.01)
    encoder, tokenizer = load_model(folder).get_encoder(), AutoTokenizer.from_pretrained(folder)
    adapter, embed, ids = encoder.fusion_adapter, encoder.embed_tokens, tokenizer.convert_tokens_to_ids
    attention, expected = adapter.fusion.layers[0], []
    words = [tokenizer.tokenize(word) for word in ("die", "Katzenhund", "und", "hausbaum")]
    for pieces in words:
        own = embed(torch.tensor(ids(pieces)))
        members = torch.cat([own, embed(torch.tensor(ids(list("".join(pieces)))))]) / adapter.scale
        parts = (layer(members).unflatten(1, (8, -1)).transpose(0, 1) for layer in list(attention.children())[:3])
        mixed = torch.nn.functional.scaled_dot_product_attention(*parts).transpose(0, 1).flatten(1)
        expected.append(own + (len(pieces) > 1) * adapter.scale * attention.out_proj(mixed)[: len(own)])
    sentence = torch.tensor([[index for pieces in words for index in ids(pieces)]])
    assert {len(pieces) > 1 for pieces in words} == {False, True}
    assert not torch.allclose(torch.cat(expected), embed(sentence)[0])
    torch.testing.assert_close(adapter(sentence, embed)[0], torch.cat(expected))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_new_language_gets_a_code_and_pieces(checkpoint, demo, tmp_path, kind):
    def written_anew(pairs):
        return {"source": pairs["source"], "target": [line.lower().translate(CHEROKEE) for line in pairs["target"]]}

    splits = {"train": written_anew(demo["train"][:400]), "dev": written_anew(demo["test"][:5])}
    data = write_corpus(tmp_path / "data", splits, ("de", "chr"))
    settings = {"max_steps": 40, "learning_rate": 0.01, "beam": 1}
    folder = tune(checkpoint(kind), data, tmp_path / "out", ("de", "chr"), **settings)
    old, new = (AutoTokenizer.from_pretrained(path) for path in (checkpoint(kind), folder))
    for line in splits["dev"]["target"]:
        ids = load_any_tokenizer(folder).segment([line], "target").sentences.values.tolist()
        assert new.decode(ids) == line and len(ids) < len(line) / 2
    assert new.tokenize(demo["test"][0]["source"]) == old.tokenize(demo["test"][0]["source"])
    code = {"marian-multi": ">>chr<<", "m2m100": "__chr__", "nllb": "chr_Cher"}.get(kind, "chr_XX")
    assert (code in new.all_special_tokens) == (not kind.endswith("t5"))

    # The card's example, which uses only stock classes, writes what we wrote.
    example, printed = re.search("```python\n(.*)```", (folder / "README.md").read_text(), re.DOTALL)[1], []
    example = example.replace('"."', repr(str(folder))).replace("Your sentence here.", splits["dev"]["source"][0])
    exec(example, {"print": printed.extend})
    assert re.search("[Ꭰ-Ᏼ]", printed[0])
    model, ours = load_model(folder), Translator.load(folder, engine="ctranslate2")
    sources = ours.tokenizer.segment(splits["dev"]["source"][:1])
    ((found,),) = ours.engine.search(sources, np.array([9]), Search(1, 1.0), int)
    assert printed[0].startswith(new.decode(found.ids)) and model.config.vocab_size >= len(new)


@pytest.mark.parametrize("kind", ["m2m100", "mbart50", "flan-t5"])
def test_new_rows_leave_the_old_ones_with_their_tokens(checkpoint, demo, tmp_path, kind):
    pairs = {"source": [line.translate(CHEROKEE) for line in demo["train"]["source"][:50]], "target": ["the dog"] * 50}
    data = write_corpus(tmp_path / "data", {"train": pairs}, ("chr", "en"))
    folder = tune(checkpoint(kind), data, tmp_path / "out", ("chr", "en"), lora=True, learning_rate=0.01)
    old, new = (load_any_tokenizer(path).pieces.ids for path in (checkpoint(kind), folder))
    before, after = load_model(checkpoint(kind)), load_model(folder)
    for table in (lambda model: model.lm_head.weight, lambda model: model.get_encoder().embed_tokens.weight):
        assert torch.equal(table(before)[list(old.values())], table(after)[[new[token] for token in old]])
    usage = family_of(after.config).usage(after.config, Translator.load(folder).tokenizer)
    text, ours = pairs["source"][0], Translator.load(folder).tokenizer
    stock = AutoTokenizer.from_pretrained(folder)(usage.before + text + usage.after, add_special_tokens=not usage.after)
    assert stock["input_ids"] == ours.frame.sources(ours.segment([text]).sentences).values.tolist()


def test_lora_changes_each_matrix_by_its_rank_and_resumes(checkpoint, corpus, tmp_path, interrupt_at):
    settings = {"lora": True, "lora_rank": 2, "method": "bpe-dropout", "dropout": 0.2, "max_steps": 6}
    whole = tune(checkpoint("marian"), corpus, tmp_path / "whole", **settings)
    before, after = (load_file(folder / "model.safetensors") for folder in (checkpoint("marian"), whole))
    assert before.keys() == after.keys()
    for name, weights in before.items():
        is_adapted = re.search(r"(proj|fc\d)\.weight", name)
        rank = torch.linalg.matrix_rank(torch.atleast_2d(after[name] - weights), atol=1e-6)
        assert rank == (2 if is_adapted else 0), name
    interrupt_at(3)
    with pytest.raises(KeyboardInterrupt):
        tune(checkpoint("marian"), corpus, tmp_path / "broken", **settings)
    assert_same_weights(whole, tune(checkpoint("marian"), corpus, tmp_path / "broken", **settings))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("nllb", {"method": "bpe-dropout"}),
        ("t5", {"method": "sdpe", "sample_target": True}),
        ("marian", {"method": "wdpe-mass", "segmenter_steps": 4, "segmenter_width": 16}),
    ],
)
def test_a_method_cuts_the_same_text_otherwise(checkpoint, corpus, demo, tmp_path, kind, settings):
    folder, lines = tune(checkpoint(kind), corpus, tmp_path, **settings), demo["test"]["target"][:40]
    assert not list(folder.glob("*.py")) and "auto_map" not in (folder / "config.json").read_text()
    ours, stock = load_any_tokenizer(folder), AutoTokenizer.from_pretrained(folder)
    cut = ours.segment(lines, "target", np.arange(40)).sentences.tolist()
    assert stock.batch_decode(cut) == lines
    assert cut != stock(text_target=lines, add_special_tokens=False)["input_ids"]
    assert ours.segment(lines[5:], "target", np.arange(5, 40)).sentences.tolist() == cut[5:]


def test_a_network_over_a_pretrained_models_pieces_is_masked(checkpoint, corpus, tmp_path):
    folder = tune(checkpoint("marian"), corpus, tmp_path, method="wdpe-mass", segmenter_steps=4, segmenter_width=16)
    with safe_open(next(folder.glob("*segmenters*.safetensors")), "pt") as saved:
        assert json.loads(saved.metadata()["segmenters"])["wdpe-mass"]["segments_masked"]


def test_our_own_model_gains_fusion(toy_model, corpus, demo, tmp_path):
    start, lines = toy_model("bpe"), demo["test"]["source"][:5]
    still, moved = (tune(start, corpus, tmp_path / str(rate), method="bpeatt", learning_rate=rate) for rate in (0, 0.1))
    logits = []
    for model, tokenizer in map(opened, (start, still)):
        logits.append(model(**tokenizer(lines, text_target=lines, padding=True, return_tensors="pt")).logits)
    torch.testing.assert_close(*logits)
    assert load_model(moved).get_encoder().fusion.layers[0].out_proj.weight.any()


@pytest.mark.parametrize("literal", ["~5", "¥500", "3×4", "±3.5", "¥1,500,000", "<12"])
def test_a_number_stays_with_a_sign_that_the_model_lacks(literal):
    masked = StandIns(lambda text: set(text).isdisjoint("~¥×±<"))(f"It takes {literal} or 7 hours.")
    assert with_stand_ins(masked.numbered().text) == "It takes X1 or 7 hours."
    assert [filling.text for filling in masked.fillings] == [literal]


def test_a_digit_after_a_slot_is_no_part_of_its_stand_in():
    text = with_stand_ins(StandIns(bool)("Take {a}5 now").numbered().text)
    assert with_slots(text) == f"Take {SLOTS[0]} 5 now"


def test_marian_learns_the_other_sides_letters_and_knows_its_languages_by_any_code(checkpoint, corpus, demo, tmp_path):
    folder = tune(checkpoint("marian"), corpus, tmp_path, ("en", "de"))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert not any(
        tokenizer.unk_token_id in ids for ids in tokenizer(text_target=read_lines(corpus / "train.de")).input_ids
    )
    model, tokenizer = opened(checkpoint("marian"))
    tokenizer.source_lang = "deu"
    with pytest.raises(ValueError, match="source language is deu, not en"):
        Translator(model, tokenizer, src="en")


def test_literals_terms_and_documents_come_through(bpeatt, checkpoint, tmp_path):
    line = "Die <b>Frau</b> sieht {name} 🎉 und www.example.org, Szczęśniak und 9876543 Hunde."
    translate = pipeline("bpeatt-translation", model=str(checkpoint("nllb")), **PAIR)
    output = translate(line, glossary={"Hunde": "hounds"})[0]["translation_text"]
    kept = ["<b>", "</b>", "{name}", "🎉", "www.example.org", "Szczęśniak", "9876543", "hounds"]
    assert [output.count(literal) for literal in kept] == [1] * len(kept)
    film = write_lines(tmp_path / "film.srt", ["1", "00:00:01,000 --> 00:00:02,000", "<i>Die Frau sieht den Hund.</i>"])
    assert re.search("02,000\n<i>The .*</i>", bpeatt("translate", checkpoint("marian"), "-i", film))


@pytest.mark.parametrize(
    ("kind", "language", "code"),
    [
        ("nllb", "German", "deu_Latn"), ("nllb", "zh", "zho_Hans"), ("nllb", "zh-TW", "zho_Hant"),
        ("nllb", "ar", "arb_Arab"), ("nllb", "sw", "swh_Latn"), ("nllb", "ace_Arab", "ace_Arab"),
        ("nllb", "sr-Latn", None), ("nllb", "chr", None), ("mbart50", "en-GB", "en_XX"), ("mbart50", "zho", "zh_CN"),
        ("m2m100", "pt_BR", "__pt__"), ("m2m100", "nb", "__no__"), ("nllb", "ps", "pbt_Arab"),
        ("marian-multi", "nl", ">>nld<<"),
    ],
)  # fmt: skip
def test_a_language_finds_its_code(checkpoint, kind, language, code):
    assert find_code(load_any_tokenizer(checkpoint(kind)).pieces, language) == code


def test_what_cannot_be_done_is_refused(refusal, checkpoint, good_model, corpus, tmp_path, monkeypatch):
    assert "--src and --tgt" in refusal("translate", checkpoint("nllb"))
    assert "no code for chr" in refusal("translate", checkpoint("nllb"), "--src", "chr", "--tgt", "en")
    assert "is en, not fr" in refusal("translate", checkpoint("marian"), "--tgt", "fr")
    assert "only de to en" in refusal("translate", good_model, "--tgt", "fr")

    pickled = shutil.copytree(checkpoint("marian"), tmp_path / "pickled")
    torch.save(load_file(pickled / "model.safetensors"), pickled / "pytorch_model.bin")
    (pickled / "model.safetensors").unlink()
    assert "never loaded" in refusal("translate", pickled)

    train = ["train", "--data", corpus, "--src", "de", "--tgt", "en", "--output-dir", tmp_path / "out"]
    assert "lora would have no effect" in refusal(*train, "--lora")
    train += ["--init-from", checkpoint("t5")]
    for method in ("bpeatt-plus", "wdpe-plus"):
        assert "vocabulary of its own" in refusal(*train, "--method", method)
    assert "d_model would have no effect" in refusal(*train, "--d-model", 8)
    config = load_model(checkpoint("t5")).config
    monkeypatch.setattr(memory, "free_bytes", lambda _: memory.training_bytes(config, 2000, True, False))
    assert "try --lora" in refusal(*train)
    assert not (tmp_path / "out").exists()


def test_a_checkpoints_own_code_does_not_run(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("marian"), tmp_path / "model")
    (folder / "own.py").write_text("raise RuntimeError('it ran')")
    classes = {"AutoConfig": "own.A", "AutoModelForSeq2SeqLM": "own.B", "AutoTokenizer": ["own.C", None]}
    for path in folder.glob("*config.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"auto_map": classes}))
    assert Translator.load(folder).translate(["Die Frau sieht den Hund."])[0].startswith("The")


def test_a_users_file_of_a_stock_name_is_left_alone(toy_model, checkpoint, corpus, tmp_path):
    folder = shutil.copytree(toy_model("bpe"), tmp_path / "model")
    (folder / "vocab.json").write_text("mine")
    with pytest.raises(ValueError, match=r"would replace .*vocab\.json"):
        tune(checkpoint("marian"), corpus, folder, overwrite=True)
    tune(toy_model("bpeatt"), corpus, folder, overwrite=True)
    assert (folder / "vocab.json").read_text() == "mine"


@pytest.mark.slow
def test_a_comparison_has_the_untouched_model(bpeatt, checkpoint, corpus, tmp_path):
    options = ["--max-steps", 3, "--beam", 1, "--seeds", 2, "--methods", "bpe,bpeatt", "--output-dir", tmp_path]
    printed = bpeatt(
        "compare", "--data", corpus, "--src", "de", "--tgt", "en", "--init-from", checkpoint("t5"), *options
    )
    assert "untouched" in printed
    (run,) = tmp_path.glob("runs/untouched/*")
    assert_same_weights(run, checkpoint("t5"))
