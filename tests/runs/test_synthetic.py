"""Back-translation, a teacher, and weights for several corpora."""

import shutil
from collections import Counter

import numpy as np
import pytest
from datasets import Dataset, DatasetDict
from helpers import assert_same_weights, read_lines, record_of, toy, train_arguments, write_corpus, write_lines

import hf_bpeatt
from hf_bpeatt.data.cleaning import Cleaning
from hf_bpeatt.families.loading import load_tokenizer
from hf_bpeatt.feeding.examples import Examples
from hf_bpeatt.runs.synthetic import translating
from hf_bpeatt.runs.synthetic.text import sound_pairs
from hf_bpeatt.segmentation.vocabulary import UNK
from hf_bpeatt.training.trainer import BpeattTrainer
from hf_bpeatt.translation.translator import Translator


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(translating, "_LINES_PER_BLOCK", 20)


@pytest.fixture
def fits(monkeypatch):
    """The training set of each fit that takes a step."""
    seen, loader = [], BpeattTrainer.get_train_dataloader
    monkeypatch.setattr(BpeattTrainer, "get_train_dataloader", lambda self: seen.append(self) or loader(self))
    return seen


@pytest.fixture
def translated(monkeypatch):
    """The blocks of monolingual text that are translated. The one after `stop_after` of them is interrupted."""

    class Blocks(list):
        stop_after = None

    blocks, opener = Blocks(), translating.open_translator

    def watched(*arguments, **keywords):
        def translate(lines):
            if len(blocks) == blocks.stop_after:
                blocks.stop_after = None
                raise KeyboardInterrupt
            blocks.append(lines)
            return Translator.translate(translator, lines)

        translator = opener(*arguments, **keywords)
        translator.translate = translate
        return translator

    monkeypatch.setattr("hf_bpeatt.runs.synthetic.stage.open_translator", watched)
    return blocks


@pytest.fixture
def text(demo, tmp_path):
    return lambda side, count=60: write_lines(tmp_path / side, demo["train"][1000 : 1000 + count][side])


def test_a_student_learns_from_a_teacher_with_no_parallel_text(bpeatt, good_model, corpus, text, tmp_path, monkeypatch):
    monkeypatch.setattr(translating, "_LINES_PER_BLOCK", 2000)
    shape = {"d_model": 48, "encoder_ffn_dim": 96, "decoder_ffn_dim": 96, "dropout": 0, "vocab_size": 250}
    settings = toy(method="bpe", max_steps=400, batch_tokens=600, eval_strategy="no", **shape)
    files = {"dev_files": [corpus / "dev.de", corpus / "dev.en"], "source_text": text("source", 2000)}
    record = hf_bpeatt.train(None, "de", "en", tmp_path / "out", teacher=good_model, **files, **settings)
    assert record["scores"]["validation"]["bleu"] > 40
    assert record["data"]["pairs"] == 0 and record["data"]["synthetic"]["teacher"]["pairs"] > 1900
    card = (tmp_path / "out/README.md").read_text()
    assert "(100% of all) translated by the teacher" in card and str(good_model) not in card + str(record)


def test_a_pretrained_teacher_translates_the_sources_too_and_only_once(checkpoint, corpus, text, tmp_path, translated):
    inputs = {"teacher": checkpoint("nllb"), "source_text": text("source")}
    for method in ("bpe", "bpeatt"):
        hf_bpeatt.train(corpus, "de", "en", tmp_path / method, **inputs, **toy(method=method))
    lines = [line for block in translated for line in block]
    assert sorted(lines) == sorted([*read_lines(corpus / "train.de"), *read_lines(tmp_path / "source")])
    assert record_of(tmp_path / "bpe")["data"] == record_of(tmp_path / "bpeatt")["data"]


