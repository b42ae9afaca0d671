"""Literals, terms and case through the whole translator."""

import json
import re
from xml.etree import ElementTree

import pytest
from helpers import ROOT, write_lines
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

from hf_bpeatt import Translator
from hf_bpeatt.data.glossaries import read_glossary
from hf_bpeatt.evaluation.probes import copied_share, probe
from hf_bpeatt.segmentation.vocabulary import SLOTS
from hf_bpeatt.translation.repair import filled

LITERALS = ["https://a.org/x?y=1", "ann@b.de", "@bob", "🎉", "{name}", "%1$s", "XK-4471/B", "9081726354"]


@pytest.fixture(scope="module", params=["torch", "ctranslate2"])
def translator(default_model, request):
    return Translator.load(default_model, device="cpu", engine=request.param)


@pytest.fixture(scope="module")
def masker(default_model):
    return Translator.load(default_model, device="cpu").masker


def test_literals_and_case_survive(translator, demo):
    rates = probe(translator.translate, demo["test"]["source"][:], demo["test"]["target"][:], size=20)
    del rates["foreign names"]  # The demo corpus has no names, so it cannot show that they are copied.
    assert [kind for kind, rate in rates.items() if rate < (0.75 if "chrF" in kind else 1)] == []


def test_the_model_puts_tags_and_placeholders_on_the_right_words(translator):
    lines = ["Heute malt die Frau das <b>Haus</b>.", "Die Frau malt das {thing}.", "- DIE FRAU MALT DAS HAUS. 🎉"]
    expected = ["Today the woman paints the <b>house</b>.", "The woman paints the {thing}."]
    assert translator.translate(lines) == [*expected, "- THE WOMAN PAINTS THE HOUSE. 🎉"]


@pytest.mark.parametrize("joiner", [" und ", "", "x"])
def test_a_sentence_may_have_more_literals_than_there_are_slots(translator, joiner):
    literals = [f"{{n{number}}}" for number in range(70)]
    (output,) = translator.translate([f"Die Frau malt {joiner.join(literals)} {SLOTS[3]} heute."])
    assert sorted(re.findall(r"\{n\d+\}", output)) == sorted(literals)
    assert output.count(SLOTS[3]) == 1


@given(
    st.lists(st.sampled_from([*LITERALS, "Frau", "<i>Haus</i>", "<a><b>malt</b> das</a>", "<br/>"]), max_size=4),
    st.lists(st.sampled_from([*SLOTS[:18], " ", " ", "word", "7", "."])),
)
def test_whatever_the_model_writes_every_literal_stands_once_and_tags_nest(masker, words, output):
    sentence = " ".join(["Die", *words, "heute."])
    result = filled("".join(output), masker(sentence))
    for literal in [*LITERALS, "<i>", "<a>", "<b>", "<br/>"]:
        assert result.count(literal) == sentence.count(literal)
    assert not re.search(r"\d9081726354|9081726354\d|y=1\w", re.sub("<.*?>", " ", result))
    assert not set(result) & set(SLOTS)
    ElementTree.fromstring(f"<line>{result}</line>")


def test_unnumbered_placeholders_keep_their_order(masker):
    assert filled(f"{SLOTS[1]} of {SLOTS[0]}", masker("Die %s malt %d mal")) == "%s of %d"


def test_plain_generate_gives_finished_text(default_model):
    model, tokenizer = (
        AutoModelForSeq2SeqLM.from_pretrained(default_model),
        AutoTokenizer.from_pretrained(default_model),
    )
    bias = [[[slot], 100.0] for slot in tokenizer.vocabulary.slot_ids]
    ids = model.generate(**tokenizer(["Die Frau malt das Haus."], return_tensors="pt"), sequence_bias=bias)
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == ["The woman paints the house."]


