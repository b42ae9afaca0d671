import re

import pytest
import torch
from helpers import ROOT
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

from hf_bpeatt import Translator
from hf_bpeatt.families.search import Hypothesis
from hf_bpeatt.files import MAX_LINE_CHARACTERS
from hf_bpeatt.segmentation.vocabulary import FIRST_BYTE
from hf_bpeatt.translation.masking import Masked
from hf_bpeatt.translation.sentences import cut, split_sentences


@pytest.fixture(scope="module")
def translator(good_model):
    return Translator.load(good_model, device="cpu", engine="torch")


@pytest.fixture(scope="module")
def lines(demo):
    return demo["test"]["source"][:24]


def test_progress_counts_lines_whatever_they_hold(translator, lines):
    for given in ([" ".join(lines[:6]), lines[7]], [lines[0]] * 5, ["", "12"], ["die " * 400], []):
        steps = []
        translator.translate(given, steps.append)
        assert sum(steps) == len(given) and min(steps) >= 0


def test_a_sentence_translates_alike_alone_in_any_batch_and_through_the_auto_classes(translator, good_model, lines):
    together = translator.translate(lines)
    assert [translator.translate([line])[0] for line in lines] == together
    assert translator.translate(lines[::-1]) == together[::-1]
    tokenizer, model = AutoTokenizer.from_pretrained(good_model), AutoModelForSeq2SeqLM.from_pretrained(good_model)
    generated = model.generate(**tokenizer(lines, padding=True, return_tensors="pt"))
    assert tokenizer.batch_decode(generated, skip_special_tokens=True) == together


def test_a_model_that_loops_stops_at_the_same_place_in_any_batch(toy_model, lines):
    untrained = Translator.load(toy_model("bpe"), device="cpu")
    assert untrained.translate(["Ja", *lines[:3]])[0] == untrained.translate(["Ja"])[0]


def test_the_saved_generation_config_does_not_stop_a_long_sentence(good_model):
    model = AutoModelForSeq2SeqLM.from_pretrained(good_model)
    assert model.generate(torch.tensor([[300, 1]]), num_beams=1, suppress_tokens=[1]).shape[1] >= 1000


def test_blank_and_repeated_lines_keep_their_places(translator, lines):
    first, second = translator.translate(lines[:2])
    assert translator.translate(["", lines[0], "  ", lines[1], f" {lines[0]} ", ""]) == [
        "",
        first,
        "",
        second,
        first,
        "",
    ]
    assert translator.translate([]) == []


def test_a_paragraph_is_translated_sentence_by_sentence(translator, lines):
    assert translator.translate([" ".join(lines)]) == [" ".join(translator.translate(lines))]
    assert translator.translate(["Die Frau\n\nDas Haus", ""]) == [
        " ".join(translator.translate(["Die Frau", "Das Haus"])),
        "",
    ]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "Hello! | How are you? | I am fine."),
        ("en", "hello. | how are you? | mr. smith is here. | i am fine."),
        ("en", "a dog runs . | a cat sits . | dr . who is here ."),
        ("en", '"Why?" he asked. | J. K. Rowling met the U.S. President. | No. 5 is approx. five.'),
        ("en", "<b>Hi.</b> | See https://a.org/x?Y=1.B. | Yahoo! is big."),
        ("en", "He got vitamin C. | The iPhone is new. | iPads are old. | See No. 5 of Acme Inc. Europe."),
        ("en", "<p>One.</p>|<p>Two.</p>"),
        ("de", "Am 3. Oktober kam Dr. Ott um 12 Uhr. | Es war 2014. | Dann z.B. Regen bzw. Schnee."),
        ("de", "Sie sucht die Berguhr. | Da ist sie."),
        ("ja", "雨だ。|寒い。|「行こう。」と言った。"),
        (None, "यह है। | वह है।"),
    ],
)
def test_splitting_into_sentences(language, text):
    assert split_sentences(text.replace(" | ", " ").replace("|", ""), language) == re.split(r" ?\| ?", text)


def test_a_long_sentence_is_cut_after_a_comma():
    assert cut("aa bb cc dd, ee ff gg hh ii jj", 2) == ["aa bb cc dd,", "ee ff gg hh ii jj"]


def test_short_sentences_are_split_too(translator, lines):
    assert translator.translate([" ".join(lines[:2])]) == [" ".join(translator.translate(lines[:2]))]


@pytest.mark.parametrize("saved", ["phrases", "sgmr"])
def test_a_line_with_no_word_comes_back_as_it_is(saved):
    wordless = ["12:30", "-", "🙂", "https://example.org/a", "<br/>", "3  +  4"]
    assert Translator.load(ROOT / "tests/fixtures/format-3" / saved, device="cpu").translate(wordless) == wordless


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (["", "The house"], "The house"),
        (["", " "], "Das Haus"),
        (["The the the the the", "The house"], "The house"),
        (["a house a house a house"] * 2, "a house"),
        (["The,,,,,,,,,,", "The house"], "The house"),
        *(([f"a house{unit * 9}"] * 2, f"a house{unit}") for unit in ("!", " .", "?!", " 1")),
        (["100000000000 houses..."], "100000000000 houses..."),
    ],
)
def test_an_empty_or_looping_answer_gets_a_second_try(good_model, answers, expected):
    translator, remaining = Translator.load(good_model, device="cpu"), iter(answers)
    translator.engine.search = lambda *_: [
        [Hypothesis(translator.tokenizer(text_target=next(remaining)).input_ids, None)]
    ]
    assert translator.translate(["Das Haus"]) == [expected]


