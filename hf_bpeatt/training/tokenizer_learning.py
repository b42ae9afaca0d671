"""From text, word counts or a codes file to a finished tokenizer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from ..data.corpus import text_bytes
from ..data.counts import count_words, load_text, read_word_counts
from ..progress import log
from ..segmentation.scheme import WORD_SEGMENTERS, Scheme
from ..segmentation.segmenters import Segmenter
from ..segmentation.splitter import Splitter
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..segmentation.words import UNSPACED_RUN
from .methods import METHODS
from .segmenter_training import SegmenterSettings, fit_sentence_segmenter, fit_word_segmenter
from .settings import Settings
from .vocabularies import VocabularySize, import_codes, learn_vocabulary

_UNSPACED_SHARE = 0.002  # Below this, a few quoted names should not make a model depend on ICU.
_MOST_SENTENCES = 200_000
_LONGEST_SENTENCE = 1000  # characters


def learn_tokenizer(
    pairs: Dataset | None = None,
    *,
    text: Sequence[str | Path] = (),
    word_counts: str | Path | None = None,
    codes: str | Path | None = None,
    encoding: str = "utf-8",
    **settings: Any,
) -> BpeattTokenizer:
    """Learn the vocabulary and segmenters that `method=` and the other `settings` need.

    `pairs` has the columns `source` and `target`. Beside it, the files `text` and `word_counts` are extra material
    for the segmenter; without it they give the vocabulary too. `codes` supplies the merges.
    """
    resolved = Settings.resolve(settings, text_bytes(pairs) if pairs else 0)
    return build_tokenizer(Material(pairs, text, word_counts, codes, encoding), resolved)


@dataclass(frozen=True, eq=False)
class Material:
    """What there is to learn from."""

    pairs: Dataset | None = None
    text_files: Sequence[str | Path] = ()
    word_counts: str | Path | None = None
    codes: str | Path | None = None
    encoding: str = "utf-8"

    @cached_property
    def text(self) -> Dataset | None:
        return load_text(self.text_files, self.encoding) if self.text_files else None

    def counts(self, sides: Sequence[str], scheme: Scheme, extra: bool) -> Counter[str]:
        """The words of some sides of the pairs; with `extra`, or without pairs, those of the other material too."""
        options = (scheme.pretokenized, scheme.lowercase)
        counts: Counter[str] = Counter()
        for side in sides if self.pairs is not None else ():
            counts += count_words(self.pairs, side, *options)
        if (extra or self.pairs is None) and self.text is not None:
            counts += count_words(self.text, "target", *options)
        if (extra or self.pairs is None) and self.word_counts is not None:
            counts += read_word_counts(self.word_counts, self.encoding, *options)
        return counts


def build_tokenizer(material: Material, settings: Settings, start: BpeattTokenizer | None = None) -> BpeattTokenizer:
    """A tokenizer from `start` keeps its ids, and its scheme too except where the user set a method or a field."""
    tokenizer = start or _with_new_vocabulary(material, settings)
    if start is None:
        changes = settings.of(Scheme)
    else:
        named = METHODS[settings.given["method"]] if "method" in settings.given else {}
        changes = Settings(named | settings.given, {}).of(Scheme)
        if fixed := settings.given.keys() & {"vocab_size", "merges"}:
            raise ValueError(f"{min(fixed)} cannot change an existing tokenizer; leave one of them out")
    scheme = replace(tokenizer.scheme, **changes)
    if tokenizer.vocabulary.marks_word_ends:
        scheme = replace(scheme, pretokenized=True)
    _check_vocabulary_suits(scheme, tokenizer)

    known = tokenizer.splitter.segmenters
    plain = Splitter(tokenizer.vocabulary, replace(scheme, **METHODS["bpe"]), {})
    segmenters = {
        method: known.get(method) or _fit(method, plain, scheme, material, settings)
        for method in scheme.learned_segmenters()
    }
    return tokenizer.with_settings(segmenters, **asdict(scheme))


def _with_new_vocabulary(material: Material, settings: Settings) -> BpeattTokenizer:
    scheme = settings.group(Scheme)
    if material.codes is not None:
        counts = material.counts(["source", "target"], replace(scheme, pretokenized=True), extra=False)
        return BpeattTokenizer(import_codes(material.codes, material.encoding, counts), pretokenized=True)
    counts = material.counts(["source", "target"], scheme, extra=False)
    if not counts:
        raise ValueError("there is nothing to learn from; pass --data, --text, --word-counts or --codes")
    unigram = scheme.source_segmenter == scheme.target_segmenter == "spm"
    vocabulary = learn_vocabulary(counts, settings.group(VocabularySize), unigram)
    log.info("Learned %s pieces from %s distinct words", f"{len(vocabulary.pieces):,}", f"{len(counts):,}")
    unspaced = sum(count for word, count in counts.items() if UNSPACED_RUN.search(word))
    needs_dictionary = not scheme.pretokenized and unspaced > _UNSPACED_SHARE * counts.total()
    return BpeattTokenizer(vocabulary, dictionary_breaks=needs_dictionary)


def _check_vocabulary_suits(scheme: Scheme, tokenizer: BpeattTokenizer) -> None:
    vocabulary = tokenizer.vocabulary
    is_unigram = not vocabulary.merges and any(len(piece) > 1 for piece in vocabulary.pieces)
    draws_from_bpe = scheme.num_candidates and scheme.candidate.endswith("dropout")
    if is_unigram and (draws_from_bpe or "bpe" in (scheme.source_segmenter, scheme.target_segmenter)):
        raise ValueError("an spm vocabulary has no merges, so BPE cannot segment with it or draw candidates from it")


def _fit(method: str, splitter: Splitter, scheme: Scheme, material: Material, settings: Settings) -> Segmenter:
    """Train a segmenter on the sides that it will serve, and on any extra material."""
    serves_source = method == scheme.source_segmenter or (scheme.num_candidates > 0 and method == scheme.candidate)
    sides = ["source"] * serves_source + ["target"] * (method == scheme.target_segmenter)
    options, seed = settings.group(SegmenterSettings), settings.values.get("seed", 42)
    log.info("Training the %s segmenter", method)
    if method in WORD_SEGMENTERS:
        if counts := material.counts(sides, scheme, extra=True):
            return fit_word_segmenter(method, splitter, counts, options, seed)
        raise ValueError(f"{method} needs words to learn from; pass --data, --text or --word-counts")

    if method == "dpe" and material.pairs is None:
        raise ValueError("dpe learns from sentence pairs, so it needs --data; ssdpe and wdpe learn from --text")
    texts, sources = [], []
    if material.pairs is not None:
        sample = _sample(material.pairs)
        texts, sources = [text for side in sides for text in sample[side]], sample["source"]
    if material.text is not None and method != "dpe":
        texts += _sample(material.text)["target"]
    usable = [index for index, text in enumerate(texts) if text.strip()]
    if not usable:
        raise ValueError(f"{method} learns from sentences, so it needs --data or --text; wdpe learns from word counts")
    return fit_sentence_segmenter(
        method,
        splitter,
        [texts[index][:_LONGEST_SENTENCE] for index in usable],
        [sources[index][:_LONGEST_SENTENCE] for index in usable] if method == "dpe" else [],
        options,
        seed,
    )


def _sample(dataset: Dataset) -> dict[str, list[str]]:
    if len(dataset) <= _MOST_SENTENCES:
        return dataset[:]
    return dataset[np.linspace(0, len(dataset) - 1, _MOST_SENTENCES).astype(int).tolist()]
