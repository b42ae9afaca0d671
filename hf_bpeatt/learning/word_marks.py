"""Which punctuation marks a language uses as letters, as Guarani does in `ha'e` and Wixarika in `m+k+`."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import regex

from ..segmentation.words import UNSPACED_RUN

_WITH_MARKS = regex.compile(r"\p{L}[\p{L}\p{M}]*+(?:[[\p{P}\p{S}]--[.,/@&_()\[\]\"]][\p{L}\p{M}]++)*", regex.V1)
_MARK = regex.compile(r"[\p{P}\p{S}]")
_LEAST_SHARE, _LEAST_COUNT = 0.015, 5  # of running words, and of their occurrences
_SHORTEST_WORD = 3


def learn_word_marks(sentences: Sequence[str]) -> set[str]:
    """Marks that are common between letters, and that mostly join parts which are no words or names of their own.

    That leaves out the hyphen of compounds, and the apostrophe of `Anna's` and `l'eau`.
    """
    counts = Counter(word for sentence in sentences for word in _WITH_MARKS.findall(UNSPACED_RUN.sub(" ", sentence)))
    words = {word.lower() for word in counts if len(word) >= _SHORTEST_WORD}
    marked = defaultdict(list)
    for word in counts:
        for mark in set(_MARK.findall(word)):
            marked[mark].append(word)

    def has_own_words(word: str, mark: str) -> bool:
        parts = word.split(mark)
        is_name = any(part[0].isupper() for part in parts) and word.lower() not in counts and len(parts[0]) > 3
        return is_name or any(part.lower() in words for part in parts)

    return {
        mark
        for mark, found in marked.items()
        if sum(map(counts.__getitem__, found)) >= max(_LEAST_COUNT, _LEAST_SHARE * counts.total())
        and sum(has_own_words(word, mark) for word in found) < len(found) / 2
    }
