"""Replacing the text of an xlsx file's cells. Every other part, such as a chart, is copied as it is."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from ..data.archives import LARGEST_SHEET, check_expansion, opened
from ..data.markup import XML_SPACE, Element, name_of, parse_part

# What XML cannot hold is written as _xHHHH_, and so is an underscore that would look like that.
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Cell(NamedTuple):
    row: int  # Both count from 0.
    column: int
    text: str  # Empty for a number or a formula.
    element: Element


class Workbook:
    def __init__(self, path: Path) -> None:
        check_expansion(path, LARGEST_SHEET)
        with opened(path) as archive:
            self._contents = {name: archive.read(name) for name in archive.namelist()}
        self._parts = {
            name: root
            for name, content in self._contents.items()
            if name.startswith("xl/") and name.endswith(".xml")
            if name_of(root := parse_part(path, content)) in ("workbook", "worksheet", "sst")
        }
        self._shared = {str(number): item for number, item in enumerate(self._find("{*}si"))}
        self.sheets = [root for root in self._parts.values() if name_of(root) == "worksheet"]
        if not self.sheets:
            raise ValueError(f"{path} holds no xlsx sheet; save it as an Excel workbook")

    def cells(self, sheet: Element) -> Iterator[Cell]:
        """A row or a cell that does not give its place follows the one before."""
        number = 0
        for row in sheet.iterfind("{*}sheetData/{*}row"):
            number, column = int(row.get("r", number + 1)), 0
            for cell in row.iterfind("{*}c"):
                letters = cell.get("r", "").rstrip("0123456789").upper()
                column = reduce(lambda left, letter: 26 * left + ord(letter) - 64, letters, 0) or column + 1
                yield Cell(number - 1, column - 1, self._text(cell), cell)

    def replace(self, cell: Cell, text: str) -> None:
        """The cell holds its new text itself, since other cells may share the old."""
        element, namespace = cell.element, etree.QName(cell.element).namespace
        element.set("t", "inlineStr")
        del element[:]
        item = etree.SubElement(element, etree.QName(namespace, "is"))
        run = etree.SubElement(item, etree.QName(namespace, "t"), {XML_SPACE: "preserve"})
        run.text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)

    def saved(self) -> bytes:
        """The file, without the texts that no cell shows any more. Excel works its formulas out again on opening it."""
        shown = {value.text for value in self._find("{*}sheetData/{*}row/{*}c[@t='s']/{*}v")}
        for number in self._shared.keys() - shown:
            item = self._shared[number]
            item[:] = [etree.Element(etree.QName(etree.QName(item).namespace, "t"))]
        for calculation in self._find("{*}calcPr"):
            calculation.set("fullCalcOnLoad", "1")
        changed = {
            name: etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True)
            for name, root in self._parts.items()
        }
        with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in (self._contents | changed).items():
                archive.writestr(name, content)
        return output.getvalue()

    def _find(self, route: str) -> Iterator[Element]:
        return (element for root in self._parts.values() for element in root.iterfind(route))

    def _text(self, cell: Element) -> str:
        item = self._shared.get(cell.findtext("{*}v", "")) if cell.get("t") == "s" else cell.find("{*}is")
        if item is None or cell.find("{*}f") is not None:
            return ""
        # rPh holds the reading that was typed for Japanese characters.
        text = "".join(part.text or "" for part in item.iter("{*}t") if name_of(part.getparent()) != "rPh")
        units = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
        return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
