"""The files that a saved model consists of. No other file is ever uploaded or replaced."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_imports

from ..families.registry import FAMILIES, family_of_tokenizer
from ..storage import read_json

CARD = "README.md"
WEIGHTS, ADAPTER = "model.safetensors", "adapter_model.safetensors"
TOKENIZER_FILES = {"tokenizer_config.json", "added_tokens.json", "chat_template.jinja"} | {
    name for family in FAMILIES if not family.is_pretrained for name in family.tokenizer_files
}
# Beside one of our own tokenizers, a file of such a name is the user's.
STOCK_TOKENIZER_FILES = {name for family in FAMILIES if family.is_pretrained for name in family.tokenizer_files}
MODEL_FILES = {"config.json", "generation_config.json", WEIGHTS} | {
    name for family in FAMILIES for name in family.extra_files
}
ADAPTER_FILES = {"adapter_config.json", ADAPTER}
_PACKAGE = Path(__file__).parents[1]
# What saving copies from this release.
CODE_FILES = {path.name for part in ("modeling", "segmentation") for path in (_PACKAGE / part).glob("[!_]*.py")}


def saved_files(folder: Path) -> list[Path]:
    """Those that `folder` has. Its code is what its own configuration names, whichever release saved it."""
    names, waiting = TOKENIZER_FILES | MODEL_FILES | ADAPTER_FILES, list(_named_modules(folder))
    names |= stock_tokenizer_files(folder)
    while waiting:
        name = f"{waiting.pop()}.py"
        if name not in names and Path(name).name == name and (folder / name).is_file():
            names.add(name)
            waiting += get_relative_imports(folder / name)
    return [folder / name for name in sorted(names) if (folder / name).is_file()]


def stock_tokenizer_files(folder: Path) -> set[str]:
    """The names that count as saved files because `folder` holds a pretrained model's tokenizer."""
    with suppress(OSError, ValueError):
        family = family_of_tokenizer(read_json(folder / "tokenizer_config.json", ""))
        return STOCK_TOKENIZER_FILES if family and family.is_pretrained else set()
    return set()


def _named_modules(folder: Path) -> Iterator[str]:
    for path in filter(Path.exists, [folder / "config.json", folder / "tokenizer_config.json"]):
        for classes in read_json(path, "copy it again").get("auto_map", {}).values():
            for name in filter(None, [classes] if isinstance(classes, str) else classes):
                yield name.rpartition(".")[0]
