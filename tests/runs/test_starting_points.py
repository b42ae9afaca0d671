import json
import shutil

import pytest
import torch
from helpers import (
    ROOT,
    SHAPE,
    TOY,
    assert_same_weights,
    read_lines,
    record_of,
    toy,
    train_arguments,
    write_corpus,
)
from transformers import AutoModelForSeq2SeqLM

import hf_bpeatt
from hf_bpeatt.families.loading import load_tokenizer


def test_fine_tuning_starts_from_the_model_and_learns_the_new_data(bpeatt, good_model, demo, tmp_path):
    def renamed(pairs):
        return {
            "source": pairs["source"],
            "target": [line.replace("Today", "Today the new") for line in pairs["target"]],
        }

    data = write_corpus(tmp_path / "data", {"train": renamed(demo["train"][:600]), "test": renamed(demo["test"][:30])})
    options = [
        "--init-from",
        good_model,
        "--max-steps",
        60,
        "--eval-strategy",
        "no",
        "--bf16",
        "no",
        "--preset",
        "tiny",
    ]
    bpeatt("train", "--data", data, "--src", "de", "--tgt", "en", "--output-dir", tmp_path / "tuned", *options)
    assert record_of(tmp_path / "tuned")["scores"]["test"]["bleu"] > 60
    assert any(line.startswith("Today the new the") for line in read_lines(tmp_path / "tuned/translations/test.txt"))
    assert (tmp_path / "tuned/vocabulary.json").read_bytes() == (good_model / "vocabulary.json").read_bytes()


def test_a_learned_tokenizer_is_reused(bpeatt, corpus, tmp_path):
    bpeatt(
        "learn",
        "--text",
        corpus / "train.en",
        corpus / "dev.de",
        "--method",
        "sdpe",
        "--vocab-size",
        90,
        "--output-dir",
        tmp_path / "learned",
    )
    arguments = [argument for argument in train_arguments(corpus, tmp_path / "model") if "vocab-size" not in argument]
    bpeatt(*arguments, "--tokenizer", tmp_path / "learned")
    assert json.loads((tmp_path / "model/tokenizer_config.json").read_text())["target_segmenter"] == "sdpe"
    for name in ("vocabulary.json", "segmenters.safetensors"):
        assert (tmp_path / "model" / name).read_bytes() == (tmp_path / "learned" / name).read_bytes()


def test_fine_tuning_obeys_the_learning_rate_and_keeps_the_search(toy_model, corpus, tmp_path):
    start = toy_model("bpeatt")
    hf_bpeatt.train(
        corpus, "de", "en", tmp_path, init_from=start, preset="tiny", max_steps=3, learning_rate=1e-9, bf16=False
    )
    assert_same_weights(start, tmp_path, atol=1e-7, rtol=0)
    assert record_of(tmp_path)["settings"]["beam"] == TOY["beam"]


def test_a_method_replaces_all_the_draws_of_a_starting_tokenizer(toy_model, corpus, tmp_path):
    settings = {name: value for name, value in TOY.items() if name != "vocab_size"} | {"method": "bpe-dropout"}
    hf_bpeatt.train(corpus, "de", "en", tmp_path, tokenizer=toy_model("bpeatt-plus"), **settings)
    assert load_tokenizer(tmp_path).scheme == load_tokenizer(toy_model("bpe-dropout")).scheme


@pytest.mark.parametrize("method", ["bpe-dropout", "bpeatt", "bpeatt-plus"])
def test_a_starting_tokenizer_brings_its_own_method(toy_model, corpus, tmp_path, method):
    settings = {name: value for name, value in TOY.items() if name != "vocab_size"}
    hf_bpeatt.train(corpus, "de", "en", tmp_path, tokenizer=toy_model(method), **settings)
    assert_same_weights(tmp_path, toy_model(method))


@pytest.mark.parametrize("saved_in", ["config.json", "run.json", "neither"])
def test_fine_tuning_keeps_the_recipe_and_records_what_it_used(corpus, tmp_path, saved_in):
    start = tmp_path / "start"
    settings = toy(preset="alt", method="bpe", bleu_tokenizer="char", eval_strategy="no", warmup_steps=1)
    hf_bpeatt.train(corpus, "de", "en", start, **settings)
    if saved_in != "config.json":  # As format 3 saved it.
        config = json.loads((start / "config.json").read_text())
        (start / "config.json").write_text(json.dumps(config | {"preset": None, "bleu_tokenizer": None}))
    if saved_in != "run.json":
        (start / "run.json").unlink()
    options = {"max_steps": 2, "warmup_steps": 1, "logging_steps": 1, "use_cpu": True, "bf16": False}
    record = hf_bpeatt.train(corpus, "de", "en", tmp_path / "tuned", init_from=start, **options)
    used = record["settings"]
    assert (used["preset"], used["lr_scheduler_type"], used.get("muon_factor")) == ("alt", "inverse_sqrt", None)
    assert {name: used[name] for name in SHAPE} == SHAPE
    assert used["learning_rate"] == pytest.approx(1e-4) == record["history"][1]["learning_rate"]
    assert ("tok:char" in record["scores"]["test"]["bleu_signature"]) == (saved_in != "neither")


@pytest.mark.parametrize("saved", ["phrases", "codes", "spm", "wdpe"])
def test_fine_tuning_on_a_new_script_extends_the_vocabulary(demo, tmp_path, saved):
    start, pairs = shutil.copytree(ROOT / "tests/fixtures/format-3" / saved, tmp_path / "start"), demo["train"][:200]
    old, old_model = load_tokenizer(start), AutoModelForSeq2SeqLM.from_pretrained(start)
    old.add_tokens(["<tag>"])
    old_model.resize_token_embeddings(len(old))
    old.save_pretrained(start), old_model.save_pretrained(start)

    cherokee = {code: 0x13A0 + code % 80 for code in range(65, 256)}
    sources = [line.translate(cherokee) for line in pairs["source"]]
    data = write_corpus(tmp_path / "data", {"train": pairs | {"source": sources}}, ("chr", "en"))
    settings = {"max_steps": 1, "learning_rate": 1e-9, "eval_strategy": "no", "use_cpu": True, "bf16": False}
    hf_bpeatt.train(data, "chr", "en", tmp_path / "tuned", init_from=start, **settings)
    new, new_model = load_tokenizer(tmp_path / "tuned"), AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "tuned")

    assert len(new.segment(sources).words.values) < len(old.segment(sources).words.values) / 3
    assert new.batch_decode(new(sources).input_ids, skip_special_tokens=True) == sources
    assert new.vocabulary.pieces[: len(old.vocabulary.pieces)] == old.vocabulary.pieces
    if saved in ("phrases", "codes"):  # A learned segmenter is trained anew.
        assert new(pairs["source"]).input_ids == old(pairs["source"]).input_ids
    tables = [model.get_input_embeddings().weight for model in (old_model, new_model)]
    kept = [[*range(old.vocab_size), each.convert_tokens_to_ids("<tag>")] for each in (old, new)]
    torch.testing.assert_close(tables[0][kept[0]], tables[1][kept[1]], atol=1e-6, rtol=0)
