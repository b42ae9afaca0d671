"""Train a translation model on raw parallel text. Rerun the same command to resume.

bpeatt train --data corpus/ --src en --tgt de --minutes 5 --output-dir model"""

import shlex
from pathlib import Path

from datasets import DatasetDict

from ..config.settings import SECTIONS
from ..data.corpus import held_out_tests
from ..data.splits import VALIDATION
from ..evaluation.scores import in_words
from ..files import read_lines
from ..publishing.record import Record
from ..runs.output_folder import translations_file
from ..runs.processes import is_main_process
from ..runs.run import run
from .options import Parser
from .training_options import add_data_options, add_more_data_options, add_settings, add_start_options, inputs_of, parse

_EXAMPLES_SHOWN = 3


def main(parser: Parser, arguments: list[str]) -> None:
    data = add_data_options(parser)
    data.add_argument("--target-segmentation", metavar="FILE", help="@@ text that says how to cut the targets")
    add_more_data_options(parser)
    add_start_options(parser).add_argument("--init-from", metavar="MODEL", help="fine-tune this model")
    add_settings(parser, SECTIONS)
    options, given = parse(parser, arguments)
    record, job = run(inputs_of(parser, options), given, options.output_dir, options.overwrite)
    if job and is_main_process():
        _print_summary(Path(options.output_dir), job.corpus, record)


def _print_summary(folder: Path, corpus: DatasetDict, record: Record) -> None:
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
