"""Applies a scheme to a batch of texts: words, then pieces, then the candidates of rare words."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from .bpe import shared_bpe
from .mgs import mix_granularities
from .ragged import Ragged
from .scheme import SENTENCE_SEGMENTERS, Scheme, Side
from .seeds import mix, uniform
from .segmenters import CACHED_WORDS, Segmenter
from .vocabulary import Vocabulary
from .words import Words

# Keys that keep the draws for one word apart.
_SIDE_KEYS = {"source": 0, "target": 1}
_DRAW_KEY, _RARE_KEY, _FIRST_CANDIDATE_KEY = 1, 2, 3


@dataclass(frozen=True, eq=False)
class Segmentation:
    words: Ragged  # The ids of each running word.
    sentence_offsets: np.ndarray  # Where each sentence begins, in rows of `words`.

    @property
    def sentences(self) -> Ragged:
        return self.words.regroup(self.sentence_offsets)


class Splitter:
    """The tokenizer's work on arrays, free of the `transformers` interface."""

    def __init__(self, vocabulary: Vocabulary, scheme: Scheme, segmenters: Mapping[str, Segmenter]) -> None:
        if missing := [name for name in scheme.learned_segmenters() if name not in segmenters]:
            raise ValueError(f"this tokenizer has no {missing[0]} segmenter; `bpeatt learn` trains one")
        if (scheme.has_hints and not vocabulary.lexicon) or (scheme.copy_slots and not vocabulary.slot_ids):
            raise ValueError("this tokenizer was learned without copy_slots or near_words; `bpeatt learn` can add them")
        self.vocabulary, self.scheme, self.segmenters = vocabulary, scheme, dict(segmenters)
        self.bpe = shared_bpe(vocabulary, scheme.num_merges)
        self._recent: dict[Side, dict[str, list[int]]] = {"source": {}, "target": {}}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_recent": {"source": {}, "target": {}}}  # It would change a `datasets` fingerprint.

    def ids_of(self, text: str, side: Side) -> list[int]:
        """The usual ids of one text. Arrays are slow for so little, so what stands between two spaces is cached."""
        parts, recent = text.split(" "), self._recent[side]
        if "" in parts or self.vocabulary.marks_word_ends or self.scheme.segmenter(side) in SENTENCE_SEGMENTERS:
            return self.split(self.words([text]), side).words.values.tolist()
        if len(recent) > CACHED_WORDS:
            recent = self._recent[side] = {}
        if new := [part for part in parts if part not in recent]:
            recent.update(zip(new, self.split(self.words(new), side).sentences.tolist(), strict=True))
        return list(chain.from_iterable(map(recent.__getitem__, parts)))

    def words(self, texts: Sequence[str], added: Mapping[str, int] | None = None) -> Words:
        scheme = self.scheme

        def normalize(text: str) -> str:
            return unicodedata.normalize("NFC", text.lower() if scheme.lowercase else text)

        added = {normalize(token): index for token, index in (added or {}).items()}
        return self.vocabulary.spell(
            list(map(normalize, texts)), scheme.pretokenized, scheme.dictionary_breaks, added, scheme.word_marks
        )

    def split(
        self, words: Words, side: Side, seeds: np.ndarray | None = None, source: Words | None = None
    ) -> Segmentation:
        """Segment `words`: with fresh draws if there is a seed for each sentence, else the same way every time."""
        sentences = words.sentences
        if not len(words.tokens):
            pieces = Ragged.from_lists([])
        elif seeds is not None:
            if self.scheme.shared_draws:
                word_seeds = mix(seeds[sentences.rows], words.keys[words.tokens])
            else:
                word_seeds = mix(seeds[sentences.rows], _SIDE_KEYS[side], sentences.columns)
            pieces = self._split(words, side, word_seeds, self.scheme.samples(side), source)
        elif self.scheme.segmenter(side) in SENTENCE_SEGMENTERS:
            pieces = self._split(words, side, words.keys[words.tokens], False, source)
        else:
            each_once = Words(words.types, Ragged.column(np.arange(len(words.types))), words.keys)
            pieces = self._split(each_once, side, words.keys, False, source).take(words.tokens)
        return Segmentation(pieces, sentences.offsets)

    def _split(self, words: Words, side: Side, seeds: np.ndarray, draws: bool, source: Words | None) -> Ragged:
        scheme = self.scheme
        pieces = self._segment(scheme.segmenter(side), words, seeds if draws else None, source)
        if draws and scheme.draw_frequency:
            usual = self._segment(scheme.segmenter(side), words, None, source)
            chance = scheme.draw_frequency / (scheme.draw_frequency + self._counts(usual))
            chosen = np.flatnonzero(uniform(seeds, _DRAW_KEY) < chance)
            pieces = usual.replace(chosen, pieces.take(chosen))
        if not scheme.has_candidates(side):
            return pieces
        rare = np.flatnonzero(self._is_rare(pieces, seeds))
        if not len(rare):
            return pieces
        rare_words, rare_pieces = words.only(words.tokens[rare]), pieces.take(rare)
        candidates = [
            self._candidate(rare_words, rare_pieces, mix(seeds[rare], _FIRST_CANDIDATE_KEY + number), number)
            for number in range(scheme.num_candidates)
        ]
        return mix_granularities(pieces, rare, candidates)

    def _segment(self, method: str, words: Words, seeds: np.ndarray | None, source: Words | None = None) -> Ragged:
        if method == "bpe":
            if seeds is None:
                return self.bpe.split(words.types).take(words.tokens)
            return self.bpe.draw(words.types, words.tokens, seeds, self.scheme.bpe_dropout)
        context = None
        if method == "dpe":
            if source is None or len(source.sentences) != len(words.sentences):
                raise ValueError(
                    "DPE segments a target given its source, so pass --source FILE, "
                    "or in Python call tokenizer(sources, text_target=targets) with one source for each target"
                )
            context = self._segment("bpe", source, None).regroup(source.sentences.offsets)
        if seeds is None:
            return self.segmenters[method].best(words, context)
        return self.segmenters[method].draw(words, seeds, self.scheme.temperature, context)

    def _counts(self, pieces: Ragged) -> np.ndarray:
        """How often training saw each word that is one piece, and 0 for the others."""
        return self.vocabulary.counts_by_id.take(pieces.values[pieces.starts], mode="clip") * (pieces.lengths == 1)

    def _is_rare(self, pieces: Ragged, seeds: np.ndarray) -> np.ndarray:
        rare = pieces.lengths > 1
        if self.scheme.rare_frequency:
            rare |= self._counts(pieces) < self.scheme.rare_frequency
        if self.scheme.rare_probability:
            rare |= uniform(seeds, _RARE_KEY) < self.scheme.rare_probability
        return rare

    def _candidate(self, words: Words, pieces: Ragged, seeds: np.ndarray, number: int) -> Ragged:
        match self.scheme.candidate:
            case "bpe-dropout":
                return self._segment("bpe", words, seeds)
            case "forced-dropout":
                return self._differing_draw(words, pieces, seeds)
            case "characters":
                return words.types.take(words.tokens)
            case method:  # A segmenter's first candidate is its best; further ones are draws.
                return self._segment(method, words, seeds if number else None)

    def _differing_draw(self, words: Words, pieces: Ragged, seeds: np.ndarray) -> Ragged:
        """Redraw BPE-dropout, twice as hard each time, while it repeats `pieces`. At worst that gives characters."""
        draws, repeats = pieces, np.arange(len(pieces))
        dropout, attempt = max(self.scheme.bpe_dropout, 0.01), 0
        while len(repeats) and dropout < 2:
            redrawn = self.bpe.draw(words.types, words.tokens[repeats], mix(seeds[repeats], attempt), min(dropout, 1))
            draws = draws.replace(repeats, redrawn)
            repeats = repeats[redrawn.lengths == pieces.lengths[repeats]]
            new, old = draws.take(repeats), pieces.take(repeats)
            repeats = np.delete(repeats, new.rows[new.values != old.values])
            dropout, attempt = 2 * dropout, attempt + 1
        return draws
