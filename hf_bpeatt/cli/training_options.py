"""The options that `train`, `learn` and `compare` share. Every setting is an option too."""

import argparse
import sys
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import yaml

from ..config.catalogue import SECTIONS, Entry, canonical, catalogue
from ..config.methods import METHODS
from ..config.presets import PRESETS
from ..files import read_lines
from .options import Parser, add_encoding

if TYPE_CHECKING:
    from ..config.inputs import Inputs

Settings = Mapping[str, Any]

_MORE = """\
A value in brackets is the default, unless the preset or the method has its own.
The fields of Seq2SeqTrainingArguments are settings too; --list-settings shows them."""
# The stock settings that most runs need.
_STOCK_HELP = {
    "num_train_epochs": "the budget in epochs; also --epochs",
    "max_steps": "the budget in updates",
    "learning_rate": "its peak",
    "seed": "of the weights, the batches and the draws",
    "push_to_hub": "upload the result as --hub-model-id",
}
_METAVARS = {"bool": "yes|no", "int": "N", "float": "X"}
_CHOICES = {"method": METHODS, "preset": PRESETS}


def add_data_options(parser: Parser) -> argparse._ArgumentGroup:
    parser.add_argument("--output-dir", metavar="OUT", help="the folder to write")
    parser.add_argument("--overwrite", action="store_true", help="replace the model that OUT holds")
    parser.add_argument("--config", metavar="FILE", help="a YAML file of options and settings")
    parser.add_argument("--list-settings", action="store_true", help="list every setting, with transformers' own")
    data = parser.add_argument_group("data")
    data.add_argument("--data", help="a folder (train.en, train.de, dev.*, test.*), a table, a corpus name or a Hub id")
    data.add_argument("--src", metavar="LANG", help="source language, such as en")
    data.add_argument("--tgt", metavar="LANG", help="target language")
    for name, action, text in [
        ("train", "extend", "training pairs: one table, or two aligned files"),
        ("dev", "extend", "validation pairs, likewise"),
        ("test", "append", "a test set, likewise, or its sources alone; repeat it for several"),
        ("text", "extend", "monolingual text for a segmenter to learn from"),
    ]:
        data.add_argument(f"--{name}", nargs="+", default=[], action=action, metavar="FILE", help=text)
    data.add_argument("--columns", nargs=2, metavar=("SOURCE", "TARGET"), help="a table's two, by header or number")
    data.add_argument("--word-counts", metavar="FILE", help="a word and its count on each line, for a segmenter")
    data.add_argument("--codes", metavar="FILE", help="import the merges of subword-nmt or fastBPE")
    add_encoding(data)
    return data


def add_more_data_options(parser: Parser) -> None:
    more = parser.add_argument_group("learning from more than one corpus")
    files: Settings = {"nargs": "+", "default": [], "action": "extend", "metavar": "FILE"}
    more.add_argument("--weights", nargs="+", type=float, default=[], metavar="X", help="one for each --train corpus")
    more.add_argument("--target-text", **files, help="text in the target language, to translate back and learn from")
    more.add_argument("--back-translator", metavar="MODEL", help="the model that does so (default: train one)")
    more.add_argument("--teacher", metavar="MODEL", help="learn from its translations of the sources too")
    more.add_argument("--source-text", **files, help="more text in the source language, for the teacher")


def add_start_options(parser: Parser) -> argparse._ArgumentGroup:
    start = parser.add_argument_group("starting from earlier work")
    start.add_argument("--tokenizer", metavar="DIR", help="reuse this tokenizer's vocabulary, method and segmenters")
    return start


def add_settings(parser: Parser, sections: Collection[str] = SECTIONS, left_out: Collection[str] = ()) -> None:
    """Have --help explain these sections. `parse` takes any setting, shown or not."""
    parser.usage, parser.epilog = "%(prog)s --output-dir OUT [OPTION...]", _MORE
    groups = {section: parser.add_argument_group(SECTIONS[section][1]) for section in sections}
    for name, setting in catalogue().items():
        if setting.section in groups and name not in left_out and (text := _explanation(name, setting)):
            shape: Settings = {"nargs": "?", "const": True} if _metavar(setting) == _METAVARS["bool"] else {}
            groups[setting.section].add_argument(
                _flag(name), action=_Setting, default=argparse.SUPPRESS, metavar=_metavar(setting), help=text, **shape
            )


