"""Our scores as an `evaluate.Metric`, which needs no network."""

from collections.abc import Sequence
from typing import Any

import evaluate
from datasets import Features, List, Value

from .scores import Scorer, TextScores


class BpeattMetric(evaluate.Metric):
    """BLEU and chrF by sacrebleu, as an `evaluate.Metric` that needs no network.

    Args:
        predictions: For `compute`: the translations.
        references: For each translation one reference, or a list of them.
        language: The target language, which chooses BLEU's tokenizer.
        tokenize: sacrebleu's tokenizer, in place of that choice.
        lowercase: Ignore case.

    Returns:
        From `compute`: `bleu`, `chrf`, `bleu_signature` and `chrf_signature`.

    Example:
        >>> lines = ["Ein Hund rennt weg."]
        >>> BpeattMetric(keep_in_memory=True).compute(predictions=lines, references=lines, language="de")["chrf"]
        100.0
    """

    def _info(self) -> evaluate.MetricInfo:
        text = Value("string")
        return evaluate.MetricInfo(
            description="BLEU and chrF by sacrebleu on NFC text, with their signatures.",
            citation="Post 2018, A Call for Clarity in Reporting BLEU Scores",
            features=[Features(predictions=text, references=references) for references in (List(text), text)],
        )

    def _compute(
        self, predictions: Sequence[str], references: Sequence[str | Sequence[str]], **options: Any
    ) -> TextScores:
        rows = [[reference] if isinstance(reference, str) else reference for reference in references]
        if len({len(row) for row in rows}) > 1:
            raise ValueError("every prediction needs the same number of references")
        return Scorer(list(zip(*rows, strict=True)), **options)(predictions)
