"""Before the model: a sentence's case is mended, and its literals, terms and unknown names give way to slots."""

import html
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import regex

from ..segmentation.vocabulary import SLOTS, Vocabulary
from ..text.casing import recased
from ..text.glossary import Glossary
from ..text.lexicon import Lexicon
from ..text.literals import TAGS, Span, blanked, find_literals, replaced
from ..text.slots import Slotted, hint_for, spaced
from .sentences import cut

_SYMBOL = regex.compile(r"[\p{So}\p{Sm}\p{Sc}]")
_ENTITY_IN_WORD = regex.compile(r"(?<=\p{L})&#?\w{2,8};|&#?\w{2,8};(?=\p{L})")
_JOINABLE = ("placeholder", "emoji")
_LONGEST_ACRONYM = 3
_BULLET = regex.compile(r"(?:[-–—•·*>#]+|[0-9]{1,2}\))\s+")


class Filling(NamedTuple):
    kind: str
    text: str  # What the slot becomes in the translation.
    hint: str


class Masked(NamedTuple):
    """A sentence, or a part of a long one. Until `numbered`, every slot in its text is the first."""

    text: str
    fillings: tuple[Filling, ...] = ()
    before: str = ""  # These two stay at the edges, and the model never sees them.
    after: str = ""
    was_upper: bool = False

    def in_parts(self, parts: int) -> Iterator["Masked"]:
        """At least so many, and none with more fillings than there are slots."""
        parts = max(parts, -(-len(self.fillings) // len(SLOTS)))
        texts, first = cut(self.text, parts), 0
        if len(texts) == 1 and len(self.fillings) > len(SLOTS):  # One word holds them all.
            texts = [self.text[: len(self.text) // 2], self.text[len(self.text) // 2 :]]
        for number, text in enumerate(texts):
            edges = self.before * (number == 0), self.after * (number == len(texts) - 1)
            part = Masked(text, self.fillings[first : first + text.count(SLOTS[0])], *edges, self.was_upper)
            first += len(part.fillings)
            yield from part.in_parts(2) if len(part.fillings) > len(SLOTS) else [part]

    def numbered(self) -> Slotted:
        first, *rest = self.text.split(SLOTS[0]) if self.fillings else [self.text]
        text = first + "".join(slot + following for slot, following in zip(SLOTS, rest, strict=False))
        return Slotted(text, {slot: filling.hint for slot, filling in zip(SLOTS, self.fillings, strict=False)})


@dataclass(frozen=True, eq=False)
class Masker:
    vocabulary: Vocabulary
    lexicon: Lexicon
    glossary: Glossary | None = None

    def __call__(self, sentence: str) -> Masked:
        before, sentence, after, literals = without_edges(sentence)
        text, was_upper = recased(sentence, literals, self.lexicon)
        spans = [span for span in literals if span.kind != "number" or self.lexicon.copies_numbers]
        if self.glossary:
            spans = with_terms(self.glossary, sentence, spans, self._is_mistaken)
        spans += self.lexicon.find_names(text, spans)
        # A symbol that training never had could only be copied byte by byte.
        symbols = _SYMBOL.finditer(blanked(text, spans))
        spans += [Span(*found.span(), "emoji") for found in symbols if found[0] not in self.vocabulary.ids]

        masked = masked_at(text, spans, lambda span: self._filling(span, sentence, text, was_upper))
        return masked._replace(before=before, after=after, was_upper=was_upper)

    def _is_mistaken(self, term: str, text: str) -> bool:
        """The acronyms IT and WHO are not the words "it" and "who"."""
        is_acronym = term.isupper() and len(term) <= _LONGEST_ACRONYM
        return is_acronym and not text.isupper() and text.lower() in self.lexicon.words

    def _filling(self, span: Span, original: str, recased: str, was_upper: bool) -> Filling:
        text = original[span.start : span.end]
        if span.kind == "number":
            text = self.lexicon.localized(text, recased[: span.start])
        elif span.translation is not None:
            is_kept, text = span.translation.lower() == text.lower(), span.translation
            text = text.upper() if was_upper and not is_kept else text
            span = span._replace(kind="name") if is_kept else span
        return Filling(span.kind, text, hint_for(span.kind, recased[span.start : span.end], span.translation))


def without_edges(sentence: str) -> tuple[str, str, str, list[Span]]:
    """What stands before the words, the rest, what stands after them, and the literals of the rest."""
    sentence = _ENTITY_IN_WORD.sub(_as_letter, sentence)
    literals = list(find_literals(sentence))
    start, end = _middle(sentence, literals)
    inner = [Span(first - start, last - start, kind) for first, last, kind, _ in literals if start <= first < end]
    return sentence[:start], sentence[start:end], sentence[end:], inner


def with_terms(
    glossary: Glossary, sentence: str, literals: list[Span], is_mistaken: Callable[[str, str], bool]
) -> list[Span]:
    """A term may hold whole literals, as "Windows 2000" does, but no markup and no part of one."""
    markup, spans = [span for span in literals if span.kind in (*TAGS, "placeholder")], list(literals)
    for term in glossary.find(blanked(sentence, markup, "\0"), is_mistaken):
        touched = [span for span in literals if span.start < term.end and term.start < span.end]
        is_in_word = regex.match(r"['’](?!s\b)\p{L}", sentence[term.end : term.end + 3])  # as "can" in "can't"
        if not is_in_word and all(term.start <= span.start and span.end <= term.end for span in touched):
            spans = [span for span in spans if span not in touched] + [term]
    return spans


def masked_at(text: str, spans: list[Span], filling: Callable[[Span], Filling]) -> Masked:
    spans = _joined(sorted(spans))
    edits = [(span.start, span.end, spaced(span.kind, SLOTS[0])) for span in spans]
    return Masked(replaced(text, edits), tuple(map(filling, spans)))


def _middle(sentence: str, literals: list[Span]) -> tuple[int, int]:
    """What is left without a bullet, and without the emoji and tags that only stand around the words."""

    def within(kinds: tuple[str, ...]) -> tuple[int, int]:
        rest = blanked(sentence, [span for span in literals if span.kind in kinds])
        start = len(rest) - len(rest.lstrip())
        bullet = _BULLET.match(rest, start)
        return bullet.end() if bullet else start, len(rest.rstrip())

    start, end = within(("emoji", *TAGS))
    has_inner_tags = any(span.kind in TAGS and start <= span.start < end for span in literals)
    return within(("emoji",)) if has_inner_tags else (start, end)


def _joined(spans: list[Span]) -> list[Span]:
    """Placeholders that touch are one literal, so that nothing comes between them."""
    joined: list[Span] = []
    for span in spans:
        if joined and joined[-1].end == span.start and joined[-1].kind in _JOINABLE and span.kind in _JOINABLE:
            span = joined.pop()._replace(end=span.end)
        joined.append(span)
    return joined


def _as_letter(entity: regex.Match) -> str:
    """`doesn&#39;t` is a word, whereas `&amp;` is a literal."""
    character = html.unescape(entity[0])
    return character if character.isalpha() or character in "'’" else entity[0]
