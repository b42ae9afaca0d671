"""The flat names that users type, with the types and defaults of the fields that they stand for."""

from dataclasses import MISSING
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, get_type_hints

import pydantic
import torch
import yaml

from .catalogue import SECTIONS, Entry, canonical, catalogue
from .plan import Settings

# A value for one of these replaces what a preset or a config file says for all of them.
_ALTERNATIVES = [{"minutes", "num_train_epochs", "max_steps"}, {"vocab_size", "merges"}, {"optim", "muon_factor"}]


class Setting(NamedTuple):
    section: type
    field: str
    kind: Any
    default: object


@cache
def all_settings() -> dict[str, Setting]:
    package = __name__.partition(".")[0]
    classes = {name: getattr(import_module(f"{package}.{module}"), name) for name, (module, _) in SECTIONS.items()}
    hints = {name: get_type_hints(section, localns={"torch": torch}) for name, section in classes.items()}

    def described(entry: Entry) -> Setting:
        default = classes[entry.section].__dataclass_fields__[entry.field].default
        kind = hints[entry.section][entry.field]
        return Setting(classes[entry.section], entry.field, kind, None if default is MISSING else default)

    return {name: described(entry) for name, entry in catalogue().items()}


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
        name = canonical(written, place)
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
