"""One column of a table. Its cells are replaced, and the header and all other cells stay."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import Any, cast

from ..data.delimited import cells_of, read_rows, uses_quoting
from ..data.headers import HEADER_WITHIN
from ..files import read_lines, read_text
from ..text.literals import replaced
from .segments import LARGEST_DOCUMENT, Job, written
from .workbook import Cell, Workbook

_FORMULA_STARTS = ("=", "+", "-", "@")
_FORMULA = re.compile(r"""=[\w$("']""")
_WIDEST_SHEET = 16_384
_BETWEEN_JSON_VALUES = re.compile(r"\s*[{:,]\s*")


def translate_csv(job: Job) -> bytes:
    return _translate_delimited(job, ",;\t|")


def translate_tsv(job: Job) -> bytes:
    return _translate_delimited(job, "\t")


def _translate_delimited(job: Job, delimiters: str) -> bytes:
    ending = "\r\n" if "\r\n" in read_text(job.path, job.encoding, LARGEST_DOCUMENT) else "\n"
    head = list(islice(read_lines(job.path, job.encoding), HEADER_WITHIN))
    tables = {delimiter: [cells_of(line, delimiter) for line in head] for delimiter in delimiters}
    delimiter = max(tables, key=lambda each: (_place(tables[each], job) is not None, sum(map(len, tables[each]))))
    numbered = list(read_rows(job.path, job.encoding, delimiter))
    rows = [row for _, row in numbered]
    first, column = _found(_place(rows, job), rows, job)
    for number, row in numbered[first:] if first else ():
        if "".join(row[(width := len(rows[first - 1])) :]).strip():
            raise ValueError(
                f"{job.path}, line {number}: {len(row)} columns instead of {width}; "
                f"put quotes around text that holds {delimiter!r}"
            )
    filled = [row for row in rows[first:] if column < len(row) and not _FORMULA.match(row[column])]
    for row, text in zip(filled, _translated([row[column] for row in filled], job), strict=True):
        # A spreadsheet would run such a cell as a formula.
        row[column] = "'" * (text != row[column] and text.lstrip().startswith(_FORMULA_STARTS)) + text
    output = io.StringIO()
    if uses_quoting(job.path, job.encoding, delimiter):
        csv.writer(output, delimiter=delimiter, lineterminator=ending).writerows(rows)
    else:
        output.writelines(delimiter.join(cell.replace(delimiter, " ") for cell in row) + ending for row in rows)
    return output.getvalue().encode("utf-8-sig" if job.path.read_bytes()[:3] == b"\xef\xbb\xbf" else "utf-8")


def translate_xlsx(job: Job) -> bytes:
    book = Workbook(job.path)
    heads = {sheet: _head(book.cells(sheet)) for sheet in book.sheets}
    places = {sheet: place for sheet, head in heads.items() if (place := _place(head, job))}
    _found(next(iter(places.values()), None), next(iter(heads.values())), job)
    cells = [
        cell
        for sheet, (first, column) in places.items()
        for cell in book.cells(sheet)
        if cell.text and cell.row >= first and cell.column == column
    ]
    for cell, text in zip(cells, _translated([cell.text for cell in cells], job), strict=True):
        if text != cell.text:
            book.replace(cell, text)
    return book.saved()


def _head(cells: Iterator[Cell]) -> list[list[str]]:
    texts = {(cell.row, cell.column): cell.text for cell in takewhile(lambda cell: cell.row < HEADER_WITHIN, cells)}
    width = min(max((column + 1 for _, column in texts), default=0), _WIDEST_SHEET)
    return [[texts.get((row, column), "") for column in range(width)] for row in range(HEADER_WITHIN)]


def translate_jsonl(job: Job) -> bytes:
    """Only the strings are replaced, since parsing and writing a record would round its numbers."""
    text, offset, found, first_keys = read_text(job.path, job.encoding, LARGEST_DOCUMENT), 0, [], None
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            members = list(_members(line)) if line.strip() and json.loads(line).keys() else []
        except (ValueError, AttributeError):
            raise ValueError(f"{job.path}, line {number}: expected one JSON object on each line") from None
        found += [(value, offset + start, offset + end) for key, value, start, end in members if key == job.column]
        first_keys, offset = first_keys or [key for key, *_ in members], offset + len(line) + 1
    _found((0, 0) if found else None, [first_keys or []], job)
    cells = [cell for cell in found if isinstance(cell[0], str)]
    outputs = zip(cells, _translated([value for value, *_ in cells], job), strict=True)
    edits = [(start, end, json.dumps(new, ensure_ascii=False)) for (old, start, end), new in outputs if new != old]
    return replaced(text, edits).encode()


def _members(record: str) -> Iterator[tuple[str, Any, int, int]]:
    """Each key of a valid JSON object, with its value and where that is written."""
    decode, end = json.JSONDecoder().raw_decode, 0
    while before_key := _BETWEEN_JSON_VALUES.match(record, end):
        key, end = decode(record, before_key.end())
        start = cast(re.Match, _BETWEEN_JSON_VALUES.match(record, end)).end()
        value, end = decode(record, start)
        yield key, value, start, end


def _place(rows: Sequence[Sequence[str]], job: Job) -> tuple[int, int] | None:
    """The first row of data, and the column. A number is for a table with no header."""
    name = (job.column or "").strip().lower()
    for number, row in enumerate(rows[:HEADER_WITHIN], start=1):
        if name in (names := [cell.strip().lower() for cell in row]) and not name.isdecimal():
            return number, names.index(name)
    return (0, int(name) - 1) if name.isdecimal() and 0 < int(name) <= max(map(len, rows), default=0) else None


def _found(place: tuple[int, int] | None, rows: Sequence[Sequence[str]], job: Job) -> tuple[int, int]:
    if place is None:
        names = ", ".join(repr(cell[:30]) for cell in next(filter(any, rows), [])[:15])
        raise ValueError(f"{job.path} has no column {job.column!r}; its first row has {names or 'nothing'}")
    return place


def _translated(cells: list[str], job: Job) -> list[str]:
    """A cell keeps its line breaks."""
    lines = iter(job.translate([[line] for cell in cells for line in cell.split("\n")]))
    return ["\n".join(written(next(lines)) for _ in cell.split("\n")) for cell in cells]
