"""Finding a corpus's splits in a folder, by the names that people give such files."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..languages import base_code, distance
from ..progress import log
from .lines import Pair, Reading, strip_wrapping, suffix
from .splits import TEST, TRAIN, VALIDATION, Split
from .tables import TABLE_SUFFIXES

_SPLIT_WORDS = {
    TRAIN: "train|training",
    VALIDATION: "dev|val|valid|validation|devel|newsdev",
    TEST: "test|tst|newstest|devtest",
}
_ROLE_NAMES = ("src|source", "tgt|trg|target")
_CCMT_CHINESE = ("ch", "cn")
_LOCALE = re.compile(r"(?<![A-Za-z])([a-z]{2})[_-](?:[A-Z]{2}|cn|\1)(?![A-Za-z])")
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
        own = replace(reading, may_lack_targets=split == TEST)
        parts = {stem: _complete(paths, own) for stem, paths in stems.items()}
        if len({_SHARD.sub("", stem) for stem in stems}) == 1:
            splits[split] = Split.joined(list(parts.values()))
        elif split == TEST:
            splits |= parts
        elif split == VALIDATION:
            chosen = min(parts, key=len)
            log.info("Validating on %s; the other dev sets are scored like test sets", chosen)
            splits |= {VALIDATION if stem == chosen else stem: part for stem, part in parts.items()}
        else:
            splits[split] = Split.faulty(f"{folder} has several train sets ({', '.join(stems)}); name one with --train")
    return splits


def split_of(stem: str) -> str | None:
    """`train` for `train`, `corpus.train` or `train2016`."""
    words = re.findall("[a-z]+", stem)
    return next((split for word in words for split, names in _SPLIT_WORDS.items() if word in names.split("|")), None)


def group_files(files: Iterable[Path], languages: Pair) -> dict[str, list[Path]]:
    """[table] or [source, target], by their name without the language. A side that is missing is still named."""
    sides: dict[str, dict[int, Path]] = defaultdict(dict)
    tables = {}
    distances: dict[tuple[str, int], int] = {}
    for path in files:
        if suffix(path) in TABLE_SUFFIXES:
            tables[strip_wrapping(path.name).rsplit(".", 1)[0]] = [path]
        elif found := _side_of(path, languages):
            gap, side, stem = found
            if gap == distances.get((stem, side)):
                raise ValueError(f"{sides[stem][side]} and {path} claim the same place; remove one of them")
            if gap < distances.get((stem, side), gap + 1):
                sides[stem][side], distances[stem, side] = path, gap

    def pair(stem: str, paths: dict[int, Path]) -> list[Path]:
        folder = next(iter(paths.values())).parent
        return [paths.get(side, folder / f"{stem}.{language}") for side, language in enumerate(languages)]

    # A lone side is a test set without references, a mistake in another split, and just another file anywhere else.
    pairs = {
        stem: pair(stem, paths)
        for stem, paths in sides.items()
        if len(paths) == 2 or (stem.isalpha() and split_of(stem)) or (0 in paths and split_of(stem) == TEST)
    }
    return tables | pairs


def _side_of(path: Path, languages: Pair) -> tuple[int, int, str] | None:
    """How exactly a file's name gives a language, which side that is, and the rest of the name."""
    name, codes = strip_wrapping(path.name), set(map(base_code, languages))
    # The region of de_DE or fr_CA is no language of its own.
    in_locales = {locale.end(1) for locale in _LOCALE.finditer(path.name) if base_code(locale[1]) in codes}
    cuts = [match.start() for match in re.finditer("[._-]", name) if match.start() not in in_locales]
    readings = [(name, "corpus"), *((name[cut + 1 :], name[:cut]) for cut in cuts if cut)]
    readings += [(name[:cut], name[cut + 1 :]) for cut in cuts if re.fullmatch(r"[a-z]+\d*", name[cut + 1 :])]
    found = []
    for order, (label, stem) in enumerate(readings):
        for side, language in enumerate(languages):
            is_alias = label in _ROLE_NAMES[side].split("|") or (base_code(language) == "zh" and label in _CCMT_CHINESE)
            if (gap := 0 if is_alias else distance(language, label)) is not None:
                found.append((order > len(cuts), gap, order, side, stem))
    if not found:
        return None
    _, gap, _, side, stem = min(found)
    return gap, side, stem


def _complete(paths: list[Path], reading: Reading) -> Split:
    if reading.may_lack_targets and paths[0].exists():
        paths = [path for path in paths if path.exists()]
    if missing := [path for path in paths if not path.exists()]:
        present = next(path for path in paths if path.exists())
        others = ", ".join(sorted(path.name for path in present.parent.glob(f"{missing[0].stem}*")))
        return Split.faulty(
            f"{missing[0]} is missing (found {others or present.name}); add it, or check --src and --tgt"
        )
    return Split.of_files(paths, reading)
