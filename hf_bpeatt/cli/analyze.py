"""The papers' analyses. Each prints a table; --json prints it as JSON and --plot FILE draws it.

For the number of candidates and extra rare words, which need training, see `bpeatt compare --vary`."""

import json

from tabulate import tabulate

from .options import Parser, add_encoding


def main(parser: Parser, arguments: list[str]) -> None:
    commands = parser.add_subparsers(required=True, metavar="ANALYSIS", parser_class=Parser)

    def add(name: str, summary: str, models: str | int = "+") -> Parser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument(
            "models", nargs=models, metavar="MODEL", help="a model or, where that is enough, a tokenizer"
        )
        command.add_argument("--json", action="store_true")
        command.add_argument("--plot", metavar="FILE", help="a .png, .svg or .pdf to draw")
        command.set_defaults(analysis=name)
        add_encoding(command)
        return command

    wsdr = add("wsdr", "how often two segmenters disagree, or one with itself, by word frequency")
    speed = add("speed", "seconds to segment a text with no word cached")
    for command in (wsdr, speed):
        command.add_argument("--text", required=True, metavar="FILE")
        command.add_argument(
            "--source", nargs="+", default=[], metavar="FILE", help="for DPE: one, or one for each MODEL"
        )
    morphology = add("morphology", "precision, recall and F1 of morpheme boundaries")
    morphology.add_argument("--gold", required=True, metavar="FILE", help="a word, a tab, its morphemes")
    morphology.add_argument("--text", metavar="FILE", help="score only the words that occur here")
    for command in (wsdr, speed, morphology):
        command.add_argument("--side", choices=["source", "target"], help="default: the side with a learned segmenter")
    merges = add("merges", "BLEU with other numbers of merges at test time, with and without candidates")
    merges.add_argument("--merges", type=int, nargs="+", required=True, metavar="N")
    merges.add_argument("--test", nargs=2, required=True, metavar=("SOURCE", "REFERENCE"))
    domains = add("domains", "BLEU on several test sets, and the gain over the first model")
    domains.add_argument("--test", nargs=2, required=True, action="append", metavar=("SOURCE", "REFERENCE"))
    attention = add("attention", "what each piece of a word attends to in fusion", models=1)
    attention.add_argument("--word", required=True)
    attention.add_argument("--seed", type=int, metavar="N", help="draw another candidate")

    options = parser.parse_args(arguments)

    from ..evaluation import plots
    from . import analyses

    rows, figure = getattr(analyses, options.analysis)(options)
    if options.plot:
        plots.save(figure, options.plot)
    print(json.dumps(rows, indent=1, ensure_ascii=False) if options.json else tabulate(rows, "keys", floatfmt=".3f"))
