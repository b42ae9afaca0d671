"""Everything that a comparison found, as plain data. The first system is the baseline."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from datasets import Dataset, DatasetDict

from ..data.corpus import has_references, held_out_tests
from ..data.counts import count_words
from ..data.splits import TRAIN, VALIDATION
from ..evaluation.probes import copied_share, probe
from ..evaluation.rare_words import by_split_share, split_counts, word_f1_by_frequency
from ..evaluation.scores import METRICS, Counts, Scorer
from ..evaluation.segmentations import segmented_words
from ..evaluation.significance import score_systems, sign_test
from ..families.loading import load_any_tokenizer, load_model
from ..feeding.tokenizer import Tokenizer
from ..files import read_lines
from ..progress import progress_bar
from ..publishing.record import Record
from ..runs.output_folder import OutputFolder, translations_file
from ..segmentation.joiners import with_joiners
from ..segmentation.scheme import Side
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..translation.translator import Translator
from .tables import p_value_key

FORMAT_VERSION = 1
_EXAMPLES = 8


@dataclass(frozen=True)
class Trained:
    """One system's runs, a folder for each seed."""

    folders: list[Path]

    def records(self) -> list[Record]:
        return [record for folder in self.folders if (record := OutputFolder(folder).record())]

    def translations(self, test: str) -> list[list[str]]:
        return [list(read_lines(folder / translations_file(test))) for folder in self.folders]

    def parameters(self) -> int:
        return load_model(self.folders[0], "cpu").num_parameters()

    def tokenizer(self) -> Tokenizer:
        if not isinstance(tokenizer := load_any_tokenizer(self.folders[0]), BpeattTokenizer):
            return tokenizer
        # Of a tokenizer with two streams, this keeps the first.
        return BpeattTokenizer(tokenizer.vocabulary, tokenizer.splitter.segmenters, **vars(tokenizer.scheme))


def collect_results(systems: Mapping[str, Trained], corpus: DatasetDict, language: str, significance: str) -> dict:
    records = {name: system.records() for name, system in systems.items()}
    tokenizers = {name: system.tokenizer() for name, system in systems.items()}
    first_record = next(iter(records.values()))[0]
    # One notion of "rare" for all: the words that BPE splits.
    with_merges = (each for each in tokenizers.values() if isinstance(each, BpeattTokenizer) and each.vocabulary.merges)
    judge = next((each.with_settings(source_segmenter="bpe") for each in with_merges), next(iter(tokenizers.values())))
    pretokenized = judge.scheme.pretokenized
    counts: Counter[str] = Counter()
    for word, count in count_words(corpus[TRAIN], "target", pretokenized, lowercase=False).items():
        counts[word.strip()] += count

    tests = {}
    scored = [VALIDATION, *(name for name in held_out_tests(corpus) if has_references(corpus[name]))]
    for name in progress_bar("Scoring", iterable=scored):
        pairs = corpus[name]
        outputs = {system: trained.translations(name) for system, trained in systems.items()}
        scorer = Scorer.for_model(
            [list(pairs["target"])], language, judge.scheme, first_record["settings"].get("bleu_tokenizer")
        )
        counted = {system: scorer.count(seeds) for system, seeds in outputs.items()}
        split, words = split_counts(judge, list(pairs["source"]))
        tests[name] = {
            "sentences": len(pairs),
            "split_words": float(split.sum() / max(words.sum(), 1)),
            "scores": _scores(scorer, counted, significance),
            "bleu_by_split_share": _bleu_by_band(scorer, counted, by_split_share(split, words)),
            "word_f1_by_frequency": {
                system: _mean_by_key(
                    [word_f1_by_frequency(lines, scorer.references[0], counts, pretokenized) for lines in seeds]
                )
                for system, seeds in outputs.items()
            },
            "examples": _examples(scorer, pairs, {system: seeds[0] for system, seeds in outputs.items()}, tokenizers),
        }
    return {
        "format_version": FORMAT_VERSION,
        "languages": first_record["identity"]["languages"],
        "training_pairs": first_record["data"]["pairs"],
        "overlap": first_record["overlap"],
        "significance": significance,
        "systems": {
            name: _training_summary(runs) | {"parameters": systems[name].parameters()} for name, runs in records.items()
        },
        "tests": tests,
        "real_text": _real_text(systems, corpus, judge.scheme.pretokenized),
    }


def _real_text(systems: Mapping[str, Trained], corpus: DatasetDict, pretokenized: bool) -> dict[str, dict[str, float]]:
    """For each system's first seed, the rates of `probe`, and the share of unseen words copied, on the dev set."""
    sources, references = (list(corpus[VALIDATION][side]) for side in ("source", "target"))
    counts = (count_words(corpus[TRAIN], side, pretokenized, lowercase=False) for side in ("source", "target"))
    seen = {word.strip() for words in counts for word in words}
    rates = {}
    for name in progress_bar("Probing", iterable=systems):
        trained = systems[name]
        device = "cpu" if trained.records()[0]["settings"].get("use_cpu") else None
        rates[name] = probe(Translator.load(trained.folders[0], device=device).translate, sources, references)
        if (copied := copied_share(sources, references, trained.translations(VALIDATION)[0], seen)) is not None:
            rates[name]["unseen words copied"] = copied
    return rates


