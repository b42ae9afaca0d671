"""One flat namespace for every setting: preset, then method, then the user's own values."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import pydantic
import torch
import yaml

from ..data.cleaning import Cleaning
from ..files import read_lines
from ..modeling.configuration_bpeatt import BpeattConfig
from ..segmentation.scheme import Scheme
from .arguments import BpeattTrainingArguments
from .methods import DEFAULT_METHOD, METHODS, default_method
from .presets import PRESETS, default_preset, preset_settings
from .segmenter_training import SegmenterSettings
from .vocabularies import VocabularySize

Group = TypeVar("Group")

_SHAPES = [f"{side}_{name}" for side in ("encoder", "decoder") for name in ("layers", "ffn_dim", "attention_heads")]
DROPOUTS = ("dropout", "attention_dropout", "activation_dropout")
SWITCHES = ("normalize_before", "rotary_positions", "gated_ffn")
MODEL_SETTINGS = ("d_model", *_SHAPES, "activation_function", *SWITCHES, "fusion_layers", *DROPOUTS)

_ALIASES = {"epochs": "num_train_epochs"}
# A user's value for one of these replaces the preset's for all of them.
ALTERNATIVES = [{"minutes", "num_train_epochs", "max_steps"}, {"vocab_size", "merges"}, {"optim", "muon_factor"}]
UNLIMITED_EPOCHS = 10**6


@dataclass(frozen=True)
class Recipe:
    method: str = DEFAULT_METHOD
    preset: str = "tiny"
    beam: int = 5
    length_penalty: float = 1.0
    bleu_tokenizer: str | None = None  # By default, the one for the target language.
    co_teaching: bool = True  # SGMR's second stage.


GROUPS = (Recipe, Scheme, VocabularySize, SegmenterSettings, Cleaning, BpeattTrainingArguments)


@dataclass(frozen=True)
class Settings:
    values: dict[str, Any]  # Everything that differs from a group's own default.
    given: dict[str, Any]  # The part that the user set.

    @classmethod
    def resolve(cls, given: Mapping[str, Any], corpus_bytes: int = 0) -> "Settings":
        """`corpus_bytes` is the size of the training text, once that is known."""
        given = checked(given)
        preset = given.get("preset") or default_preset(given, corpus_bytes)
        method = given.get("method") or default_method(given)
        for kind, name, table in [("preset", preset, PRESETS), ("method", method, METHODS)]:
            if name not in table:
                raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(table)}")
        replaced = {name for names in ALTERNATIVES if names & given.keys() for name in names}
        if "dropout" in given:
            replaced.add("dropout_warmup")  # A user's own rate holds from the start.
        values = {name: value for name, value in preset_settings(preset, corpus_bytes).items() if name not in replaced}
        values = {"num_train_epochs": UNLIMITED_EPOCHS} | values | METHODS[method] | given
        settings = cls(values | {"preset": preset, "method": method}, given)
        for group in GROUPS[:-1]:
            settings.group(group)  # Each checks its own values.
        if settings.group(Recipe).beam < 1:
            raise ValueError("the beam must be at least 1")
        return settings

    def of(self, group: type) -> dict[str, Any]:
        return {item.name: self.values[item.name] for item in fields(group) if item.name in self.values}

    def group(self, group: type[Group]) -> Group:
        return group(**self.of(group))


@cache
def setting_types() -> dict[str, Any]:
    types = {
        name: kind
        for name, kind in get_type_hints(BpeattConfig, localns={"torch": torch}).items()
        if name in MODEL_SETTINGS
    }
    for group in GROUPS:
        hints = get_type_hints(group)
        types |= {item.name: hints[item.name] for item in fields(group) if item.init}
    return types


def checked(given: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """Settings under their canonical names and with their proper types. Text is read as YAML would read it."""
    types, result = setting_types(), {}
    for written, value in given.items():
        name = str(written).replace("-", "_")
        name = _ALIASES.get(name, name)
        if name not in types:
            close = difflib.get_close_matches(name, [*types, *_ALIASES], n=1)
            hint = f"did you mean {close[0]}?" if close else "`bpeatt train --list-settings` shows all"
            raise ValueError(f"{place}unknown setting {written!r}; {hint}")
        if value is True and types[name] in (int, float, int | None, float | None):
            raise ValueError(f"{place}{name} needs a value")
        adapter = pydantic.TypeAdapter(
            types[name], config=pydantic.ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
        )
        for reading in _readings(value):
            try:
                result[name] = adapter.validate_python(reading)
                break
            except pydantic.ValidationError as error:
                problem = error.errors()[0]["msg"].lower()
        else:
            raise ValueError(f"{place}{name} cannot be {value!r}: {problem}")
    return result


def _readings(value: Any) -> list[Any]:
    if value is False:
        return [value, "no"]  # YAML reads the strategy `no` as false.
    try:
        return [yaml.safe_load(value), value] if isinstance(value, str) else [value]
    except yaml.YAMLError:
        return [value]


def read_config(path: str | Path) -> dict[str, Any]:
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
