"""Giving a sentence in CAPITALS, Title Case or lower case the case that the model knows."""

from itertools import pairwise
from typing import NamedTuple

from .lexicon import Lexicon
from .literals import TAGS, WORD, Span, blanked, replaced

_LONGEST_ACRONYM = 6


class Recased(NamedTuple):
    text: str
    was_upper: bool = False  # Then the translation is in capitals too.


def recased(sentence: str, literals: list[Span], lexicon: Lexicon) -> Recased:
    """A sentence in ordinary case stays as it is. So do the literals, and every character keeps its place."""
    matches = [match for match in WORD.finditer(blanked(sentence, literals)) if match[0].lower() != match[0].upper()]
    words, usual = [match[0] for match in matches], lexicon.usual_forms
    is_lower = all(map(str.islower, words))
    # Acronyms, and scripts whose letters count as capitals, are upper-case in the lexicon too.
    is_upper = all(map(str.isupper, words)) and (
        any(usual.get(word.lower(), word) != word for word in words if word[1:])
        or (lexicon.capitalises_sentences and any(len(word) > _LONGEST_ACRONYM for word in words))
    )
    # Headlines leave their short words in lower case, and often those after a hyphen or a quotation mark.
    telling = [
        word
        for match, word in zip(matches[1:], words[1:], strict=True)
        if sentence[match.start() - 1] == " "
        and sentence[match.start() - 2] not in ".!?:"
        and usual.get(word.lower(), "").islower()
        and (len(word) > 3 or word[0].isupper())
    ]
    is_title = len(telling) > 1 and all(word[0].isupper() for word in telling)
    if not words or not (is_lower or is_upper or is_title):
        return Recased(sentence)

    edits = []
    in_pairs: dict[int, str] = {}
    for number, pair in enumerate(pairwise(map(str.lower, words))):
        in_pairs |= {
            number + place: form for place, form in enumerate(lexicon.pairs.get(pair, ())) if not form.islower()
        }
    for number, (match, word) in enumerate(zip(matches, words, strict=True)):
        if number in in_pairs:
            new = in_pairs[number]
        elif word.lower() in usual:
            is_acronym = word.isupper() and word in lexicon.words and len(word) > 1 and not is_upper
            new = word if is_acronym else usual[word.lower()]
        elif is_lower:
            new = word.capitalize() if lexicon.capitalises_sentences and lexicon.looks_like_a_name(word) else word
        elif lexicon.looks_ordinary(word) and (is_upper or word[1:].islower()):
            new = word.lower()
        else:
            new = word.capitalize() if is_upper else word
        if sentence[match.start() - 1 : match.start()] in ("'", "’") and len(word) < 3:
            new = word.lower()  # The end of "IT'S".
        # A lone word in lower case is a dictionary entry, not a sentence.
        is_first = number == 0 and not any(span.kind not in TAGS and span.end <= match.start() for span in literals)
        is_first = is_first and not any(map(str.isdigit, sentence[: match.start()]))
        if is_first and lexicon.capitalises_sentences and (len(words) > 1 or not is_lower):
            new = new[0].upper() + new[1:]
        if len(new) == len(word):
            edits.append((*match.span(), new))
    return Recased(replaced(sentence, edits), is_upper)
