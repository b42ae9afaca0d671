"""What `bpeatt train` prints at the end."""

import shlex
from pathlib import Path

from datasets import DatasetDict

from ..data.corpus import held_out_tests
from ..data.splits import VALIDATION
from ..evaluation.scores import in_words
from ..files import read_lines
from ..publishing.record import Record
from .output_folder import translations_file

_EXAMPLES_SHOWN = 3


def print_summary(folder: Path, corpus: DatasetDict, record: Record) -> None:
    shown = [*held_out_tests(corpus), VALIDATION][0]
    pairs = corpus[shown].take(min(_EXAMPLES_SHOWN, len(corpus[shown])))
    for pair, translation in zip(pairs, read_lines(folder / translations_file(shown)), strict=False):
        print(f"\n  source     {pair['source']}\n  model      {translation}\n  reference  {pair['target']}")
    print()
    for name in [VALIDATION, *held_out_tests(corpus)]:
        if name in record["scores"]:
            print(f"{name}: {in_words(record['scores'][name])}")
        else:
            print(f"{name}: no references; the translations are in {folder / translations_file(name)}")
    print(f"({record['scores'][VALIDATION]['bleu_signature']}, beam {record['settings']['beam']})")
    print(f"\nNext: bpeatt translate {shlex.quote(str(folder))} -i FILE")
