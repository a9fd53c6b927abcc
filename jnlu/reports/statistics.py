"""Is a difference between two groups of runs more than the noise of seeds and of examples? See docs/reports.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

FOLDS = 50
ALPHA = 0.05


@dataclass(frozen=True)
class Sample:
    """One group's scores on one split."""

    seeds: list[int]
    scores: np.ndarray
    #: [seeds, folds], from `pseudo_values`. None for a metric that can't be worked out on a part of the rows.
    pseudo: np.ndarray | None


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float
    p: float


def pseudo_values(score: Callable[[np.ndarray], float], keys: np.ndarray) -> np.ndarray | None:
    """The jackknife: one value for each fold of rows, whose mean varies as the metric does.

    Rows with one key share a fold, since a pair and its reverse are not independent evidence.
    """
    distinct, number = np.unique(keys, return_inverse=True)
    count = min(FOLDS, len(distinct))
    if count < 3:
        return None
    without = np.array([score(number % count != fold) for fold in range(count)])
    return count * score(np.ones(len(keys), dtype=bool)) - (count - 1) * without


def compare(group: Sample, baseline: Sample) -> Difference | None:
    """None where neither kind of noise can be measured."""
    pseudo = [sample.pseudo for sample in (group, baseline) if sample.pseudo is not None]
    # Runs with one seed share their new head and their batches, so they are pairs, not independent draws.
    if group.seeds == baseline.seeds:
        parts = [(group.scores - baseline.scores, pseudo[0] - pseudo[1] if pseudo else None)]
    else:
        parts = [(sample.scores, sample.pseudo) for sample in (group, baseline)]
    parts = [(scores, values) for scores, values in parts if len(scores) > 1]
    # Each is a variance of the difference, its degrees of freedom, and its weight in those of the total.
    terms = [(s.var(ddof=1) / len(s), len(s) - 1, (len(s) + 1) / (len(s) - 1)) for s, _ in parts]
    if pseudo:
        by_fold = pseudo[0].mean(0) - pseudo[1].mean(0)
        # What one seed does on one example is in both variances, and must count once.
        twice = sum(_residual_variance(values) for _, values in parts if values is not None)
        terms.append((max(by_fold.var(ddof=1) / len(by_fold) - twice, 0), len(by_fold) - 1, 1))
    if not terms:
        return None
    value = float(group.scores.mean() - baseline.scores.mean())
    variance, freedom, weight = np.array(terms, dtype=float).T
    error = np.sqrt(variance.sum())
    if error < 1e-12:
        return Difference(value, value, value, float(abs(value) < 1e-12))
    # Satterthwaite's rule trusts a few seeds that happen to agree. The weights offset that.
    t = stats.t((weight @ variance) ** 2 / ((weight * variance) ** 2 / freedom).sum())
    margin = float(t.ppf(1 - ALPHA / 2) * error)
    return Difference(value, value - margin, value + margin, float(2 * t.sf(abs(value) / error)))


def _residual_variance(values: np.ndarray) -> float:
    residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean()
    seeds, folds = values.shape
    return float((residuals**2).sum() / ((seeds - 1) * (folds - 1)) / values.size)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false finding among them is at most ALPHA."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)].tolist()
