"""The papers' analyses of saved models and tokenizers. Each gives the rows of a table and a chart."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from ..families.loading import load_model, load_single_stream, load_tokenizer
from ..progress import progress_bar
from ..segmentation.scheme import Side
from ..segmentation.words import split_words
from ..translation.translator import Translator
from . import plots
from .attention import fusion_attention
from .rare_words import split_counts
from .scores import Scorer
from .segmentations import Pieces, difference_by_band, morphology_scores, tally

Analysis = tuple[list[dict[str, Any]], Figure]
Sources = Sequence[Sequence[str] | None]  # For each tokenizer, the source lines that DPE needs.

_LINES_PER_CALL = 2000


def disagreement(names: Sequence[str], lines: Sequence[str], sources: Sources, side: Side | None) -> Analysis:
    """WSDR of the first tokenizer against each other one, or against itself if it is alone (SSDPE, 5.3 and 5.4)."""
    tokenizers = [load_single_stream(name) for name in names]
    tallies = [
        tally(tokenizer, lines, side or tokenizer.scheme.learned_side, source)
        for tokenizer, source in zip(tokenizers, sources, strict=True)
    ]
    others = list(zip(names, tallies, strict=True))[1:] or [("itself", tallies[0])]
    rows = [{"against": name} | row for name, other in others for row in difference_by_band(tallies[0], other)]
    return rows, plots.bar_chart(_series(rows, "against", "frequency", "wsdr"), "word frequency", "WSDR")


def speed(names: Sequence[str], lines: Sequence[str], sources: Sources, side: Side | None) -> Analysis:
    """SSDPE's Table 3. The saved word table is set aside, so that every distinct word is really segmented."""
    rows: list[dict[str, Any]] = []
    for name, source in zip(names, sources, strict=True):
        tokenizer = load_single_stream(name)
        for segmenter in tokenizer.splitter.segmenters.values():
            vars(segmenter)["saved_pieces"] = {}
        # Loading the compiled loops is start-up, not segmentation.
        tokenizer.splitter.bpe.split(tokenizer.splitter.words([str(number) for number in range(20_000)]).types)
        started, words = time.perf_counter(), 0
        for start in progress_bar(name, iterable=range(0, len(lines), _LINES_PER_CALL)):
            block = slice(start, start + _LINES_PER_CALL)
            words += len(
                tokenizer.segment(
                    lines[block], side or tokenizer.scheme.learned_side, None, source and source[block]
                ).words
            )
        rows.append({"tokenizer": name, "lines": len(lines), "words": words, "seconds": time.perf_counter() - started})
    return rows, plots.bar_chart({"": {row["tokenizer"]: row["seconds"] for row in rows}}, "", "seconds")


def morphology(
    names: Sequence[str], gold: Mapping[str, Pieces], text: Sequence[str] | None, side: Side | None
) -> Analysis:
    if text is not None:
        seen = {word.strip() for word in split_words(text)[0]}
        gold = {word: morphemes for word, morphemes in gold.items() if word in seen}
    if not gold:
        raise ValueError("no gold word is left to score; its morphemes must spell it, and --text must hold it")
    scores = {}
    for name in names:
        tokenizer = load_single_stream(name)
        scores[name] = morphology_scores(tokenizer, gold, side or tokenizer.scheme.learned_side)
    return [{"tokenizer": name, "words": len(gold)} | row for name, row in scores.items()], plots.bar_chart(
        scores, "", "boundaries"
    )


def other_merges(
    names: Sequence[str], merges: Sequence[int], sources: Sequence[str], references: Sequence[str]
) -> Analysis:
    """BPEATT's Figure 3."""
    rows = []
    for name in names:
        trained_with = load_tokenizer(name).scheme.num_candidates
        for candidates in dict.fromkeys([trained_with, 0]):
            label = name if candidates == trained_with else f"{name}, no candidates"
            for count in progress_bar(label, iterable=merges):
                translator = Translator.load(name, num_merges=count, num_candidates=candidates)
                rows.append({"model": label, "merges": count} | _measure(translator, sources, references))
    series = {
        label: (list(points), list(points.values()))
        for label, points in _series(rows, "model", "merges", "bleu").items()
    }
    return rows, plots.line_chart(series, "merges at test time", "BLEU")


def domains(names: Sequence[str], tests: Mapping[str, Sequence[Sequence[str]]]) -> Analysis:
    """BPEATT's Table 3. Each test is its sources and its references."""
    rows: list[dict[str, Any]] = []
    for name in progress_bar("Translating", iterable=names):
        translator = Translator.load(name)
        for number, (test, (sources, references)) in enumerate(tests.items()):
            rows.append({"model": name, "test": test} | _measure(translator, sources, references))
            rows[-1]["gain"] = rows[-1]["bleu"] - rows[number]["bleu"]
    return rows, plots.bar_chart(_series(rows, "model", "test", "bleu"), "", "BLEU")


def attention(name: str, word: str, seed: int | None = None) -> Analysis:
    """DSA's weights, averaged over its heads."""
    by_head, own, pieces = fusion_attention(load_model(name), load_tokenizer(name), word, seed)
    weights = by_head.mean(0)
    columns = [f"{number}:{piece}" for number, piece in enumerate(pieces, start=1)]  # A piece can occur twice.
    rows = [
        {"piece": piece} | dict(zip(columns, row, strict=True))
        for piece, row in zip(own, weights.tolist(), strict=True)
    ]
    return rows, plots.heat_map(weights, own, pieces)


def _measure(translator: Translator, sources: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    scorer = Scorer.for_model([references], translator.config.target_language, translator.tokenizer.scheme)
    split, words = split_counts(translator.tokenizer, sources)
    scores = scorer(translator.translate(sources))
    return {"split_words": float(split.sum() / max(words.sum(), 1)), "bleu": scores["bleu"], "chrf": scores["chrf"]}


def _series(rows: list[dict[str, Any]], name: str, x: str, y: str) -> dict[str, dict[Any, float]]:
    return {
        label: {row[x]: row[y] for row in rows if row[name] == label}
        for label in dict.fromkeys(row[name] for row in rows)
    }
