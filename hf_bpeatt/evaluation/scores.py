"""BLEU, chrF and chrF++ by sacrebleu, with their signatures."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import TypedDict, cast

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from ..languages import bleu_tokenizer
from ..segmentation.scheme import Scheme

METRICS = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++"}
TextScores = TypedDict(
    "TextScores",
    {
        "bleu": float,
        "chrf": float,
        "chrf++": float,
        "bleu_signature": str,
        "chrf_signature": str,
        "chrf++_signature": str,
    },
)


def in_words(scores: Mapping) -> str:
    return ", ".join(f"{label} {scores[metric]:.2f}" for metric, label in METRICS.items() if metric in scores)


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
            bleu = BLEU(lowercase, True, tokenize or bleu_tokenizer(language), references=self.references)
        except RuntimeError as error:  # It says which of its extras to install.
            raise ImportError(str(error)) from None
        chrf, with_words = (CHRF(word_order=order, lowercase=lowercase, references=self.references) for order in (0, 2))
        self.metrics: dict[str, Metric] = {"bleu": bleu, "chrf": chrf, "chrf++": with_words}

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

    def statistics(self, hypotheses: Sequence[str], metric: str = "bleu") -> np.ndarray:
        """Each sentence's n-gram counts. `score_of` turns any sum of them into a score."""
        return np.array(self.metrics[metric]._extract_corpus_statistics(self.checked(hypotheses), None))

    def score_of(self, statistics: np.ndarray, metric: str = "bleu") -> float:
        return self.metrics[metric]._compute_score_from_stats(statistics.tolist()).score

    def sentence_chrf(self, hypotheses: Sequence[str]) -> list[float]:
        return [self.score_of(sentence, "chrf") for sentence in self.statistics(hypotheses, "chrf")]

    def __call__(self, hypotheses: Sequence[str]) -> TextScores:
        hypotheses = self.checked(hypotheses)
        scores = {name: metric.corpus_score(hypotheses, None).score for name, metric in self.metrics.items()}
        signatures = {f"{name}_signature": metric.get_signature().format() for name, metric in self.metrics.items()}
        return cast(TextScores, scores | signatures)
