"""The flat names that users type, derived from the fields of the plan's sections."""

import difflib
from collections.abc import Iterator
from dataclasses import MISSING, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import pydantic
import torch
import yaml

from ..data.cleaning import Cleaning
from ..files import read_lines
from ..modeling.configuration_bpeatt import BpeattConfig
from ..segmentation.network import NetworkConfig
from ..segmentation.scheme import Scheme
from .arguments import BpeattTrainingArguments
from .plan import Adaptation, Decoding, Recipe, SegmenterTraining, Settings, Synthesis, VocabularySize

SECTIONS = {
    Recipe: "method and preset",
    Adaptation: "fine-tuning a pretrained model",
    Synthesis: "back-translation",
    Cleaning: "cleaning",
    VocabularySize: "vocabulary",
    Scheme: "segmentation",
    NetworkConfig: "the network of a learned segmenter",
    SegmenterTraining: "training a learned segmenter",
    BpeattConfig: "the model",
    BpeattTrainingArguments: "training",
    Decoding: "search and scores",
}
# A saved segmenter holds the network's own field names.
_NETWORK_NAMES = {"reads_characters": "mask_characters", "segments_masked": "segment_masked"} | {
    name: f"segmenter_{name}" for name in ("layers", "width", "ffn_dim", "heads", "dropout")
}
_ALIASES = {"epochs": "num_train_epochs"}
# A value for one of these replaces what a preset or a config file says for all of them.
_ALTERNATIVES = [{"minutes", "num_train_epochs", "max_steps"}, {"vocab_size", "merges"}, {"optim", "muon_factor"}]


class Setting(NamedTuple):
    section: type
    field: str
    kind: Any
    default: object
    help: str | None  # None for the fields that are transformers' own.


@cache
def all_settings() -> dict[str, Setting]:
    return {
        _NETWORK_NAMES[found.field] if section is NetworkConfig else found.field: found
        for section in SECTIONS
        for found in _declared(section)
    }


def _declared(section: type) -> Iterator[Setting]:
    hints = get_type_hints(section, localns={"torch": torch}, include_extras=True)
    for item in fields(section):
        kind, default = hints[item.name], None if item.default is MISSING else item.default
        if get_origin(kind) is Annotated:
            kind, text = get_args(kind)
            yield Setting(section, item.name, kind, default, text)
        elif section is BpeattTrainingArguments and item.init and item.name != "output_dir":
            yield Setting(section, item.name, kind, default, None)


def names_in(*sections: type) -> list[str]:
    return [name for name, setting in all_settings().items() if setting.section in sections]


def keywords_of(section: type, settings: Settings) -> Settings:
    """The part of `settings` that belongs to a section, by its field names."""
    return {all_settings()[name].field: settings[name] for name in names_in(section) if name in settings}


def overridden(base: Settings, changes: Settings) -> dict:
    """
    >>> overridden({"num_train_epochs": 20, "beam": 5}, {"minutes": 3})
    {'beam': 5, 'minutes': 3}
    """
    replaced = {name for names in _ALTERNATIVES if names & changes.keys() for name in names}
    return {name: value for name, value in base.items() if name not in replaced} | dict(changes)


def checked(given: Settings, place: str = "") -> dict:
    """Settings under their canonical names and with their proper types. Text is read as YAML would read it."""
    known, result = all_settings(), {}
    for written, value in given.items():
        name = str(written).replace("-", "_")
        name = _ALIASES.get(name, name)
        if name not in known:
            close = difflib.get_close_matches(name, [*known, *_ALIASES], n=1)
            hint = f"did you mean {close[0]}?" if close else "`bpeatt train --list-settings` shows all"
            raise ValueError(f"{place}unknown setting {written!r}; {hint}")
        if value is True and known[name].kind in (int, float, int | None, float | None):
            raise ValueError(f"{place}{name} needs a value")
        adapter: pydantic.TypeAdapter = pydantic.TypeAdapter(
            known[name].kind, config=pydantic.ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
        )
        for reading in [value] if known[name].kind is str and isinstance(value, str) else _readings(value):
            try:
                result[name] = adapter.validate_python(reading)
                break
            except pydantic.ValidationError as error:
                problem = error.errors()[0]["msg"].lower()
        else:
            raise ValueError(f"{place}{name} cannot be {value!r}: {problem}")
    return result


def _readings(value: object) -> list[object]:
    if value is False:
        return [value, "no"]  # YAML reads the strategy `no` as false.
    try:
        return [yaml.safe_load(value), value] if isinstance(value, str) else [value]
    except yaml.YAMLError:
        return [value]


def read_config(path: str | Path) -> dict:
    """A YAML file of settings, not yet checked."""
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