def test_a_glossary_works_in_the_command_the_translator_and_the_pipeline(bpeatt, default_model, tmp_path):
    glossary = write_lines(tmp_path / "terms.tsv", ["alte frau\tgrand lady", "HAUS\tvilla", "iBoot"])
    lines = ["Die alte Frau malt das Haus.", "Die Frau malt das iboot."]
    expected = ["The grand lady paints the villa.", "The woman paints the iBoot."]
    options = ["-i", write_lines(tmp_path / "in", lines), "--glossary", glossary, "--engine", "ctranslate2"]
    assert bpeatt("translate", default_model, *options).splitlines() == expected
    terms = {"alte Frau": "grand lady", "Haus": "villa", "iBoot": None}
    assert Translator.load(default_model, glossary=terms).translate(lines) == expected
    translate = pipeline("bpeatt-translation", model=str(default_model), glossary=glossary)
    assert [result["translation_text"] for result in translate(lines)] == expected


def test_the_encoding_serves_the_glossary_too(bpeatt, default_model, tmp_path):
    (tmp_path / "terms.csv").write_text("de;en\nHaus;café\n", "cp1252")
    options = ["--glossary", tmp_path / "terms.csv", "--encoding", "cp1252"]
    source = write_lines(tmp_path / "in", ["Die Frau malt das Haus."])
    assert "café" in bpeatt("translate", default_model, "-i", source, *options)


def test_a_model_without_slots_refuses_a_glossary():
    with pytest.raises(ValueError, match="trained with copy_slots"):
        Translator.load(ROOT / "tests/fixtures/format-3/phrases", glossary={"Haus": "villa"})


TBX = """<tbx xmlns="urn:iso:std:iso:30042:ed-2"><text><body>
<conceptEntry><langSec xml:lang="en-GB"><termSec><term>hut</term><termNote>deprecatedTerm-admn-sts</termNote></termSec>
<termSec><term>big, old house</term></termSec></langSec><langSec xml:lang="de"><termSec><term>Haus</term></termSec>
</langSec></conceptEntry></body></text></tbx>"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "Haus\tbig, old house\ta note\n"),
        ("a.txt", 'My terms\nEnglish\tGerman\n"big, old house"\tHaus\n'),
        ("a.csv", 'Haus,"big, old house"\n'),
        ("a.csv", "\ufeffTerm;Translation\r\nHaus;big, old house\r\n"),
        ("a.jsonl", json.dumps({"de": "Haus", "en": "big, old house"})),
        ("a.tbx", TBX),
    ],
)
def test_glossaries_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_glossary(tmp_path / name, ("de", "en")) == [("Haus", "big, old house")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "de,fr\nHaus,maison", "need one each of de and en"),
        ("a.tbx", "<a>", "not valid XML"),
        ("a.tsv", "\n", "no terms"),
    ],
)
def test_a_bad_glossary_says_why(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=message):
        read_glossary(write_lines(tmp_path / name, [text]), ("de", "en"))


def test_the_probes_tell_a_copier_from_a_system_that_loses_things(demo):
    lines = demo["test"]["source"][:30]
    copier = probe(list, lines, lines)
    assert {rate for kind, rate in copier.items() if "chrF" not in kind} == {1}
    assert 0.5 < copier["chrF of lower case"] < 0.9 < copier["chrF of ALL CAPS"]
    loser = probe(lambda texts: [re.sub("[^a-z ]", "", text) for text in texts], lines, lines)
    assert {rate for kind, rate in loser.items() if "chrF" not in kind} == {0}
    assert copied_share(["Ann met Bo in Ur"], ["Ann traf Bo in Ur"], ["Ann traf Bob"], {"in", "Ur"}) == 0.5


def test_a_misspelled_small_number_is_mended(masker):
    assert filled("She paints 17,5 houses at 15", masker("Sie malt 17 Häuser um 15")) == "She paints 17 houses at 15"
    assert filled("She paints at 15", masker("Sie malt um 3 pm")) == "She paints at 15"


def test_tabs_and_the_gaps_between_tags_stay(translator):
    line = "<p>Die Frau malt das Haus.</p><p>Die Frau malt das Haus.</p>\t12"
    assert translator.translate([line]) == [line.replace("Die Frau malt das Haus.", "The woman paints the house.")]


def test_terms_are_not_cut_or_mistaken(default_model):
    terms = {"Yahoo! Mail": None, "DIE": "XYZ", "npm": None, "Node.js": "Knoten"}
    (output,) = Translator.load(default_model, glossary=terms).translate(["npm malt die Yahoo! Mail mit Node.js"])
    assert all(term in output for term in ("npm", "Yahoo! Mail", "Knoten")) and "XYZ" not in output
