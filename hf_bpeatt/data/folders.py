"""Finding a corpus's splits in a folder, by the names that people give such files."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..progress import log
from .lines import Pair, strip_wrapping, suffix
from .splits import TEST, TRAIN, VALIDATION, Reading, Split
from .tables import TABLE_SUFFIXES

_SPLIT_WORDS = {
    TRAIN: "train|training",
    VALIDATION: "dev|val|valid|validation|devel|newsdev",
    TEST: "test|tst|newstest|devtest",
}
_ROLE_NAMES = ("src|source", "tgt|trg|target")
_SHARD = re.compile(r"-\d{5}-of-\d{5}$")


def find_splits(folder: Path, reading: Reading) -> dict[str, Split]:
    """Every split in `folder`. Several test sets keep their own names."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    by_stem = group_files(files, reading.languages)
    found: dict[str, dict[str, list[Path]]] = defaultdict(dict)
    for stem, paths in by_stem.items():
        if split := split_of(stem):
            found[split][stem] = paths
    unnamed = [stem for stem in by_stem if not split_of(stem)]
    if TRAIN not in found and len(unnamed) == 1:
        found[TRAIN] = {unnamed[0]: by_stem[unnamed[0]]}

    used = {path for stems in found.values() for paths in stems.values() for path in paths}
    endings = tuple(f".{language}".lower() for language in reading.languages) + TABLE_SUFFIXES
    if skipped := [path.name for path in files if path not in used and path.name.lower().endswith(endings)]:
        log.warning("Not using %s: each lacks its other side or a split's name, or repeats a split", ", ".join(skipped))

    splits = {}
    for split, stems in found.items():
        parts = {stem: _complete(paths, reading) for stem, paths in stems.items()}
        if len({_SHARD.sub("", stem) for stem in stems}) == 1:
            splits[split] = Split.joined(list(parts.values()))
        elif split == TEST:
            splits |= parts
        else:
            option = "--train" if split == TRAIN else "--dev"
            splits[split] = Split.faulty(
                f"{folder} has several {split} sets ({', '.join(stems)}); name one with {option}"
            )
    return splits


def split_of(stem: str) -> str | None:
    """`train` for `train`, `corpus.train` or `train2016`."""
    words = re.findall("[a-z]+", stem)
    return next((split for word in words for split, names in _SPLIT_WORDS.items() if word in names.split("|")), None)


def group_files(files: Iterable[Path], languages: Pair) -> dict[str, list[Path]]:
    """[table] or [source, target], by their name without the language. A side that is missing is still named."""
    sides: dict[str, dict[int, Path]] = defaultdict(dict)
    tables = {}
    for path in files:
        name = strip_wrapping(path.name)
        if suffix(path) in TABLE_SUFFIXES:
            tables[name.rsplit(".", 1)[0]] = [path]
            continue
        for side, language in enumerate(languages):
            names = f"{re.escape(language.lower())}|{_ROLE_NAMES[side]}"
            if match := re.fullmatch(rf"(.+)[._-](?:{names})|(?:{names})[._-]([a-z]+\d*)|{names}", name):
                stem = match[1] or match[2] or "corpus"
                if sides[stem].setdefault(side, path) != path:
                    raise ValueError(f"{sides[stem][side]} and {path} claim the same place; remove one of them")
                break

    def pair(stem: str, paths: dict[int, Path]) -> list[Path]:
        folder = next(iter(paths.values())).parent
        return [paths.get(side, folder / f"{stem}.{language}") for side, language in enumerate(languages)]

    # A lone side is a mistake in a named split, and just another file anywhere else.
    pairs = {
        stem: pair(stem, paths)
        for stem, paths in sides.items()
        if len(paths) == 2 or (stem.isalpha() and split_of(stem))
    }
    return tables | pairs


def _complete(paths: list[Path], reading: Reading) -> Split:
    if missing := [path for path in paths if not path.exists()]:
        present = next(path for path in paths if path.exists())
        others = ", ".join(sorted(path.name for path in present.parent.glob(f"{missing[0].stem}*")))
        return Split.faulty(
            f"{missing[0]} is missing (found {others or present.name}); add it, or check --src and --tgt"
        )
    return Split.of_files(paths, reading)
