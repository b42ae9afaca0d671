"""Reading a glossary: a table or a TBX file whose rows have a term and its translation, or one term to keep."""

import csv
from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from ..files import read_lines
from ..languages import base_code
from .lines import Pair, suffix
from .tables import HEADER_WITHIN, SIDE_NAME, find_columns, missing_language, read_table

_MOST_BYTES = 200 * 10**6
_XML_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_NOT_TO_BE_USED = ("deprecatedTerm", "supersededTerm")


def read_glossary(path: Path, languages: Pair, encoding: str = "utf-8") -> list[Pair]:
    """A term to keep has an empty translation."""
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path} is larger than {_MOST_BYTES // 10**6} MB, the limit for a glossary")
    kind = suffix(path)
    if kind in (".tbx", ".xml"):
        terms = list(_read_tbx(path, languages))
    elif kind in (".jsonl", ".ndjson", ".json", ".parquet"):
        terms = list(read_table(path, languages, encoding))
    else:
        terms = list(_read_delimited(path, languages, encoding, is_csv=kind == ".csv"))
    if not any(term.strip() for term, _ in terms):
        raise ValueError(f"{path} has no terms for {' and '.join(languages)}")
    return terms


def _read_delimited(path: Path, languages: Pair, encoding: str, is_csv: bool) -> Iterator[Pair]:
    """Unlike a corpus, a glossary often has no header, rows of one cell, and a column of notes."""
    lines = list(read_lines(path, encoding))
    tables = []
    for delimiter in ",;\t|" if is_csv else "\t":
        try:
            tables.append(list(csv.reader((line + "\n" for line in lines), delimiter=delimiter, strict=True)))
        except csv.Error:  # Its quotes are text.
            tables.append([] if is_csv else [line.split("\t") for line in lines])
    if not any(tables) and any(lines):
        raise ValueError(f"{path} is not valid CSV; a quote inside a quoted cell must be doubled")

    headers = (
        (rows[number + 1 :], columns)
        for rows in tables
        for number, row in enumerate(rows[:HEADER_WITHIN])
        if (columns := find_columns(row, languages) or find_columns(row, ("term", "translation")))
    )
    widest = max(tables, key=lambda rows: sum(len(row) > 1 for row in rows))
    rows, (source, target) = next(headers, (widest, (0, 1)))
    first = next((row for row in rows if any(row)), [])
    if rows is widest and len(first) > 1 and all(SIDE_NAME.fullmatch(cell.strip()) for cell in first[:2]):
        raise missing_language(f"{path}, header", first, languages)
    for row in rows:
        cells = row + [""] * (max(source, target) + 1)
        yield cells[source], cells[target]


def _read_tbx(path: Path, languages: Pair) -> Iterator[Pair]:
    """Every source term of an entry gets its preferred target term. TBX 2 and 3 differ in their elements' names."""
    wanted = [base_code(language) for language in languages]
    try:
        with path.open("rb") as file:
            entries = ("{*}termEntry", "{*}conceptEntry")
            for _, entry in etree.iterparse(file, tag=entries, resolve_entities=False, no_network=True):
                terms: dict[str, list[etree._Element]] = {code: [] for code in wanted}
                for section in entry.iter("{*}langSet", "{*}langSec"):
                    code = base_code(section.get(_XML_LANGUAGE) or section.get("lang"))
                    terms.get(code, []).extend(section.iter("{*}term"))
                usable = [term for term in terms[wanted[1]] if not any(map(_notes(term).__contains__, _NOT_TO_BE_USED))]
                if usable:
                    best = min(usable, key=lambda term: "preferredTerm" not in _notes(term))
                    yield from (("".join(term.itertext()), "".join(best.itertext())) for term in terms[wanted[0]])
                entry.clear()
    except etree.XMLSyntaxError as error:
        raise ValueError(f"{path} is not valid TBX: {error.msg}") from None


def _notes(term: etree._Element) -> str:
    """The text beside a term, which holds its status."""
    return "".join(term.getparent().itertext())
