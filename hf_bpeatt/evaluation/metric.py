"""Our scores as an `evaluate.Metric`, which needs no network."""

from collections.abc import Sequence
from typing import Any

import evaluate
from datasets import Features, List, Value

from .scores import Scorer


class BpeattMetric(evaluate.Metric):
    """`BpeattMetric().compute(predictions=..., references=..., language="de")`"""

    def _info(self) -> evaluate.MetricInfo:
        text = Value("string")
        return evaluate.MetricInfo(
            description="BLEU and chrF by sacrebleu on NFC text, with their signatures.",
            citation="Post 2018, A Call for Clarity in Reporting BLEU Scores",
            features=[Features(predictions=text, references=references) for references in (List(text), text)],
        )

    def _compute(
        self, predictions: Sequence[str], references: Sequence[str | Sequence[str]], **options: Any
    ) -> dict[str, Any]:
        rows = [[reference] if isinstance(reference, str) else reference for reference in references]
        if len({len(row) for row in rows}) > 1:
            raise ValueError("every prediction needs the same number of references")
        return Scorer(list(zip(*rows, strict=True)), **options)(predictions)
