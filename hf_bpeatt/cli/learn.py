"""Learn a tokenizer alone, from parallel text, monolingual text, word counts or subword-nmt codes.

bpeatt learn --text news.en --method wdpe-mass --vocab-size 4000 --output-dir tokenizer"""

import shlex

from ..data.cleaning import Cleaning, clean
from ..data.corpus import text_bytes
from ..data.splits import TRAIN
from ..segmentation.scheme import Scheme
from ..training.output_folder import OutputFolder
from ..training.settings import Settings
from ..training.tokenizer_learning import Material, build_tokenizer
from ..translation.loading import load_tokenizer
from .options import Parser
from .training_options import add_data_options, add_method_option, inputs_of, parse


def main(parser: Parser, arguments: list[str]) -> None:
    add_data_options(parser)
    add_method_option(parser)
    parser.add_argument("--word-counts", metavar="FILE", help="a word and its count on each line")
    parser.add_argument("--codes", metavar="FILE", help="import the merges of subword-nmt or fastBPE")
    parser.add_argument(
        "--tokenizer", metavar="DIR", help="keep this tokenizer's vocabulary, and learn only a segmenter"
    )
    options, given = parse(parser, arguments)
    if options.codes and options.tokenizer:
        parser.error("--codes cannot change an existing --tokenizer")
    settings, folder = Settings.resolve(given), OutputFolder(options.output_dir)
    if settings.values["method"] == "sgmr":
        parser.error("sgmr is a model, not a tokenizer; learn its parts with --method bpe and --method spm")
    folder.protect(options.overwrite)

    pairs = None
    if options.data or options.train:
        scheme = settings.group(Scheme)
        corpus = inputs_of(parser, options).corpus(scheme.lowercase)
        pairs, _ = clean(corpus.pop(TRAIN), settings.group(Cleaning), scheme.pretokenized)
        settings = Settings.resolve(given, text_bytes(pairs))
    material = Material(pairs, options.text, options.word_counts, options.codes, options.encoding)
    tokenizer = build_tokenizer(material, settings, load_tokenizer(options.tokenizer) if options.tokenizer else None)
    with folder.replacing_model() as draft:
        tokenizer.save_pretrained(draft)
    print(f"Next: bpeatt segment {shlex.quote(options.output_dir)} -i FILE")
