"""Markdown. Each paragraph, heading and table cell is replaced where it stands, and every other character stays."""

import re
from collections.abc import Iterator
from itertools import accumulate, takewhile

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from ..files import read_text
from ..text.literals import replaced
from .html import is_not_prose, translate_fragments
from .segments import LARGEST_DOCUMENT, Job, Mark, Segment, merged, split_marks, written

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n.*?\n\1[ \t]*(?:\n|$)", re.DOTALL)
# Common extensions that the parser takes for text: footnotes, tasks, alerts, templates, ids and mathematics.
_EXTENSIONS = re.compile(
    r"\[\^[^\]\s]+\]:?|^\[(?:[ xX]|![A-Z]+)\]|\{%.*?%\}|\{\{.*?\}\}|\{#[\w-]+\}|\$\$?(?=\S)[^$]+(?<=\S)\$\$?(?![0-9])"
)
# Lines that are markup alone: an alert's or a container's marker, or that of an admonition, whose text is indented.
_MARKER_LINE = re.compile(r"\[!\w+\][+-]?|:::.*|(?P<admonition>(?:!!!|\?\?\?\+?) +[\w -]+(?:\".*\")?)")
_MOST_LINES_OF_MATHEMATICS = 100
_SPECIAL = re.compile(r"[\\`*_\[\]<&|~]|^[#>+=:!?$-]|(?<=^[0-9])[.)]|(?<=^[0-9]{2})[.)]")
_TAG = re.compile(r"<(/?)(\w+)")


def _pass_over_extension(state: StateBlock, start: int, end: int, only_looking: bool) -> bool:
    """A rule for the parser, which would join a marker's line or a `$$` block to a paragraph."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] : state.eMarks[number]].strip()

    marker, last = _MARKER_LINE.fullmatch(line(start)), None
    if line(start).startswith("$$") and line(start).count("$$") == 1:
        later = takewhile(line, range(start + 1, min(end, start + _MOST_LINES_OF_MATHEMATICS)))
        last = next((number for number in later if "$$" in line(number)), None)
    if state.is_code_block(start) or not (marker or last):
        return False
    if not only_looking:
        state.line = (last or start) + 1
        if marker and marker["admonition"]:
            state.blkIndent, state.level = state.blkIndent + 4, state.level + 1
            state.md.block.tokenize(state, state.line, end)
            state.blkIndent, state.level = state.blkIndent - 4, state.level - 1
    return True


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("commonmark", {"store_labels": True})
        self.enable(["table", "strikethrough"])
        self.block.ruler.before("table", "extension", _pass_over_extension, {"alt": ["paragraph", "blockquote"]})

    def normalizeLink(self, url: str) -> str:
        return url  # As it is written.

    def normalizeLinkText(self, link: str) -> str:
        return link


def translate_markdown(job: Job) -> bytes:
    original = read_text(job.path, job.encoding, LARGEST_DOCUMENT)
    text, parser = re.sub(r"\r\n?", "\n", original), _Parser()
    front = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    body, references = text[len(front) :], {}  # type: ignore[var-annotated]
    tokens = parser.parse(body, references)
    places = [(token, *place) for token, place in _located(tokens, body)]
    prose = [(token, start, end, prefix) for token, start, end, prefix in places if token.type == "inline"]
    segments = [_segment(token.children or [], prefix) for token, _, _, prefix in prose]

    edits = []
    for (_, start, end, prefix), before, after in zip(prose, segments, job.translate(segments), strict=True):
        if after is not before:
            # Escapes make a file hard to read, so they are used only where the text would become markup.
            plain = written(after)
            block = parser.parse(plain.replace(f"\n{prefix}", "\n"), references)
            is_safe = (
                "|" not in plain and len(block) == 3 and _segment(block[1].children or [], prefix) == merged(after)
            )
            edits.append((start, end, plain if is_safe and block[0].tag == "p" else written(after, _escaped)))
    blocks = [(start, end) for token, start, end, prefix in places if token.type == "html_block" and not prefix.strip()]
    pages = translate_fragments([body[start:end] for start, end in blocks], job)
    edits += [(*place, page) for place, page in zip(blocks, pages, strict=True)]
    return (front + replaced(body, edits)).replace("\n", "\r\n" if "\r\n" in original else "\n").encode()


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda special: "\\" + special[0], text)


def _located(tokens: list[Token], body: str) -> Iterator[tuple[Token, tuple[int, int, str]]]:
    """Each block of prose with its start, its end, and what its later lines begin with. The parser gives only lines."""
    line_starts, done = [0, *accumulate(len(line) + 1 for line in body.split("\n"))], 0
    for previous, token in zip([None, *tokens], tokens, strict=False):
        if token.type not in ("inline", "html_block") or not token.map or not token.content.strip():
            continue
        lines = [line.strip() for line in token.content.strip().split("\n")]
        if previous and previous.tag in ("td", "th"):
            lines = [lines[0].replace("|", "\\|")]
        starts, done = [], max(done, line_starts[token.map[0]])
        for line in lines:
            starts.append(body.index(line, done))
            done = starts[-1] + len(line)
        prefix = body[body.rfind("\n", 0, starts[-1]) + 1 : starts[-1]] if len(lines) > 1 else ""
        yield token, (starts[0], done, prefix)


def _segment(tokens: list[Token], prefix: str) -> Segment:
    segment: Segment = []
    links: list[Token] = []
    skipped = ""  # The HTML element, such as <code>, whose content is being passed over.
    for token in tokens:
        parts: Segment
        if token.type == "link_open":
            links.append(token)
        is_autolink = bool(links) and links[-1].markup == "autolink"
        if token.type == "text":
            parts = [Mark("alone", f"<{token.content}>")] if is_autolink else split_marks(token.content, _EXTENSIONS)
        elif token.type in ("link_open", "link_close"):
            text = "[" if token.nesting > 0 else "]" + _destination(links.pop(), "href")
            parts = [] if is_autolink else [Mark("opening" if token.nesting > 0 else "closing", text)]
        elif token.type == "html_inline" and (tag := _TAG.match(token.content)):
            is_alone = token.content.endswith("/>") or tag[2] in ("br", "img", "wbr")
            parts = [Mark("alone" if is_alone else "closing" if tag[1] else "opening", token.content)]
            skipped = ("" if tag[2] == skipped else skipped) if tag[1] else skipped or tag[2] * is_not_prose(tag[2], {})
        else:
            parts = [_other(token, prefix)]
        segment += [Mark("alone", _escaped(part)) if skipped and isinstance(part, str) else part for part in parts]
    return merged(segment)


def _other(token: Token, prefix: str) -> str | Mark:
    match token.type:
        case "softbreak":
            return " "
        case "hardbreak":
            return Mark("alone", f"  \n{prefix}")
        case "code_inline":
            space = " " * (token.content.startswith("`") or token.content.endswith("`"))
            return Mark("alone", token.markup + space + token.content + space + token.markup)
        case "image":
            return Mark("alone", f"![{token.content}]{_destination(token, 'src')}")
    return Mark(("closing", "alone", "opening")[token.nesting + 1], token.markup or token.content)


def _destination(link: Token, attribute: str) -> str:
    if label := link.meta.get("label"):
        return f"[{label.lower()}]"
    address, title = str(link.attrs[attribute]), str(link.attrs.get("title", "")).replace('"', '\\"')
    is_plain = " " not in address and address.count("(") == address.count(")")
    return "(" + (address if is_plain else f"<{address}>") + (f' "{title}"' if title else "") + ")"
