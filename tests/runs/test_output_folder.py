import json
import shutil
import subprocess
from unittest.mock import Mock

import pytest
from helpers import (
    BPEATT,
    TOY,
    assert_same_weights,
    read_lines,
    record_of,
    train_arguments,
    write_corpus,
    write_lines,
)

import hf_bpeatt
from hf_bpeatt.training.checkpoints import CheckpointKeeper, complete_checkpoints


@pytest.mark.parametrize(
    ("step", "settings"),
    [
        (5, {"method": "bpeatt"}),
        (35, {"method": "bpeatt-plus"}),
        (7, {"method": "bpeatt-plus", "optim": "adamw_torch"}),
        (23, {"gradient_accumulation_steps": 2, "eval_strategy": "epoch", "eval_steps": None, "method": "bpe-dropout"}),
        (9, {"method": "bpe-dropout", "consistency": 1}),
        (25, {"method": "sgmr"}),
    ],
)
def test_ctrl_c_saves_and_the_same_command_resumes_exactly(bpeatt, corpus, tmp_path, interrupt_at, step, settings):
    settings = {"max_steps": 42, "eval_steps": 20} | settings
    bpeatt(*train_arguments(corpus, tmp_path / "whole", **settings))
    interrupt_at(step)
    with pytest.raises(KeyboardInterrupt, match=f"saved step {step}"):
        bpeatt(*train_arguments(corpus, tmp_path / "broken", **settings))
    assert [path.name for path in (tmp_path / "broken").iterdir()] == ["checkpoints"]
    with pytest.raises(ValueError, match=r"unfinished run with other settings \(weight_decay was 0.1, now 0.2\)"):
        bpeatt(*train_arguments(corpus, tmp_path / "broken", **settings | {"weight_decay": 0.2}))
    bpeatt(*train_arguments(corpus, tmp_path / "broken", **settings))
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


def test_a_model_is_replaced_only_on_request_and_only_by_a_finished_one(bpeatt, corpus, demo, tmp_path, interrupt_at):
    out = tmp_path / "model"
    bpeatt(*train_arguments(corpus, out, method="sdpe"))
    before = (out / "model.safetensors").stat().st_mtime_ns
    assert "test: BLEU" in bpeatt(*train_arguments(corpus, out, method="sdpe"))
    other = write_corpus(tmp_path / "other", {"train": demo["train"].take(50)})
    with pytest.raises(ValueError, match=r"the train data changed.*--overwrite"):
        bpeatt(*train_arguments(other, out, method="sdpe"))
    with pytest.raises(ValueError, match="already holds a model"):
        bpeatt("learn", "--text", corpus / "train.en", "--output-dir", out)
    interrupt_at(2)
    with pytest.raises(KeyboardInterrupt):
        bpeatt(*train_arguments(other, out), "--overwrite")
    assert (out / "model.safetensors").stat().st_mtime_ns == before
    bpeatt(*train_arguments(other, out), "--overwrite")
    assert not {"segmenters.safetensors", "checkpoints"} & {path.name for path in out.iterdir()}
    assert [path.name for path in (out / "translations").iterdir()] == ["validation.txt"]


def test_overwriting_spares_what_a_run_starts_from_and_other_programs_files(bpeatt, corpus, tmp_path, interrupt_at):
    interrupt_at(2)
    with pytest.raises(KeyboardInterrupt):
        bpeatt(*train_arguments(corpus, tmp_path))
    with pytest.raises(ValueError, match="would delete"):
        hf_bpeatt.train(corpus, "de", "en", tmp_path, overwrite=True, init_from=tmp_path / "checkpoints/checkpoint-2")
    (tmp_path / "checkpoints/run.json").unlink()
    with pytest.raises(ValueError, match="another program's files"):
        bpeatt(*train_arguments(corpus, tmp_path), "--overwrite")
    assert list(complete_checkpoints(tmp_path / "checkpoints")) == [2]


def test_the_users_own_files_survive_overwriting(bpeatt, corpus, tmp_path):
    human, readme = (
        write_lines(tmp_path / "translations/human.en", ["mine"]),
        write_lines(tmp_path / "README.md", ["mine"]),
    )
    with pytest.raises(ValueError, match=r"would replace .*README\.md"):
        bpeatt(*train_arguments(corpus, tmp_path), "--overwrite")
    readme.unlink()
    for _ in range(2):
        bpeatt(*train_arguments(corpus, tmp_path), "--overwrite")
    assert read_lines(human) == ["mine"]
    assert (tmp_path / "model.safetensors").stat().st_mode == human.stat().st_mode


def test_a_test_set_can_be_added_to_a_finished_run(bpeatt, corpus, tmp_path):
    bpeatt(*train_arguments(corpus, tmp_path))
    trained_at = (tmp_path / "model.safetensors").stat().st_mtime_ns
    assert "test-2: BLEU" in bpeatt(
        *train_arguments(corpus, tmp_path), "--test", corpus / "test.de", corpus / "test.en"
    )
    scores = record_of(tmp_path)["scores"]
    assert scores["test-2"]["chrf"] == scores["test"]["chrf"]
    assert (tmp_path / "model.safetensors").stat().st_mtime_ns == trained_at


