import json
import re
from html.parser import HTMLParser
from statistics import mean, stdev

import pytest
import sacrebleu
import yaml
from helpers import (
    ROOT,
    TOY,
    TOY_SEGMENTER,
    assert_same_weights,
    flags,
    read_lines,
    record_of,
    write_corpus,
    write_lines,
)
from safetensors.numpy import load_file

from hf_bpeatt.comparison.results import _scores
from hf_bpeatt.comparison.tables import as_latex, as_markdown, verdict
from hf_bpeatt.config.methods import METHODS
from hf_bpeatt.evaluation.scores import Scorer

HOSTILE = "<script>alert(1)</script> & $x_1$ 100%"


def compare(bpeatt, data, out, methods, *options, languages=("de", "en")):
    languages = ["--src", languages[0], "--tgt", languages[1]]
    bpeatt("compare", "--data", data, *languages, "--methods", methods, "--output-dir", out, *flags(TOY), *options)
    return json.loads((out / "results.json").read_text())


def test_a_comparison(bpeatt, corpus, tmp_path):
    other = [write_lines(tmp_path / f"it_<b>.{code}", [f"{HOSTILE} {code}"] * 3) for code in ("de", "en")]
    out, options = tmp_path / "out", ["--seeds", 2, "--test", *other]
    results = compare(bpeatt, corpus, out, "bpe,bpeatt:num-candidates=2", *options)
    assert list(results["tests"]) == ["validation", "test", "it_<b>"]
    runs = sorted(out.glob("runs/bpeatt*/seed-*"))
    chrf = [
        sacrebleu.corpus_chrf(read_lines(run / "translations/test.txt"), [read_lines(corpus / "test.en")]).score
        for run in runs
    ]
    scores = results["tests"]["test"]["scores"]["bpeatt:num-candidates=2"]
    assert (scores["chrf"], scores["chrf_spread"]) == pytest.approx((mean(chrf), stdev(chrf)))
    assert record_of(runs[1])["settings"]["num_candidates"] == 2
    saved = load_file(runs[0] / "model.safetensors").values()
    assert results["systems"]["bpeatt:num-candidates=2"]["parameters"] == sum(weights.size for weights in saved)

    tags, text, page = set(), [], HTMLParser()
    page.handle_starttag, page.handle_data = lambda tag, attributes: tags.add(tag), text.append
    page.feed((out / "report.html").read_text())
    assert "svg" in tags
    assert not tags & {"script", "link", "img"}
    assert f"{HOSTILE} en" in text
    assert r"it\_\textless{}b\textgreater{} BLEU" in (out / "results.tex").read_text()

    trained_at = [(run / "model.safetensors").stat().st_mtime_ns for run in runs]
    assert compare(bpeatt, corpus, out, "bpe,bpeatt:num-candidates=2", *options) == results
    assert [(run / "model.safetensors").stat().st_mtime_ns for run in runs] == trained_at


def test_marks_and_bold():
    def system(bleu, p_value):
        return {
            "bleu": bleu,
            "chrf": 50,
            "chrf++": 40,
            "chrf++_spread": None,
            "chrf++_p_value": 0.02,
            "bleu_spread": 0.25,
            "chrf_spread": None,
            "p_value": p_value,
            "seeds": [{"bleu_signature": "s"}],
        }

    scores = {"a": system(20, 1), "b": system(21, 0.04), "c": system(22, 0.001)}
    results = {
        "languages": "de-en",
        "training_pairs": 9,
        "overlap": {"repeated": 0, "in_training": {}},
        "significance": "sign",
        "systems": {name: {"seeds": [1], "parameters": 1_250_000} for name in scores},
        "tests": {"validation": {"scores": scores}},
        "real_text": {name: {"codes": 0.5} for name in scores},
    }
    cells = [line.split("|")[2].strip() for line in as_markdown(results).splitlines()[2:5]]
    assert cells == ["20.00 ± 0.25", r"21.00 ± 0.25\*", "**22.00 ± 0.25**†"]
    assert as_markdown(results).splitlines()[2].split("|")[-2].strip() == "1.25"
    assert "| codes     | 50% | 50% | 50% |" in as_markdown(results)
    assert verdict(results).endswith("it is 2.00 above a, a significant difference (p = 0.001).")
    assert [cell.strip() for cell in as_markdown(results).splitlines()[3].split("|")[3:5]] == [
        "**50.00**",
        r"**40.00**\*",
    ]
    assert r"c & \textbf{22.00 $\pm$ 0.25}$^\dagger$" in as_latex(results)


