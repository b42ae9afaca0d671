"""What a model's training text says about source words: their usual case, and which are unknown names or slips."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import regex

from ..segmentation.vocabulary import Vocabulary
from .literals import WORD, Span, blanked

# A word with a capital may just have begun a sentence, so the lower-case form counts this many times as much.
_LOWER_CASE_WEIGHT = 3
_MOST_RARE_COUNT = 30
_ORDINARY_ODDS, _NAME_ODDS = 3, -2  # Between these, an unknown word keeps the case that it came with.
_SHORTEST_NEAR_WORD, _LONGEST_NEAR_WORD = 4, 30
# The share of its rarest capitalised words, or of those with a foreign letter, that a corpus must copy for them to be
# taken for names. German copies few of the first, since its nouns have capitals. Japanese copies few of either.
_ALL_ARE_NAMES, _FOREIGN_ARE_NAMES = 0.5, 0.4
_MARK = regex.compile(r"(?<=[0-9])[^0-9](?=[0-9])")
_QUANTITY = regex.compile(
    r"[1-9][0-9]{0,2}(?P<group>[^-–:/0-9])[0-9]{3}(?:(?P=group)[0-9]{3})*(?:(?!(?P=group))[.,][0-9]+)?|[0-9]+[.,][0-9]+"
)
_SIGN_OR_RANGE = regex.compile("([-–−+])")
# After a name or such a word, 3.11 is a version, a heading or a time.
_BEFORE_A_LABEL = regex.compile(r"(?r)(?:\w\s+\w*\p{Lu}\w*|\b(?i:version|release|section|chapter|at|um)|§)\s*$")
_COMMONEST = 80


class Lexicon:
    """The fields are learned by `learning/lexicon.py`, and saved with the vocabulary."""

    def __init__(
        self,
        words: dict[str, int],
        abbreviations: list[str],
        name_copy_rate: float,
        copies_numbers: bool,
        number_marks: dict[str, str],
        capitalised_pairs: Sequence[str] = (),
        foreign_copy_rate: float = 0.0,
    ) -> None:
        self.pairs = {tuple(pair.lower().split()): pair.split() for pair in capitalised_pairs}  # Such as "New York".
        self.words, self.abbreviations = words, frozenset(abbreviations)
        self.name_copy_rate, self.copies_numbers, self.number_marks = name_copy_rate, copies_numbers, number_marks
        self.foreign_copy_rate = foreign_copy_rate

    @cached_property
    def usual_forms(self) -> dict[str, str]:
        """By the lower-case form."""
        weighed = sorted(self.words, key=lambda word: self.words[word] * (_LOWER_CASE_WEIGHT if word.islower() else 1))
        return {word.lower(): word for word in weighed}

    @cached_property
    def openers(self) -> frozenset[str]:
        """The commonest words with the capital that they have only at the start of a sentence."""
        commonest = heapq.nlargest(_COMMONEST, self.words, key=self.words.__getitem__)
        return frozenset(word.capitalize() for word in commonest if word.islower() and word.capitalize() in self.words)

    @property
    def capitalises_sentences(self) -> bool:
        return bool(self.openers)

    @cached_property
    def has_lower_case(self) -> bool:
        """Cherokee is written in capitals alone, though Unicode has small letters for it."""
        return 2 * sum(map(str.isupper, self.words)) <= len(self.words)

    @cached_property
    def letters(self) -> frozenset[str]:
        """The language's own, which leaves out those of a few foreign names."""
        counts = Counter("".join(self.usual_forms))
        return frozenset(letter for letter, count in counts.items() if count * 1000 > len(self.usual_forms))

    def has_foreign_letter(self, word: str) -> bool:
        return not self.letters.issuperset(word.lower())

    def looks_ordinary(self, word: str) -> bool:
        """Whether an unknown word is spelled more like the rare lower-case words than like the rare names."""
        return self._log_odds_of(word) > _ORDINARY_ODDS

    def looks_like_a_name(self, word: str) -> bool:
        return self._log_odds_of(word) < _NAME_ODDS

    def _log_odds_of(self, word: str) -> float:
        return sum(self._odds_of_lower_case.get(trigram, 0.0) for trigram in _trigrams(word.lower()))

    @cached_property
    def _odds_of_lower_case(self) -> dict[str, float]:
        """The log odds that each letter trigram gives, as in a naive Bayes classifier."""
        forms = [word for word in self.usual_forms.values() if self.words[word] <= _MOST_RARE_COUNT]
        lower, other = (
            Counter(trigram for word in forms if word.islower() == is_lower for trigram in _trigrams(word.lower()))
            for is_lower in (True, False)
        )
        bias = math.log((other.total() + 1) / (lower.total() + 1))
        return {key: math.log((lower[key] + 0.5) / (other[key] + 0.5)) + bias for key in lower.keys() | other.keys()}

    def unknown_capitalised(self, text: str, literals: list[Span]) -> Iterator[regex.Match]:
        for number, match in enumerate(WORD.finditer(blanked(text, literals))):
            word = match[0]
            if word.lower() in self.usual_forms:
                continue
            is_other_script = self.capitalises_sentences and word.isalpha() and self.letters.isdisjoint(word.lower())
            if is_other_script or (len(word) > 2 and word[0].isupper() and (number or not self.looks_ordinary(word))):
                yield match

    def find_names(self, text: str, literals: list[Span]) -> list[Span]:
        """The unknown names, if the corpus copies its names."""
        are_all_names = self.name_copy_rate >= _ALL_ARE_NAMES
        if not are_all_names and self.foreign_copy_rate < _FOREIGN_ARE_NAMES:
            return []
        return [
            Span(*match.span(), "name")
            for match in self.unknown_capitalised(text, literals)
            if are_all_names or self.has_foreign_letter(match[0])
        ]

    def near_word(self, word: str) -> str | None:
        """For an unknown word, its usual form in another case, or else the commonest word that is one slip away."""
        if word in self.words or not word.isalpha():
            return None
        word = word.lower()
        if word in self.usual_forms or not _SHORTEST_NEAR_WORD <= len(word) <= _LONGEST_NEAR_WORD:
            return self.usual_forms.get(word)
        near = [found for key in (word, *_with_a_letter_less(word)) for found in self._by_shortened.get(key, ())]
        return max(near, key=self.words.__getitem__, default=None)

    @cached_property
    def _by_shortened(self) -> dict[str, list[str]]:
        """Two words are one slip apart if dropping at most a letter from each makes them equal."""
        table = defaultdict(list)
        for lower, word in self.usual_forms.items():
            for key in {lower, *_with_a_letter_less(lower)}:
                table[key].append(word)
        return dict(table)

    def localized(self, number: str, before: str = "") -> str:
        """A quantity with the target's separators. Dates, times and the like stay. `before` is the text up to it."""
        parts = _SIGN_OR_RANGE.split(number)
        if len(parts) > 1:
            return self.localized(parts[0]) + parts[1] + self.localized(parts[2]) if len(parts) == 3 else number
        marks = marks_of(number)
        new = [self.number_marks.get(mark, mark[-1]) for mark in marks]
        is_label = marks == ["decimal."] and self.capitalises_sentences and _BEFORE_A_LABEL.search(before[-40:])
        # Spaces are right in any language, and groups must not come to look like decimals.
        if not marks or is_label or " " in number or len(set(new)) < len(set(marks)):
            return number
        remaining = iter(new)
        return _MARK.sub(lambda _: next(remaining), number)


def marks_of(number: str) -> list[str]:
    """A quantity's separators, each after its role.

    >>> marks_of("1,234,567.895"), marks_of("0.125"), marks_of("12:30")
    (['group,', 'group,', 'decimal.'], ['decimal.'], [])
    """
    if not (quantity := _QUANTITY.fullmatch(number)):
        return []
    return [("group" if mark == quantity["group"] else "decimal") + mark for mark in _MARK.findall(number)]


def _trigrams(word: str) -> list[str]:
    return [f"<{word}>"[start : start + 3] for start in range(len(word))]


def _with_a_letter_less(word: str) -> list[str]:
    return [word[:place] + word[place + 1 :] for place in range(len(word))]


@lru_cache(maxsize=4)
def lexicon_of(vocabulary: Vocabulary) -> Lexicon | None:
    return Lexicon(**vocabulary.lexicon) if vocabulary.lexicon else None