def test_two_runs_cannot_share_a_folder(bpeatt, corpus, tmp_path, monkeypatch):
    refusals = []

    def start_another(self, args, state, control, **kwargs):
        if state.global_step == 3:
            command = [*BPEATT, *train_arguments(corpus, tmp_path, seed=7), "--overwrite"]
            refusals.append(subprocess.run(command, capture_output=True, text=True).stderr)

    monkeypatch.setattr(CheckpointKeeper, "on_step_begin", start_another, raising=False)
    bpeatt(*train_arguments(corpus, tmp_path, eval_steps=2))
    assert "another run is using" in refusals[0]
    assert record_of(tmp_path)["steps"] == TOY["max_steps"]


@pytest.mark.parametrize("seed", [42, 7], ids=["same settings", "other settings"])
def test_a_new_test_set_spares_a_later_runs_checkpoints_and_the_cards_edits(
    bpeatt, corpus, tmp_path, interrupt_at, seed
):
    bpeatt(*train_arguments(corpus, tmp_path, seed=42))
    interrupt_at(2)
    with pytest.raises(KeyboardInterrupt):
        bpeatt(*train_arguments(corpus, tmp_path, seed=seed), "--overwrite")
    card = (tmp_path / "README.md").read_text() + "\nMy notes.\n"
    (tmp_path / "README.md").write_text(card)
    bpeatt(*train_arguments(corpus, tmp_path, seed=42), "--test", corpus / "dev.de", corpus / "dev.en")
    assert "dev" in record_of(tmp_path)["scores"]
    assert (tmp_path / "README.md").read_text() == card
    assert list(complete_checkpoints(tmp_path / "checkpoints")) == [2]


@pytest.mark.parametrize("name", ["translations/validation.txt", "translations/test.txt", "README.md"])
@pytest.mark.parametrize("is_edit", [False, True])
def test_a_users_file_or_edit_is_never_replaced(bpeatt, corpus, toy_model, tmp_path, name, is_edit):
    if is_edit:
        shutil.copytree(toy_model("bpe"), tmp_path, dirs_exist_ok=True)
    mine = write_lines(tmp_path / name, ["Trained with hf-bpeatt.", "mine"])
    with pytest.raises(ValueError, match=f"would replace .*{name}"):
        bpeatt(*train_arguments(corpus, tmp_path), "--overwrite")
    assert read_lines(mine)[1] == "mine"
    assert not (tmp_path / "checkpoints").exists()


def test_a_folder_without_a_ledger_can_be_overwritten(bpeatt, corpus, toy_model, tmp_path):
    shutil.copytree(toy_model("bpe"), tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    record = {name: value for name, value in record_of(tmp_path).items() if name != "attempt"}
    (tmp_path / "run.json").write_text(json.dumps(record))
    bpeatt(*train_arguments(corpus, tmp_path, method="sdpe"), "--overwrite")
    assert "sdpe" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_the_model_is_saved_before_it_is_scored(bpeatt, corpus, tmp_path, monkeypatch, options):
    arguments = [*train_arguments(corpus, tmp_path, eval_strategy="no"), *options]
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(hf_bpeatt.Translator, "translate", Mock(side_effect=MemoryError))
        bpeatt(*arguments)
    assert len(hf_bpeatt.Translator.load(tmp_path).translate(["Die Frau"])) == 1
    saved_at = (tmp_path / "model.safetensors").stat().st_mtime_ns
    assert "test: BLEU" in bpeatt(*arguments)
    assert (tmp_path / "model.safetensors").stat().st_mtime_ns == saved_at
    assert "BLEU" in (tmp_path / "README.md").read_text()
    assert not (tmp_path / "checkpoints").exists()


def test_files_that_appear_beside_an_unfinished_run_or_a_tokenizer_are_the_users(
    bpeatt, corpus, tmp_path, interrupt_at
):
    interrupt_at(2)
    with pytest.raises(KeyboardInterrupt):
        bpeatt(*train_arguments(corpus, tmp_path / "run"))
    learn = ["learn", "--text", corpus / "train.en", "--output-dir", tmp_path / "tokenizer"]
    bpeatt(*learn)
    for folder, command in [("run", train_arguments(corpus, tmp_path / "run")), ("tokenizer", learn)]:
        mine = write_lines(tmp_path / folder / "loss.py", ["mine"])
        with pytest.raises(ValueError, match=r"would replace .*loss\.py"):
            bpeatt(*command, "--overwrite")
        assert read_lines(mine) == ["mine"]


def test_a_run_reports_overlap_and_translates_a_test_set_without_references(bpeatt, corpus, tmp_path):
    blind = write_lines(tmp_path / "blind.de", [read_lines(corpus / "train.de")[0], "Neu."])
    printed = bpeatt(*train_arguments(corpus, tmp_path / "out", metric_for_best_model="chrf++"), "--test", blind)
    assert "blind: no references" in printed and "chrF++" in printed
    assert len(read_lines(tmp_path / "out/translations/blind.txt")) == 2
    assert "50.0% of the sources of blind are also in training" in (tmp_path / "out/README.md").read_text()
