"""Literals and terms through a model that has no copy slots.

A pretrained model copies most literals by itself, so a sentence is first translated as it is. Only one that loses a
literal, or has a term or a character that the model lacks, is translated with a short code in each slot:

    Write to {user} 🎉 today    ->    Write to X1 X2 today
"""

from collections.abc import Callable
from dataclasses import dataclass

import regex

from ..segmentation.vocabulary import SLOTS
from ..text.glossary import Glossary
from ..text.literals import TAGS, Span, blanked, digits_of, find_literals
from .masking import Filling, Masked, masked_at, with_terms, without_edges

_STAND_IN = regex.compile(r"X(1[0-6]|[1-9])(?![0-9])")
# A sign takes the numbers that touch it along, as in "3×4" and "¥500".
_NUMBER = "(?:[0-9]+(?:[.,][0-9]+)*)?"
_WORD_OR_SIGN = regex.compile(
    rf"[\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}\p{{M}}]+|{_NUMBER}(?![\s0-9\p{{Latin}}])\X{_NUMBER}"
)
_BEFORE_DIGIT = regex.compile(f"(?<=[{SLOTS}])(?=[0-9])")
_LEAST_DIGITS = 4  # A shorter number may rightly change, as "9:30 pm" does.


def with_stand_ins(text: str) -> str:
    return _BEFORE_DIGIT.sub(" ", text).translate({ord(slot): f"X{number}" for number, slot in enumerate(SLOTS, 1)})


def with_slots(output: str) -> str:
    return _STAND_IN.sub(lambda match: SLOTS[int(match[1]) - 1], output)


@dataclass(frozen=True, eq=False)
class StandIns:
    can_spell: Callable[[str], bool]  # without an <unk>
    glossary: Glossary | None = None

    def __call__(self, sentence: str) -> Masked:
        before, sentence, after, literals = without_edges(sentence)
        spans = [span for span in literals if span.kind != "number" or _is_long(sentence[span.start : span.end])]
        spans = with_terms(self.glossary, sentence, spans, _is_acronym_for_word) if self.glossary else spans
        words = _WORD_OR_SIGN.finditer(blanked(sentence, [span for span in spans if span.kind != "number"]))
        for word in (word for word in words if not self.can_spell(word[0])):
            touched = [span for span in spans if span.start < word.end() and word.start() < span.end]
            edges = [*word.span(), *(edge for span in touched for edge in span[:2])]
            spans = [span for span in spans if span not in touched] + [Span(min(edges), max(edges), "name")]

        def filling(span: Span) -> Filling:
            return Filling(span.kind, span.translation or sentence[span.start : span.end], "")

        return masked_at(sentence, spans, filling)._replace(before=before, after=after)

    def are_needed(self, sentence: str) -> bool:
        """Whether there is no use in trying without."""
        terms = self.glossary.find(sentence, _is_acronym_for_word) if self.glossary else ()
        return any(terms) or not self.can_spell(sentence)


def keeps_literals(sentence: str, output: str) -> bool:
    """Whether each stands as often as it did, and the tags in their order. A number may have other separators."""
    literals = [(sentence[start:end], kind) for start, end, kind, _ in find_literals(sentence)]
    if not literals:
        return True
    tags = [output[start:end] for start, end, kind, _ in find_literals(output) if kind in TAGS]
    return tags == [text for text, kind in literals if kind in TAGS] and all(
        (not _is_long(text) or digits_of(text) in digits_of(output))
        if kind == "number"
        else output.count(text) == sentence.count(text)
        for text, kind in literals
    )


def _is_long(number: str) -> bool:
    return len(digits_of(number)) >= _LEAST_DIGITS and ":" not in number


def _is_acronym_for_word(term: str, text: str) -> bool:
    """With no lexicon to ask, a short acronym such as IT matches only in capitals."""
    return term.isupper() and len(term) <= 3 and not text.isupper()
