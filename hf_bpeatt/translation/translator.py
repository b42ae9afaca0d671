"""Lines in, lines out: the one path behind the command line, the pipeline and validation."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedConfig, PreTrainedModel

from ..families.loading import check_pair, load_model, load_tokenizer
from ..families.registry import family_of
from ..families.search import Engine, Hypothesis, Search, length_limits
from ..languages import sentence_separator
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..text.glossary import Glossary
from ..text.lexicon import lexicon_of
from ..text.literals import IS_LETTER, has_words
from ..text.slots import segment_slotted
from .masking import Masked, Masker
from .repair import filled, without_loops
from .sentences import split_sentences

Terms = str | Path | Mapping[str, str | None] | Glossary

ENGINES = ("torch", "ctranslate2")
MAX_LINE_CHARACTERS = 100_000
_LINE_BREAKS = re.compile("[\n\v\f\r\x1c-\x1e\x85\u2028\u2029]+")  # A model can spell any of them in bytes.


class Translation(NamedTuple):
    text: str
    score: float


def check_line_lengths(lines: Sequence[str], first_number: int = 1, origin: str = "the input") -> None:
    for number, line in enumerate(lines, start=first_number):
        if len(line) > MAX_LINE_CHARACTERS:
            raise ValueError(
                f"{origin}, line {number}: it has {len(line):,} characters and the limit is {MAX_LINE_CHARACTERS:,}; "
                "put each paragraph on a line of its own"
            )


class Translator:
    """Translates lines of raw text, in batches of like length.

    Args:
        model: A model in evaluation mode. `Translator.load` opens one with its tokenizer.
        tokenizer: The model's tokenizer.
        beam: Hypotheses kept in search; by default the model's own number.
        length_penalty: Higher prefers longer translations; by default the model's own.
        engine: What searches; by default the model's `generate`.
        glossary: A file of terms, or a dict from each term to its translation, or to None to keep it.

    Example:
        ```python
        Translator.load("model").translate(["A dog runs."])  # ["Ein Hund rennt."]
        ```
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: BpeattTokenizer,
        beam: int | None = None,
        length_penalty: float | None = None,
        engine: Engine | None = None,
        glossary: Terms | None = None,
    ) -> None:
        check_pair(model, tokenizer)
        saved = model.generation_config
        self.beam = (saved.num_beams or 1) if beam is None else beam
        self.length_penalty = next(value for value in (length_penalty, saved.length_penalty, 1.0) if value is not None)
        if self.beam < 1:
            raise ValueError(f"the beam must be at least 1, not {self.beam}")
        self.config, self.tokenizer = model.config, tokenizer
        self.engine = engine or family_of(model.config).torch_engine(model)
        # Measures a sentence as the encoder sees it.
        self._plain = tokenizer.with_settings(num_candidates=0) if tokenizer.scheme.num_candidates else tokenizer
        self._lexicon, self.masker = lexicon_of(tokenizer.vocabulary), None
        if self._lexicon and tokenizer.scheme.copy_slots and self.config.slot_token_ids:
            terms = None if glossary is None else as_glossary(glossary, self.config)
            self.masker = Masker(tokenizer.vocabulary, self._lexicon, terms)
        elif glossary is not None:
            raise ValueError("a glossary needs a model that was trained with copy_slots, as the default method is")

    @classmethod
    def load(
        cls,
        name: str | Path,
        beam: int | None = None,
        length_penalty: float | None = None,
        device: str | None = None,
        engine: str = "torch",
        int8: bool = False,
        shortlist: bool = False,
        glossary: Terms | None = None,
        **tokenizer_settings: object,
    ) -> "Translator":
        """Open a saved model.

        Args:
            name: A folder or a Hub id.
            beam: Hypotheses kept in search; by default the model's own number.
            length_penalty: Higher prefers longer translations; by default the model's own.
            device: Such as "cpu" or "cuda:1"; by default the GPU if there is one.
            engine: "torch", or "ctranslate2" for large inputs.
            int8: With CTranslate2, use 8-bit weights. It is faster, and can change words.
            shortlist: With CTranslate2, score only likely pieces. Likewise.
            glossary: A file of terms, or a dict from each term to its translation, or to None to keep it.
            **tokenizer_settings: Changes to the segmentation, such as `num_candidates=0`.

        Returns:
            A translator that is ready for use.
        """
        if engine not in ENGINES:
            raise ValueError(f"the engine must be one of {', '.join(ENGINES)}, not {engine!r}")
        if engine == "torch" and (int8 or shortlist):
            raise ValueError("int8 and the shortlist need the ctranslate2 engine")
        model, tokenizer = load_model(name, device), load_tokenizer(name, **tokenizer_settings)
        if engine == "torch":
            return cls(model, tokenizer, beam, length_penalty, glossary=glossary)
        bulk = family_of(model.config).ctranslate2_engine(model, int8, shortlist, any_device=device is None)
        return cls(model, tokenizer, beam, length_penalty, bulk, glossary)

    def translate(self, lines: Sequence[str], advance: Callable[[int], object] = int) -> list[str]:
        """Translate each line.

        Args:
            lines: Sentences or paragraphs. One with no words comes back as it is.
            advance: Is called with the number of sentences just finished, for a progress bar.

        Returns:
            Exactly one line for each line.
        """
        return [best.text for (best,) in self._search(lines, Search(self.beam, self.length_penalty), advance)]

    def nbest(self, lines: Sequence[str], n: int, advance: Callable[[int], object] = int) -> list[list[Translation]]:
        """Find several translations of each line.

        Args:
            lines: As for `translate`.
            n: How many for each line. The beam widens to this if it must.
            advance: As for `translate`.

        Returns:
            For each line, `n` pairs of text and score, best first.
        """
        if n < 1:
            raise ValueError(f"an n-best list has at least 1 entry, not {n}")
        return self._search(lines, Search(max(self.beam, n), self.length_penalty, n, with_scores=True), advance)

    def _search(
        self, lines: Sequence[str], search: Search, advance: Callable[[int], object]
    ) -> list[list[Translation]]:
        if isinstance(lines, str):
            raise ValueError("pass a list of lines, not one string")
        check_line_lengths(lines)
        sentences = [self._sentences_of(line) for line in lines]
        distinct = [sentence for sentence in dict.fromkeys(chain.from_iterable(sentences)) if has_words(sentence)]
        parts = dict(zip(distinct, self._parts_of(distinct), strict=True))
        wanted = [part for part in dict.fromkeys(chain.from_iterable(parts.values())) if IS_LETTER.search(part.text)]
        outputs = dict(zip(wanted, self._run_model(wanted, search, advance), strict=True))
        advance(max(0, len(lines) - len(wanted)))

        def finished(sentence: str, rank: int) -> Iterator[Translation]:
            for part in parts.get(sentence, [Masked(sentence)]):
                text, score = outputs[part][rank] if part in outputs else (part.numbered().text, math.nan)
                yield Translation(filled(text, part) if self.masker and sentence in parts else text, score)

        return [
            [
                self._join([each for sentence in line for each in finished(sentence, rank)])
                for rank in range(search.nbest)
            ]
            for line in sentences
        ]

    def _sentences_of(self, line: str) -> list[str]:
        if not has_words(line):
            return [" ".join(line.strip().splitlines())] if line.strip() else []
        # A text from Python may hold line feeds, and each ends a sentence.
        rows = unicodedata.normalize("NFC", line).split("\n")
        known = self._lexicon.abbreviations if self._lexicon else ()
        return [each for row in rows for each in split_sentences(row.strip(), self.config.source_language, known)]

    def _parts_of(self, sentences: list[str]) -> list[list[Masked]]:
        """What the model is to read of each sentence: one part, unless it is longer than any in training."""
        masked = list(map(self.masker or Masked, sentences))
        counts = self._count_pieces([each.text for each in masked])
        longest = self.config.longest_source
        return [list(each.in_parts(math.ceil(count / longest))) for each, count in zip(masked, counts, strict=True)]

    def _run_model(
        self, parts: list[Masked], search: Search, advance: Callable[[int], object]
    ) -> list[list[Translation]]:
        """Its answers, with their slots. One that loops or is empty gets a second try."""
        if not parts:
            return []
        sources = [part.numbered() for part in parts]
        limits = length_limits(np.array(self._count_pieces([each.text for each in sources])), self.config.length_ratio)
        search = replace(search, with_slots=self.masker is not None)

        def run(rows: list[int], search: Search, advance: Callable[[int], object]) -> list[list[Hypothesis]]:
            return self.engine.search(
                segment_slotted(self.tokenizer, [sources[row] for row in rows]), limits[rows], search, advance
            )

        def mended(hypothesis: Hypothesis, source: str) -> tuple[Translation, bool]:
            text = self.tokenizer._decode(hypothesis.ids, skip_special_tokens=True).strip()
            text = _LINE_BREAKS.sub(" ", text)
            may_loop = len(set(pairwise(hypothesis.ids))) < len(hypothesis.ids) - 1
            sound = (without_loops(text, source) if may_loop else text) if any(map(str.isalnum, text)) else source
            return Translation(sound, hypothesis.score or 0.0), sound == text

        found = run(list(range(len(parts))), search, advance)
        results = [
            [mended(each, source.text) for each in ranked] for ranked, source in zip(found, sources, strict=True)
        ]
        if faulty := [row for row, ranked in enumerate(results) if not ranked[0][1]]:
            for row, (best,) in zip(
                faulty, run(faulty, replace(search, beam=1, nbest=1, is_retry=True), int), strict=True
            ):
                results[row][0] = mended(best, sources[row].text)
        return [[translation for translation, _ in ranked] for ranked in results]

    def _count_pieces(self, sentences: list[str]) -> list[int]:
        return self._plain.segment(sentences).sentences.lengths.tolist()

    def _join(self, sentences: list[Translation]) -> Translation:
        """A paragraph's score is the mean of the scores of the sentences that the model translated."""
        scores = [score for _, score in sentences if not math.isnan(score)]
        separator = " " if self.tokenizer.scheme.pretokenized else sentence_separator(self.config.target_language)
        text = _LINE_BREAKS.sub(" ", separator.join(text for text, _ in sentences))
        return Translation(text, sum(scores) / max(len(scores), 1))


def as_glossary(terms: Terms, config: PreTrainedConfig, encoding: str = "utf-8") -> Glossary:
    if isinstance(terms, Glossary):
        return terms
    if isinstance(terms, Mapping):
        return Glossary(terms.items())
    from ..data.glossaries import read_glossary  # Its libraries take a while to import.

    languages = config.source_language or "source", config.target_language or "target"
    return Glossary(read_glossary(Path(terms), languages, encoding))
