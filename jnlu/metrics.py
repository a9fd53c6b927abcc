"""Metrics as functions of gold and predicted values. Task kinds score with them, and reports resample with them."""

from collections.abc import Callable

import numpy as np

Metric = Callable[[np.ndarray, np.ndarray], float]


def confusion(gold: np.ndarray, predicted: np.ndarray, classes: int = 0) -> np.ndarray:
    """Counts of class numbers, with gold classes as rows."""
    classes = classes or int(max(gold.max(), predicted.max())) + 1
    return np.bincount(gold * classes + predicted, minlength=classes**2).reshape(classes, classes)


def accuracy(gold: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean(gold == predicted))


def macro_f1(gold: np.ndarray, predicted: np.ndarray) -> float:
    """The mean over classes that occur in either."""
    counts = confusion(gold, predicted)
    totals = counts.sum(0) + counts.sum(1)
    return float(np.mean(2 * counts.diagonal()[totals > 0] / totals[totals > 0]))


def mcc(gold: np.ndarray, predicted: np.ndarray) -> float:
    counts = confusion(gold, predicted).astype(float)
    true, said, total = counts.sum(1), counts.sum(0), counts.sum()
    spread = (total**2 - true @ true) * (total**2 - said @ said)
    return float((counts.trace() * total - true @ said) / np.sqrt(spread)) if spread else 0.0


def pearson(gold: np.ndarray, predicted: np.ndarray) -> float:
    """Zero where either side is constant, as for MCC, so that a collapsed model still has a score."""
    return float(np.corrcoef(gold, predicted)[0, 1]) if np.ptp(gold) and np.ptp(predicted) else 0.0


def spearman(gold: np.ndarray, predicted: np.ndarray) -> float:
    from scipy.stats import rankdata

    return pearson(rankdata(gold), rankdata(predicted))


def pearson_spearman(gold: np.ndarray, predicted: np.ndarray) -> float:
    return (pearson(gold, predicted) + spearman(gold, predicted)) / 2


def mse(gold: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean((gold - predicted) ** 2))


METRICS: dict[str, Metric] = {
    metric.__name__: metric for metric in (accuracy, macro_f1, mcc, pearson, spearman, pearson_spearman, mse)
}
LOWER_IS_BETTER = frozenset({"loss", "mse"})


def oriented(metric: str, value: float) -> float:
    """The value with a sign that makes higher better."""
    return -value if metric in LOWER_IS_BETTER else value