def test_the_analyses_print_and_plot(bpeatt, toy_model, good_model, corpus, tmp_path):
    def analyze(*arguments):
        rows = json.loads(bpeatt("analyze", *arguments, "--json", "--plot", tmp_path / "plot.png"))
        assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
        (tmp_path / "plot.png").unlink()
        return rows

    text, test = (
        ["--text", corpus / "train.en", "--source", corpus / "train.de"],
        ["--test", corpus / "test.de", corpus / "test.en"],
    )
    assert analyze("wsdr", toy_model("wdpe-mass"), *text)[-1]["wsdr"] == 0  # A word alone has no context.
    assert 0 < analyze("wsdr", toy_model("dpe"), toy_model("sdpe"), *text)[-1]["wsdr"] < 1
    words = len(re.findall(r"\w+|\.", (corpus / "train.en").read_text()))
    assert [row["words"] for row in analyze("speed", toy_model("dpe"), toy_model("wdpe-mass"), *text)] == [words] * 2
    gold = write_lines(tmp_path / "gold", ["Holzkiste\tHolz @@kiste"])
    assert analyze("morphology", good_model, "--gold", gold)[0]["recall"] == 1
    few, all_merges, *without_candidates = analyze("merges", good_model, "--merges", 20, 1000, *test)
    assert few["split_words"] > all_merges["split_words"] and few["bleu"] < all_merges["bleu"]
    assert len(without_candidates) == 2
    weak, strong = analyze("domains", toy_model("bpe"), good_model, *test)
    assert strong["gain"] == pytest.approx(all_merges["bleu"] - weak["bleu"])
    for row in analyze("attention", good_model, "--word", "Holzkisten"):
        assert sum(weight for name, weight in row.items() if name != "piece") == pytest.approx(1)


@pytest.mark.slow
def test_two_jobs_give_what_one_gives(bpeatt, corpus, tmp_path):
    one, two = (compare(bpeatt, corpus, tmp_path / jobs, "bpe,bpeatt,spm", "--jobs", jobs) for jobs in "12")
    assert one["tests"] == two["tests"]
    for method in ("bpe", "bpeatt", "spm"):
        assert_same_weights(*(tmp_path / jobs / "runs" / method / "seed-1" for jobs in "12"))


@pytest.mark.slow
def test_every_method_on_a_slice_of_alt(bpeatt, real_data, tmp_path):
    def short_pairs(split, size):
        """An untrained model writes up to its limit, which grows with the source."""
        pairs = zip(*(read_lines(real_data / f"alt/{split}.{code}") for code in ("vi", "en")), strict=True)
        sources, targets = zip(*[pair for pair in pairs if len(pair[0]) < 70][:size], strict=True)
        return {"source": sources, "target": targets}

    splits = {name: short_pairs(name, size) for name, size in [("train", 300), ("dev", 4), ("test", 8)]}
    data, options = write_corpus(tmp_path / "alt", splits, ("vi", "en")), ["--vocab-size", 400, *flags(TOY_SEGMENTER)]
    results = compare(bpeatt, data, tmp_path / "out", ",".join(METHODS), *options, languages=("vi", "en"))
    assert list(results["tests"]["test"]["scores"]) == list(METHODS)
    for run in (tmp_path / "out/runs").glob("*/seed-1"):
        assert (
            bpeatt("translate", run, "-i", data / "test.vi", "--device", "cpu")
            == (run / "translations/test.txt").read_text()
        )


