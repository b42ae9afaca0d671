"""Cutting a line into sentences, and a sentence down to what a model was trained on."""

from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
import regex
from icu4py.breakers import SentenceBreaker

from ..languages import base_code
from ..segmentation.words import word_starts
from ..text.glossary import Glossary
from ..text.lexicon import Lexicon
from ..text.literals import find_literals, replaced

_MAY_HAVE_TWO = regex.compile(r"[\p{Sentence_Break=ATerm}\p{Sentence_Break=STerm}\u2028\u2029\x85][^\p{L}]*+\p{L}")
_FIRST_LETTER = regex.compile(r"(?<=[\s(\"'])\p{Ll}")
_BEFORE_CAPITAL = regex.compile(r"(?<=\s)\p{Ll}(?=\p{Lu})")
_OPENERS = frozenset(["The", "It", "He", "She", "We", "They", "This", "But"])  # For a model with no lexicon.
_LAST_WORD = regex.compile(r"(?r)(?<![\w.])([\w.]{1,20}?) ?\.\s*$")
_CAPITAL_INSIDE = regex.compile(r"(?<=\w.*)(?!\bI\b)\p{Lu}")
_GOES_ON = regex.compile(r"\p{Ll}|(?<=[」』])[とっ]")
_OPENING_BRACKETS = "「『（【"
_DOTTED_LETTERS = regex.compile(r"\p{L}{1,2}(?:\.\p{L}{1,2})+")
# ICU knows abbreviations for a few languages only, and misses some common ones.
_COMMON_ABBREVIATION = regex.compile(
    "mr|mrs|ms|dr|prof|st|vs|jr|sr|gov|sen|rep|gen|lt|col|sgt|capt|rev|mt|bzw|ggf|vgl|nr|mio|inc|ltd|corp|co"
)
# Languages that write an ordinal as a number and a full stop, as in "am 3. Oktober".
_DOTTED_ORDINALS = regex.compile("bs|cs|da|de|et|eu|fi|fo|hr|hu|is|lb|lv|nb|nn|no|pl|sk|sl|sr|tr")
_CLAUSE_ENDS = ",;:、，；"


def split_sentences(
    text: str, language: str | None, lexicon: Lexicon | None = None, glossary: Glossary | None = None
) -> list[str]:
    """No sentence ends inside a literal or a term.

    >>> split_sentences("Hello! Dr. Ott came on May 3. He left.", "en")
    ['Hello!', 'Dr. Ott came on May 3.', 'He left.']
    """
    if not _MAY_HAVE_TWO.search(text):
        return [text] if text else []
    code = base_code(language) if regex.fullmatch("[a-z]{2,3}", base_code(language)) else "und"
    # A literal's own punctuation ends no sentence, and a tag belongs with its words, as a bracket does.
    fills = {"opening": "(", "closing": ")", "emoji": ")", "tag": " "}
    spans = [span for span in find_literals(text) if span.kind != "number"]
    plain = replaced(text, [(start, end, fills.get(kind, "0") * (end - start)) for start, end, kind, _ in spans])
    spans += glossary.find(text) if glossary else ()
    abbreviations, openers = (lexicon.abbreviations, lexicon.openers) if lexicon else (frozenset(), _OPENERS)
    # ICU ends a sentence only before a capital, so "iPad", and text that was typed without any, gets one.
    is_lower = not _CAPITAL_INSIDE.search(plain)
    shown = (_FIRST_LETTER if is_lower else _BEFORE_CAPITAL).sub(lambda letter: letter[0].upper()[0], plain)

    def is_end(end: int) -> bool:
        if end == len(text):
            return True
        if _GOES_ON.match(shown, end) or any(span.start < end < span.end for span in spans):
            return False  # As in: "Why?" he asked.
        if not (last := _LAST_WORD.search(plain[max(0, end - 30) : end])):
            return True
        word = last[1]
        if word.isdigit():
            return not (_DOTTED_ORDINALS.fullmatch(code) and len(word) < 4 and text[end - len(last[0])].isdigit())
        following = regex.match(r"\w*", plain[end : end + 30])[0]  # type: ignore[index]
        if following in openers and len(following) > 1:
            return True
        if following.isdigit() and word.istitle() and len(word) < 4:
            return False  # As in "No. 5".
        is_initial = len(word) == 1 and word.lower() != word.upper() and (word.isupper() or is_lower)
        is_listed = (
            _COMMON_ABBREVIATION.fullmatch(word.lower())
            or word.lower() in abbreviations
            or _is_abbreviation(word, code)
        )
        return not (is_initial or is_listed or _DOTTED_LETTERS.fullmatch(word))

    found = filter(is_end, accumulate(map(len, SentenceBreaker(shown, code))))
    # With no space to go by, ICU leaves the next sentence's opening bracket or tag with this one.
    openings = {span.end: span.start for span in spans if span.kind == "opening"}
    ends = []
    for end in found:
        while end < len(text) and (end in openings or (end and text[end - 1] in _OPENING_BRACKETS)):
            end = openings.get(end, end - 1)
        ends.append(end)
    return [sentence for start, end in pairwise([0, *ends]) if (sentence := text[start:end].strip())]


@lru_cache(maxsize=4096)
def _is_abbreviation(word: str, code: str) -> bool:
    """By ICU's list. It would also take the end of a word for one, such as the "hr." of "Uhr."."""

    def stops_no_sentence(word: str) -> bool:
        return len(list(SentenceBreaker(f"{word}. Next", f"{code}@ss=standard"))) == 1

    return stops_no_sentence(word) and not stops_no_sentence(word[1:])


def cut(sentence: str, parts: int) -> list[str]:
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