def _training_summary(records: list[Record]) -> dict[str, Any]:
    def curve(record: Record) -> list[dict[str, float]]:
        validations = [entry for entry in record["history"] if "eval_bleu" in entry]
        return [{"step": entry["step"], "epoch": entry["epoch"], "bleu": entry["eval_bleu"]} for entry in validations]

    return {
        "settings": {name: value for name, value in records[0]["settings"].items() if name != "seed"},
        "seeds": [record["settings"]["seed"] for record in records],
        "epochs": fmean(record["epochs"] for record in records),
        "seconds": _mean_by_key([record["seconds"] for record in records]),
        "curves": [curve(record) for record in records],
    }


def _scores(scorer: Scorer, outputs: Mapping[str, list[Counts]], significance: str) -> dict[str, Any]:
    """Each seed is tested against the baseline's run with that seed. A difference counts only if all seeds show it."""
    by_seed = [score_systems(scorer, systems) for systems in zip(*outputs.values(), strict=True)]
    results: dict[str, dict[str, Any]] = {}
    for number, system in enumerate(outputs):
        seeds = [scores[number] for scores in by_seed]
        results[system] = {"seeds": seeds}
        for metric in METRICS:
            values = [seed[metric] for seed in seeds]
            results[system] |= {metric: fmean(values), f"{metric}_spread": stdev(values) if len(values) > 1 else None}
            if not number:
                continue
            signs = {np.sign(scores[number][metric] - scores[0][metric]) for scores in by_seed}
            tested = [seed["bootstrap"][metric] for seed in seeds]
            if significance == "sign":  # It counts sentences, which may point the other way.
                runs = zip(next(iter(outputs.values())), outputs[system], strict=True)
                tested = [sign_test(scorer, baseline, counts, metric) for baseline, counts in runs]
                signs |= {np.sign(test["better"] - test["worse"]) for test in tested}
            results[system][p_value_key(metric)] = max(test["p_value"] for test in tested) if len(signs) == 1 else 1.0
    return results


def _bleu_by_band(scorer: Scorer, outputs: Mapping[str, list[Counts]], bands: Mapping[str, np.ndarray]) -> dict:
    def by_band(counts: Counts) -> dict[str, float]:
        return {f"{band} (n={len(rows)})": scorer.score_of(counts["bleu"][rows].sum(0)) for band, rows in bands.items()}

    return {system: _mean_by_key([by_band(counts) for counts in seeds]) for system, seeds in outputs.items()}


def _mean_by_key(tables: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: fmean(table[key] for table in tables) for key in tables[0]}


def _examples(
    scorer: Scorer, pairs: Dataset, outputs: Mapping[str, list[str]], tokenizers: Mapping[str, Tokenizer]
) -> list[dict[str, Any]]:
    """The sentences whose chrF differs most between systems, with each system's segmentation of both sides."""
    chrf = np.array(
        [[scorer.score_of(row, "chrf") for row in own["chrf"]] for own in scorer.count([*outputs.values()])]
    )
    rows = np.argsort(-np.ptp(chrf, axis=0), kind="stable")[:_EXAMPLES].tolist()
    sources, references = (pairs[rows][side] for side in ("source", "target"))
    shown = {
        system: [
            _as_in_table_5(tokenizer, sources, "source", None),
            _as_in_table_5(tokenizer, references, "target", sources),
        ]
        for system, tokenizer in tokenizers.items()
    }
    return [
        {
            "line": row + 1,
            "source": sources[place],
            "reference": references[place],
            "systems": {
                system: {
                    "translation": lines[row],
                    "chrf": chrf[number, row],
                    "source_pieces": shown[system][0][place],
                    "reference_pieces": shown[system][1][place],
                }
                for number, (system, lines) in enumerate(outputs.items())
            },
        }
        for place, row in enumerate(rows)
    ]


def _as_in_table_5(tokenizer: Tokenizer, lines: list[str], side: Side, sources: list[str] | None) -> list[str]:
    """`sand@@ box [s@@ and@@ box]`: each word's pieces, then its candidates in brackets."""

    def show(word: list[tuple[str, ...]]) -> str:
        own, *candidates = (with_joiners(list(pieces)).strip() for pieces in word)
        return " ".join([own, *(f"[{candidate}]" for candidate in candidates)])

    return [" ".join(map(show, words)) for words in segmented_words(tokenizer, lines, side, sources)]
