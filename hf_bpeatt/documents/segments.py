"""Text with inline markup, and translating it without ever showing the markup to a model.

A format turns each paragraph into a *segment*: a list of text and marks. The model gets plain numbered tags in place
of the marks, and what comes back is a segment again, which the format writes with its own escaping.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..text.literals import has_words

LARGEST_DOCUMENT = 100 * 10**6  # A document is read whole.


class Mark(NamedTuple):
    """Markup that opens a stretch of text, closes one, or stands alone. `content` is the format's own."""

    role: Literal["opening", "closing", "alone"]
    content: Any


Segment = list[str | Mark]


@dataclass(frozen=True)
class Job:
    """What a format needs to turn one file into the bytes of its translation."""

    path: Path
    translate_lines: Callable[[list[str]], list[str]]
    languages: tuple[str | None, str | None] = (None, None)
    keeps_tags: bool = True  # Whether `translate_lines` can be trusted with them.
    encoding: str = "utf-8"
    column: str | None = None

    def translate(self, segments: Sequence[Segment]) -> list[Segment]:
        """Every mark stays, once. A segment whose text does not change comes back as the same object."""
        lines = [_Line(segment) for segment in segments]
        whole = [line for line in lines if line.has_words and (self.keeps_tags or not line.marks)]
        for line, output in zip(whole, self.translate_lines([line.text for line in whole]), strict=True):
            line.take(output)
        # Where the tags cannot be carried through, each stretch between them is translated alone.
        rest = [line for line in lines if line.has_words and line.result is None]
        stretches = list(dict.fromkeys(text for line in rest for text in line.stretches()))
        translations = dict(zip(stretches, self.translate_lines(stretches), strict=True))
        for line in rest:
            line.take_stretches(translations)
        return [line.segment if line.result in (None, line.tidy) else line.result or [] for line in lines]


class _Line:
    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.result: Segment | None = None
        # Line breaks within a segment are only wrapping.
        self.tidy = [
            re.sub(r"[ \t]*[\r\n]\s*", " ", part) if isinstance(part, str) else part for part in merged(segment)
        ]
        plain = "".join(part if isinstance(part, str) else " " for part in self.tidy)
        self.has_words = has_words(plain)
        name = next(
            name for number in count() if (name := "m" * (number + 1)) and not re.search(f"</?{name}[0-9]", plain)
        )
        self.marks = dict(_tags_for([part for part in self.tidy if isinstance(part, Mark)], name))
        tags = iter(self.marks)
        self.text = "".join(part if isinstance(part, str) else next(tags) for part in self.tidy).strip()
        self._tag = re.compile(f"(</?{name}[0-9]+/?>)")

    def take(self, output: str) -> None:
        parts = self._tag.split(output.strip())
        is_whole = sorted(parts[1::2]) == sorted(self.marks) and _nests(parts[1::2])
        if is_whole and self._around_words(output) >= self._around_words(self.text):
            self._finish(
                [self.marks[part] if number % 2 else part for number, part in enumerate(parts)], output == self.text
            )

    def _around_words(self, text: str) -> set[str]:
        """The opening tags that hold any. A link that has lost its words cannot be clicked."""
        holding, waiting = set[str](), set[str]()
        for part in self._tag.split(text):
            if part not in self.marks:
                if any(map(str.isalnum, part)):
                    holding |= waiting
                    waiting.clear()
            elif part.startswith("</"):
                waiting.discard(part.replace("/", ""))
            elif not part.endswith("/>"):
                waiting.add(part)
        return holding

    def stretches(self) -> list[str]:
        return [part.strip() for part in self.tidy if isinstance(part, str) and has_words(part)]

    def take_stretches(self, translations: dict[str, str]) -> None:
        parts = [
            part.replace(part.strip(), translations[part.strip()], 1)
            if isinstance(part, str) and has_words(part)
            else part
            for part in self.tidy
        ]
        self._finish(parts, parts == self.tidy)

    def _finish(self, parts: Segment, is_unchanged: bool) -> None:
        """The white space around a segment is layout, and stays."""
        parts, whole = merged(parts), merged(self.segment)
        if parts and isinstance(parts[0], str):
            parts[0] = parts[0].lstrip()
        if parts and isinstance(parts[-1], str):
            parts[-1] = parts[-1].rstrip()
        first, last = (part if isinstance(part, str) else "" for part in (whole[0], whole[-1]))
        edges = first[: len(first) - len(first.lstrip())], last[len(last.rstrip()) :]
        self.result = self.tidy if is_unchanged else merged([edges[0], *parts, edges[1]])


def merged(segment: Segment) -> Segment:
    """With neighbouring texts joined, and no empty one."""
    result: Segment = []
    for is_text, group in groupby(filter(None, segment), lambda part: isinstance(part, str)):
        parts = list(group)
        result += ["".join(map(str, parts))] if is_text else parts
    return result


def _tags_for(marks: list[Mark], name: str) -> Iterator[tuple[str, Mark]]:
    """A mark whose partner is in another segment stands alone."""
    tags, stack = [f"<{name}{number}/>" for number in range(len(marks))], []
    for number, mark in enumerate(marks):
        if mark.role == "opening":
            stack.append(number)
        elif mark.role == "closing" and stack:
            opening = stack.pop()
            tags[opening], tags[number] = f"<{name}{opening}>", f"</{name}{opening}>"
    return zip(tags, marks, strict=True)


def _nests(tags: list[str]) -> bool:
    stack: list[str] = []
    for tag in tags:
        if tag.startswith("</"):
            if not stack or stack.pop() != tag.replace("/", ""):
                return False
        elif not tag.endswith("/>"):
            stack.append(tag)
    return True


def split_marks(text: str, pattern: re.Pattern) -> Segment:
    """Each match is a mark that holds its own text. The groups `opening` and `closing` give it those roles."""
    segment: Segment = []
    done = 0
    for match in pattern.finditer(text):
        groups = match.groupdict()
        role = "opening" if groups.get("opening") else "closing" if groups.get("closing") else "alone"
        segment += [text[done : match.start()], Mark(role, match[0])]  # type: ignore[arg-type]
        done = match.end()
    return merged([*segment, text[done:]])


def written(segment: Segment, escape: Callable[[str], str] = str) -> str:
    """For a format whose marks hold their own text."""
    return "".join(escape(part) if isinstance(part, str) else part.content for part in segment)
