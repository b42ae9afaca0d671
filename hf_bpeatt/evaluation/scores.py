"""BLEU and chrF by sacrebleu, with their signatures."""

import unicodedata
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from ..languages import bleu_tokenizer
from ..segmentation.scheme import Scheme


class TextScores(TypedDict):
    bleu: float
    chrf: float
    bleu_signature: str
    chrf_signature: str


def normalized(lines: Sequence[str]) -> list[str]:
    """To sacrebleu a decomposed accent makes another word."""
    return [unicodedata.normalize("NFC", line).rstrip() for line in lines]


class Scorer:
    """Scores outputs against `references`: one list of lines for each reference translation."""

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        language: str | None = None,
        tokenize: str | None = None,
        lowercase: bool = False,
    ) -> None:
        lengths = {len(reference) for reference in references}
        if len(lengths) != 1 or 0 in lengths:
            raise ValueError(f"the references must have equally many lines, and some, but have {sorted(lengths)}")
        self.references = [normalized(reference) for reference in references]
        if tokenize is not None and tokenize not in BLEU.TOKENIZERS:
            raise ValueError(f"BLEU's tokenizer must be one of {', '.join(BLEU.TOKENIZERS)}, not {tokenize!r}")
        try:
            self.bleu = BLEU(lowercase, True, tokenize or bleu_tokenizer(language), references=self.references)
        except RuntimeError as error:  # It says which of its extras to install.
            raise ImportError(str(error)) from None
        self.chrf = CHRF(lowercase=lowercase, references=self.references)

    @classmethod
    def for_model(
        cls, references: Sequence[Sequence[str]], language: str | None, scheme: Scheme, tokenize: str | None = None
    ) -> "Scorer":
        """With the BLEU tokenizer and the case that suit the text that a model writes."""
        return cls(references, language, tokenize or ("none" if scheme.pretokenized else None), scheme.lowercase)

    def checked(self, hypotheses: Sequence[str]) -> list[str]:
        # sacrebleu would score the shorter list against the start of the longer.
        if len(hypotheses) != len(self.references[0]):
            raise ValueError(f"got {len(hypotheses)} translations for {len(self.references[0])} references")
        return normalized(hypotheses)

    def bleu_statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        """Each sentence's n-gram counts. `bleu_of` turns any sum of them into a score."""
        return np.array(self.bleu._extract_corpus_statistics(self.checked(hypotheses), None))

    def bleu_of(self, statistics: np.ndarray) -> float:
        return self.bleu._compute_score_from_stats(statistics.tolist()).score

    def sentence_chrf(self, hypotheses: Sequence[str]) -> list[float]:
        statistics = self.chrf._extract_corpus_statistics(self.checked(hypotheses), None)
        return [self.chrf._compute_score_from_stats(sentence).score for sentence in statistics]

    def __call__(self, hypotheses: Sequence[str]) -> TextScores:
        hypotheses = self.checked(hypotheses)
        return {
            "bleu": self.bleu.corpus_score(hypotheses, None).score,
            "chrf": self.chrf.corpus_score(hypotheses, None).score,
            "bleu_signature": self.bleu.get_signature().format(),
            "chrf_signature": self.chrf.get_signature().format(),
        }
