"""Learning the source side's lexicon: its words, its abbreviations, and how the corpus treats names and numbers."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import regex

from ..segmentation.scheme import Scheme
from ..text.lexicon import Lexicon, marks_of
from ..text.literals import WORD, digits_of, find_literals
from .material import Material, sample_sentences

# As with the vocabulary and the phrases, nothing rarer is saved, so that a model gives away little of its text.
_LEAST_COUNT, _LEAST_PAIR_COUNT = 2, 3
_MOST_WORDS, _MOST_PAIRS = 100_000, 30_000
_LEAST_EVIDENCE = 10  # names or numbers
_DOTTED = regex.compile(r"(?<![\w.])(\p{L}{2,6})(\. (?=\w)|\b(?!\.))")


def learn_lexicon(material: Material, scheme: Scheme, earlier: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `Lexicon`. Fine-tuning adds to the words of an `earlier` one."""
    counts: Counter[str] = Counter(earlier.get("words"))
    for spaced, count in material.counts(["source"], scheme, extra=False).items():
        counts.update({word: count for word in WORD.findall(spaced) if not word.isdigit()})
    words = {word: count for word, count in sorted(counts.most_common(_MOST_WORDS)) if count >= _LEAST_COUNT}
    sample = sample_sentences(material.pairs, _MOST_PAIRS) if material.pairs else {"source": [], "target": []}
    pairs = list(zip(sample["source"], sample["target"], strict=True))

    lexicon, names, numbers = Lexicon(words, [], 0, True, {}), [], []
    marks: dict[str, Counter[str]] = {}
    for source, target in pairs:
        literals = list(find_literals(source))
        names += [(name[0], name[0] in target) for name in lexicon.unknown_capitalised(source, literals)]
        if not (own := [source[start:end] for start, end, kind, _ in literals if kind == "number"]):
            continue
        theirs = {digits_of(target[start:end]): target[start:end] for start, end, *_ in find_literals(target)}
        for number in own:
            numbers.append(digits_of(number) in theirs)
            ours, others = marks_of(number), marks_of(theirs.get(digits_of(number), ""))
            for mark, other in zip(ours, others, strict=True) if len(ours) == len(others) else ():
                marks.setdefault(mark, Counter())[other[-1]] += 1
    foreign = [is_copied for name, is_copied in names if lexicon.has_foreign_letter(name)]
    return {
        "words": words,
        "abbreviations": sorted({*earlier.get("abbreviations", ()), *_abbreviations(sample["source"])}),
        "capitalised_pairs": sorted(
            {*earlier.get("capitalised_pairs", ()), *_capitalised_pairs(sample["source"], lexicon)}
        ),
        "name_copy_rate": _rate([is_copied for _, is_copied in names], earlier.get("name_copy_rate", 0.0)),
        "foreign_copy_rate": _rate(foreign, earlier.get("foreign_copy_rate", 0.0)),
        # Some languages have digits of their own.
        "copies_numbers": _rate(numbers, earlier.get("copies_numbers", True)) > 0.3,
        "number_marks": {mark: seen.most_common(1)[0][0] for mark, seen in sorted(marks.items()) if seen.total() > 2}
        or earlier.get("number_marks", {}),
    }


def _rate(outcomes: Sequence[bool], otherwise: float) -> float:
    return round(sum(outcomes) / len(outcomes), 2) if len(outcomes) >= _LEAST_EVIDENCE else otherwise


def _capitalised_pairs(sentences: Sequence[str], lexicon: Lexicon) -> list[str]:
    """Neighbours of which one mostly has a capital there, though it has none elsewhere."""
    counts: Counter[tuple[str, ...]] = Counter(
        pair for sentence in sentences for pair in pairwise(WORD.findall(sentence)[1:])
    )

    def is_unusual(word: str) -> bool:
        return not word.islower() and lexicon.usual_forms.get(word.lower(), word) != word

    def usual(pair: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(lexicon.usual_forms.get(word.lower(), word) for word in pair)

    common = (pair for pair, count in counts.items() if count >= _LEAST_PAIR_COUNT and any(map(is_unusual, pair)))
    return [" ".join(pair) for pair in common if counts[pair] > counts.get(usual(pair), 0)]


def _abbreviations(sentences: Sequence[str]) -> list[str]:
    """Short words that, within a line, mostly have a full stop after them."""
    counts = Counter((word, bool(stop)) for sentence in sentences for word, stop in _DOTTED.findall(sentence))
    return [word.lower() for (word, stop), count in counts.items() if stop and count >= max(3, counts[word, False])]