def test_back_translations_are_tagged_and_teach_the_vocabulary(good_model, demo, tmp_path, fits):
    data = write_corpus(tmp_path / "data", {"train": demo["train"][:100], "dev": demo["test"][:5]})
    lines = [line.replace("Heute", "Heute Œuvre") for line in demo["train"][1000:1200]["source"]]
    text = write_lines(tmp_path / "text", [*lines, lines[0], "", demo["test"][0]["source"]])
    settings = toy(method="bpe", max_steps=None, epochs=2, eval_strategy="no", text_ratio=1.5)
    record = hf_bpeatt.train(
        data, "en", "de", tmp_path / "out", target_text=text, back_translator=good_model, **settings
    )
    (mixed,) = (trainer.train_dataset for trainer in fits)
    made = mixed.filter(lambda pair: pair["is_tagged"])
    assert 120 < len(made) <= 150 and set(made["target"]) <= set(lines)
    assert record["epochs"] == pytest.approx(2, abs=0.3)
    assert "Œ" in load_tokenizer(tmp_path / "out").vocabulary.pieces

    examples = Examples(mixed, load_tokenizer(tmp_path / "out"), seed=0)
    batches = [examples[batch] for batch in fits[0]._noise.batches]
    assert sum(int((batch["input_ids"][:, 0] == UNK).sum()) for batch in batches) == len(made)


def test_much_text_does_not_swamp_the_real_pairs(good_model, demo, text, tmp_path, fits):
    data = write_corpus(tmp_path / "data", {"train": demo["train"][:20], "dev": demo["test"][:5]})
    settings = toy(method="bpe", max_steps=None, epochs=3, eval_strategy="no", batch_tokens=100)
    inputs = {"target_text": text("source", 180), "back_translator": good_model}
    record = hf_bpeatt.train(data, "en", "de", tmp_path / "out", **inputs, **settings)
    rows = np.concatenate([batch.rows for batch in fits[0]._noise.batches])
    assert (rows < 20).mean() == pytest.approx(0.4, abs=0.03)
    assert record["epochs"] == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("stage", ["reverse", "translating", "mixed"])
def test_a_stopped_run_repeats_no_finished_stage(
    corpus, text, tmp_path, interrupt_at, translated, fits, stage, monkeypatch
):
    def train(name):
        hf_bpeatt.train(corpus, "de", "en", tmp_path / name, target_text=text("target"), **settings)

    # So that a toy's nonsense is kept, and the result depends on it.
    monkeypatch.setattr("hf_bpeatt.runs.synthetic.stage.sound_pairs", lambda pairs, *_: (pairs, {}))
    settings = toy(max_steps=20, eval_strategy="no")
    if stage == "translating":
        translated.stop_after = 1
    else:
        interrupt_at(3 if stage == "reverse" else 9)
    with pytest.raises(KeyboardInterrupt):
        train("stopped")
    train("stopped")
    assert len(translated) == 3 and len(fits) == 2 + (stage != "translating")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "another cache")
    train("whole")
    assert_same_weights(tmp_path / "stopped", tmp_path / "whole")
    assert record_of(tmp_path / "whole")["steps"] + fits[-2].state.global_step in (20, 21)


def test_translating_stops_at_its_share_of_the_minutes(good_model, corpus, text, tmp_path, translated):
    settings = toy(max_steps=None, minutes=1e-6, eval_strategy="no")
    hf_bpeatt.train(corpus, "de", "en", tmp_path / "out", teacher=good_model, source_text=text("source"), **settings)
    assert len(translated) == 1


def test_faulty_synthetic_pairs_are_dropped():
    held_out = Dataset.from_dict({"source": ["Ein Hund bellt laut"], "target": ["A dog barks"]})
    made = {
        "The cat sleeps now": "Die Katze schläft jetzt",
        "No no no no no no no": "Nein nein nein nein nein nein",
        "We wait": "",
        "Good Morning": "good morning",
        "The man of the town sings": "Der Mann der Stadt der Mann der Stadt der Mann",
        "One dog is barking": "ein Hund  bellt laut",
        "It rains in the hills every single day": "Regen",
    }
    pairs = Dataset.from_dict({"source": list(made.values()), "target": list(made)})
    kept, dropped = sound_pairs(pairs, "source", DatasetDict(train=pairs, test=held_out), Cleaning())
    assert list(kept["target"]) == list(made)[:2]
    faults = ["empty", "bad length ratio", "untranslated", "looping", "in a dev or test set"]
    assert dropped == {"too long": 0} | dict.fromkeys(faults, 1)


