"""By simulation. A run answers a row rightly if its skill, which varies by seed, beats the row's difficulty."""

import numpy as np
import pytest
from scipy import stats

from jnlu.metrics import pearson
from jnlu.reports.statistics import Sample, compare, holm, pseudo_values

ROWS = 400
# Noise between seeds, and how much the two methods differ in which rows they find hard.
REGIMES = {"seeds": (0.15, 0.0), "examples": (0.0, 0.6), "both": (0.08, 0.5), "neither": (0.0, 0.0)}


def simulate(rng, seeds, regime, gain=0.0, paired=True):
    """The test's result, and the true difference in accuracy."""
    seed_noise, taste = REGIMES[regime]
    difficulty = rng.normal(size=ROWS)
    samples = []
    for number, skill in enumerate((1 + gain, 1)):
        noise = seed_noise * rng.normal(size=(seeds, 1)) + taste * rng.normal(size=ROWS)
        right = skill + noise + 0.5 * rng.normal(size=(seeds, ROWS)) > difficulty
        # For a mean, a fold's pseudo-value is the fold's own mean.
        names = [seed + 100 * number * (not paired) for seed in range(seeds)]
        samples.append(Sample(names, right.mean(1), right.reshape(seeds, -1, 50).mean(1)))
    spread = np.sqrt(1.25 + seed_noise**2 + taste**2)
    return compare(*samples), stats.norm.cdf((1 + gain) / spread) - stats.norm.cdf(1 / spread)


@pytest.mark.slow
@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("regime", REGIMES)
@pytest.mark.parametrize("seeds", [3, 10])
def test_false_findings_and_coverage(seeds, regime, paired):
    rng = np.random.default_rng(0)
    rejected = np.mean([simulate(rng, seeds, regime, paired=paired)[0].p < 0.05 for _ in range(2000)])
    results = (simulate(rng, seeds, regime, 0.2, paired) for _ in range(2000))
    covered = np.mean([found.low <= truth <= found.high for found, truth in results])
    print(f"{seeds} seeds, {regime}, paired={paired}: rejected {rejected:.3f}, covered {covered:.3f}")
    assert 0.025 <= rejected <= 0.07
    assert 0.93 <= covered <= 0.975


@pytest.mark.parametrize("seeds", [3, 10])
def test_a_planted_difference_is_found(seeds):
    rng = np.random.default_rng(0)
    found = [simulate(rng, seeds, "both", gain=0.7)[0] for _ in range(200)]
    assert np.mean([own.p < 0.05 and own.value > 0 for own in found]) > 0.8


def test_without_example_noise_it_is_the_paired_t_test():
    first, second = np.array([0.91, 0.93, 0.90, 0.94]), np.array([0.90, 0.90, 0.91, 0.92])
    ours, reference = (
        compare(Sample([0, 1, 2, 3], first, None), Sample([0, 1, 2, 3], second, None)),
        stats.ttest_rel(first, second),
    )
    assert (ours.p, ours.low, ours.high) == pytest.approx((reference.pvalue, *reference.confidence_interval()))


def test_pseudo_values_of_a_mean_are_the_folds_means():
    right = np.random.default_rng(0).random(200) < 0.7
    assert pseudo_values(lambda rows: right[rows].mean(), np.arange(200)) == pytest.approx(right.reshape(4, 50).mean(0))


def test_the_jackknife_gives_a_correlations_known_error_and_is_not_fooled_by_repeats():
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(30):
        gold, predicted = np.tile(rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 500).T, 2)
        values = pseudo_values(lambda rows, g=gold, p=predicted: pearson(g[rows], p[rows]), np.tile(np.arange(500), 2))
        errors.append(stats.sem(values))
    assert np.mean(errors) == pytest.approx((1 - 0.8**2) / np.sqrt(500), rel=0.1)


def test_holm_worked_out_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([]) == []
