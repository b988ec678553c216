"""Differences between experiments, against SciPy and by simulation."""

import numpy as np
import pytest
from scipy import stats

from expctl.evaluation.comparison import Scored, difference
from expctl.evaluation.details import storable, stored_estimate
from expctl.evaluation.intervals import Estimate, Resampling

A, B = np.array([0.71, 0.64, 0.80, 0.69, 0.75]), np.array([0.69, 0.61, 0.79, 0.64, 0.73])


def seeds(values):
    return [Scored(value, "same", seed) for seed, value in enumerate(values)]


def folds(values, share=None):
    return [Scored(value, f"fold {n}", share=share) for n, value in enumerate(values)]


def mean_of(values, seed=1):
    """As a run stores it, and a comparison reads it."""
    resampling = Resampling.of(len(values))
    sums, counts = (resampling.weights @ np.bincount(resampling.blocks, x) for x in (values, None))
    stored = {"resamples": {"m": storable(Estimate(values.mean(), sums / counts, len(values)))}}
    return Scored(values.mean(), "same", seed, stored_estimate(stored, "m", values.mean()))


def test_seeds_give_the_paired_t_interval_in_any_order():
    found = difference(seeds(A), seeds(B)[::-1])
    assert found.interval == pytest.approx(stats.ttest_rel(A, B).confidence_interval(), rel=1e-3)
    assert found.verdict("higher") == "better, beyond noise"
    assert found.verdict("lower") == "worse, beyond noise"
    assert stats.ttest_ind(A, B).pvalue > 0.5


@pytest.mark.parametrize(("share", "ratio"), [(None, 1 / 4), (0.1, 1 / 9)])
def test_folds_give_the_corrected_t_interval(share, ratio):
    scale = np.sqrt((1 / 5 + ratio) * np.var(A - B, ddof=1))
    expected = stats.t.interval(0.95, 4, np.mean(A - B), scale)
    assert difference(folds(A, share), folds(B, share)).interval == pytest.approx(
        expected, abs=1e-4
    )


def test_only_runs_of_the_same_records_are_paired():
    assert difference(folds(A), seeds(B)) is None
    assert difference(folds(A), folds(B)[:3]).value == pytest.approx(np.mean((A - B)[:3]))
    assert difference(seeds(A[:1]), seeds(B[:1])).interval is None


def test_two_runs_are_paired_by_their_records():
    random = np.random.default_rng(0)
    a = random.normal(size=2000)
    b = a + random.normal(0.01, 0.1, 2000)
    expected = stats.ttest_rel(a, b).confidence_interval()
    assert difference([mean_of(a)], [mean_of(b)]).interval == pytest.approx(expected, abs=8e-4)
    assert difference([mean_of(a)], [mean_of(a)]).verdict("lower") == "equal"


def test_folds_that_agree_by_chance_are_not_beyond_the_noise_of_their_records():
    a, b = np.zeros((2, 30))
    a[:3], b[3:5] = 1, 1
    first, second = (
        [Scored(x.mean(), fold, estimate=mean_of(x).estimate) for fold in "01"] for x in (a, b)
    )
    assert difference(first, second).verdict("lower") == "within noise"


@pytest.mark.parametrize("count", [1, 3])
def test_equal_experiments_are_seldom_told_apart(count):
    """Each experiment has its own luck with each record, and with several seeds each seed too."""
    random, beyond = np.random.default_rng(count), 0
    for _ in range(200):
        hardness = random.normal(size=100)
        sides = [
            [mean_of(luck + random.normal(0, 0.1 * (count > 1)), seed) for seed in range(count)]
            for luck in hardness + random.normal(size=(2, 100))
        ]
        beyond += difference(*sides).is_beyond_noise
    assert beyond <= 17
