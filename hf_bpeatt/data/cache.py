"""Memory-mapped Arrow tables, kept in the `datasets` cache under a hash of what they were made from."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import xxhash
from datasets import Dataset

from ..files import staged
from ..progress import progress_bar

ROWS_PER_BATCH = 10_000
PAIRS = pa.schema({"source": pa.string(), "target": pa.string()})
WEIGHT = "weight"  # A column that may say how often an epoch reads each pair.


def cache_folder() -> Path:
    return Path(datasets.config.HF_DATASETS_CACHE, "bpeatt")


def cached(key: object, schema: pa.Schema, make: Callable[[], Iterable[pa.Table]]) -> Dataset:
    """The rows that `make` yields; it runs only for a `key` whose `repr` is new."""
    name = xxhash.xxh3_128_hexdigest(f"{_code_digest()}{key!r}".encode())
    path = cache_folder() / f"{name}.arrow"
    with suppress(OSError, pa.ArrowInvalid):  # A damaged table is made again, like a missing one.
        return Dataset.from_file(str(path))
    return written(path, schema, make())


def written(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> Dataset:
    # Windows cannot rename an open file, and a writer made from a path never closes its own.
    with staged(path) as draft, draft.open("wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for table in tables:
            writer.write_table(table)
    return Dataset.from_file(str(path))


def batches(dataset: Dataset, description: str, rows: int = ROWS_PER_BATCH) -> Iterator[pa.Table]:
    with progress_bar(description, total=len(dataset), unit=" lines", unit_scale=True) as bar:
        for table in dataset.with_format("arrow").iter(rows):
            yield table
            bar.update(len(table))


def subset(dataset: Dataset, keep: np.ndarray) -> Dataset:
    """The rows where `keep` is true, as a table of their own: `Dataset.select` would slow every later pass."""
    if keep.all():
        return dataset

    def make() -> Iterator[pa.Table]:
        for number, table in enumerate(batches(dataset, "Selecting")):
            yield table.filter(keep[number * ROWS_PER_BATCH :][:ROWS_PER_BATCH])

    return cached(("subset", digest(dataset), xxhash.xxh3_128_hexdigest(keep.tobytes())), dataset.data.schema, make)


def digest(dataset: Dataset) -> str:
    """A hash of the text in a dataset and of its weights, wherever it came from."""
    state = xxhash.xxh3_128()
    for table in batches(dataset, "Checking"):
        for name in PAIRS.names:
            if name in table.column_names:
                state.update("\n".join([name, *table[name].to_pylist()]).encode())
        if WEIGHT in table.column_names:
            state.update(table[WEIGHT].to_numpy().tobytes())
    return state.hexdigest()


def file_digest(paths: Iterable[Path]) -> str:
    """A hash of the files' contents. Size and date would miss a quick edit."""
    state = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                state.update(block)
        state.update(b"\0end of file")
    return state.hexdigest()


@cache
def _code_digest() -> str:
    """Another version of the code may make other tables."""
    package = Path(__file__).parents[1]
    return file_digest(
        sorted(
            [
                package / "files.py",
                package / "languages.py",
                *package.glob("data/*.py"),
                *package.glob("segmentation/*.py"),
            ]
        )
    )
