"""HTML. Tags, attributes and comments are copied as they are written, so the page is never rebuilt from a tree."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from html.parser import HTMLParser
from itertools import accumulate

import webencodings

from ..files import open_bytes, read_text
from .segments import LARGEST_DOCUMENT, Job, Mark, Segment, written

_INLINE = re.compile(
    "a|abbr|b|bdi|bdo|big|br|cite|code|data|del|dfn|em|font|i|img|input|ins|kbd|mark|math|q|s|samp|small|span|strike|"
    "strong|sub|sup|svg|time|tt|u|var|wbr"
)
_VOID = re.compile("area|base|br|col|embed|hr|img|input|link|meta|source|track|wbr")
_NOT_PROSE = re.compile("script|style|pre|code|kbd|samp|var|tt|textarea|svg|math")
_CELL_ENDS = "td th tr tbody thead tfoot"
_BLOCKS = (
    "address article aside blockquote dd details dialog div dl dt fieldset figcaption figure footer form h1 h2 h3 h4 "
    "h5 h6 header hgroup hr li main menu nav ol p pre search section table ul"
)
# The elements whose end tag may be left out, each with the start tags that then end it.
_ENDED_BY = {
    name: set(ends.split())
    for names, ends in {
        "p": f"{_BLOCKS} {_CELL_ENDS}",
        "li": "li",
        "dt dd": "dt dd",
        "rt rp": "rt rp",
        "option": "option optgroup",
        "optgroup": "optgroup",
        "td th caption colgroup": _CELL_ENDS,
        "tr": "tr tbody thead tfoot",
        "thead tbody": "tbody tfoot",
        "head": "body",
    }.items()
    for name in names.split()
}
_CHARSET = re.compile(rb"""<meta[^>]*charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)


def translate_html(job: Job) -> bytes:
    """A page that declares an encoding keeps it."""
    with open_bytes(job.path) as file:
        declared = _CHARSET.search(file.read(4096))
    codec = webencodings.lookup(declared[1].decode() if declared else job.encoding) or webencodings.UTF8
    text = read_text(job.path, codec.name if job.encoding == "utf-8" else job.encoding, LARGEST_DOCUMENT)
    (translated,) = translate_fragments([text], job)
    is_declared = declared and not codec.name.startswith("utf-16")
    return codec.codec_info.encode(translated, "xmlcharrefreplace")[0] if is_declared else translated.encode()


def translate_fragments(fragments: list[str], job: Job) -> list[str]:
    pages = [list(_Page(fragment).blocks()) for fragment in fragments]
    results = iter(job.translate([segment for page in pages for _, segment in page]))
    escape = partial(html.escape, quote=False)
    return [
        "".join(raw if (result := next(results)) is segment else written(result, escape) for raw, segment in page)
        for page in pages
    ]


def is_not_prose(name: str, attributes: dict[str, str | None]) -> bool:
    is_marked = attributes.get("translate") == "no" or "notranslate" in (attributes.get("class") or "").split()
    return is_marked or bool(_NOT_PROSE.fullmatch(name))


class _Page(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.text, self.line_starts = text, [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self.events: list[tuple[int, str]] = []  # Where each part begins, and its role: a mark's, "text" or "block".
        self.open: list[tuple[str, bool]] = []  # The elements around this place, and whether each is passed over.
        self.open_names = Counter[str]()
        self.feed(text)
        self.close()

    def blocks(self) -> Iterator[tuple[str, Segment]]:
        """The whole page, in stretches: each as it is written, and as a segment."""
        start = 0
        segment: Segment = []
        ends = [place for place, _ in self.events[1:]] + [len(self.text)]
        for (place, role), end in zip(self.events, ends, strict=False):
            raw = self.text[place:end]
            if role == "block":
                yield from [(self.text[start:place], segment), (raw, [])]
                start, segment = end, []
            else:
                segment.append(html.unescape(raw) if role == "text" else Mark(role, raw))  # type: ignore[arg-type]
        yield self.text[start:], segment

    @property
    def _is_skipping(self) -> bool:
        return bool(self.open) and self.open[-1][1]

    def _close_innermost(self) -> None:
        self.open_names[self.open.pop()[0]] -= 1

    def _note(self, role: str) -> None:
        if not self._is_skipping:
            line, column = self.getpos()
            self.events.append((self.line_starts[line - 1] + column, role))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        while self.open and tag in _ENDED_BY.get(self.open[-1][0], ()):
            self._close_innermost()
        is_void, skips = _VOID.fullmatch(tag), self._is_skipping or is_not_prose(tag, dict(attrs))
        self._note("block" if not _INLINE.fullmatch(tag) else "alone" if is_void or skips else "opening")
        if not is_void:
            self.open.append((tag, skips))
            self.open_names[tag] += 1

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._note("alone" if _INLINE.fullmatch(tag) else "block")

    def handle_endtag(self, tag: str) -> None:
        while self.open_names[tag] and self.open[-1][0] != tag:
            self._close_innermost()
        self._note("closing" if _INLINE.fullmatch(tag) else "block")
        if self.open_names[tag]:
            self._close_innermost()

    def handle_data(self, data: str) -> None:
        self._note("text")

    def handle_comment(self, data: str) -> None:
        self._note("alone")

    handle_pi = handle_comment

    def handle_decl(self, decl: str) -> None:
        self._note("block")

    def unknown_decl(self, data: str) -> None:
        self._note("block")
