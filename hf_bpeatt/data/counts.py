"""Monolingual text and word-frequency tables. A word is written as the tokenizer sees it, with its leading space."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched, chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from datasets import Dataset

from ..files import read_lines
from ..segmentation.words import split_words
from .cache import ROWS_PER_BATCH, batches, cached, digest, file_digest
from .lines import read_segments

_COUNTS = pa.schema({"word": pa.string(), "count": pa.int64()})
_TEXT = pa.schema({"target": pa.string()})


def load_text(paths: Sequence[str | Path], encoding: str = "utf-8") -> Dataset:
    """The non-blank lines of monolingual files, as a `target` column."""
    files = [Path(path) for path in paths]

    def make() -> Iterator[pa.Table]:
        lines = filter(None, map(str.strip, chain.from_iterable(read_segments(path, encoding) for path in files)))
        for batch in batched(lines, ROWS_PER_BATCH):
            yield pa.table([[unicodedata.normalize("NFC", line) for line in batch]], schema=_TEXT)

    dataset = cached(("text", file_digest(files), [path.name for path in files], encoding), _TEXT, make)
    if not len(dataset):
        raise ValueError(f"{', '.join(map(str, files))}: no text to learn from")
    return dataset


def count_words(dataset: Dataset, column: str, pretokenized: bool, lowercase: bool, marks: str = "") -> Counter[str]:
    def make() -> Iterator[pa.Table]:
        counts: Counter[str] = Counter()
        for table in batches(dataset, "Counting words"):
            counts.update(_count(table[column].to_pylist(), None, pretokenized, lowercase, marks))
        yield pa.table([list(counts), list(counts.values())], schema=_COUNTS)

    key = ("counts", digest(dataset.select_columns(column)), pretokenized, lowercase, marks)
    table = cached(key, _COUNTS, make).data
    return Counter(dict(zip(table["word"].to_pylist(), table["count"].to_pylist(), strict=True)))


def read_word_counts(
    path: str | Path, encoding: str, pretokenized: bool, lowercase: bool, marks: str = ""
) -> Counter[str]:
    """A word and its count on each line, as from subword-nmt's `get-vocab`, or the reverse, as from `uniq -c`."""
    rows = [(number, line.split()) for number, line in enumerate(read_lines(path, encoding), start=1) if line.strip()]
    if rows and not any(cell.isdecimal() for cell in rows[0][1]):
        rows = rows[1:]  # A header.
    if not rows:
        raise ValueError(f"{path} has no words; write a word and its count on each line")
    in_column = [sum(cells[column].isdecimal() for _, cells in rows) for column in (0, -1)]
    count_at = 0 if in_column[0] > in_column[1] else 1
    for number, cells in rows:
        if len(cells) != 2 or not cells[count_at].isdecimal():
            raise ValueError(f"{path}, line {number}: expected a word and a whole number, with a space or tab between")
    weights = np.array([float(cells[count_at]) for _, cells in rows])
    return +Counter(_count([cells[1 - count_at] for _, cells in rows], weights, pretokenized, lowercase, marks))


def _count(
    texts: list[str], weights: np.ndarray | None, pretokenized: bool, lowercase: bool, marks: str = ""
) -> dict[str, int]:
    texts = [unicodedata.normalize("NFC", text.lower() if lowercase else text) for text in texts]
    words, sentences = split_words(texts, pretokenized, marks)
    counts = np.bincount(sentences.values, None if weights is None else weights[sentences.rows])
    return dict(zip(words, counts.astype(np.int64).tolist(), strict=True))
