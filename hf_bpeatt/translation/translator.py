"""Lines in, lines out: the one path behind the command line, the pipeline and validation."""

import re
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..languages import sentence_separator
from ..progress import log
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from .loading import load_model, load_shortlist, load_tokenizer
from .search import Hypothesis, Search, TorchEngine, length_limits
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
    """`Translator.load("model").translate(["A dog runs."])`

    `beam` and `length_penalty` default to the model's generation config.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: BpeattTokenizer,
        beam: int | None = None,
        length_penalty: float | None = None,
        engine: Any = None,
    ) -> None:
        saved = model.generation_config
        self.beam = (saved.num_beams or 1) if beam is None else beam
        self.length_penalty = next(value for value in (length_penalty, saved.length_penalty, 1.0) if value is not None)
        if self.beam < 1:
            raise ValueError(f"the beam must be at least 1, not {self.beam}")
        self.config, self.tokenizer = model.config, tokenizer
        self.engine = engine or TorchEngine(model)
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
        **tokenizer_settings: Any,
    ) -> "Translator":
        """`engine="ctranslate2"` is for bulk. Its `int8` and `shortlist` are faster still, and can change words."""
        if engine not in ENGINES:
            raise ValueError(f"the engine must be one of {', '.join(ENGINES)}, not {engine!r}")
        if engine == "torch" and (int8 or shortlist):
            raise ValueError("int8 and the shortlist need the ctranslate2 engine")
        model, tokenizer = load_model(name, device), load_tokenizer(name, **tokenizer_settings)
        if engine == "torch":
            return cls(model, tokenizer, beam, length_penalty)
        if find_spec("ctranslate2") is None:
            raise ImportError("this engine is an optional extra: pip install ctranslate2")
        from .ctranslate2_engine import CTranslate2Engine, can_run_on

        if device is None and not can_run_on(model.device):
            log.warning("CTranslate2 cannot use %s here, so it runs on the CPU; the torch engine can", model.device)
            model.cpu()
        bulk = CTranslate2Engine(model, int8, load_shortlist(name) if shortlist else None)
        return cls(model, tokenizer, beam, length_penalty, bulk)

    def translate(self, lines: Sequence[str], advance: Callable[[int], object] = int) -> list[str]:
        """Exactly one line for each line. `advance` is told of progress, in sentences."""
        return [best.text for (best,) in self._search(lines, Search(self.beam, self.length_penalty), advance)]

    def nbest(self, lines: Sequence[str], n: int, advance: Callable[[int], object] = int) -> list[list[Translation]]:
        """The `n` best translations of each line with their scores, best first. The beam widens to `n` if it must."""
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
