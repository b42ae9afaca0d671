"""Learn a tokenizer alone, from parallel text, monolingual text, word counts or subword-nmt codes.

bpeatt learn --text news.en --method wdpe-mass --segment-masked --vocab-size 4000 --output-dir tokenizer"""

import shlex

from .options import Parser
from .training_options import add_data_options, add_settings, add_start_options, inputs_of, parse

_SECTIONS = ("Recipe", "Cleaning", "VocabularySize", "Scheme", "NetworkConfig", "SegmenterTraining")


def main(parser: Parser, arguments: list[str]) -> None:
    add_data_options(parser)
    add_start_options(parser)
    add_settings(parser, _SECTIONS, ["co_teaching"])
    options, given = parse(parser, arguments)

    from ..runs.tokenizer_run import learn_and_save

    learn_and_save(inputs_of(parser, options, needs_pairs=False), given, options.output_dir, options.overwrite)
    print(f"Next: bpeatt segment {shlex.quote(options.output_dir)} -i FILE")
