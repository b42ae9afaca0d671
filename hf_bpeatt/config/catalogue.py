"""Every setting's name and help, read from the source of the class that declares it.

Importing those classes takes seconds, which `--help` and a mistyped option should not wait for. `settings.py` has the
same settings with their real types.
"""

import ast
import difflib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from . import methods

# Each section's class, its module in this package, and its heading.
SECTIONS = {
    "Recipe": ("config.plan", "method and preset"),
    "Adaptation": ("config.plan", "fine-tuning a pretrained model"),
    "Synthesis": ("config.plan", "back-translation"),
    "Cleaning": ("data.cleaning", "cleaning"),
    "VocabularySize": ("config.plan", "vocabulary"),
    "Scheme": ("segmentation.scheme", "segmentation"),
    "NetworkConfig": ("segmentation.network", "the network of a learned segmenter"),
    "SegmenterTraining": ("config.plan", "training a learned segmenter"),
    "BpeattConfig": ("modeling.configuration_bpeatt", "the model"),
    "BpeattTrainingArguments": ("config.arguments", "training"),
    "Decoding": ("config.plan", "search and scores"),
}
_STOCK = {"TrainingArguments": "training_args", "Seq2SeqTrainingArguments": "training_args_seq2seq"}
# A saved segmenter holds the network's own field names.
_NETWORK_NAMES = {"reads_characters": "mask_characters", "segments_masked": "segment_masked"}
_ALIASES = {"epochs": "num_train_epochs", "lr": "learning_rate"}


class Entry(NamedTuple):
    section: str
    field: str
    kind: str  # As it is written.
    help: str | None = None  # None for the fields that are transformers' own.
    default: object = None


@cache
def catalogue() -> dict[str, Entry]:
    entries = {}
    for section, (module, _) in SECTIONS.items():
        for field in _stock_fields() if section == "BpeattTrainingArguments" else ():
            entries[field.target.id] = Entry(section, field.target.id, ast.unparse(field.annotation))  # type: ignore[union-attr]
        for field in _fields(Path(__file__).parents[1].joinpath(*module.split(".")), section):
            match field:
                case ast.AnnAssign(
                    ast.Name(name), ast.Subscript(ast.Name("Annotated"), ast.Tuple([kind, text])), value
                ):
                    default = getattr(methods, value.id) if isinstance(value, ast.Name) else ast.literal_eval(value)  # type: ignore[arg-type]
                    flat = _NETWORK_NAMES.get(name, f"segmenter_{name}") if section == "NetworkConfig" else name
                    entries[flat] = Entry(section, name, ast.unparse(kind), ast.literal_eval(text), default)
    del entries["output_dir"]
    return entries


def canonical(written: object, place: str = "") -> str:
    """A setting's name. It refuses an unknown one, and `place` begins that message."""
    name = str(written).replace("-", "_")
    if (name := _ALIASES.get(name, name)) not in catalogue():
        close = difflib.get_close_matches(name, [*catalogue(), *_ALIASES], n=1)
        hint = f"did you mean {close[0]}?" if close else "`bpeatt train --list-settings` shows all"
        raise ValueError(f"{place}unknown setting {written!r}; {hint}")
    return name


def _stock_fields() -> Iterator[ast.AnnAssign]:
    folder = Path(find_spec("transformers").origin).parent  # type: ignore[union-attr, arg-type]
    for name, module in _STOCK.items():
        yield from _fields(folder / module, name)


def _fields(module: Path, name: str) -> list[ast.AnnAssign]:
    (found,) = (node for node in _parsed(module).body if isinstance(node, ast.ClassDef) and node.name == name)
    return [node for node in found.body if isinstance(node, ast.AnnAssign)]


@cache
def _parsed(module: Path) -> ast.Module:
    return ast.parse(module.with_suffix(".py").read_bytes())
