import shutil

import pytest
from helpers import TOY

import hf_bpeatt
from hf_bpeatt.config.inputs import Inputs
from hf_bpeatt.config.presets import PRESETS
from hf_bpeatt.config.resolution import resolve
from hf_bpeatt.config.settings import checked
from hf_bpeatt.families.loading import load_tokenizer
from hf_bpeatt.segmentation.vocabulary import SLOTS

MEGABYTE = 10**6


def chosen(given, corpus_bytes=0):
    return resolve(Inputs(), checked(given), None, corpus_bytes).chosen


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
    assert chosen(given | {"use_cpu": True}, corpus_bytes)["preset"] == preset


@pytest.mark.parametrize(
    ("given", "megabytes", "pieces"),
    [({}, 0.1, 1000), ({}, 1, 3000), ({}, 6, 8000), ({"vocab_size": 5000}, 1, 5000), ({"preset": "alt"}, 1, 8000)],
)
def test_the_vocabulary_follows_the_corpus(given, megabytes, pieces):
    assert chosen(given | {"use_cpu": True}, int(megabytes * MEGABYTE))["vocab_size"] == pieces


def test_a_run_measures_its_corpus(corpus, tmp_path):
    settings = {name: value for name, value in TOY.items() if name != "vocab_size"}
    assert hf_bpeatt.train(corpus, "de", "en", tmp_path, **settings)["settings"]["vocab_size"] == 1000


def test_learning_a_tokenizer_alone_measures_the_corpus_too(real_data, bpeatt, tmp_path):
    for side in ("vi", "en"):  # A third of a megabyte, with words enough for many more pieces.
        shutil.copy(real_data / "alt" / f"dev.{side}", tmp_path / f"train.{side}")
    bpeatt("learn", "--data", tmp_path, "--src", "vi", "--tgt", "en", "--use-cpu", "--output-dir", tmp_path / "out")
    from_python = hf_bpeatt.learn_tokenizer(hf_bpeatt.load_corpus(tmp_path, "vi", "en")["train"], use_cpu=True)
    assert (
        len(load_tokenizer(tmp_path / "out").vocabulary.pieces)
        == len(from_python.vocabulary.pieces)
        == 1000 + len(SLOTS)
    )


def test_a_users_dropout_holds_from_the_start_unless_they_ask_for_a_warmup():
    assert "dropout_warmup" not in chosen({"preset": "tiny", "dropout": 0.2})
    assert chosen({"preset": "tiny", "dropout": 0.2, "dropout_warmup": 5})["dropout_warmup"] == 5


def test_setting_up_fusion_chooses_the_method_that_has_it():
    assert chosen({})["method"] == "bpeatt-plus"
    assert chosen({"candidate": "characters"})["num_candidates"] == 1


@pytest.mark.parametrize("preset", PRESETS)
def test_a_budget_or_a_size_replaces_the_presets(preset):
    values = chosen({"preset": preset, "minutes": "5", "merges": 99, "learning-rate": "3e-4"})
    assert (values["minutes"], values["learning_rate"], values.get("vocab_size")) == (5, 3e-4, None)
    assert "num_train_epochs" not in values


def test_naming_an_optimiser_turns_muon_off():
    assert "muon_factor" not in chosen({"preset": "tiny", "optim": "adafactor"})
