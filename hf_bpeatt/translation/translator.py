"""Lines in, lines out: the one path behind the command line, the pipeline and validation."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedModel

from ..families.loading import check_pair, load_model, load_tokenizer
from ..families.registry import family_of
from ..families.search import Engine, Hypothesis, Search, length_limits
from ..languages import sentence_separator
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from .sentences import split_paragraph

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
            return cls(model, tokenizer, beam, length_penalty)
        bulk = family_of(model.config).ctranslate2_engine(model, int8, shortlist, any_device=device is None)
        return cls(model, tokenizer, beam, length_penalty, bulk)

    def translate(self, lines: Sequence[str], advance: Callable[[int], object] = int) -> list[str]:
        """Translate each line.

        Args:
            lines: Sentences or paragraphs. A blank one gives an empty translation.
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
        # A text from Python may hold line feeds, and each ends a sentence.
        rows = [[row.strip() for row in line.split("\n")] for line in lines]
        sentences_by_row = iter(self._sentences_of([row for line in rows for row in line]))
        parts = [[sentence for _ in line for sentence in next(sentences_by_row)] for line in rows]
        distinct = list(dict.fromkeys(sentence for sentences in parts for sentence in sentences))
        found = {}
        if distinct:
            limits = length_limits(np.array(self._count_pieces(distinct)), self.config.length_ratio)
            results = self.engine.search(self.tokenizer.segment(distinct), limits, search, advance)
            found = dict(zip(distinct, results, strict=True))
        advance(max(0, len(lines) - len(distinct)))
        return [
            [self._join([found[part][rank] for part in sentences]) for rank in range(search.nbest)]
            for sentences in parts
        ]

    def _sentences_of(self, lines: list[str]) -> list[list[str]]:
        language, longest = self.config.source_language, self.config.longest_source
        return [
            split_paragraph(line, language, self._count_pieces, longest) if pieces > longest else [line] if line else []
            for line, pieces in zip(lines, self._count_pieces(lines), strict=True)
        ]

    def _count_pieces(self, sentences: list[str]) -> list[int]:
        return self._plain.segment(sentences).sentences.lengths.tolist()

    def _join(self, hypotheses: list[Hypothesis]) -> Translation:
        """A paragraph's score is the mean of its sentences' scores."""
        texts = [self.tokenizer._decode(hypothesis.ids, skip_special_tokens=True).strip() for hypothesis in hypotheses]
        scores = [hypothesis.score for hypothesis in hypotheses if hypothesis.score is not None]
        separator = " " if self.tokenizer.scheme.pretokenized else sentence_separator(self.config.target_language)
        return Translation(_LINE_BREAKS.sub(" ", separator.join(texts)), sum(scores) / max(len(scores), 1))
