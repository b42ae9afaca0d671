"""SRT and WebVTT. Only the lines under a cue's times change."""

import html
import re
from collections.abc import Callable
from functools import partial
from itertools import groupby

from ..files import read_text
from .segments import LARGEST_DOCUMENT, Job, Segment, split_marks, written

_TIMES = re.compile(r"\s*[0-9:.,]+\s*-->\s*[0-9:.,]+")
_MARKUP = re.compile(r"(?P<closing></\w+>)|(?P<opening><[A-Za-z][^<>]*>)|<[0-9:.]+>|\{\\[^{}]*\}")
_NEW_SPEAKER = re.compile(r"(?:<[^<>]*>|\{[^{}]*\})*\s*[-–—♪\[(]|<v[ .]")


def translate_srt(job: Job) -> bytes:
    # SRT has no escapes, so what would be read as a tag or as times gets a look-alike.
    def escape(text: str) -> str:
        return re.sub(r"<(?=[/\w])", "‹", text).replace("-->", "→").replace("{\\", "(\\")

    return _translate(job, str, escape)


def translate_vtt(job: Job) -> bytes:
    return _translate(job, html.unescape, partial(html.escape, quote=False))


def _translate(job: Job, unescape: Callable[[str], str], escape: Callable[[str], str]) -> bytes:
    text = read_text(job.path, job.encoding, LARGEST_DOCUMENT)
    rows = re.findall(r"([^\r\n]*)(\r*\n|\r|\Z)", text)
    lines = [line for line, _ in rows]
    if text.strip() and not any(map(_TIMES.match, lines)) and not text.startswith("WEBVTT"):
        raise ValueError(f"{job.path} has no subtitle times; for plain text, pass --format text")

    # The lines of a cue are one sentence, wrapped, unless one of them begins another speaker's turn.
    turns: list[int | None] = []
    for number, line in enumerate(lines):
        previous = turns[-1] if turns else None
        is_next_cue = _TIMES.match(line) or (
            line.strip().isdigit() and _TIMES.match("".join(lines[number + 1 : number + 2]))
        )
        is_text = (
            line.strip() and not is_next_cue and (previous is not None or (number and _TIMES.match(lines[number - 1])))
        )
        turns.append(None if not is_text else number if previous is None or _NEW_SPEAKER.match(line) else previous)
    groups = [list(numbers) for turn, numbers in groupby(range(len(lines)), turns.__getitem__) if turn is not None]
    segments: list[Segment] = [
        [unescape(part) if isinstance(part, str) else part for part in split_marks(joined, _MARKUP)]
        for joined in ("\n".join(lines[number] for number in numbers) for numbers in groups)
    ]

    output = [line + ending for line, ending in rows]
    for numbers, before, after in zip(groups, segments, job.translate(segments), strict=True):
        if after is not before:
            wrapped = (rows[numbers[0]][1] or "\n").join(_wrapped(written(after, escape), len(numbers)))
            output[numbers[0] : numbers[-1] + 1] = [wrapped + rows[numbers[-1]][1], *[""] * (len(numbers) - 1)]
    return "".join(output).encode()


def _wrapped(text: str, lines: int) -> list[str]:
    """In at most so many lines of about equal length."""
    spaces = [match.start() for match in re.finditer(r"<[^<>]*>|\{[^{}]*\}|(?<=\S) (?=\S)", text) if match[0] == " "]
    if lines == 1 or not spaces:
        return [text]
    share = len(_MARKUP.sub("", text)) / lines
    place = min(spaces, key=lambda space: abs(len(_MARKUP.sub("", text[:space])) - share))
    return [text[:place], *_wrapped(text[place + 1 :], lines - 1)]
