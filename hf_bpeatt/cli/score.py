"""Score translations. With several, each is tested against the first.

bpeatt score --ref test.de baseline.de system.de"""

import json
import logging
from itertools import chain, islice
from pathlib import Path

from ..data.lines import align, read_segments
from ..progress import progress_bar
from .options import Parser, add_encoding

_LINES_FOR_GUESSING = 1000


def main(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("outputs", nargs="+", metavar="HYP", help="a file of translations")
    parser.add_argument(
        "--ref", action="append", required=True, metavar="FILE", help="a reference; repeat it for several"
    )
    parser.add_argument("--tgt", metavar="LANG", help="picks BLEU's tokenizer (default: from the reference's script)")
    parser.add_argument("--tokenize", metavar="NAME", help="sacrebleu's, such as none or 13a")
    parser.add_argument("--lowercase", action="store_true", help="ignore case")
    parser.add_argument("--json", action="store_true", help="print a list with an object for each HYP")
    add_encoding(parser)
    options = parser.parse_intermixed_args(arguments)

    from ..evaluation.scores import METRICS, Scorer
    from ..evaluation.significance import score_systems
    from ..languages import guess_language

    paths = [Path(path) for path in options.ref + options.outputs]
    rows = align([read_segments(path, options.encoding) for path in paths], paths)
    if not (first := list(islice(rows, _LINES_FOR_GUESSING))):
        raise ValueError(f"{paths[0]} has no lines to score")
    references = list(zip(*first, strict=True))[: len(options.ref)]
    logging.getLogger("sacrebleu").setLevel(logging.WARNING)
    scorer = Scorer(references, options.tgt or guess_language(references[0]), options.tokenize, options.lowercase)
    with progress_bar("Scoring", iterable=chain(first, rows), unit=" lines") as shown:
        scored = score_systems(scorer, scorer.count_rows(shown))
    results = [{"file": path} | result for path, result in zip(options.outputs, scored, strict=True)]
    if options.json:
        print(json.dumps(results, indent=1, ensure_ascii=False))
        return
    width = max(map(len, options.outputs))
    for result in results:
        line = f"{result['file']:{width}}  BLEU {result['bleu']:5.2f}  chrF {result['chrf']:5.2f}"
        line += f"  chrF++ {result['chrf++']:5.2f}"
        if signs := result.get("sign_test"):
            line += f"  bootstrap p = {result['bootstrap']['bleu']['p_value']:.3f}"
            line += f"  sign test p = {signs['p_value']:.3f} ({signs['better']} better, {signs['worse']} worse)"
        print(line)
    print("\n".join(f"{label}: {results[0][f'{metric}_signature']}" for metric, label in METRICS.items()))