def test_each_corpus_is_read_as_often_as_its_weight_says(bpeatt, corpus, tmp_path, fits):
    files = [corpus / f"{split}.{language}" for split in ("train", "test") for language in ("de", "en")]
    arguments = train_arguments(corpus, tmp_path / "out", max_steps=None, epochs=1, eval_strategy="no")
    bpeatt(*arguments, "--train", *files, "--weights", 0.1, 2)
    rows = [row for batch in fits[0]._noise.batches for row in batch.rows]
    assert sum(row < 300 for row in rows) in range(27, 34) and len(rows) == 30 + 24


def test_a_teachers_translations_have_the_weights_of_their_sources(good_model, corpus, text, tmp_path, fits):
    files = [corpus / f"{split}.{language}" for split in ("train", "dev") for language in ("de", "en")]
    inputs = {"train_files": files, "weights": [0.1, 2], "teacher": good_model, "source_text": text("source", 5)}
    hf_bpeatt.train(
        None, "de", "en", tmp_path / "out", dev_files=[corpus / "test.de", corpus / "test.en"], **inputs, **toy()
    )
    assert Counter(fits[0].train_dataset["weight"]) == pytest.approx({0.1: 600, 2: 22, 1: 5}, abs=2)


def test_a_damaged_reverse_model_is_trained_again(corpus, text, tmp_path):
    hf_bpeatt.train(corpus, "de", "en", tmp_path / "first", target_text=text("target", 10), **toy())
    (weights,) = tmp_path.glob("cache/*/reverse-*/model.safetensors")
    weights.unlink()
    hf_bpeatt.train(corpus, "de", "en", tmp_path / "second", target_text=text("target", 12), **toy())
    assert weights.exists()


def test_a_teachers_search_is_part_of_what_the_cache_knows_it_by(good_model, tmp_path):
    path = shutil.copytree(good_model, tmp_path / "teacher") / "generation_config.json"
    path.write_text(path.read_text().replace('"num_beams": 5', '"num_beams": 2'))
    assert translating.model_digest(path.parent) != translating.model_digest(good_model)


def test_a_stop_before_the_first_checkpoint_keeps_the_tokenizer(corpus, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(BpeattTrainer, "train", lambda *_, **__: 1 / 0)
        hf_bpeatt.train(corpus, "de", "en", tmp_path / "out", **toy())
    monkeypatch.delattr("hf_bpeatt.families.native.builder.build_tokenizer")
    assert hf_bpeatt.train(corpus, "de", "en", tmp_path / "out", **toy())["steps"] == 6


def test_a_one_way_model_is_no_start_for_translating_back(checkpoint, corpus, text, tmp_path):
    with pytest.raises(ValueError, match="--back-translator"):
        hf_bpeatt.train(
            corpus, "de", "en", tmp_path / "out", init_from=checkpoint("marian"), target_text=text("target")
        )


@pytest.mark.slow
def test_a_comparison_needs_no_parallel_text_either(bpeatt, checkpoint, good_model, corpus, text, tmp_path):
    data = [
        "--dev",
        corpus / "dev.de",
        corpus / "dev.en",
        "--src",
        "de",
        "--tgt",
        "en",
        "--source-text",
        text("source"),
    ]
    options = ["--methods", "bpe", "--max-steps", 2, "--beam", 1, "--output-dir", tmp_path / "out"]
    assert "untouched" in bpeatt("compare", *data, "--teacher", good_model, "--init-from", checkpoint("nllb"), *options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--source-text", "x"], "without --teacher"),
        (["--back-translator", "x"], "without --target-text"),
        (["--text-ratio", "2"], "add --target-text"),
        (["--weights", "2"], "corpora of --train"),
        (["--teacher", "missing"], "holds no model"),
        (["--target-text", "DEV"], "in the corpus already"),
        (["--target-text", "OTHER", "--back-translator", "MODEL"], "only de to en"),
    ],
)
def test_a_mistake_is_refused_before_any_training(refusal, corpus, good_model, text, tmp_path, fits, options, message):
    files = {"DEV": corpus / "dev.en", "OTHER": text("target"), "MODEL": good_model}
    assert message in refusal(*train_arguments(corpus, tmp_path / "out"), *(files.get(each, each) for each in options))
    assert not fits and not (tmp_path / "out").exists()
