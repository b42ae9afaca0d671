"""The papers' analyses. Each prints a table; --json prints it as JSON and --plot FILE draws it.

For the number of candidates and extra rare words, which need training, see `bpeatt compare --vary`."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ..data.lines import align, read_segments
from ..evaluation import analyses, plots
from ..evaluation.segmentations import read_morphemes
from .options import Parser, add_encoding


def main(parser: Parser, arguments: list[str]) -> None:
    commands = parser.add_subparsers(required=True, metavar="ANALYSIS", parser_class=Parser)

    def add(name: str, run: Callable, summary: str, models: str | int = "+") -> Parser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "models", nargs=models, metavar="MODEL", help="a model or, where that is enough, a tokenizer"
        )
        command.add_argument("--json", action="store_true")
        command.add_argument("--plot", metavar="FILE", help="a .png, .svg or .pdf to draw")
        command.set_defaults(run=run)
        add_encoding(command)
        return command

    wsdr = add("wsdr", _wsdr, "how often two segmenters disagree, or one with itself, by word frequency")
    speed = add("speed", _speed, "seconds to segment a text with no word cached")
    for command in (wsdr, speed):
        command.add_argument("--text", required=True, metavar="FILE")
        command.add_argument(
            "--source", nargs="+", default=[], metavar="FILE", help="for DPE: one, or one for each MODEL"
        )
    morphology = add("morphology", _morphology, "precision, recall and F1 of morpheme boundaries")
    morphology.add_argument("--gold", required=True, metavar="FILE", help="a word, a tab, its morphemes")
    morphology.add_argument("--text", metavar="FILE", help="score only the words that occur here")
    for command in (wsdr, speed, morphology):
        command.add_argument("--side", choices=["source", "target"], help="default: the side with a learned segmenter")
    merges = add("merges", _merges, "BLEU with other numbers of merges at test time, with and without candidates")
    merges.add_argument("--merges", type=int, nargs="+", required=True, metavar="N")
    merges.add_argument("--test", nargs=2, required=True, metavar=("SOURCE", "REFERENCE"))
    domains = add("domains", _domains, "BLEU on several test sets, and the gain over the first model")
    domains.add_argument("--test", nargs=2, required=True, action="append", metavar=("SOURCE", "REFERENCE"))
    attention = add("attention", _attention, "what each piece of a word attends to in fusion", models=1)
    attention.add_argument("--word", required=True)
    attention.add_argument("--seed", type=int, metavar="N", help="draw another candidate")

    options = parser.parse_args(arguments)
    rows, figure = options.run(options)
    if options.plot:
        plots.save(figure, options.plot)
    print(json.dumps(rows, indent=1, ensure_ascii=False) if options.json else tabulate(rows, "keys", floatfmt=".3f"))


def _read(options: argparse.Namespace, *files: str) -> list[list[str]]:
    rows = list(align([read_segments(Path(file), options.encoding) for file in files], list(files)))
    if not rows:
        raise ValueError(f"{files[0]} has no text")
    return [[line.strip() for line in column] for column in zip(*rows, strict=True)]


def _text_and_sources(options: argparse.Namespace) -> tuple[list[str], list[Any]]:
    lines, *sources = _read(options, options.text, *options.source)
    if len(sources) not in (0, 1, len(options.models)):
        raise ValueError("give one --source file, or one for each model")
    return lines, sources if len(sources) > 1 else [next(iter(sources), None)] * len(options.models)


def _wsdr(options: argparse.Namespace) -> analyses.Analysis:
    return analyses.disagreement(options.models, *_text_and_sources(options), options.side)


def _speed(options: argparse.Namespace) -> analyses.Analysis:
    return analyses.speed(options.models, *_text_and_sources(options), options.side)


def _morphology(options: argparse.Namespace) -> analyses.Analysis:
    text = _read(options, options.text)[0] if options.text else None
    return analyses.morphology(options.models, read_morphemes(options.gold, options.encoding), text, options.side)


def _merges(options: argparse.Namespace) -> analyses.Analysis:
    sources, references = _read(options, *options.test)
    return analyses.other_merges(options.models, options.merges, sources, references)


def _domains(options: argparse.Namespace) -> analyses.Analysis:
    return analyses.domains(options.models, {files[0]: _read(options, *files) for files in options.test})


def _attention(options: argparse.Namespace) -> analyses.Analysis:
    return analyses.attention(options.models[0], options.word, options.seed)
