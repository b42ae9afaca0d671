"""Reading a glossary: a table or a TBX file whose rows have a term and its translation, or one term to keep."""

import csv
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..files import check_size, read_lines, read_text
from ..languages import closest
from .directions import in_direction
from .headers import HEADER_WITHIN, Layout, missing_language, named_layout, names_a_side
from .lines import Pair, Reading, suffix
from .markup import XML_LANGUAGE, Element, stream
from .tables import TABLE_SUFFIXES, read_sheets, read_table

_MOST_BYTES = 200 * 10**6
_NOT_TO_BE_USED = ("deprecatedTerm", "supersededTerm")


def read_glossary(path: Path, languages: Pair, encoding: str = "utf-8") -> list[Pair]:
    """A term to keep has an empty translation."""
    check_size(path, _MOST_BYTES)
    kind = suffix(path)
    if kind in (".tbx", ".xml"):
        terms = list(_read_tbx(path, languages))
    elif kind in (".xlsx", ".ods"):
        terms = [term for rows in read_sheets(path) for term in _terms([rows], path, languages)]
    elif kind == ".json" and (plain := _plain_object(path, languages, encoding)):
        terms = plain
    elif kind in TABLE_SUFFIXES and kind not in (".csv", ".tsv"):
        terms = list(read_table(path, Reading(languages, encoding, may_lack_targets=True)))
    else:
        terms = list(_terms(_readings(path, encoding, is_csv=kind == ".csv"), path, languages))
    if not any(term.strip() for term, _ in terms):
        raise ValueError(f"{path} has no terms for {' and '.join(languages)}")
    return terms


def _plain_object(path: Path, languages: Pair, encoding: str) -> list[Pair]:
    """One JSON object from each term to its translation, as `Translator` takes a dict."""
    with suppress(ValueError, AttributeError):
        terms = json.loads(read_text(path, encoding, _MOST_BYTES))
        if not closest(languages[0], terms.keys()) and all(isinstance(value, str | None) for value in terms.values()):
            return [(term, translation or "") for term, translation in terms.items()]
    return []


def _readings(path: Path, encoding: str, is_csv: bool) -> list[list[list[str]]]:
    """The rows that each possible delimiter gives."""
    lines, tables = [line for line in read_lines(path, encoding) if line.strip()], []
    if not is_csv and lines and all("\t" not in line and ("," in line or ";" in line) for line in lines):
        raise ValueError(f"{path} has commas or semicolons but no tab; if those part its columns, name it .csv")
    for delimiter in "\t;|," if is_csv else "\t":
        try:
            tables.append(list(csv.reader((line + "\n" for line in lines), delimiter=delimiter, strict=True)))
        except csv.Error:  # Its quotes are text.
            tables += [] if is_csv else [[line.split("\t") for line in lines]]
    if not tables:
        raise ValueError(f"{path} is not valid CSV; a quote inside a quoted cell must be doubled")
    return tables


def _terms(tables: list[list[list[str]]], path: Path, languages: Pair) -> Iterator[Pair]:
    """Unlike a corpus, a glossary often has no header, rows of one cell, and a column of notes."""
    readings = Reading(languages), Reading(languages, columns=("term", "translation"))
    named = ((rows, named_layout(rows[:HEADER_WITHIN], reading)) for reading in readings for rows in tables)
    rows, layout = next(((rows, layout) for rows, layout in named if layout), ([], None))
    if layout is None:
        rows, layout = max(tables, key=lambda rows: sum(len(row) > 1 for row in rows)), Layout(0, 2, 0, 1)
        if len(first := next(filter(any, rows), [])) > 1 and all(map(names_a_side, first[:2])):
            raise missing_language(f"{path}, header", first, readings[0], "rename the columns")
    return in_direction(map(layout.read, rows[layout.skipped :]), languages, path)


def _read_tbx(path: Path, languages: Pair) -> Iterator[Pair]:
    """Every source term of an entry gets its preferred target term. TBX 2 and 3 differ in their elements' names."""
    for entry in stream(path, "termEntry", "conceptEntry"):
        sections = {
            each.get(XML_LANGUAGE) or each.get("lang") or "": each for each in entry.iter("{*}langSet", "{*}langSec")
        }
        sources, targets = (
            [term for code in closest(language, sections) for term in sections[code].iter("{*}term")]
            for language in languages
        )
        if usable := [term for term in targets if not any(map(_notes(term).__contains__, _NOT_TO_BE_USED))]:
            best = min(usable, key=lambda term: "preferredTerm" not in _notes(term))
            yield from (("".join(term.itertext()), "".join(best.itertext())) for term in sources)


def _notes(term: Element) -> str:
    """The text beside a term, which holds its status."""
    return "".join(term.getparent().itertext())
