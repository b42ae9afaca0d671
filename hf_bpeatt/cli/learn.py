"""Learn a tokenizer alone, from parallel text, monolingual text, word counts or subword-nmt codes.

bpeatt learn --text news.en --method wdpe-mass --vocab-size 4000 --output-dir tokenizer"""

import shlex

from ..config.plan import Recipe, SegmenterTraining, VocabularySize
from ..data.cleaning import Cleaning
from ..runs.tokenizer_run import learn_and_save
from ..segmentation.network import NetworkConfig
from ..segmentation.scheme import Scheme
from .options import Parser
from .training_options import add_data_options, add_settings, add_start_options, inputs_of, parse


def main(parser: Parser, arguments: list[str]) -> None:
    add_data_options(parser)
    add_start_options(parser)
    add_settings(parser, [Recipe, Cleaning, VocabularySize, Scheme, NetworkConfig, SegmenterTraining], ["co_teaching"])
    options, given = parse(parser, arguments)
    learn_and_save(inputs_of(parser, options, needs_pairs=False), given, options.output_dir, options.overwrite)
    print(f"Next: bpeatt segment {shlex.quote(options.output_dir)} -i FILE")
