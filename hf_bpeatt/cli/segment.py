"""Segment text, one line for each line. `sed 's/@@ //g'` undoes the text format.

bpeatt segment tokenizer --side target -i train.de -o train.bpe.de"""

import json
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import TYPE_CHECKING

import numpy as np

from ..files import read_lines
from ..segmentation.joiners import piece_texts, with_joiners
from ..segmentation.mgs import split_group
from ..segmentation.seeds import mix
from .options import Parser, add_filter_options, filter_lines, protect_inputs, tokenizer_changes

if TYPE_CHECKING:
    from ..segmentation.tokenization_bpeatt import BpeattTokenizer

_LINES_PER_CALL = 2000


def main(parser: Parser, arguments: list[str]) -> None:
    add_filter_options(parser)
    parser.add_argument(
        "--side", choices=["source", "target"], help="default: the side with a learned segmenter, else source"
    )
    parser.add_argument("--format", choices=["text", "jsonl"], default="text", help="@@ joiners, or pieces by word")
    parser.add_argument("--sample", action="store_true", help="draw a segmentation: BPE-dropout, or from the lattice")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of --sample")
    parser.add_argument("--dropout", type=float, metavar="P", help="of BPE-dropout (default: the tokenizer's)")
    parser.add_argument("--source", metavar="FILE", help="the source lines, which DPE needs")
    options = parser.parse_args(arguments)
    protect_inputs(options, options.source)

    from ..families.loading import load_single_stream

    tokenizer = load_single_stream(options.model, **tokenizer_changes(options))
    scheme = tokenizer.scheme
    side = options.side or scheme.learned_side
    changes: dict = {} if options.dropout is None else {"bpe_dropout": options.dropout}
    if options.format == "text":
        changes["num_candidates"] = 0
    if options.sample and not (options.format == "jsonl" and scheme.has_candidates(side)):
        changes[f"sample_{side}"] = True
    tokenizer = tokenizer.with_settings(**changes)
    sources = read_lines(options.source, options.encoding) if options.source else None
    write = _as_text if options.format == "text" else _as_json

    def convert(block: list[str], done: int, advance: Callable[[int], object]) -> Iterator[str]:
        for start in range(0, len(block), _LINES_PER_CALL):
            lines = block[start : start + _LINES_PER_CALL]
            context = None if sources is None else [line.strip() for line in islice(sources, len(lines))]
            if context is not None and len(context) < len(lines) and "".join(lines[len(context) :]).strip():
                raise ValueError(f"{options.source} has fewer lines than the input; each must match a line of it")
            context = context if context is None else context + [""] * (len(lines) - len(context))
            seeds = mix(options.seed, done + start + np.arange(len(lines))) if options.sample else None
            segmentation = tokenizer.segment(lines, side, seeds, context)
            words = segmentation.words.tolist()
            for first, last in pairwise(segmentation.sentence_offsets.tolist()):
                yield write(words[first:last], tokenizer)
            advance(len(lines))

    def check_end(done: int) -> None:
        if sources is not None and any(line.strip() for line in sources):
            raise ValueError(
                f"{options.source} has more than the input's {done} lines; the two must match line by line"
            )

    filter_lines(options, "Segmenting", convert, check_end)


def _as_text(words: list[list[int]], tokenizer: "BpeattTokenizer") -> str:
    pieces = piece_texts(tokenizer.bytes_of(piece) for word in words for piece in word)
    return tokenizer.vocabulary.text_of(with_joiners(pieces).encode())


def _as_json(words: list[list[int]], tokenizer: "BpeattTokenizer") -> str:
    groups = [[tokenizer.convert_ids_to_tokens(ids) for ids in split_group(word)] for word in words]
    record = {"pieces": [piece for group in groups for piece in group[0]], "words": [group[0] for group in groups]}
    if any(len(group) > 1 for group in groups):
        record["candidates"] = [group[1:] for group in groups]
    return json.dumps(record, ensure_ascii=False)
