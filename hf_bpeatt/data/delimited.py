"""Reading TSV, CSV and their kin as rows. The hard part is whether a quotation mark is syntax or text."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..files import LONGEST_LINE, read_lines

TRIPLE_BAR = "|||"
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


def cells_of(line: str, delimiter: str) -> list[str]:
    """A guess from one line alone, which is enough to know a header."""
    if delimiter in ",;":
        return next(csv.reader([line.replace("\r", " ")], delimiter=delimiter), [])
    return [cell[1:-1] if re.fullmatch('"[^"]*"', cell) else cell for cell in line.split(delimiter)]


def read_rows(path: Path, encoding: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its last line."""
    if not uses_quoting(path, encoding, delimiter):
        yield from enumerate((line.split(delimiter) for line in read_lines(path, encoding)), start=1)
        return
    rows, number = _parsed(read_lines(path, encoding), delimiter), 0
    try:
        for number, row, _ in rows:
            yield number, row
    except csv.Error as error:
        raise ValueError(f"{path}, line {number + 1}: {error}; a quote inside a quoted cell must be doubled") from None


def uses_quoting(path: Path, encoding: str, delimiter: str) -> bool:
    """With tabs or bars, only if the whole file is as a spreadsheet would write it, and some cell shows that it did."""
    if delimiter in (",", ";", TRIPLE_BAR):
        return delimiter != TRIPLE_BAR
    has_evidence, has_quoted, has_bare_comma, is_first = False, False, False, True
    try:
        for _, row, lines in _parsed(read_lines(path, encoding), delimiter):
            raw = "\n".join(lines)
            if '"' not in raw:
                has_bare_comma, is_first = has_bare_comma or "," in raw, is_first and not raw.strip()
                continue
            if len(lines) > 1 and all(line.count(delimiter) == len(row) - 1 > 0 for line in lines):
                return False  # A quotation that runs over several whole rows.
            place = 0
            for cell in row:
                is_quoted = raw.startswith('"', place)
                if '"' in cell and not is_quoted:
                    return False
                place += len(cell) + 1 + is_quoted * (2 + cell.count('"'))
                has_bare_comma |= "," in cell and not is_quoted
                has_quoted |= is_quoted and "," in cell
                # Nobody quotes a header's one word as speech.
                is_name = is_first and re.fullmatch(r"[\w-]*", cell) is not None
                has_evidence |= is_quoted and (is_name or any(mark in cell for mark in ('"', "\n", delimiter)))
            is_first = False
    except csv.Error:
        return False
    return has_evidence or (has_quoted and not has_bare_comma)  # Excel also quotes every cell that has a comma.


def _parsed(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each row with the number of its last line, and its lines as they are written."""
    raw: list[str] = []

    def noted() -> Iterator[str]:
        for line in lines:
            raw.append(line)
            yield line + "\n"

    reader = csv.reader(noted(), delimiter=delimiter, strict=True)
    for row in reader:
        yield reader.line_num, row, raw[:]
        raw.clear()
