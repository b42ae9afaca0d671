import gzip
import json
import os
import pty
import re
import select
import subprocess
import sys
from dataclasses import fields

import pytest
from helpers import BPEATT, read_lines, record_of, succeed, toy, train_arguments, write_lines

from hf_bpeatt import BpeattTrainingArguments
from hf_bpeatt.cli.main import COMMANDS
from hf_bpeatt.config.catalogue import catalogue
from hf_bpeatt.config.settings import all_settings


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(bpeatt, capsys, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "100")
    with pytest.raises(SystemExit):
        bpeatt(command, "--help")
    assert "options:" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--lerning-rate", "1"], "unknown setting 'lerning-rate'; did you mean learning_rate?"),
        (["--method", "bpe2"], "unknown method 'bpe2'; choose from bpe,"),
        (["--epochs", "many"], "num_train_epochs cannot be 'many'"),
        (["--minutes", "0"], "minutes must be above 0"),
        (["--minutes"], "expected one argument"),
        (["--adam-beta1"], "adam_beta1 needs a value"),
        (["--dropout", "2"], "dropout cannot be 2"),
        (["--d-model", "30", "--encoder-attention-heads", "4"], "multiple of the 4 attention heads"),
        (["--merges", "9"], "vocab_size or merges, not both"),
        (["--lr-scheduler-type", "fast"], "fast is not a valid"),
        (["--source-segmenter", "dpe"], "source_segmenter must be one of"),
        (["--method", "spm", "--num-candidates", "1"], "has no merges"),
        (["--data", "nowhere"], "nowhere does not exist"),
        (["--tgt", "fr"], "is missing"),
        (["--config", "absent.yaml"], "absent.yaml: No such file"),
        (["--init-from", "nowhere"], "nowhere holds no tokenizer"),
        (["--bleu-tokenizer", "13A"], "must be one of none,"),
        (["--report-to", "wandb"], "wandb"),
        (["stray"], "unexpected argument 'stray'"),
    ],
)
def test_a_bad_training_command_says_why_and_writes_nothing(refusal, corpus, tmp_path, options, message):
    assert message in refusal(*train_arguments(corpus, tmp_path / "out"), *options)
    assert not (tmp_path / "out").exists()


def test_a_config_file_holds_options_and_settings_and_the_command_line_wins(bpeatt, refusal, corpus, tmp_path):
    rows = [f"{name}: {value}" for name, value in toy(eval_steps=None).items()]
    rows += [f"data: {corpus}", "src: de", "tgt: en", "learning-rate: 1e-3", "eval_strategy: no", "seed: 1"]
    config = write_lines(tmp_path / "run.yaml", rows)
    printed = bpeatt(
        "train", "--config", config, "--output_dir", tmp_path / "out", "--seed", 2, "--epochs", 0.2, "--adam_beta1=0.8"
    )
    settings = record_of(tmp_path / "out")["settings"]
    assert [settings.get(name) for name in ("learning_rate", "seed", "max_steps", "adam_beta1")] == [1e-3, 2, None, 0.8]
    assert all(
        part in printed for part in ("test: BLEU", "chrF", read_lines(corpus / "test.de")[0], "Next: bpeatt translate")
    )
    message = refusal(
        "train", "--config", write_lines(config, [*rows, "dropuot: 0.3"]), "--output-dir", tmp_path / "other"
    )
    assert "run.yaml: unknown setting 'dropuot'; did you mean dropout?" in message


def test_translate_gives_what_train_scored(bpeatt, toy_model, corpus, tmp_path):
    model = toy_model("bpeatt")
    bpeatt("translate", model, "-i", corpus / "test.de", "-o", tmp_path / "out", "--device", "cpu")
    assert (tmp_path / "out").read_text() == (model / "translations/test.txt").read_text()
    (scores,) = json.loads(bpeatt("score", "--ref", corpus / "test.en", tmp_path / "out", "--json"))
    assert scores["chrf"] == record_of(model)["scores"]["test"]["chrf"]


def test_nbest_lines_are_numbered(bpeatt, good_model, tmp_path):
    printed = bpeatt(
        "translate", good_model, "-i", write_lines(tmp_path / "in", ["Die Frau malt das Haus.", ""]), "--nbest", 2
    )
    rows = [line.split("\t") for line in printed.splitlines()]
    assert [row[0] for row in rows] == ["1", "1", "2", "2"]
    assert float(rows[0][1]) > float(rows[1][1])
    assert [row[2] for row in rows[2:]] == ["", ""]


def test_a_failure_leaves_the_old_output_alone(refusal, good_model, tmp_path):
    (tmp_path / "in").write_bytes(b"Die Frau.\n" * 200_000 + b"\xff\n")
    out = write_lines(tmp_path / "out", ["precious"])
    assert "line 200001: byte 0xFF" in refusal("segment", good_model, "-i", tmp_path / "in", "-o", out)
    for command, option in [("translate", "-i"), ("translate", "--glossary"), ("segment", "--source")]:
        assert "is an input too" in refusal(command, good_model, option, out, "-o", out)
    assert "is an input too" in refusal("translate", good_model, "-i", out, "-o", good_model / "config.json")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]
    assert read_lines(out) == ["precious"]


