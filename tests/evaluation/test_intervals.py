"""Intervals against their closed forms, and their coverage by simulation."""

import numpy as np
import pytest
from scipy import special, stats

from expctl.evaluation.intervals import Estimate, Resampling, student_quantile
from expctl.evaluation.tally import Tally
from expctl.metrics.base import Samples, find_metric
from expctl.metrics.mean import Mean
from expctl.metrics.summed import with_counts


def tallied(name, inputs, resampling):
    tally = Tally(name, Mean() if name == "mean" else find_metric(name)())
    inputs = map(with_counts, inputs) if name == "mean" else inputs
    tally.update(Samples(tuple(inputs), resampling.blocks, resampling.block_count))
    return tally


def estimate(name, *inputs, groups=None):
    resampling = Resampling.of(len(inputs[0]), groups)
    return tallied(name, inputs, resampling).estimate(resampling)


def classifier(rng, groups):
    """Some groups are easier than others."""
    ease = 0.75 + 0.7 * rng.normal(size=groups[-1] + 1)[groups]
    true = (rng.random(len(groups)) < 0.3).astype(int)
    logit = 1.5 * ((2 * true - 1) * ease + rng.normal(size=len(groups)))
    return np.eye(2)[true], np.stack([0 * logit, logit], 1)


def losses(rng, groups):
    labels, z = classifier(rng, groups)
    return [-(labels * special.log_softmax(z, 1)).sum(1)]


def regression(rng, groups):
    noise = 0.6 * np.exp(0.2 * rng.normal(size=groups[-1] + 1))[groups]
    target = rng.normal(size=len(groups))
    return target, target + noise * rng.normal(size=len(groups))


@pytest.mark.parametrize(
    ("name", "draw", "group_size"),
    [
        ("mean", losses, 1),
        ("mean", losses, 10),
        ("accuracy", classifier, 10),
        ("f1", classifier, 1),
        ("auc", classifier, 10),
        ("average_precision", classifier, 1),
        ("r2", regression, 10),
        ("spearman", regression, 1),
    ],
)
def test_intervals_cover_the_true_score_95_times_in_100(name, draw, group_size):
    rng, many = np.random.default_rng(1), 100_000
    population = draw(rng, np.arange(many) // group_size)
    truth = tallied(name, population, Resampling.of(many)).result()
    groups = np.arange(100 if group_size == 1 else 400) // group_size
    resampling = Resampling.of(len(groups), groups)
    estimates = (
        tallied(name, draw(rng, groups), resampling).estimate(resampling) for _ in range(300)
    )
    covered = [low <= truth <= high for low, high in map(Estimate.interval, estimates)]
    assert 0.91 <= np.mean(covered) <= 0.985


def test_a_calibrated_classifier_is_not_found_miscalibrated():
    rng, lows = np.random.default_rng(2), []
    for _ in range(100):
        z = rng.normal(size=(300, 2)) * 1.5
        true = rng.random(300) < special.softmax(z, 1)[:, 1]
        lows.append(estimate("calibration_error", np.eye(2)[true * 1], z).interval()[0])
    assert np.mean(np.equal(lows, 0)) >= 0.93


@pytest.mark.parametrize("count", [8, 100, 50_000])
def test_the_interval_of_a_mean_is_near_students(count):
    x = np.random.default_rng(3).normal(size=count)
    low, high = stats.ttest_1samp(x, 0).confidence_interval()
    assert estimate("mean", x).interval() == pytest.approx((low, high), abs=0.08 * (high - low))


@pytest.mark.parametrize("right", [0, 3, 150, 199, 200])
def test_the_interval_of_a_share_is_near_wilsons_also_without_an_error(right):
    labels, z = np.eye(2)[[1] * 200], np.eye(2)[(np.arange(200) < right) * 1]
    wilson = stats.binomtest(right, 200).proportion_ci(method="wilson")
    assert estimate("accuracy", labels, z).interval() == pytest.approx(wilson, abs=0.003)


def test_a_perfect_score_of_a_rare_class_is_as_uncertain_as_its_few_samples():
    labels = np.eye(2)[(np.arange(1000) < 5) * 1]
    wilson = stats.binomtest(5, 5).proportion_ci(method="wilson")
    assert estimate("auc", labels, labels).interval() == pytest.approx(wilson)


def test_a_rare_class_that_is_never_found_leaves_a_macro_score_uncertain():
    labels, z = (np.eye(2)[(np.arange(1000) < count) * 1] for count in (10, 0))
    recall = stats.binomtest(0, 10).proportion_ci(method="wilson")
    ends = estimate("balanced_accuracy", labels, z).interval()
    assert ends == pytest.approx((1 + np.array(recall)) / 2, abs=0.003)


def test_precision_is_as_uncertain_as_its_few_predictions():
    labels, z = (np.eye(2)[(np.arange(1000) < count) * 1] for count in (100, 8))
    resampling = Resampling.of(1000)
    tally = Tally("precision", find_metric("precision")(average="binary"))
    tally.update(Samples((labels, z), resampling.blocks, resampling.block_count))
    wilson = stats.binomtest(8, 8).proportion_ci(method="wilson")
    assert tally.estimate(resampling).interval() == pytest.approx(wilson, abs=0.02)


def test_copies_within_a_group_do_not_narrow_an_interval():
    x = np.random.default_rng(4).normal(size=40)
    names = np.array([f"patient {n}" for n in range(40)])
    copied = estimate("mean", np.tile(x, 9), groups=np.tile(names, 9))
    assert copied.interval() == pytest.approx(estimate("mean", x).interval())


def test_a_paired_difference_is_near_students_and_far_narrower_than_either_score():
    rng = np.random.default_rng(5)
    first = rng.normal(size=300)
    second = first + 0.02 + 0.05 * rng.normal(size=300)
    difference = estimate("mean", second) - estimate("mean", first)
    paired = stats.ttest_rel(second, first).confidence_interval()
    assert difference.interval() == pytest.approx(paired, abs=0.001)
    assert (estimate("mean", first) - estimate("mean", first)).interval() == (0, 0)
    with pytest.raises(ValueError, match="same records"):
        estimate("mean", first) - estimate("mean", first[1:])


def test_the_mean_over_models_is_resampled_as_their_mean_loss_is():
    models = np.random.default_rng(6).normal(size=(3, 50))
    together = Estimate.mean([estimate("mean", x) for x in models])
    assert together.interval() == pytest.approx(estimate("mean", models.mean(0)).interval())


def test_one_group_gives_no_interval():
    assert estimate("mean", np.arange(5.0), groups=np.zeros(5)).interval() is None


@pytest.mark.parametrize("freedom", [1, 2, 4, 5, 9, 511])
def test_students_quantile(freedom):
    assert student_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), abs=1e-3)
