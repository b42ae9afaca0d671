"""Is a difference in BLEU real? The sign test of Collins et al. (2005) and the paired bootstrap of Koehn (2004)."""

from collections.abc import Sequence
from typing import Any

from sacrebleu.significance import PairedTest
from scipy.stats import binomtest

from .scores import Scorer


def sign_test(scorer: Scorer, baseline: Sequence[str], system: Sequence[str], metric: str = "bleu") -> dict[str, Any]:
    """Swap each of `system`'s sentences into `baseline` in turn, and count the rises and falls of corpus BLEU."""
    old, new = scorer.statistics(baseline, metric), scorer.statistics(system, metric)
    before, after = (
        scorer.score_of(old.sum(0), metric),
        [scorer.score_of(swapped, metric) for swapped in old.sum(0) - old + new],
    )
    better, worse = sum(score > before for score in after), sum(score < before for score in after)
    p_value = float(binomtest(better, better + worse).pvalue) if better + worse else 1.0
    return {"better": better, "worse": worse, "p_value": p_value}


def paired_bootstrap(scorer: Scorer, outputs: Sequence[Sequence[str]], samples: int = 1000) -> list[dict[str, Any]]:
    """For each output and metric: half the 95% interval, and the p-value of its difference from the first output."""
    systems: list[Any] = [(str(number), scorer.checked(lines)) for number, lines in enumerate(outputs)]
    metrics = scorer.metrics
    _, table = PairedTest(systems, metrics, None, test_type="bs", n_samples=samples)()
    columns = dict(zip(metrics, (column for name, column in table.items() if name != "System"), strict=True))

    def summary(result: Any, is_same: bool) -> dict[str, float | None]:
        # sacrebleu gives its smallest p-value to two identical outputs.
        return {"interval": float(result.ci), "p_value": 1.0 if is_same else result.p_value}

    return [
        {name: summary(column[number], number > 0 and lines == systems[0][1]) for name, column in columns.items()}
        for number, (_, lines) in enumerate(systems)
    ]


def score_systems(scorer: Scorer, outputs: Sequence[Sequence[str]]) -> list[dict[str, Any]]:
    """Each output's scores. With several outputs, also both tests against the first."""
    results: list[dict[str, Any]] = [{**scorer(lines)} for lines in outputs]
    if len(outputs) > 1:
        for result, lines, bootstrap in zip(results, outputs, paired_bootstrap(scorer, outputs), strict=True):
            result["bootstrap"] = bootstrap
            if result is not results[0]:
                result["sign_test"] = sign_test(scorer, outputs[0], lines)
    return results
