import shutil

import pytest
from helpers import TOY, assert_same_weights

import hf_bpeatt
from hf_bpeatt.training.settings import Settings
from hf_bpeatt.translation.loading import load_tokenizer

MEGABYTE = 10**6


@pytest.mark.parametrize(
    ("given", "corpus_bytes", "preset"),
    [
        ({"minutes": 5}, 1000 * MEGABYTE, "tiny"),
        ({"minutes": 120}, 6 * MEGABYTE, "small"),
        ({"minutes": 120}, 4 * MEGABYTE, "tiny"),
        ({}, 6 * MEGABYTE, "tiny"),
        ({}, 60 * MEGABYTE, "small"),
        ({"epochs": 1}, 60 * MEGABYTE, "tiny"),
        ({"epochs": 60}, 6 * MEGABYTE, "small"),
        ({"max_steps": 500}, 60 * MEGABYTE, "tiny"),
        ({"max_steps": 50_000}, 6 * MEGABYTE, "small"),
        ({"minutes": 120, "epochs": 2}, 6 * MEGABYTE, "tiny"),
        ({"minutes": 120, "preset": "tiny"}, 6 * MEGABYTE, "tiny"),
    ],
)
def test_the_size_follows_the_corpus_and_the_budget(given, corpus_bytes, preset):
    assert Settings.resolve(given | {"use_cpu": True}, corpus_bytes).values["preset"] == preset


@pytest.mark.parametrize(
    ("given", "megabytes", "pieces"),
    [({}, 0.1, 1000), ({}, 1, 3000), ({}, 6, 8000), ({"vocab_size": 5000}, 1, 5000), ({"preset": "alt"}, 1, 8000)],
)
def test_the_vocabulary_follows_the_corpus(given, megabytes, pieces):
    assert Settings.resolve(given | {"use_cpu": True}, int(megabytes * MEGABYTE)).values["vocab_size"] == pieces


def test_a_run_measures_its_corpus(corpus, tmp_path):
    settings = {name: value for name, value in TOY.items() if name != "vocab_size"}
    assert hf_bpeatt.train(corpus, "de", "en", tmp_path, **settings)["settings"]["vocab_size"] == 1000


def test_learning_a_tokenizer_alone_measures_the_corpus_too(real_data, bpeatt, tmp_path):
    for side in ("vi", "en"):  # A third of a megabyte, with words enough for many more pieces.
        shutil.copy(real_data / "alt" / f"dev.{side}", tmp_path / f"train.{side}")
    bpeatt("learn", "--data", tmp_path, "--src", "vi", "--tgt", "en", "--use-cpu", "--output-dir", tmp_path / "out")
    from_python = hf_bpeatt.learn_tokenizer(hf_bpeatt.load_corpus(tmp_path, "vi", "en")["train"], use_cpu=True)
    assert len(load_tokenizer(tmp_path / "out").vocabulary.pieces) == len(from_python.vocabulary.pieces) == 1000


def test_a_users_dropout_holds_from_the_start_unless_they_ask_for_a_warmup():
    assert "dropout_warmup" not in Settings.resolve({"preset": "tiny", "dropout": 0.2}).values
    assert Settings.resolve({"preset": "tiny", "dropout": 0.2, "dropout_warmup": 5}).values["dropout_warmup"] == 5


def test_setting_up_fusion_chooses_the_method_that_has_it():
    assert Settings.resolve({}).values["method"] == "bpeatt-plus"
    assert Settings.resolve({"candidate": "characters"}).values["num_candidates"] == 1


def test_a_method_replaces_all_the_draws_of_a_starting_tokenizer(toy_model, corpus, tmp_path):
    settings = {name: value for name, value in TOY.items() if name != "vocab_size"} | {"method": "bpe-dropout"}
    hf_bpeatt.train(corpus, "de", "en", tmp_path, tokenizer=toy_model("bpeatt-plus"), **settings)
    assert load_tokenizer(tmp_path).scheme == load_tokenizer(toy_model("bpe-dropout")).scheme


@pytest.mark.parametrize("method", ["bpe-dropout", "bpeatt", "bpeatt-plus"])
def test_a_starting_tokenizer_brings_its_own_method(toy_model, corpus, tmp_path, method):
    settings = {name: value for name, value in TOY.items() if name != "vocab_size"}
    hf_bpeatt.train(corpus, "de", "en", tmp_path, tokenizer=toy_model(method), **settings)
    assert_same_weights(tmp_path, toy_model(method))
