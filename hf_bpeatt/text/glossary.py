"""A user's terms, and finding them in a sentence."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator

from ..progress import log
from .literals import WORD_OR_SIGN, Span


class Glossary:
    """Terms with their translations. One with none, or an empty one, is kept as it is.

    >>> list(Glossary([("New York", None), ("new", "neu")]).find("A NEW car in new york"))
    [Span(start=2, end=5, kind='term', translation='neu'), Span(start=13, end=21, kind='term', translation='New York')]
    """

    def __init__(self, terms: Iterable[tuple[str, str | None]]) -> None:
        # By a term's words in folded case: each spelling of it, with its translation.
        self.entries: dict[tuple[str, ...], dict[str, str]] = {}
        self.longest: dict[str, int] = {}  # By a term's first word.
        doubled = []
        for written, translated in terms:
            term, translation = (
                " ".join(unicodedata.normalize("NFC", text or "").split()) for text in (written, translated)
            )
            if not (words := tuple(map(_folded, WORD_OR_SIGN.findall(term)))):
                continue
            if self.entries.setdefault(words, {}).setdefault(term, translation or term) != (translation or term):
                doubled.append(term)
            self.longest[words[0]] = max(len(words), self.longest.get(words[0], 0))
        if doubled:
            log.warning("%d terms, such as %r, have several translations; the first is used", len(doubled), doubled[0])

    def find(self, text: str, is_mistaken: Callable[[str, str], bool] = lambda term, found: False) -> Iterator[Span]:
        """The longest term at each place, from the left. Of several spellings, the text's own wins."""
        matches = list(WORD_OR_SIGN.finditer(text))
        words, done = [_folded(match[0]) for match in matches], 0
        for first, word in enumerate(words):
            for end in range(min(first + self.longest.get(word, 0), len(words)), first, -1) if first >= done else ():
                if not (spellings := self.entries.get(tuple(words[first:end]))):
                    continue
                start, stop = matches[first].start(), matches[end - 1].end()
                term = found if (found := text[start:stop]) in spellings else next(iter(spellings))
                if not is_mistaken(term, found):
                    done = end
                    yield Span(start, stop, "term", spellings[term])
                    break


def _folded(word: str) -> str:
    return "'" if word == "’" else word.casefold()