@pytest.mark.slow
@pytest.mark.parametrize("config", sorted((ROOT / "scripts/papers").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_papers_config_runs_at_toy_scale(bpeatt, corpus, tmp_path, monkeypatch, config):
    monkeypatch.chdir(tmp_path)
    saved = yaml.safe_load(config.read_text())
    tiny = {"source": read_lines(corpus / "train.de")[:40], "target": read_lines(corpus / "train.en")[:40]}
    data = write_corpus(
        tmp_path / "toy",
        {"train": tiny, "dev": {side: lines[:1] for side, lines in tiny.items()}},
        (saved["src"], saved["tgt"]),
    )
    for path in [*saved.get("text", []), *(path for files in saved.get("test", []) for path in files)]:
        write_lines(tmp_path / path, ["<seg>The house.</seg>" if path.endswith("sgm") else "The house."])
    for path in re.findall(r"target_segmentation=([^:'\s]+)", str(saved["methods"])):
        write_lines(tmp_path / path, tiny["target"])
    toy = {name: value for name, value in TOY.items() if name != "preset"} | {
        "max_steps": 2,
        "beam": 2,
    }
    if "segmenter_steps" in saved:
        toy |= TOY_SEGMENTER | {"segmenter_heads": 2}
    bpeatt("compare", "--config", config, "--data", data, "--output-dir", "out", "--seeds", 1, *flags(toy))
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert len(results["systems"]) == len(saved["methods"]) * (saved.get("vary", "").count(",") + 1)
    assert (tmp_path / "out/charts/sweep.svg").exists() == ("vary" in saved)


def test_systems_cannot_differ_in_their_data(bpeatt, corpus, tmp_path):
    with pytest.raises(ValueError, match="same lowercase"):
        compare(bpeatt, corpus, tmp_path, "bpe,bpe:lowercase=yes")


def test_a_sign_test_that_points_the_other_way_earns_no_mark():
    short, long = "a b c d e f", " ".join(map(str, range(200)))
    outputs = {"baseline": [[short] * 20 + ["x " * 200]], "system": [["a b c d e x"] * 20 + [long]]}
    scorer = Scorer([[short] * 20 + [long]])
    scores = _scores(scorer, {name: scorer.count(seeds) for name, seeds in outputs.items()}, "sign")
    assert scores["system"]["bleu"] > scores["baseline"]["bleu"]
    assert scores["system"]["seeds"][0]["sign_test"]["p_value"] < 0.001
    assert scores["system"]["p_value"] == 1


def test_one_system_that_uses_a_setting_is_enough(bpeatt, corpus, tmp_path):
    options = ["--damping", "sqrt", "--text", corpus / "dev.en"]
    with pytest.raises(ValueError, match="damping would have no effect"):
        compare(bpeatt, corpus, tmp_path, "bpe,bpeatt", *options)
    with pytest.raises(ValueError, match="damping would have no effect"):
        compare(bpeatt, corpus, tmp_path, "bpe:damping=one,sdpe", *options)
    with pytest.raises(ValueError, match="bpe_dropout would have no effect"):
        compare(bpeatt, corpus, tmp_path, "bpe:bpe_dropout=0.3,bpe:sample_source=yes:bpe_dropout=0.3")
    systems = compare(bpeatt, corpus, tmp_path, "bpe,sdpe", *options)["systems"]
    assert [system["settings"].get("damping") for system in systems.values()] == [None, "sqrt"]


@pytest.mark.parametrize("name", ["results.md", "report.html", "charts/time.svg"])
def test_a_users_own_results_are_not_replaced(bpeatt, corpus, tmp_path, name):
    mine = write_lines(tmp_path / name, ["mine"])
    with pytest.raises(ValueError, match=f"would replace .*{name}"):
        compare(bpeatt, corpus, tmp_path, "bpe", "--overwrite")
    assert read_lines(mine) == ["mine"]
    assert not (tmp_path / "runs").exists()
