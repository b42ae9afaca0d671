import pytest

from hf_bpeatt.text.casing import recased
from hf_bpeatt.text.lexicon import Lexicon
from hf_bpeatt.text.literals import find_literals

WORDS = {"the": 90, "The": 9, "dog": 9, "runs": 9, "to": 30, "is": 30, "Paris": 9, "NATO": 9, "it": 9, "house": 5}
LEXICON = Lexicon(WORDS, [], 0.8, True, {"group,": ".", "decimal.": ","})


@pytest.mark.parametrize(
    "marked",
    [
        "See «https://ex.org/a_(b)?x=1&y=2», or («www.foo.de/x»). Mail «a.b+c@ex-1.co.uk»! «@user_1» «#tag»",
        "«👍🏽» and «👨‍👩‍👧» and «🇩🇪» and «1️⃣»",
        "«{name}», «%1$s» «%d» «%(n)s» «{{ x }}» «${HOME}» «{0}» but 50% of a < b > c",
        '«<a href="x y">»go«</a>»«<br>» «<x id="1"/>» «&amp;»',
        "«XK-4471/B» «COVID-19» «A320» «B2B»-Kunden «a1b2c3» «v1.2.3» «192.168.0.1» «my_var»",
        "a 25-year-old came 3rd in the «1990»s, 10km or «3.5» miles from the U.S., e.g. and/or km/h",
        "«1,234,567.89» at «12:30» in «2014-2015», call «+49 30 1234567» or «15 000» in «2014» «300» times",
        "«{n, plural, one {# file} other {# files}}» «{ $user }» «%d»«%%» «%zu» «<%= name %>» «$(name)» «__COUNT__»",
        "«[»the «**»new«**» report«](docs/a.md)», «<code>git add</code>» <Enter your name>«\\n»",
        "«bit.ly/3xYz», «src/main/app.rs», «o'brien@example.com», «Ab-123», «GB29 NWBK 6016 1331 9268 19» at «-5»",
        "詳細は«https://example.jp/a»を見て。«2014»年 «report.pdf» «/usr/bin/x» «C:\\a\\b»",
    ],
)
def test_what_counts_as_a_literal(marked):
    text = marked.replace("«", "").replace("»", "")
    for start, end, *_ in reversed(list(find_literals(text))):
        text = f"{text[:start]}«{text[start:end]}»{text[end:]}"
    assert text == marked


@pytest.mark.parametrize(
    ("text", "expected", "was_upper"),
    [
        ("THE DOG RUNS TO PARIS, {NAME}.", "The dog runs to Paris, {NAME}.", True),
        ("NATO HOUSE KOWALSKI", "NATO house Kowalski", True),
        ("The Dog Runs to NATO, Kowalski", "The dog runs to NATO, Kowalski", False),
        ("the dog runs to paris", "The dog runs to Paris", False),
        ("house", "house", False),
        ("%s runs to the house", "%s runs to the house", False),
        ("NATO", "NATO", False),
        ("The dog runs to Paris House.", "The dog runs to Paris House.", False),
        ("ᎠᏍᎦᏯ ᎤᏪᏅᏒ", "ᎠᏍᎦᏯ ᎤᏪᏅᏒ", False),
    ],
)
def test_case_is_mended(text, expected, was_upper):
    assert recased(text, list(find_literals(text)), LEXICON) == (expected, was_upper)


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        ("1,234,567.5", "1.234.567,5"),
        ("12.75", "12,75"),
        ("-0.125", "-0,125"),
        ("1,000-2,000", "1.000-2.000"),
        ("1.2.2024", "1.2.2024"),
        ("12:30", "12:30"),
        ("2014", "2014"),
    ],
)
def test_a_quantity_takes_the_targets_separators(number, expected):
    assert LEXICON.localized(number) == expected


@pytest.mark.parametrize(
    ("rate", "foreign_rate", "names"),
    [(0.8, 0.8, ["Sordun", "Szczęśniak"]), (0.2, 0.5, ["Szczęśniak"]), (0.2, 0.03, [])],
)
def test_names_are_copied_as_far_as_the_corpus_copies_them(rate, foreign_rate, names):
    text, lexicon = "House to Sordun, Paris, Szczęśniak is Dog", Lexicon(WORDS, [], rate, True, {}, (), foreign_rate)
    assert [text[start:end] for start, end, *_ in lexicon.find_names(text, [])] == names


def test_a_version_is_no_quantity():
    assert [LEXICON.localized("3.11", before) for before in ("Use Python ", "In version ", "It is ")] == [
        "3.11"
    ] * 2 + ["3,11"]
