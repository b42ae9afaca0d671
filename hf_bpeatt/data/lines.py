"""Two files whose lines translate each other: plain text, or the markup of IWSLT and WMT."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from ..files import read_lines

Pair = tuple[str, str]

_SEGMENT = re.compile(r"<seg\b[^>]*?(?:/>|>(.*?)</seg>)", re.DOTALL | re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w+;")
_TALK_METADATA = re.compile(r"\s*</?(url|talkid|keywords|speaker|reviewer|translator|doc)\b")
_TALK_TEXT_TAGS = re.compile(r"</?(title|description)>")


@dataclass(frozen=True)
class Reading:
    """How to read a corpus's files."""

    languages: Pair
    encoding: str = "utf-8"
    lowercase: bool = False
    columns: Pair | None = None  # A table's, by header or by number from 1.
    may_lack_targets: bool = False  # True of a test set.


def suffix(path: Path) -> str:
    """The ending that says what a file holds, compressed or not."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def strip_wrapping(name: str) -> str:
    """A file's name in lower case, without the endings that follow its language."""
    return re.sub(r"(\.(txt|sgml?|xml))?(\.gz)?$", "", name.lower(), count=1)


def read_segments(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """One side's sentences. The file's name says which markup, if any, surrounds them."""
    lines = read_lines(path, encoding)
    if suffix(path) in (".sgm", ".sgml", ".xml"):
        # Not an XML parser: these releases hold bare ampersands.
        segments = _SEGMENT.findall("\n".join(lines))
        if not segments:
            raise ValueError(f"{path} has no <seg> elements; expected the XML of IWSLT or the SGML of WMT")
        return (_ENTITY.sub(lambda entity: html.unescape(entity[0]), text.replace("\n", " ")) for text in segments)
    if path.name.startswith("train.tags."):
        return (_TALK_TEXT_TAGS.sub("", line) for line in lines if not _TALK_METADATA.match(line))
    return lines


def read_aligned(source: Path, target: Path, encoding: str) -> Iterator[Pair]:
    return align([read_segments(source, encoding), read_segments(target, encoding)], [source, target])  # type: ignore[return-value]


def align(columns: list[Iterable[str]], names: list) -> Iterator[tuple[str, ...]]:
    """Zip lines, ignoring blank ones at the end and refusing unequal counts."""
    rows = zip_longest(*columns)
    blank_rows = 0
    for number, row in enumerate(rows):
        if None in row:
            counts = [number] * len(columns)
            for extra, rest in enumerate([row, *rows], start=number + 1):
                counts = [extra if line and line.strip() else count for line, count in zip(rest, counts, strict=True)]
            if max(counts) > number:
                short, long = row.index(None), counts.index(max(counts))
                raise ValueError(
                    f"{names[long]} has {counts[long]} lines but {names[short]} has {number}; "
                    "each line must match the same line of the other file"
                )
        elif row[0].strip() or any(line.strip() for line in row):
            yield from [("",) * len(columns)] * blank_rows
            yield row
            blank_rows = 0
        else:
            blank_rows += 1