def _explanation(name: str, setting: Entry) -> str | None:
    if setting.help is None:
        return _STOCK_HELP.get(name)
    choices = f": {', '.join(_CHOICES[name])}" if name in _CHOICES else ""
    has_default = setting.default is not None and "by default" not in setting.help
    return setting.help + choices + (f" [{_as_text(setting.default)}]" if has_default else "")


def _metavar(setting: Entry) -> str:
    return _METAVARS.get(setting.kind.removesuffix(" | None"), "NAME")


def _as_text(value: object) -> str:
    return ("no", "yes")[value] if isinstance(value, bool) else "" if value is None else str(value)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class _Setting(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: object, name: str | None = None
    ) -> None:
        vars(namespace).setdefault("settings", {})[self.dest] = value


def parse(parser: Parser, arguments: list[str]) -> tuple[argparse.Namespace, Settings]:
    """The command's own options, and the settings. The command line overrides the config file."""
    arguments = [_with_dashes(argument) for argument in arguments]
    options, extra = parser.parse_known_args(arguments)
    if options.list_settings:
        _print_settings(parser)
        sys.exit()
    from_file = {}
    if options.config:
        config = {str(name).replace("-", "_"): value for name, value in _read_config(options.config).items()}
        own = {name: config.pop(name) for name in list(config) if name in vars(options) and name != "settings"}
        from_file = {canonical(name, f"{options.config}: "): value for name, value in config.items()}
        typed = {
            argument.partition("=")[0][2:].replace("-", "_") for argument in arguments if argument.startswith("--")
        }
        own = {name: value for name, value in own.items() if name not in typed}
        options, _ = parser.parse_known_args([*_as_arguments(own), *arguments])
    given = vars(options).pop("settings", {})
    given |= {canonical(name): value for name, value in _as_settings(extra, parser).items()}
    if not options.output_dir:
        parser.error("--output-dir is required")
    from ..config.settings import checked, overridden

    return options, overridden(checked(from_file, f"{options.config}: "), checked(given))


def _read_config(path: str) -> dict:
    try:
        config = yaml.safe_load("\n".join(read_lines(path))) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ValueError(
            f"{path}, line {line}: invalid YAML ({error.problem}); write `name: value` on each line"
        ) from None
    if not isinstance(config, dict):
        raise ValueError(f"{path} must hold one `name: value` on each line")
    return config


def inputs_of(parser: Parser, options: argparse.Namespace, needs_pairs: bool = True) -> "Inputs":
    from ..config.inputs import Inputs

    of_pairs = [options.data or options.train or getattr(options, "source_text", None), options.src, options.tgt]
    if not all(of_pairs) and (needs_pairs or of_pairs[0] or options.dev or options.test):
        parser.error("--data (or --train), --src and --tgt are required")
    others = {item.name: getattr(options, item.name) for item in fields(Inputs) if hasattr(options, item.name)}
    return Inputs(train_files=options.train, dev_files=options.dev, test_files=options.test, **others)


def _with_dashes(argument: str) -> str:
    """`--learning_rate`, as transformers' scripts write it, is `--learning-rate`."""
    name, equals, value = argument.partition("=")
    return name.replace("_", "-") + equals + value if name.startswith("--") else argument


def _as_arguments(options: Settings) -> list[str]:
    arguments = []
    for name, value in options.items():
        flag = _flag(name)
        if value is False and name in ("src", "tgt"):
            value = "no"  # Norwegian, which YAML reads as false.
        if isinstance(value, bool):
            arguments += [flag] * value
        elif isinstance(value, list) and value and isinstance(value[0], list):
            arguments += [str(item) for files in value for item in [flag, *files]]
        elif name == "methods" and isinstance(value, list):
            arguments += [flag, ",".join(value)]
        else:
            arguments += [flag, *map(str, value if isinstance(value, list) else [value])]
    return arguments


def _as_settings(arguments: list[str], parser: Parser) -> dict[str, str | bool]:
    settings: dict[str, str | bool] = {}
    name = None
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            settings[name], name = value if equals else True, None if equals else name
        elif name is not None:
            settings[name], name = argument, None
        else:
            parser.error(f"unexpected argument {argument!r}")
    return settings


def _print_settings(parser: Parser) -> None:
    from ..config.arguments import UNUSED
    from ..config.settings import all_settings

    print(parser.format_help())
    print("transformers' own, which its documentation of Seq2SeqTrainingArguments explains:")
    for name, setting in all_settings().items():
        if catalogue()[name].help is None and name not in UNUSED:
            print(f"  {_flag(name)} {_as_text(setting.default)}".rstrip())
