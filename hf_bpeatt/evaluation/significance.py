"""Is a difference in BLEU real? The sign test of Collins et al. (2005) and the paired bootstrap of Koehn (2004)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.significance import estimate_ci
from scipy.special import bdtr

from .scores import METRICS, Counts, Scorer

_SAMPLES, _SEED = 1000, 12345  # sacrebleu's, so the results are too.
_DRAWS_AT_ONCE = 500_000


def sign_test(scorer: Scorer, baseline: Counts, system: Counts, metric: str = "bleu") -> dict[str, Any]:
    """Swap each of `system`'s sentences into `baseline` in turn, and count the rises and falls of corpus BLEU."""
    old, new = baseline[metric], system[metric]
    before = scorer.score_of(total := old.sum(0), metric)
    after = np.array([scorer.score_of(total + change, metric) for change in (new - old)[(new != old).any(1)]])
    better, worse = int((after > before).sum()), int((after < before).sum())
    p_value = min(1.0, 2 * float(bdtr(min(better, worse), better + worse, 0.5)))
    return {"better": better, "worse": worse, "p_value": p_value}


def paired_bootstrap(scorer: Scorer, systems: Sequence[Counts]) -> list[dict[str, Any]]:
    """For each system and metric: half the 95% interval, and the p-value of its difference from the first system."""
    tables = [counts[metric] for counts in systems for metric in METRICS]
    sums = np.split(_resampled_sums(np.hstack(tables)), np.cumsum([table.shape[1] for table in tables[:-1]]), axis=1)
    resampled, results = iter(sums), list[dict[str, Any]]()
    scores = [
        {name: np.array([scorer.score_of(row, name) for row in next(resampled)]) for name in METRICS} for _ in systems
    ]
    for counts, own in zip(systems, scores, strict=True):
        results.append({name: {"interval": float(estimate_ci(own[name])[1]), "p_value": None} for name in METRICS})
        for name in METRICS if len(results) > 1 else ():
            real = abs(scorer.score_of(counts[name].sum(0), name) - scorer.score_of(systems[0][name].sum(0), name))
            gaps = abs(own[name] - scores[0][name])
            # sacrebleu would give its smallest p-value to two outputs that never differ.
            extreme = int((gaps - gaps.mean() > real).sum()) if gaps.any() else _SAMPLES
            results[-1][name]["p_value"] = (extreme + 1) / (_SAMPLES + 1)
    return results


def _resampled_sums(table: np.ndarray) -> np.ndarray:
    """[sample, column]"""
    random, size, table, sums = np.random.default_rng(_SEED), len(table), table.astype(float), list[np.ndarray]()
    while (left := _SAMPLES - len(sums)) > 0:
        draws = random.choice(size, (min(left, max(1, _DRAWS_AT_ONCE // size)), size))
        sums.extend(np.array([np.bincount(draw, minlength=size) for draw in draws], float) @ table)
    return np.array(sums)


def score_systems(scorer: Scorer, systems: Sequence[Counts]) -> list[dict[str, Any]]:
    """Each system's scores. With several, also both tests against the first."""
    results: list[dict[str, Any]] = [{**scorer.scores(counts)} for counts in systems]
    if len(systems) > 1:
        for result, counts, bootstrap in zip(results, systems, paired_bootstrap(scorer, systems), strict=True):
            result["bootstrap"] = bootstrap
            if result is not results[0]:
                result["sign_test"] = sign_test(scorer, systems[0], counts)
    return results
