"""Cutting a paragraph down to what a model was trained on."""

import math
import re
from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np
from icu4py.breakers import SentenceBreaker

from ..languages import base_code
from ..segmentation.words import word_starts

# ICU finds no sentence in lower-cased, tokenised text.
_TOKENISED_SENTENCE_END = re.compile(r"(?<= [.!?] )(?=\w)")
_LONG_WORD = re.compile(r"\w{5}\W+$")
_CLAUSE_ENDS = ",;:、，；"


def split_paragraph(
    text: str, language: str | None, count_pieces: Callable[[list[str]], list[int]], longest: int
) -> list[str]:
    """The sentences of `text`. One that still has more than `longest` pieces is cut between words."""
    sentences = [
        sentence.strip()
        for start, end in pairwise([0, *_sentence_ends(text, language)])
        for sentence in _TOKENISED_SENTENCE_END.split(text[start:end])
        if sentence.strip()
    ]
    return [
        part
        for sentence, pieces in zip(sentences, count_pieces(sentences), strict=True)
        for part in _cut(sentence, math.ceil(pieces / longest))
    ]


def _sentence_ends(text: str, language: str | None) -> list[int]:
    code = base_code(language) if re.fullmatch("[a-z]{2,3}", base_code(language)) else "und"
    every, despite_abbreviations = (
        set(accumulate(map(len, SentenceBreaker(text, locale)))) for locale in (code, f"{code}@ss=standard")
    )
    # ICU also takes the end of a long word for an abbreviation, such as the "hr." of "Armbanduhr."
    return sorted(
        end for end in every if end in despite_abbreviations or _LONG_WORD.search(text[max(0, end - 20) : end])
    )


def _cut(sentence: str, parts: int) -> list[str]:
    """About equal parts, cut after a comma if one is near."""
    if parts < 2:
        return [sentence]
    starts = np.flatnonzero(word_starts(sentence))[1:]
    if not len(starts):
        return [sentence]
    size = len(sentence) / parts
    penalty = np.array([0 if sentence[start - 1] in _CLAUSE_ENDS else size / 4 for start in starts])
    cuts = sorted({int(starts[np.argmin(abs(starts - size * part) + penalty)]) for part in range(1, parts)})
    return [part for start, end in pairwise([0, *cuts, len(sentence)]) if (part := sentence[start:end].strip())]