def test_an_overlong_line_is_refused(translator):
    with pytest.raises(ValueError, match=r"line 2: it has 100,001 characters"):
        translator.translate(["Ja", "a" * (MAX_LINE_CHARACTERS + 1)])


def test_a_line_break_spelled_in_bytes_never_reaches_the_output(good_model):
    translator = Translator.load(good_model, device="cpu")
    translator.engine.search = lambda *_: [
        [Hypothesis([FIRST_BYTE + byte for byte in "a\nb\u2028c\x85d".encode()], None)]
    ]
    assert translator.translate(["Ja"]) == ["a b c d"]


@pytest.mark.parametrize(("beam", "n"), [(1, 1), (4, 3)])
def test_scores_are_length_normalised_log_probabilities(good_model, lines, beam, n):
    translator = Translator.load(good_model, beam, length_penalty=0.6, device="cpu")
    model, tokenizer = translator.engine.model, translator.tokenizer
    for line, found in zip(lines[:4], translator.nbest(lines[:4], n), strict=True):
        assert len(found) == n
        assert [score for _, score in found] == sorted((score for _, score in found), reverse=True)
        assert found[0].text == translator.translate([line])[0]
        inputs = tokenizer(line, text_target=found[0].text, return_tensors="pt")
        length = inputs.labels.shape[1]
        assert found[0].score == pytest.approx(-model(**inputs).loss.item() * length / length**0.6, abs=0.01)


def test_the_pipeline_is_the_translator(good_model, lines, tmp_path):
    translator = Translator.load(good_model, device="cpu")
    translate = pipeline("bpeatt-translation", model=str(good_model), device="cpu")
    assert translate(lines, batch_size=4) == [{"translation_text": text} for text in translator.translate(lines)]
    assert translate(lines[0]) == translate(lines[:1])
    assert [tuple(entry.values()) for entry in translate(lines[0], nbest=2)[0]] == translator.nbest(lines[:1], 2)[0]
    with pytest.raises(ValueError, match="line 2 is None"):
        translate([lines[0], None])
    translate.save_pretrained(tmp_path)
    assert (tmp_path / "shortlist.safetensors").read_bytes() == (good_model / "shortlist.safetensors").read_bytes()
    assert Translator.load(tmp_path, device="cpu").translate(iter(lines)) == translator.translate(lines)
    with torch.no_grad():
        translate.model.model.encoder.layer_norm.weight.neg_()
    assert translate(lines[0])[0]["translation_text"] != translator.translate(lines[:1])[0]


@pytest.mark.parametrize("beam", [1, 5])
def test_ctranslate2_gives_the_torch_engines_output(good_model, demo, beam):
    lines = [*demo["test"]["source"], "", "Die Frau kauft die Zugfahrkarte ᚠ."]
    ours, theirs = (
        Translator.load(good_model, beam, device="cpu", engine=engine) for engine in ("torch", "ctranslate2")
    )
    expected = ours.translate(lines)
    assert sum(map(str.__eq__, theirs.translate(lines), expected, strict=True)) >= 0.99 * len(lines)
    without_fusion = Translator.load(good_model, beam, device="cpu", engine="ctranslate2", num_candidates=0)
    scores = [[found[0].score for found in each.nbest(lines[:20], 1)] for each in (ours, theirs, without_fusion)]
    assert scores[1] == pytest.approx(scores[0], abs=0.001)
    assert scores[2] != pytest.approx(scores[0], abs=0.001)


@pytest.mark.parametrize("saved", ["format-3/bpeatt", "format-3/codes"], ids=["pre-norm", "post-norm"])
def test_ctranslate2_runs_models_with_sinusoids(saved, lines):
    ours, theirs = (
        Translator.load(ROOT / "tests/fixtures" / saved, 1, device="cpu", engine=engine).translate(lines)
        for engine in ("torch", "ctranslate2")
    )
    assert ours == theirs
    assert len(set(ours)) > 1


def test_ctranslate2s_lossy_options_stay_close(translator, good_model, demo):
    lines = demo["test"]["source"][:]
    fast = Translator.load(good_model, device="cpu", engine="ctranslate2", int8=True, shortlist=True)
    assert sum(map(str.__eq__, fast.translate(lines), translator.translate(lines), strict=True)) >= 0.9 * len(lines)


def test_a_batch_that_does_not_fit_the_memory_is_halved(translator, lines, monkeypatch):
    expected, generate = translator.translate(lines), translator.engine.model.generate

    def in_little_memory(input_ids, **options):
        if len(input_ids) > 5:
            raise torch.OutOfMemoryError
        return generate(input_ids=input_ids, **options)

    monkeypatch.setattr(translator.engine.model, "generate", in_little_memory)
    assert translator.translate(lines) == expected


@pytest.mark.parametrize("model", ["good_model", "default_model"])
def test_a_loaded_ctranslate2_engine_serves_inputs_of_any_size_in_turn(request, demo, model):
    lines = [line.replace("Heute", "Heute 12345") for line in demo["test"]["source"][:200]]
    translator = Translator.load(folder := request.getfixturevalue(model), device="cpu")
    expected = Translator.load(folder, device="cpu", engine="torch").translate(lines)
    for rows in [*(slice(row, row + 1) for row in range(20)), slice(200), slice(3)]:
        assert translator.translate(lines[rows]) == expected[rows]


def test_a_dense_stretch_of_a_long_sentence_is_cut_again(good_model):
    translator = Translator.load(good_model, device="cpu")
    sentences = translator._sentence_translator
    (parts,) = sentences._parts_of([Masked("die " * 2000 + "ᚠᚢᚦᚨ " * 40)])
    assert max(sentences._count_pieces([part.text for part in parts])) <= 2 * translator.config.longest_source
