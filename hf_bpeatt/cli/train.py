"""Train a translation model on raw parallel text. Rerun the same command to resume.

bpeatt train --data corpus/ --src en --tgt de --minutes 5 --output-dir model"""

import shlex
from typing import Any

from ..data.corpus import held_out_tests
from ..data.splits import VALIDATION
from ..files import read_lines
from ..runs import plan_run
from ..training.processes import is_main_process
from ..training.run import Run
from ..training.settings import Settings
from .options import Parser
from .training_options import add_budget_options, add_data_options, add_method_option, inputs_of, parse, setting

_EXAMPLES_SHOWN = 3


def main(parser: Parser, arguments: list[str]) -> None:
    add_data_options(parser)
    add_method_option(parser)
    add_budget_options(parser)
    parser.add_argument("--seed", **setting(metavar="N"), help="default: 42")
    parser.add_argument("--tokenizer", metavar="DIR", help="reuse a tokenizer from `bpeatt learn` or another model")
    parser.add_argument("--init-from", metavar="MODEL", help="fine-tune this model")
    parser.add_argument("--push-to-hub", **setting(nargs="?", const=True), help="upload the result as --hub-model-id")
    options, given = parse(parser, arguments, hidden=("word-counts", "codes", "target-segmentation"))
    run = plan_run(inputs_of(parser, options), Settings.resolve(given), options.output_dir, options.overwrite)
    record = run.execute()
    if is_main_process():
        _print_summary(run, record)


def _print_summary(run: Run, record: dict[str, Any]) -> None:
    shown = [*held_out_tests(run.corpus), VALIDATION][0]
    translations = read_lines(run.folder.translations(shown))
    for pair, translation in zip(
        run.corpus[shown].take(min(_EXAMPLES_SHOWN, len(run.corpus[shown]))), translations, strict=False
    ):
        print(f"\n  source     {pair['source']}\n  model      {translation}\n  reference  {pair['target']}")
    print()
    for name in [VALIDATION, *held_out_tests(run.corpus)]:
        scores = record["scores"][name]
        print(f"{name}: BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}")
    print(f"({record['scores'][shown]['bleu_signature']}, beam {record['settings']['beam']})")
    print(f"\nNext: bpeatt translate {shlex.quote(str(run.folder.path))} -i FILE")
