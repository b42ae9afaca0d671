import json
import random
import re
import sys
import unicodedata
from collections import Counter
from math import comb

import pytest
import sacrebleu
from helpers import succeed, write_lines
from hypothesis import given, strategies
from sacrebleu.significance import PairedTest

from hf_bpeatt import BpeattMetric
from hf_bpeatt.evaluation.rare_words import by_split_share, split_counts, word_f1_by_frequency
from hf_bpeatt.evaluation.scores import Scorer
from hf_bpeatt.evaluation.segmentations import boundary_scores, difference_by_band, read_morphemes
from hf_bpeatt.evaluation.significance import score_systems, sign_test


def damaged(lines, rate, seed):
    chance = random.Random(seed)
    return [" ".join(word if chance.random() > rate else "Dings" for word in line.split()) for line in lines]


@pytest.fixture
def texts(demo):
    reference = demo["test"]["source"][:80]
    return {
        "ref": reference,
        "ref2": damaged(reference, 0.3, 0),
        "a": damaged(reference, 0.25, 1),
        "b": damaged(reference, 0.2, 2),
    }


def test_scores_and_the_bootstrap_equal_sacrebleus_command_line(bpeatt, texts, tmp_path):
    ref, ref2, a, b = (write_lines(tmp_path / name, lines) for name, lines in texts.items())
    options = ["-m", "bleu", "chrf", "--paired-bs", "-f", "text", "-w", 4]
    table = succeed([sys.executable, "-m", "sacrebleu", ref, ref2, "-i", a, b, *options])
    ours = json.loads(bpeatt("score", "--ref", ref, "--ref", ref2, a, b, "--json"))
    scores = [(row[metric], row["bootstrap"][metric]["interval"]) for row in ours for metric in ("bleu", "chrf")]
    assert re.findall(r"([\d.]+) \([\d.]+ ± ([\d.]+)\)", table) == [
        (f"{score:.4f}", f"{ci:.4f}") for score, ci in scores
    ]
    assert re.findall(r"\(p = ([\d.]+)\)", table) == [
        f"{ours[1]['bootstrap'][metric]['p_value']:.4f}" for metric in ("bleu", "chrf")
    ]
    assert ours[0]["bleu_signature"].startswith("nrefs:2|case:mixed|eff:no|tok:13a")


def test_the_sign_test_equals_recomputing_corpus_bleu(texts):
    def bleu(lines):
        return sacrebleu.corpus_bleu(lines, [texts["ref"]]).score

    a, b = texts["a"], texts["b"]
    changes = [bleu([*a[:row], b[row], *a[row + 1 :]]) - bleu(a) for row in range(len(a))]
    better, worse = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    p_value = min(1, 2 * sum(comb(better + worse, k) for k in range(min(better, worse) + 1)) / 2 ** (better + worse))
    scorer = Scorer([texts["ref"]])
    assert sign_test(scorer, *scorer.count([a, b])) == {
        "better": better,
        "worse": worse,
        "p_value": pytest.approx(p_value),
    }


LINES = strategies.lists(strategies.sampled_from([*"ab1.,- &日\u00a0É'(", "&amp;", "<skipped>", " a "]), max_size=14)


@given(
    strategies.lists(strategies.tuples(LINES.map("".join), LINES.map("".join)), min_size=1, max_size=4),
    strategies.sampled_from(["13a", "zh", "char", "none"]),
    strategies.booleans(),
)
def test_the_counts_are_sacrebleus(pairs, tokenize, lowercase):
    reference, output = (list(map(str.rstrip, lines)) for lines in zip(*pairs, strict=True))
    scorer = Scorer([reference], None, tokenize, lowercase)
    for name, counts in scorer.count([output])[0].items():
        assert counts.tolist() == scorer.metrics[name]._extract_corpus_statistics(output, [reference])


def test_a_long_text_is_counted_and_resampled_in_blocks(demo):
    reference = demo["train"]["source"][:1301]
    outputs, scorer = [damaged(reference, 0.2, seed) for seed in (0, 1)], Scorer([reference])
    ours = score_systems(scorer, scorer.count(outputs))[1]
    test = PairedTest(list(zip("ab", outputs, strict=True)), {"BLEU": sacrebleu.BLEU()}, [reference], "bs", 1000)
    theirs = test()[1]["BLEU"][1]
    found = [ours["bleu"], *ours["bootstrap"]["bleu"].values()]
    assert found == pytest.approx([theirs.score, theirs.ci, theirs.p_value], abs=1e-4)


