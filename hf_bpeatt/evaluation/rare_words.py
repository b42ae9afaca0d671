"""Does a system do better where the words are rare?"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..feeding.tokenizer import Tokenizer, single_stream
from ..segmentation.words import split_words
from .scores import normalized
from .segmentations import FREQUENCY_BANDS, band_of

_SHARE_BANDS = {"0%": 0.0, "1-10%": 0.1, "11-20%": 0.2, "21-30%": 0.3, ">30%": 1.0}
_FEWEST_SENTENCES = 10  # BLEU on fewer is noise.
_TRAINING_BANDS = (0, *FREQUENCY_BANDS)


def split_counts(tokenizer: Tokenizer, sources: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """For each sentence: how many of its words the tokenizer splits, and how many words it has."""
    segmentation = single_stream(tokenizer).with_settings(num_candidates=0).segment(sources)
    split_so_far = np.concatenate([[0], np.cumsum(segmentation.words.lengths > 1)])
    return np.diff(split_so_far[segmentation.sentence_offsets]), np.diff(segmentation.sentence_offsets)


def by_split_share(split: np.ndarray, words: np.ndarray) -> dict[str, np.ndarray]:
    """The sentences in each band of the share of split words."""
    bands = np.searchsorted(list(_SHARE_BANDS.values()), split / words.clip(min=1))
    rows = {name: np.flatnonzero(bands == band) for band, name in enumerate(_SHARE_BANDS)}
    return {name: members for name, members in rows.items() if len(members) >= _FEWEST_SENTENCES}


def word_f1_by_frequency(
    hypotheses: Sequence[str], references: Sequence[str], training_counts: Mapping[str, int], pretokenized: bool
) -> dict[str, float]:
    """F1 of the target's words, matched within each sentence, by how often training saw them."""

    def bags(lines: Sequence[str]) -> list[Counter[str]]:
        words, sentences = split_words(normalized(lines), pretokenized)
        return [Counter(word for index in row if (word := words[index].strip())) for row in sentences.tolist()]

    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for found, wanted in zip(bags(hypotheses), bags(references), strict=True):
        for word in found | wanted:
            band = band_of(training_counts.get(word, 0), _TRAINING_BANDS)
            totals[band] += min(found[word], wanted[word]), found[word], wanted[word]
    bands = [band_of(low, _TRAINING_BANDS) for low in _TRAINING_BANDS]
    return {band: float(2 * totals[band][0] / totals[band][1:].sum()) for band in bands if totals[band][2]}
