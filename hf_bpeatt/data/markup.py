"""Parsing XML with no network, no outside entities, and libxml2's limits on how far entities may expand."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lxml import etree

from ..files import open_bytes

XML_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_SAFELY = {"resolve_entities": "internal", "no_network": True, "load_dtd": False}

type Element = etree._Element


def name_of(element: Element) -> str:
    """Without its namespace. A comment has none."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def inherited(element: Element, attribute: str) -> str | None:
    """The value on this element, or else on the nearest around it."""
    return next(filter(None, (each.get(attribute) for each in [element, *element.iterancestors()])), None)


def stream(path: Path, *names: str) -> Iterator[Element]:
    """Each element of these names. It is freed when the next is asked for, so a file may be of any size."""
    with _naming_faults(path), open_bytes(path) as file:
        for _, element in etree.iterparse(file, tag=[f"{{*}}{name}" for name in names], **_SAFELY):
            yield element
            element.clear()
            while element.getprevious() is not None and element.getparent() is not None:
                del element.getparent()[0]


def parse(path: Path) -> etree._ElementTree:
    with _naming_faults(path), open_bytes(path) as file:
        return etree.parse(file, etree.XMLParser(strip_cdata=False, **_SAFELY))


def parse_part(archive: Path, content: bytes) -> Element:
    with _naming_faults(archive):
        return etree.fromstring(content, etree.XMLParser(**_SAFELY))


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        raise ValueError(f"{path} is not valid XML, or expands too far: {error.msg}") from None
