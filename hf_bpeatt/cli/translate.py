"""Translate text, one line for each line, or a document so that only its text changes.

bpeatt translate model -i test.en -o test.de
bpeatt translate model -i film.en.srt -o film.de.srt
bpeatt translate google-t5/t5-small --src en --tgt de -i test.en"""

from collections.abc import Callable, Iterable

from ..documents.formats import FORMATS, TEXT, format_of
from .options import Parser, add_filter_options, filter_lines, protect_inputs, tokenizer_changes


def main(parser: Parser, arguments: list[str]) -> None:
    add_filter_options(parser)
    parser.add_argument("--src", metavar="LANG", help="the source language, for a pretrained model that knows several")
    parser.add_argument("--tgt", metavar="LANG", help="likewise the target language")
    parser.add_argument("--glossary", metavar="FILE", help="a table or TBX file of terms to use, or to keep")
    parser.add_argument("--beam", type=int, metavar="N", help="default: the model's, usually 5")
    parser.add_argument("--length-penalty", type=float, metavar="X", help="higher prefers longer translations")
    parser.add_argument("--nbest", type=int, metavar="N", help="write N lines for each: line number, score, text")
    parser.add_argument(
        "--engine", metavar="NAME", help="ctranslate2 or torch (default: the first, wherever it can run)"
    )
    parser.add_argument("--int8", action="store_true", help="with ctranslate2: 8-bit weights; faster, slightly lossy")
    parser.add_argument("--shortlist", action="store_true", help="with ctranslate2: score likely pieces only; likewise")
    parser.add_argument("--device", metavar="D", help="default: the GPU if there is one")
    parser.add_argument("--format", choices=FORMATS, metavar="F", help=f"{', '.join(FORMATS)} (default: by -i's name)")
    parser.add_argument("--column", metavar="NAME", help="of a table: its header, or its number if there is no header")
    options = parser.parse_args(arguments)
    is_document = format_of(options.input, options.format, options.column) != TEXT
    if is_document and (options.nbest or options.input in (None, "-")):
        parser.error("a document needs -i FILE, and takes no --nbest")
    protect_inputs(options, options.glossary)

    from ..translation.translator import Translator

    translator = Translator.load(
        options.model,
        options.beam,
        options.length_penalty,
        options.device,
        options.engine,
        options.int8,
        options.shortlist,
        options.glossary,
        options.encoding,
        options.src,
        options.tgt,
        **tokenizer_changes(options),
    )
    if is_document:
        output = None if options.output == "-" else options.output
        translator.translate_file(options.input, output, options.format, options.column, options.encoding)
        return

    def convert(lines: list[str], done: int, advance: Callable[[int], object]) -> Iterable[str]:
        if options.nbest is None:
            return translator.translate(lines, advance)
        lists = enumerate(translator.nbest(lines, options.nbest, advance), start=done + 1)
        return (f"{number}\t{score:.4f}\t{text}" for number, translations in lists for text, score in translations)

    filter_lines(options, "Translating", convert)
