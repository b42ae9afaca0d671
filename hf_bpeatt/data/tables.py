"""One file that holds both sides, as rows or as records."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from ..files import read_lines, read_text
from .archives import LARGEST_SHEET, check_expansion
from .delimited import TRIPLE_BAR, cells_of, read_rows
from .directions import in_direction
from .headers import HEADER_WITHIN, Layout, find_columns, missing_language, named_layout, tag_columns, unnamed_layout
from .lines import Pair, Reading, suffix
from .memories import read_po, read_tmx, read_xliff

_LARGEST_JSON_ARRAY = 10**9  # characters; it is read whole


def read_table(path: Path, reading: Reading) -> Iterator[Pair]:
    """A file of any other ending is taken for text with tabs or `|||`."""
    if reader := _READERS.get(suffix(path)):
        return reader(path, reading)
    try:
        return _read_delimited(path, reading)
    except ValueError as error:
        if suffix(path) in ("", ".txt") or not any(words in str(error) for words in ("no tab", "not valid", "NUL")):
            raise
        known = ", ".join(ending[1:] for ending in (*TABLE_SUFFIXES, ".zip"))
        raise ValueError(
            f"{path} has an unknown format; the known ones are {known}, text with tabs or |||, and two aligned files"
        ) from None


def read_records(records: Iterable[object], reading: Reading, origin: object) -> Iterator[Pair]:
    """Pairs from flat records, or from records that nest them under `translation`."""
    return in_direction(_values(records, reading, origin), reading.languages, origin)


def _values(records: Iterable[object], reading: Reading, origin: object) -> Iterator[list[str]]:
    keys: list[str] = []
    for number, record in enumerate(records, start=1):
        if isinstance(record, Mapping):
            nested = record.get("translation") or record.get("Translation")
            record = nested if isinstance(nested, Mapping) else record
        if not isinstance(record, Mapping):
            raise ValueError(
                f"{origin}, record {number}: expected an object with the keys {' and '.join(reading.languages)}"
            )
        if len(keys) < 2 or not all(key in record for key in keys):
            names = list(record)
            if (columns := find_columns(names, reading)) is None:
                raise missing_language(f"{origin}, record {number}", names, reading)
            keys = [names[column] for column in (*columns, *tag_columns(names, columns, reading)) if column is not None]
        values = [record[key] for key in keys]
        if any(isinstance(value, list | dict) for value in values):
            raise ValueError(f"{origin}, record {number}: each side must be one string, not a list or an object")
        yield [*map(as_text, values), *[""] * (len(values) == 1)]


def as_text(value: object) -> str:
    """A missing value is empty, and a spreadsheet's whole number has no decimals."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _read_delimited(path: Path, reading: Reading) -> Iterator[Pair]:
    lines = read_lines(path, reading.encoding)
    head = list(islice(lines, HEADER_WITHIN))
    if not any(line.strip() for line in head):
        head += lines
    if not (filled := [line for line in head if line.strip()]):
        return iter(())
    is_csv = suffix(path) == ".csv"
    has_bars = all(TRIPLE_BAR in line for line in filled)
    delimiters = [TRIPLE_BAR] if has_bars else [",", ";", "\t", "|"] if is_csv else ["\t"]
    tables = {delimiter: [cells_of(line, delimiter) for line in head] for delimiter in delimiters}
    named = ((delimiter, named_layout(rows, reading)) for delimiter, rows in tables.items())
    delimiter, layout = next(((each, found) for each, found in named if found and found.target is not None), ("", None))
    if layout is None:
        delimiter = max(tables, key=lambda each: min(len(row) for row in tables[each] if "".join(row).strip()))
        layout = named_layout(tables[delimiter], reading)
    if layout is None:
        if not is_csv and delimiter not in filled[0]:
            raise ValueError(
                f"{path}, line {head.index(filled[0]) + 1}: no tab in this line; remove a title row or add a header "
                "row under it, or name the file .csv if commas or semicolons part its columns"
            )
        layout = unnamed_layout(tables[delimiter], path, reading, needs_header=is_csv and not has_bars)
    cells = len(tables[delimiter][layout.skipped - 1]) if layout.skipped else layout.width
    remedy = f"put quotes around text that holds {delimiter!r}" if is_csv else f"{delimiter!r} must only part columns"
    rows = _cells(read_rows(path, reading.encoding, delimiter), layout, cells, path, remedy)
    return in_direction(rows, reading.languages, path)