def test_identical_outputs_do_not_differ_significantly(texts):
    scorer = Scorer([texts["ref"]])
    _, same = score_systems(scorer, scorer.count([texts["a"], texts["a"]]))
    assert same["bootstrap"]["bleu"]["p_value"] == same["sign_test"]["p_value"] == 1


def test_decomposed_accents_are_the_same_words():
    line = "Tôi uống cà phê mỗi sáng."
    assert Scorer([[unicodedata.normalize("NFD", line)]])([line])["bleu"] == pytest.approx(100)


def test_mismatched_lengths_are_an_error(texts):
    with pytest.raises(ValueError, match="2 translations for 80 references"):
        Scorer([texts["ref"]])(texts["ref"][:2])


@pytest.mark.parametrize(
    ("line", "tokenizer"), [("今日は天気がいいですね。", "ja-mecab"), ("今天天气很好。", "zh"), ("ฉันดื่มน้ำทุกวัน", "char")]
)
def test_the_script_picks_the_bleu_tokenizer(bpeatt, tmp_path, line, tokenizer):
    file = write_lines(tmp_path / "text", [line])
    assert f"tok:{tokenizer}" in bpeatt("score", "--ref", file, file)


def test_the_metric_takes_one_or_several_references(texts):
    metric, both = BpeattMetric(keep_in_memory=True), [texts["ref"], texts["ref2"]]
    assert (
        metric.compute(predictions=texts["a"], references=texts["ref"])["chrf"]
        == sacrebleu.corpus_chrf(texts["a"], both[:1]).score
    )
    several = [list(row) for row in zip(*both, strict=True)]
    assert (
        metric.compute(predictions=texts["a"], references=several)["bleu"]
        == sacrebleu.corpus_bleu(texts["a"], both).score
    )


def test_wsdr_of_a_worked_example():
    """ "abc" occurs 4 times: WDR = (3 * 3 + 1 * 1) / 16 = 5/8. "de" occurs once and differs. "f" occurs 5 times."""
    first = {"abc": Counter({("a", "bc"): 3, ("ab", "c"): 1}), "de": Counter({("de",): 1}), "f": Counter({("f",): 5})}
    second = {
        "abc": Counter({("a", "bc"): 1, ("ab", "c"): 3}),
        "de": Counter({("d", "e"): 1}),
        "f": Counter({("f",): 5}),
    }
    found = {row["frequency"]: row["wsdr"] for row in difference_by_band(first, second)}
    assert found == pytest.approx({"1": 1, "2-4": 5 / 8, "5-9": 0, "all": (4 * 5 / 8 + 1) / 10})
    assert difference_by_band(first, first)[-1]["wsdr"] == pytest.approx(4 * (6 / 16) / 10)


def test_boundary_f1_of_a_worked_example(tmp_path):
    gold = read_morphemes(
        write_lines(tmp_path / "gold", ["unkindly\tun @@kind @@ly\t110", "cats\tcat s", "ran\trun @@ed"])
    )
    assert gold == {"unkindly": ("un", "kind", "ly"), "cats": ("cat", "s")}
    found = [(" un", "kindl", "y"), (" ", "cats")]
    assert boundary_scores(list(gold.values()), found) == pytest.approx(
        {"precision": 1 / 2, "recall": 1 / 3, "f1": 2 / 5}
    )


def test_word_f1_of_a_worked_example():
    found = word_f1_by_frequency(
        ["the the owl", "a yak"], ["the owl", "a gnu"], {"the": 2000, "a": 1500, "owl": 1}, False
    )
    assert found == pytest.approx({"0": 0, "1": 1, "1000+": 2 * 2 / (3 + 2)})


def test_sentences_by_their_share_of_split_words(tokenizer):
    split, words = split_counts(tokenizer, ["die Frau"] * 10 + ["die Frau die Frau Qxz"] * 10 + ["Qxz"] * 3 + [""])
    assert {band: rows.tolist() for band, rows in by_split_share(split, words).items()} == {
        "0%": [*range(10), 23],
        "11-20%": [*range(10, 20)],
    }
