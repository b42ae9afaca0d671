"""Comparing segmentations: with each other (SSDPE, section 5.3) and with gold morphemes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path

from ..feeding.tokenizer import Tokenizer
from ..files import read_lines
from ..progress import progress_bar
from ..segmentation.joiners import piece_texts
from ..segmentation.mgs import split_group
from ..segmentation.scheme import Side
from ..segmentation.tokenization_bpeatt import BpeattTokenizer

Pieces = tuple[str, ...]
Tally = Mapping[str, Counter[Pieces]]  # How often each word got each segmentation.

FREQUENCY_BANDS = (1, 2, 5, 10, 100, 1000)
_LINES_PER_CALL = 2000


def segmented_words(
    tokenizer: Tokenizer, lines: Sequence[str], side: Side, sources: Sequence[str] | None = None
) -> Iterator[list[list[Pieces]]]:
    """For each line, for each word: its pieces as text, then those of its candidates."""
    # A pretrained model's ids have no markers.
    split = split_group if isinstance(tokenizer, BpeattTokenizer) else lambda word: [word]
    with progress_bar("Segmenting", total=len(lines), unit=" lines") as bar:
        for start in range(0, len(lines), _LINES_PER_CALL):
            block = slice(start, start + _LINES_PER_CALL)
            segmentation = tokenizer.segment(lines[block], side, sources=sources and sources[block])
            words = list(map(tuple, segmentation.words.tolist()))
            texts = {
                word: [tuple(piece_texts(map(tokenizer.bytes_of, ids))) for ids in split(word)] for word in set(words)
            }
            for first, last in pairwise(segmentation.sentence_offsets.tolist()):
                yield [texts[word] for word in words[first:last]]
            bar.update(len(lines[block]))


def tally(tokenizer: Tokenizer, lines: Sequence[str], side: Side, sources: Sequence[str] | None = None) -> Tally:
    counts: dict[str, Counter[Pieces]] = defaultdict(Counter)
    for words in segmented_words(tokenizer, lines, side, sources):
        for pieces, *_ in words:
            counts["".join(pieces)][pieces] += 1
    return counts


def word_difference_rate(first: Counter[Pieces], second: Counter[Pieces]) -> float:
    """WDR: the chance that one occurrence drawn from each is segmented differently."""
    return 1 - sum(count * second[pieces] for pieces, count in first.items()) / (first.total() * second.total())


def word_set_difference_rate(first: Tally, second: Tally, words: Sequence[str]) -> float:
    """WSDR: the words' WDR, weighted by their frequency."""
    weighted = sum(word_difference_rate(first[word], second[word]) * first[word].total() for word in words)
    return weighted / sum(first[word].total() for word in words)


def band_of(count: int, bands: Sequence[int] = FREQUENCY_BANDS) -> str:
    """
    >>> band_of(1), band_of(7), band_of(5000)
    ('1', '5-9', '1000+')
    """
    for low, high in pairwise(bands):
        if count < high:
            return str(low) if high == low + 1 else f"{low}-{high - 1}"
    return f"{bands[-1]}+"


def difference_by_band(first: Tally, second: Tally) -> list[dict]:
    """WSDR for each frequency band, and overall. Pass one tally twice for the effect of context alone."""
    words = sorted(first.keys() & second.keys(), key=lambda word: first[word].total())
    if not words:
        raise ValueError("the two segmentations have no word in common; check the text and the tokenizers")
    bands = defaultdict(list)
    for word in words:
        bands[band_of(first[word].total())].append(word)
    return [
        {
            "frequency": band,
            "words": len(members),
            "mean_wdr": sum(word_difference_rate(first[word], second[word]) for word in members) / len(members),
            "wsdr": word_set_difference_rate(first, second, members),
        }
        for band, members in [*bands.items(), ("all", words)]
    ]


def read_morphemes(path: str | Path, encoding: str = "utf-8") -> dict[str, Pieces]:
    """Rows of a word, a tab and its morphemes. Rows whose morphemes do not spell the word have no boundaries."""
    gold = {}
    for number, line in enumerate(read_lines(path, encoding), start=1):
        word, tab, rest = line.partition("\t")
        if line.strip() and not tab:
            raise ValueError(f"{path}, line {number}: expected a word, a tab, and its morphemes with spaces between")
        morphemes = tuple(morpheme.removeprefix("@@") for morpheme in rest.partition("\t")[0].split())
        if morphemes and "".join(morphemes) == word.strip():
            gold[word.strip()] = morphemes
    return gold


def boundary_scores(gold: Sequence[Pieces], found: Sequence[Pieces]) -> dict[str, float]:
    """Precision, recall and F1 of the boundaries inside words, pooled over all words."""

    def boundaries(words: Sequence[Pieces]) -> set[tuple[int, int]]:
        ends = (list(accumulate(len(piece.strip(" ")) for piece in pieces)) for pieces in words)
        return {(word, end) for word, places in enumerate(ends) for end in places if 0 < end < places[-1]}

    true, guessed = boundaries(gold), boundaries(found)
    hits = len(true & guessed)
    return {
        "precision": hits / max(len(guessed), 1),
        "recall": hits / max(len(true), 1),
        "f1": 2 * hits / max(len(true) + len(guessed), 1),
    }


def morphology_scores(tokenizer: Tokenizer, gold: Mapping[str, Pieces], side: Side) -> dict[str, float]:
    """Each word is segmented alone. DPE gets the word itself as its source."""
    words = list(gold)
    found = [
        tuple(piece for parts in line for piece in parts[0]) for line in segmented_words(tokenizer, words, side, words)
    ]
    return boundary_scores(list(gold.values()), found)
