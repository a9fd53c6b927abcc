import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from jnlu.metrics import METRICS


@pytest.mark.parametrize("seed", range(20))
def test_class_metrics_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    # Some classes are never predicted, or never occur.
    gold, predicted = rng.choice([0, 1, 2, 4], 30), rng.integers(0, 1 + seed % 6, 30)
    assert METRICS["accuracy"](gold, predicted) == pytest.approx(reference.accuracy_score(gold, predicted))
    assert METRICS["macro_f1"](gold, predicted) == pytest.approx(reference.f1_score(gold, predicted, average="macro"))
    assert METRICS["mcc"](gold, predicted) == pytest.approx(reference.matthews_corrcoef(gold, predicted))


@pytest.mark.parametrize("seed", range(5))
def test_score_metrics_equal_scipy(seed):
    rng = np.random.default_rng(seed)
    gold = rng.integers(0, 6, 50).astype(float)
    predicted = gold + rng.normal(size=50)
    pearson, spearman = stats.pearsonr(gold, predicted)[0], stats.spearmanr(gold, predicted)[0]
    assert METRICS["pearson"](gold, predicted) == pytest.approx(pearson)
    assert METRICS["spearman"](gold, predicted) == pytest.approx(spearman)
    assert METRICS["pearson_spearman"](gold, predicted) == pytest.approx((pearson + spearman) / 2)
    assert METRICS["mse"](gold, predicted) == pytest.approx(reference.mean_squared_error(gold, predicted))


def test_a_constant_prediction_has_no_correlation():
    assert METRICS["pearson_spearman"](np.arange(5.0), np.ones(5)) == 0
