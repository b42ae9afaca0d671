"""The options that `train`, `learn` and `compare` share. Any setting is an option, but --help shows only a few."""

import argparse
import sys
from dataclasses import fields
from typing import Any

from ..modeling.configuration_bpeatt import BpeattConfig
from ..training.inputs import Inputs
from ..training.methods import DEFAULT_METHOD, METHODS
from ..training.presets import PRESETS
from ..training.settings import ALTERNATIVES, GROUPS, MODEL_SETTINGS, checked, read_config
from .options import Parser, add_encoding

MORE_SETTINGS = "Any other setting works as --its-name VALUE or in the --config file; --list-settings shows them all."
_NOT_SHOWN = argparse.SUPPRESS


def add_data_options(parser: Parser) -> None:
    data = parser.add_argument_group("data")
    data.add_argument("--data", help="a folder (train.en, train.de, dev.*, test.*), a table, a corpus name or a Hub id")
    data.add_argument("--src", metavar="LANG", help="source language, such as en")
    data.add_argument("--tgt", metavar="LANG", help="target language")
    data.add_argument(
        "--train",
        nargs="+",
        default=[],
        action="extend",
        metavar="FILE",
        help="one table or two files; also --dev, --test",
    )
    data.add_argument("--dev", nargs="+", default=[], action="extend", help=_NOT_SHOWN)
    data.add_argument("--test", nargs="+", default=[], action="append", help=_NOT_SHOWN)
    data.add_argument(
        "--text",
        nargs="+",
        default=[],
        action="extend",
        metavar="FILE",
        help="monolingual text to learn a segmenter from",
    )
    data.add_argument("--pretokenized", **setting(nargs="?", const=True), help="split words at spaces only")
    add_encoding(data)
    parser.add_argument("--output-dir", metavar="OUT", help="the folder to write")
    parser.add_argument("--overwrite", action="store_true", help="replace what OUT holds")
    parser.add_argument("--vocab-size", **setting(metavar="N"), help="pieces to learn; or give --merges N")
    parser.add_argument("--config", metavar="FILE", help="a YAML file of options and settings")
    parser.add_argument("--list-settings", action="store_true", help=_NOT_SHOWN)
    parser.epilog = MORE_SETTINGS


def add_method_option(parser: Parser) -> None:
    parser.add_argument("--method", **setting(metavar="M"), help=f"{', '.join(METHODS)} (default: {DEFAULT_METHOD})")


def add_budget_options(parser: Parser) -> None:
    parser.add_argument(
        "--preset",
        **setting(metavar="P"),
        help=f"{', '.join(PRESETS)} (default: tiny or small, by corpus and budget; iwslt on a GPU)",
    )
    parser.add_argument(
        "--minutes", **setting(metavar="N"), help="train this long; or give --epochs N or --max-steps N"
    )


def setting(**options: Any) -> dict[str, Any]:
    """Declares an option only so that --help shows it; its value goes among the settings."""
    return {"action": _Setting, "default": argparse.SUPPRESS, "metavar": "yes|no", **options}


class _Setting(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, value: Any, name: str | None = None) -> None:
        vars(namespace).setdefault("settings", {})[self.dest] = value


def parse(
    parser: Parser, arguments: list[str], hidden: tuple[str, ...] = ()
) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The command's own options, and the settings. The command line overrides the config file."""
    for name in hidden:
        parser.add_argument(f"--{name}", help=_NOT_SHOWN)
    arguments = [_with_dashes(argument) for argument in arguments]
    options, extra = parser.parse_known_args(arguments)
    if options.list_settings:
        _print_settings()
        sys.exit()
    from_file = {}
    if options.config:
        config = {str(name).replace("-", "_"): value for name, value in read_config(options.config).items()}
        own = {name: config.pop(name) for name in list(config) if name in vars(options) and name != "settings"}
        from_file = checked(config, f"{options.config}: ")
        typed = {
            argument.partition("=")[0][2:].replace("-", "_") for argument in arguments if argument.startswith("--")
        }
        own = {name: value for name, value in own.items() if name not in typed}
        options, _ = parser.parse_known_args([*_as_arguments(own), *arguments])
    given = checked(vars(options).pop("settings", {}) | _as_settings(extra, parser))
    for alternatives in ALTERNATIVES:
        if alternatives & given.keys():
            from_file = {name: value for name, value in from_file.items() if name not in alternatives}
    if not options.output_dir:
        parser.error("--output-dir is required")
    return options, from_file | given


def inputs_of(parser: Parser, options: argparse.Namespace) -> Inputs:
    if not (options.data or options.train) or not options.src or not options.tgt:
        parser.error("--data (or --train), --src and --tgt are required")
    others = {item.name: getattr(options, item.name) for item in fields(Inputs) if hasattr(options, item.name)}
    return Inputs(train_files=options.train, dev_files=options.dev, test_files=options.test, **others)


def _with_dashes(argument: str) -> str:
    """`--learning_rate`, as transformers' scripts write it, is `--learning-rate`."""
    name, equals, value = argument.partition("=")
    return name.replace("_", "-") + equals + value if name.startswith("--") else argument


def _as_arguments(options: dict[str, Any]) -> list[str]:
    arguments = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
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


def _as_settings(arguments: list[str], parser: Parser) -> dict[str, Any]:
    settings: dict[str, Any] = {}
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


def _print_settings() -> None:
    print("Defaults before the preset and the method apply.\n\nModel")
    for name in MODEL_SETTINGS:
        print(f"  --{name.replace('_', '-')} {getattr(BpeattConfig, name)}")
    for group in GROUPS:
        print(f"\n{group.__name__}")
        for item in fields(group):
            print(f"  --{item.name.replace('_', '-')} {item.default if hasattr(group, item.name) else ''}")
