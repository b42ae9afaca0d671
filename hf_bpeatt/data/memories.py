"""Translators' own files as corpora: TMX, XLIFF and PO. Formatting codes and unfinished entries are left out."""

import re
from collections.abc import Iterator
from pathlib import Path

import polib

from ..files import open_bytes, read_text
from ..languages import closest, is_other_language
from .lines import Pair, Reading
from .markup import XML_LANGUAGE, XML_SPACE, Element, inherited, name_of, stream

LARGEST_PO = 100 * 10**6  # bytes
# These hold the original file's own codes, not text.
CODE_ELEMENTS = ("bpt", "ept", "it", "ph", "ut")


def read_tmx(path: Path, reading: Reading) -> Iterator[Pair]:
    choices: dict[tuple[str, ...], list[list[str]]] = {}
    has_pairs = False
    for unit in stream(path, "tu"):
        variants = {each.get(XML_LANGUAGE) or each.get("lang") or "": each for each in unit.iterchildren("{*}tuv")}
        if (codes := tuple(variants)) not in choices:
            choices[codes] = [closest(language, codes) for language in reading.languages]
        sources, targets = choices[codes]
        if several := next((side for side in choices[codes] if len(side) > 1 and sources and targets), None):
            raise ValueError(f"{path} has both {' and '.join(several)}; name one of them with --src or --tgt")
        if sources and targets and sources != targets:
            has_pairs = True
            yield _text(variants[sources[0]].find("{*}seg")), _text(variants[targets[0]].find("{*}seg"))
    if choices and not has_pairs:
        found = ", ".join(sorted({code for codes in choices for code in codes}))
        raise ValueError(f"{path} has no unit with both {' and '.join(reading.languages)} (it has {found})")


def read_xliff(path: Path, reading: Reading) -> Iterator[Pair]:
    """Versions 1 and 2."""
    for unit in stream(path, "trans-unit", "segment"):
        source, target = unit.find("{*}source"), unit.find("{*}target")
        if source is None or inherited(unit, "translate") == "no":
            continue
        states = f"{unit.get('state')} {unit.get('subState')} {None if target is None else target.get('state')}"
        is_finished = _text(target).strip() and not re.search("new|initial|needs-", states)
        if is_finished or reading.may_lack_targets:
            texts = [_text(source), _text(target) if is_finished else ""]
            if inherited(source, XML_SPACE) != "preserve":
                texts = [re.sub("[ \t\r\n]+", " ", text) for text in texts]
            yield _in_order(texts, xliff_languages(unit), path, reading)


def xliff_languages(unit: Element) -> tuple[str | None, str | None]:
    return (
        inherited(unit, "source-language") or inherited(unit, "srcLang"),
        inherited(unit, "target-language") or inherited(unit, "trgLang"),
    )


def read_po(path: Path, reading: Reading) -> Iterator[Pair]:
    catalog = open_po(path, reading.encoding)
    languages = None, catalog.metadata.get("Language")
    for entry in catalog.translated_entries():
        forms = entry.msgstr_plural
        for texts in (
            [[entry.msgid, forms[0]], [entry.msgid_plural, forms[max(forms)]]]
            if forms
            else [[entry.msgid, entry.msgstr]]
        ):
            yield _in_order(texts, languages, path, reading)


def open_po(path: Path, encoding: str) -> polib.POFile:
    with open_bytes(path) as file:
        declared = re.search(rb"charset=(?!CHARSET)([\w-]+)", file.read(1 << 16))
    text = read_text(path, declared[1].decode() if declared and encoding == "utf-8" else encoding, LARGEST_PO)
    try:
        # With no line feed, polib would take the text for a file's name.
        return polib.pofile(text.replace("\r\n", "\n") + "\n", encoding="utf-8")
    except OSError as error:
        raise ValueError(f"{path} is not a valid PO file: {error}") from None


def _in_order(texts: list[str], declared: tuple[str | None, str | None], path: Path, reading: Reading) -> Pair:
    """A file for the opposite direction serves as well."""
    for step in (1, -1):
        if not any(map(is_other_language, reading.languages, declared[::step])):
            source, target = texts[::step]
            return source, target
    raise ValueError(f"{path} is for {' to '.join(filter(None, declared))}, not {' to '.join(reading.languages)}")


def _text(element: Element | None) -> str:
    if element is None or name_of(element) in ("", *CODE_ELEMENTS):
        return ""
    return (element.text or "") + "".join(_text(child) + (child.tail or "") for child in element)
