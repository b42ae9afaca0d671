"""A split that has been found but not yet read."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
from datasets import Dataset

from ..files import LONGEST_LINE
from ..languages import distance
from ..progress import log, progress_bar
from .cache import PAIRS, ROWS_PER_BATCH, cached, file_digest
from .lines import Pair, Reading, align, read_aligned, read_segments, strip_wrapping, suffix
from .tables import TABLE_SUFFIXES, read_records, read_table

TRAIN, VALIDATION, TEST = "train", "validation", "test"


@dataclass(frozen=True)
class Split:
    origin: str  # For messages.
    key: Callable[[], object]  # Changes whenever the pairs do.
    pairs: Callable[[], Iterable[Pair]]

    @classmethod
    def of_files(cls, paths: Sequence[Path], reading: Reading) -> "Split":
        """One table, or a source file and a target file. A test set may be a source file alone."""
        if len(paths) not in (1, 2):
            raise ValueError(f"a split is one table or two aligned files, not {len(paths)} files")
        if missing := [path for path in paths if not path.is_file()]:
            raise ValueError(f"{missing[0]} is not a file")

        named = [re.split("[._-]", strip_wrapping(path.name))[-1] for path in paths]
        if len(paths) == 2 and all(
            distance(language, name) is not None for name, language in zip(named, reading.languages[::-1], strict=True)
        ):
            raise ValueError(
                f"{paths[0]} and {paths[1]} are in the wrong order; give the {reading.languages[0]} file first"
            )

        def pairs() -> Iterator[Pair]:
            if len(paths) == 2:
                return read_aligned(paths[0], paths[1], reading.encoding)
            if reading.may_lack_targets and suffix(paths[0]) not in TABLE_SUFFIXES:
                lines = [line for (line,) in align([read_segments(paths[0], reading.encoding)], [paths[0]])]
                if not all("\t" in line or "|||" in line for line in lines[:10] if line.strip()):
                    return ((line, "") for line in lines)
            return read_table(paths[0], reading)

        return cls(" and ".join(map(str, paths)), lambda: (file_digest(paths), [path.name for path in paths]), pairs)

    @classmethod
    def of_dataset(cls, dataset: Dataset, reading: Reading, origin: str) -> "Split":
        def pairs() -> Iterator[Pair]:
            tables = dataset.with_format("arrow").iter(ROWS_PER_BATCH)
            return read_records(chain.from_iterable(table.to_pylist() for table in tables), reading, origin)

        return cls(origin, lambda: (dataset._fingerprint, reading), pairs)

    @classmethod
    def faulty(cls, message: str) -> "Split":
        """Fails only when it is loaded, since an option may replace it."""

        def fail() -> NoReturn:
            raise ValueError(message)

        return cls(message, fail, fail)

    @classmethod
    def joined(cls, parts: Sequence["Split"]) -> "Split":
        return cls(
            ", ".join(part.origin for part in parts),
            lambda: [part.key() for part in parts],
            lambda: chain.from_iterable(part.pairs() for part in parts),
        )

    def every(self, period: int, inverted: bool = False) -> "Split":
        """Each `period`th pair, or all the others."""
        return Split(
            self.origin,
            lambda: (self.key(), period, inverted),
            lambda: (pair for number, pair in enumerate(self.pairs(), 1) if (number % period == 0) != inverted),
        )

    def load(self, reading: Reading) -> Dataset:
        def tidy(text: str) -> str:
            if len(text) > LONGEST_LINE:
                raise ValueError(f"{self.origin}: a text is longer than the limit of {LONGEST_LINE:,} characters")
            text = text.strip().replace("\n", " ")  # A cell of a table can hold line breaks.
            return unicodedata.normalize("NFC", text.lower() if reading.lowercase else text)

        def make() -> Iterator[pa.Table]:
            pairs, done = iter(self.pairs()), 0
            with progress_bar("Reading", unit=" lines", unit_scale=True) as bar:
                for batch in batched(pairs, ROWS_PER_BATCH):
                    sides = [list(map(tidy, side)) for side in zip(*batch, strict=True)]
                    try:
                        yield pa.table(sides, schema=PAIRS)
                    except UnicodeEncodeError as error:
                        number = (
                            done
                            + 1
                            + next(row for row, pair in enumerate(zip(*sides, strict=True)) if error.object in pair)
                        )
                        raise ValueError(
                            f"{self.origin}, record {number}: half of a surrogate pair is not text; remove it"
                        ) from None
                    done += len(batch)
                    bar.update(len(batch))

        dataset = cached(("split", self.key(), reading), PAIRS, make)
        if not len(dataset):
            raise ValueError(f"{self.origin}: no sentence pairs; add some, or remove this split")
        log.info("Read %s pairs from %s", f"{len(dataset):,}", self.origin)
        return dataset
