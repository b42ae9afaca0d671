"""Saved models of every released format version must keep opening. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_bpeatt import Translator

SAVED = sorted(ROOT.glob("tests/fixtures/format-*/*/"))


def observe(folder, sources, targets):
    model, loading = AutoModelForSeq2SeqLM.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values())
    inputs = AutoTokenizer.from_pretrained(folder)(sources, text_target=targets)
    batch = AutoTokenizer.from_pretrained(folder)(sources[:1], text_target=targets[:1], return_tensors="pt")
    translations = Translator.load(folder, device="cpu").translate(sources[:2])
    return {
        "input_ids": inputs.input_ids,
        "labels": inputs.labels,
        "translations": translations,
        "loss": model(**batch).loss.item(),
    }


def test_there_is_a_fixture_of_each_kind():
    kinds = {"bpeatt", "codes", "dpe", "phrases", "sdpe", "sgmr", "slots", "spm", "ssdpe", "wdpe"}
    assert {folder.name for folder in SAVED} >= kinds


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_saved_model_gives_its_recorded_output(folder, monkeypatch):
    # These toy models loop, and the record is of what they wrote themselves.
    monkeypatch.setattr("hf_bpeatt.translation.sentence_translator.without_loops", lambda output, source: output)
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    found = observe(folder, expected.pop("sources"), expected.pop("targets"))
    assert found == expected | {"loss": pytest.approx(expected["loss"], rel=1e-4)}


@pytest.mark.parametrize(
    ("file", "auto_class"), [("config.json", AutoModelForSeq2SeqLM), ("tokenizer_config.json", AutoTokenizer)]
)
def test_a_newer_format_is_refused(tmp_path, file, auto_class):
    folder = Path(shutil.copytree(SAVED[0], tmp_path / "model"))
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | {"format_version": 99}))
    with pytest.raises(ValueError, match=r"format version 99.*upgrade hf-bpeatt"):
        auto_class.from_pretrained(folder)
