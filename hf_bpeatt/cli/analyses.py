"""From the options of `bpeatt analyze` to each analysis."""

import argparse
from pathlib import Path
from typing import Any

from ..data.lines import align, read_segments
from ..evaluation import analyses
from ..evaluation.segmentations import read_morphemes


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


def wsdr(options: argparse.Namespace) -> analyses.Analysis:
    return analyses.disagreement(options.models, *_text_and_sources(options), options.side)


def speed(options: argparse.Namespace) -> analyses.Analysis:
    return analyses.speed(options.models, *_text_and_sources(options), options.side)


def morphology(options: argparse.Namespace) -> analyses.Analysis:
    text = _read(options, options.text)[0] if options.text else None
    return analyses.morphology(options.models, read_morphemes(options.gold, options.encoding), text, options.side)


def merges(options: argparse.Namespace) -> analyses.Analysis:
    sources, references = _read(options, *options.test)
    return analyses.other_merges(options.models, options.merges, sources, references)


def domains(options: argparse.Namespace) -> analyses.Analysis:
    return analyses.domains(options.models, {files[0]: _read(options, *files) for files in options.test})


def attention(options: argparse.Namespace) -> analyses.Analysis:
    return analyses.attention(options.models[0], options.word, options.seed)
