"""From whatever the user named to a `DatasetDict` of raw text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

import numpy as np
import pyarrow.compute
from datasets import Dataset, DatasetDict, concatenate_datasets, load_from_disk

from .archives import unpack
from .cache import PAIRS, WEIGHT, cache_folder, file_digest
from .demo import demo_splits
from .folders import find_splits
from .lines import Reading, suffix
from .named import CORPORA, HubCopy, dataset_splits, hub_splits, named_splits
from .releases import alt_splits, iwslt_splits
from .splits import TRAIN, VALIDATION, Split
from .tables import TABLE_SUFFIXES

type Data = str | Path | Dataset | Mapping[str, Dataset] | None
Files = Sequence[str | Path]

_MOST_WEIGHT = 100
_OF_A_SAVED_DATASET = ("state.json", "dataset_info.json")


def load_corpus(
    data: Data,
    src: str,
    tgt: str,
    *,
    train: Files = (),
    dev: Files = (),
    tests: Sequence[Files] = (),
    encoding: str = "utf-8",
    lowercase: bool = False,
    columns: Sequence[str | int] | None = None,
    weights: Sequence[float] = (),
    needs_training_pairs: bool = True,
) -> DatasetDict:
    """Read a parallel corpus as raw text.

    Args:
        data: A folder, a table, a corpus name, a Hub dataset id, a `Dataset` or a `DatasetDict`.
        src: The source language, such as "en".
        tgt: The target language.
        train: Tables, or pairs of aligned files, that are joined and replace the training split of `data`.
        dev: Likewise for the validation split.
        tests: Further test sets, each one table, two aligned files, or a source file alone.
        encoding: Of files that are not UTF-8 and have no byte-order mark.
        lowercase: Lower-case all text.
        columns: The source's and the target's, by header or by number from 1, in a table that does not name them.
        weights: For each corpus of `train`, how often an epoch reads its pairs. They become the column `weight`.
        needs_training_pairs: If not, `train` is empty where there are none.

    Returns:
        The split `train`, and `validation` and test sets if there are any, with the columns `source` and `target`.

    Example:
        >>> load_corpus("demo", "de", "en")["train"].column_names
        ['source', 'target']
    """
    if src.lower() == tgt.lower():
        raise ValueError(f"--src and --tgt are both {src}; give the two sides different names")
    if columns is not None and (isinstance(columns, str) or len(set(columns)) != 2 or len(columns) != 2):
        raise ValueError("columns must name two different columns: the source's and the target's")
    reading = Reading((src, tgt), encoding, lowercase, (str(columns[0]), str(columns[1])) if columns else None)
    splits = {} if data is None else _find(data, reading)
    for name, files in [(TRAIN, train), (VALIDATION, dev)]:
        if files:
            splits[name] = Split.joined([Split.of_files(group, reading) for group in _grouped(files)])
    for files in tests:
        name = _test_name([Path(file).name.removesuffix(".gz") for file in files])
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        name = next(name for name in names if name not in (*splits, TRAIN, VALIDATION))
        splits[name] = Split.of_files([Path(file) for file in files], replace(reading, may_lack_targets=True))
    if weights and (len(weights) != len(_grouped(train)) or not all(0 < each <= _MOST_WEIGHT for each in weights)):
        raise ValueError(
            f"--weights takes a number above 0 and up to {_MOST_WEIGHT} for each of the {len(_grouped(train))} "
            "corpora of --train"
        )
    if TRAIN not in splits and needs_training_pairs:
        where = f"{data} has" if isinstance(data, str | Path) else "there is"
        raise ValueError(f"{where} no training split; expected train.{src} and train.{tgt}, or pass --train FILE...")
    # Small splits first, so that a fault in one shows at once.
    loaded = {name: split.load(reading) for name, split in splits.items() if name != TRAIN}
    if not weights:
        return DatasetDict(
            {TRAIN: splits[TRAIN].load(reading) if TRAIN in splits else Dataset(PAIRS.empty_table())} | loaded
        )
    corpora = [Split.of_files(group, reading).load(reading) for group in _grouped(train)]
    column = Dataset.from_dict({WEIGHT: np.repeat(np.array(weights, float), list(map(len, corpora)))})
    return DatasetDict({TRAIN: concatenate_datasets([concatenate_datasets(corpora), column], axis=1)} | loaded)


def has_references(pairs: Dataset) -> bool:
    return any(pairs["target"])


def held_out_tests(corpus: DatasetDict) -> list[str]:
    return [name for name in corpus if name not in (TRAIN, VALIDATION)]


def text_bytes(pairs: Dataset) -> int:
    columns = pairs.with_format("arrow")[:]
    sides = (columns[side] for side in PAIRS.names if side in columns.column_names)
    return sum(pyarrow.compute.sum(pyarrow.compute.binary_length(side)).as_py() or 0 for side in sides)


def public_name(data: Data) -> str | None:
    """What a model card may say the data was: never a local path."""
    if not isinstance(data, str) or Path(data).expanduser().exists():
        return None
    return "the generated demo corpus" if data == "demo" else data.partition(":")[0]


def _grouped(files: Files) -> list[list[Path]]:
    """Each table alone, and the other files two by two."""
    groups: list[list[Path]] = []
    for path in map(Path, files):
        if groups and len(groups[-1]) == 1 and not {suffix(path), suffix(groups[-1][0])} & set(TABLE_SUFFIXES):
            groups[-1].append(path)
        else:
            groups.append([path])
    return groups


def _test_name(files: list[str]) -> str:
    """What the names share up to their last common separator: `news` for `news.en` and `news.de`."""
    shared = "".join(
        letters[0] for letters in takewhile(lambda letters: len(set(letters)) == 1, zip(*files, strict=False))
    )
    return re.sub(r"[._-][^._-]*$", "", shared) or files[0]


def _find(data: Data, reading: Reading) -> dict[str, Split]:
    if not isinstance(data, str | Path):
        return dataset_splits(data if isinstance(data, Mapping) else {TRAIN: data}, reading, "the dataset")
    path = Path(data).expanduser()
    if path.is_file() and suffix(path) == ".zip":
        return find_splits(unpack(path, cache_folder() / file_digest([path])), reading)
    if path.is_file():
        return {TRAIN: Split.of_files([path], reading)}
    if (path / "dataset_dict.json").is_file() or all((path / name).is_file() for name in _OF_A_SAVED_DATASET):
        return _find(load_from_disk(str(path)), reading)
    if path.is_dir():
        if any(path.glob("train.tags.*")):
            return iwslt_splits(path, reading)
        return alt_splits(path, reading) if any(path.glob("URL-*.txt")) else find_splits(path, reading)
    name, _, detail = str(data).partition(":")
    if name == "demo":
        return demo_splits(reading)
    if name in CORPORA:
        return named_splits(name, detail, reading)
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not Path(name).parent.is_dir():
        return hub_splits(HubCopy(name, config=detail or None), reading)
    raise ValueError(
        f"{data} does not exist, and is neither a corpus name ({', '.join(CORPORA)}) nor a Hub id (owner/name)"
    )