def _cells(
    rows: Iterable[tuple[int, Sequence[str]]], layout: Layout, cells: int, path: Path, remedy: str
) -> Iterator[list[str]]:
    for number, row in rows:
        if number <= layout.skipped or not "".join(row).strip():
            continue
        # Among more than two columns, even a blank extra cell may mean that a stray delimiter shifted them.
        has_extra = (len(row) > cells and layout.width > 2) or "".join(row[layout.width :]).strip()
        if len(row) <= max(layout.source, layout.target or 0) or has_extra:
            raise ValueError(f"{path}, line {number}: {len(row)} columns instead of {layout.width}; {remedy}")
        yield layout.read(row)


def read_sheets(path: Path) -> Iterator[list[list[str]]]:
    """The rows of each sheet of a workbook that has any."""
    import python_calamine

    check_expansion(path, LARGEST_SHEET)
    try:
        book = python_calamine.load_workbook(path)
        for name in book.sheet_names:
            if rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False):
                yield [list(map(as_text, row)) for row in rows]
    except python_calamine.CalamineError as error:
        raise ValueError(f"{path} is not a readable spreadsheet: {error}") from None


def _read_spreadsheet(path: Path, reading: Reading) -> Iterator[Pair]:
    """Every sheet whose header names the sides; or, if none has one, the first."""
    sheets = [rows for rows in read_sheets(path) if any(map(any, rows))]
    layouts = [(rows, layout) for rows in sheets if (layout := named_layout(rows[:HEADER_WITHIN], reading))]
    if sheets and not layouts:
        rows = [row for row in sheets[0] if any(row)]
        layouts = [(rows, unnamed_layout(rows[:HEADER_WITHIN], path, reading, needs_header=False))]
    for rows, layout in layouts:
        # A sheet's cells cannot shift, so a note in a column of its own does no harm.
        cells = _cells(enumerate(rows, start=1), layout._replace(width=len(rows[0])), len(rows[0]), path, "")
        yield from in_direction(cells, reading.languages, path)


def _read_json(path: Path, reading: Reading) -> Iterator[Pair]:
    def records() -> Iterator[object]:
        number = 1
        try:
            if (
                suffix(path) == ".json"
                and (text := read_text(path, reading.encoding, _LARGEST_JSON_ARRAY)).lstrip()[:1] == "["
            ):
                yield from json.loads(text)
                return
            for number, line in enumerate(read_lines(path, reading.encoding), start=1):  # noqa: B007
                if line.strip():
                    yield json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{path}, line {number + error.lineno - 1}: invalid JSON ({error.msg}); write one object on each line"
            ) from None

    return read_records(records(), reading, path)


def _read_parquet(path: Path, reading: Reading) -> Iterator[Pair]:
    try:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches()
        yield from read_records((record for batch in batches for record in batch.to_pylist()), reading, path)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} is not a readable Parquet file: {error}") from None


_READERS = {
    **dict.fromkeys([".tsv", ".csv"], _read_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _read_json),
    ".parquet": _read_parquet,
    **dict.fromkeys([".xlsx", ".ods"], _read_spreadsheet),
    ".tmx": read_tmx,
    **dict.fromkeys([".xlf", ".xliff"], read_xliff),
    ".po": read_po,
}
TABLE_SUFFIXES = tuple(_READERS)