def test_bad_models_and_devices_are_named(refusal, good_model, toy_model, corpus, tmp_path):
    assert "holds no model" in refusal("translate", tmp_path)
    assert "no device 'gpu'" in refusal("translate", good_model, "--device", "gpu")
    assert "need the ctranslate2 engine" in refusal("translate", good_model, "--int8", "--engine", "torch")
    for command, option in [(["segment"], "-i"), (["analyze", "wsdr"], "--text"), (["analyze", "speed"], "--text")]:
        assert "pass --source FILE" in refusal(*command, toy_model("dpe"), option, corpus / "test.en")
    mismatched = ["-i", corpus / "dev.en", "--source", corpus / "test.de", "-o", tmp_path / "out"]
    assert "more than the input's 11 lines" in refusal("segment", toy_model("dpe"), *mismatched)
    assert not (tmp_path / "out").exists()
    assert "has 12 lines but" in refusal("score", "--ref", corpus / "test.en", corpus / "dev.en")


def test_segment_formats(bpeatt, good_model, tmp_path):
    lines = ["Die Holzkisten, ᚠ und mark@@ it", "", "die"]
    text = write_lines(tmp_path / "in", lines)
    plain, *drawn = (
        bpeatt("segment", good_model, "-i", text, *options)
        for options in ([], ["--sample", "--dropout", 0.5], ["--sample", "--dropout", 0.5])
    )
    assert plain != drawn[0] == drawn[1]
    for segmented in (plain, drawn[0]):
        assert succeed(["sed", "-E", "s/(@@ )|(@@ ?$)//g"], input=segmented).splitlines() == lines
    first, empty, common = map(json.loads, bpeatt("segment", good_model, "-i", text, "--format", "jsonl").splitlines())
    assert "".join(first["words"][1]) == "".join(first["candidates"][1][0]) == "▁Holzkisten"
    assert (empty, common) == ({"pieces": [], "words": []}, {"pieces": ["▁die"], "words": [["▁die"]]})


def test_it_answers_line_by_line_at_a_terminal(good_model):
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [*BPEATT, "translate", good_model], stdin=terminal, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        try:
            for typed, expected in [("", ""), ("Die Frau malt das Haus.", "The woman paints the house.")]:
                os.write(keyboard, f"{typed}\n".encode())
                assert select.select([process.stdout], [], [], 120)[0]
                assert process.stdout.readline().decode() == f"{expected}\n"
        finally:
            os.write(keyboard, b"\x04")
    assert process.returncode == 0


def test_it_ends_quietly_on_a_closed_pipe(good_model, tmp_path):
    text = write_lines(tmp_path / "in", ["Die Frau malt das Haus."] * 50_000)
    with subprocess.Popen(
        [*BPEATT, "translate", good_model, "-i", text], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_translating_imports_nothing_that_only_training_needs():
    script = "import sys, hf_bpeatt.cli.main, hf_bpeatt.cli.translate, hf_bpeatt.cli.segment; print(*sys.modules)"
    imported = set(succeed([sys.executable, "-c", script]).split())
    assert not imported & {
        "datasets",
        "sacrebleu",
        "matplotlib",
        "numba",
        "transformers.trainer",
        "hf_bpeatt.training",
        "hf_bpeatt.learning",
    }


@pytest.mark.parametrize("arguments", [*([name, "--help"] for name in COMMANDS), ["train", "--lerning-rate", "1"]])
def test_help_and_a_mistyped_option_import_nothing_slow(arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *BPEATT[1:], *arguments], capture_output=True, text=True
    )
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "argparse" in imported and not imported & {"torch", "transformers", "datasets", "sacrebleu"}
    assert "usage:" in result.stdout or "did you mean learning_rate" in result.stderr


def test_the_catalogue_has_the_real_fields():
    stock = {item.name for item in fields(BpeattTrainingArguments) if item.init} - {"output_dir"}
    assert {name for name, entry in catalogue().items() if entry.section == "BpeattTrainingArguments"} == stock
    assert all(entry.default == all_settings()[name].default for name, entry in catalogue().items() if entry.help)


@pytest.mark.parametrize("option", ["--help", "--list-settings"])
def test_each_of_our_settings_is_explained(bpeatt, capsys, monkeypatch, option):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit):
        bpeatt("train", option)
    printed = capsys.readouterr().out
    for name, setting in catalogue().items():
        if setting.help:
            assert re.search(rf"--{name.replace('_', '-')} \S+\s+{re.escape(setting.help)}", printed), name
    assert ("--adam-beta1" in printed) == (option == "--list-settings")


def test_an_output_file_is_compressed_by_its_name_and_stays_private(bpeatt, good_model, tmp_path):
    text, out = write_lines(tmp_path / "in", ["Die Frau malt das Haus."]), tmp_path / "out.gz"
    out.touch(0o600)
    bpeatt("translate", good_model, "-i", text, "-o", out)
    assert gzip.decompress(out.read_bytes()) == b"The woman paints the house.\n"
    assert out.stat().st_mode & 0o777 == 0o600
