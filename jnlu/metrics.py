"""Metrics as functions of gold and predicted values. Task kinds score with them, and reports resample with them."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from statistics import fmean

import numpy as np

Metric = Callable[[np.ndarray, np.ndarray], float]


def confusion(gold: np.ndarray, predicted: np.ndarray, classes: int = 0) -> np.ndarray:
    """Counts of class numbers, with gold classes as rows."""
    classes = classes or int(max(gold.max(), predicted.max())) + 1
    return np.bincount(gold * classes + predicted, minlength=classes**2).reshape(classes, classes)


def accuracy(gold: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean(gold == predicted))


def sentence_accuracy(gold: np.ndarray, predicted: np.ndarray) -> float:
    return accuracy(gold, predicted)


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


def _plain_answer(text: str) -> str:
    """As JGLUE's scorer has it."""
    return " ".join(text.lower().rstrip("。").split())


def exact_match(gold: np.ndarray, predicted: np.ndarray) -> float:
    """Each gold value is a list of accepted answers, and the best one counts."""
    pairs = zip(gold, map(_plain_answer, predicted), strict=True)
    return fmean(any(_plain_answer(answer["text"]) == said for answer in answers) for answers, said in pairs)


def f1(gold: np.ndarray, predicted: np.ndarray) -> float:
    """Of an answer's characters."""
    pairs = zip(gold, predicted, strict=True)
    return fmean(max(_character_f1(answer["text"], said) for answer in answers) for answers, said in pairs)


# A report scores the same rows again for each fold.
@lru_cache(maxsize=1 << 16)
def _character_f1(gold: str, predicted: str) -> float:
    true, said = Counter(_plain_answer(gold)), Counter(_plain_answer(predicted))
    return 2 * (true & said).total() / (true.total() + said.total()) if true or said else 1.0


def _entity_counts(gold: np.ndarray, predicted: np.ndarray) -> tuple[int, int, int]:
    """Right, gold and predicted spans. A right one has the same start, end and type."""
    right = sum(entity in true for true, said in zip(gold, predicted, strict=True) for entity in said)
    return right, sum(map(len, gold)), sum(map(len, predicted))


def entity_f1(gold: np.ndarray, predicted: np.ndarray) -> float:
    right, true, said = _entity_counts(gold, predicted)
    return 2 * right / (true + said or 1)


def entity_precision(gold: np.ndarray, predicted: np.ndarray) -> float:
    right, _, said = _entity_counts(gold, predicted)
    return right / (said or 1)


def entity_recall(gold: np.ndarray, predicted: np.ndarray) -> float:
    return entity_precision(predicted, gold)


METRICS: dict[str, Metric] = {
    metric.__name__: metric
    for metric in (
        accuracy,
        sentence_accuracy,
        macro_f1,
        mcc,
        pearson,
        spearman,
        pearson_spearman,
        mse,
        exact_match,
        f1,
        entity_f1,
        entity_precision,
        entity_recall,
    )
}
