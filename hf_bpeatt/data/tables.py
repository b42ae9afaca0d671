"""One file that holds both sides: TSV, CSV, JSON Lines or Parquet."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from ..files import read_lines
from ..languages import CODES, names_of
from ..progress import log
from .lines import Pair, suffix

TABLE_SUFFIXES = (".tsv", ".csv", ".jsonl", ".ndjson", ".json", ".parquet")
_ROLE_NAMES = [["source", "src"], ["target", "tgt", "trg"]]
_COLUMN_FORM = re.compile(r"[\w.-]*\*[\w.-]*( text| sentence)?")  # with * for the side's name
HEADER_WITHIN = 10  # lines, which leaves room for a title
SIDE_NAME = re.compile(rf"({'|'.join([*CODES, 'source', 'target'])})([_.-]\w+)?", re.IGNORECASE)
_PAIR_IN_NAME = re.compile(rf"(?<![a-z])({'|'.join(CODES)})-({'|'.join(CODES)})(?![a-z])")


def read_table(path: Path, languages: Pair, encoding: str) -> Iterator[Pair]:
    kind = suffix(path)
    if kind == ".parquet":
        return read_records(_parquet_records(path), languages, path)
    if kind in (".jsonl", ".ndjson", ".json"):
        return read_records(_json_records(path, encoding), languages, path)
    return _read_delimited(path, languages, encoding, is_csv=kind == ".csv")


def names_pair(path: Path, languages: Sequence[str]) -> bool:
    """Whether the file is named like `news.en-zh.tsv` for these languages in this order."""
    return bool(re.search(rf"(?<![a-z]){'[-_]'.join(map(re.escape, languages))}(?![a-z])", path.name, re.IGNORECASE))


def read_records(records: Iterable[Any], languages: Pair, origin: object) -> Iterator[Pair]:
    """Pairs from flat records, or from records that nest them under `translation`."""
    keys = None
    for number, record in enumerate(records, start=1):
        if isinstance(record, Mapping):
            record = record.get("translation") or record.get("Translation") or record
        if not isinstance(record, Mapping):
            raise ValueError(f"{origin}, record {number}: expected an object with the keys {' and '.join(languages)}")
        if keys is None or keys[0] not in record or keys[1] not in record:
            names = list(record)
            if (columns := find_columns(names, languages)) is None:
                raise missing_language(f"{origin}, record {number}", names, languages)
            keys = names[columns[0]], names[columns[1]]
        source, target = record[keys[0]], record[keys[1]]
        if isinstance(source, list | dict) or isinstance(target, list | dict):
            raise ValueError(f"{origin}, record {number}: each side must be one string, not a list or an object")
        yield "" if source is None else str(source), "" if target is None else str(target)


def find_columns(header: Sequence[str], languages: Pair) -> tuple[int, int] | None:
    """The two columns named for the sides: `de` and `en`, or else the likes of `de_text` and `en_text`."""
    names = [name.strip().lower().replace("_", "-") for name in header]
    for sides in ([names_of(language) for language in languages], _ROLE_NAMES):
        patterns = [re.compile(rf"\b({'|'.join(map(re.escape, side))})\b") for side in sides]
        sources, targets = ([pattern.sub("*", name, count=1) for name in names] for pattern in patterns)
        for form in sorted(filter(_COLUMN_FORM.fullmatch, sources), key=len):
            if sources.count(form) == targets.count(form) == 1 and form not in names:
                return sources.index(form), targets.index(form)
    return None


def missing_language(place: str, names: Sequence[str], languages: Pair) -> ValueError:
    found = ", ".join(repr(name[:30]) for name in names[:15])
    return ValueError(
        f"{place}: found {found}, but need one each of {' and '.join(languages)} (or source and target); "
        "rename them, or change --src and --tgt"
    )


def _read_delimited(path: Path, languages: Pair, encoding: str, is_csv: bool) -> Iterator[Pair]:
    lines = read_lines(path, encoding)
    head = list(islice(lines, HEADER_WITHIN))
    if not any(line.strip() for line in head):
        head += lines
    if not any(line.strip() for line in head):
        return
    skipped, delimiter, width, (source, target) = _find_header(head, path, languages, is_csv)
    # In a TSV a quote is text, unless the header itself is quoted, as R and some exports write it.
    is_csv |= skipped > 0 and head[skipped - 1].startswith('"')
    cells = head[skipped - 1].count(delimiter) + 1 if skipped else width
    body = chain(head[skipped:], lines)
    rows: Any = csv.reader((line + "\n" for line in body), delimiter=delimiter, strict=True) if is_csv else None
    number = skipped
    try:
        for row in rows if is_csv else (line.split("\t") for line in body):
            number = skipped + rows.line_num if is_csv else number + 1
            if not "".join(row).strip():
                continue
            # Among more than two columns, even a blank extra cell may mean that a stray delimiter shifted them.
            has_extra = (len(row) > cells and width > 2) or "".join(row[width:]).strip()
            if len(row) <= max(source, target) or has_extra:
                remedy = (
                    f"put quotes around text that holds {delimiter!r}" if is_csv else "a tab must only part columns"
                )
                raise ValueError(f"{path}, line {number}: {len(row)} columns instead of {width}; {remedy}")
            yield row[source], row[target]
    except csv.Error as error:
        raise ValueError(f"{path}, line {number + 1}: {error}; a quote inside a quoted cell must be doubled") from None


def _find_header(head: list[str], path: Path, languages: Pair, is_csv: bool) -> tuple[int, str, int, tuple[int, int]]:
    """The number of lines before the data, the delimiter, the number of columns, and the two that matter."""

    def cells(line: str, delimiter: str) -> list[str]:
        return next(csv.reader([line.replace("\r", " ")], delimiter=delimiter), []) if is_csv else line.split("\t")

    for number, line in enumerate(head, start=1):
        for delimiter in ",;\t|" if is_csv else "\t":
            header = [cell.strip('"') for cell in cells(line, delimiter)]
            if columns := find_columns(header, languages):
                return number, delimiter, max(place for place, name in enumerate(header, 1) if name.strip()), columns

    number, first = next((number, cells(line, ",")) for number, line in enumerate(head, 1) if line.strip())
    if not is_csv and len(first) == 1:
        raise ValueError(
            f"{path}, line {number}: no tab in this line; remove a title row, or add a header row under it"
        )
    if is_csv or len(first) != 2 or any(SIDE_NAME.fullmatch(cell.strip()) for cell in first):
        raise missing_language(f"{path}, header in line {number}", first, languages)
    # Two columns without a header are source and target, unless the file's name says otherwise.
    is_reversed = names_pair(path, languages[::-1])
    if not is_reversed and not names_pair(path, languages) and (pair := _PAIR_IN_NAME.search(path.name.lower())):
        raise ValueError(f"{path} is named for {pair[0]}, not {'-'.join(languages)}; add a header row, or rename it")
    log.info("%s has no header: reading its columns as %s, then %s", path, *languages[:: -1 if is_reversed else 1])
    return 0, "\t", 2, (1, 0) if is_reversed else (0, 1)


def _json_records(path: Path, encoding: str) -> Iterator[Any]:
    lines = read_lines(path, encoding)
    for number, line in enumerate(lines, start=1):
        try:
            if line.lstrip().startswith("[") and suffix(path) == ".json":
                yield from json.loads("\n".join([line, *lines]))
            elif line.strip():
                yield json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{path}, line {number + error.lineno - 1}: invalid JSON ({error.msg}); write one object on each line"
            ) from None


def _parquet_records(path: Path) -> Iterator[Any]:
    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches():
            yield from batch.to_pylist()
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} is not a readable Parquet file: {error}") from None
