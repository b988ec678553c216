"""Every metric against scikit-learn and SciPy, however the samples are cut up and weighted."""

import math
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk

from expctl.core.errors import ExpctlError
from expctl.evaluation.tally import Tally
from expctl.metrics.base import Samples, find_metric
from expctl.metrics.kept import WholeSetMetric
from expctl.metrics.mean import Mean
from expctl.metrics.summed import with_counts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

BLOCKS = 6


def tallied(metric, inputs, blocks=None, cuts=(), ranks=1, **context):
    """Ranks take the minibatches in turn, and send their tallies to the first."""
    blocks = np.zeros(len(inputs[0]), np.uint16) if blocks is None else blocks
    tallies = [Tally("score", metric) for _ in range(ranks)]
    for number, rows in enumerate(np.split(np.arange(len(blocks)), cuts)):
        samples = Samples(tuple(x[rows] for x in inputs), blocks[rows], BLOCKS, **context)
        tallies[number % ranks].update(samples)
    for other in tallies[1:]:
        tallies[0].merge(pickle.loads(pickle.dumps(other.seen)))
    return tallies[0]


def score(name, *inputs, **options):
    return tallied(find_metric(name)(**options), [np.asarray(x, float) for x in inputs]).result()


def classes(rng, count, size=None):
    """With ties, and with classes that are never a label or never predicted."""
    size = size or int(rng.integers(2, 7))
    true = rng.choice(size, count, p=rng.dirichlet(np.full(size, 2.0)))
    z = rng.normal(size=(count, size)) + np.eye(size)[true] + 2 * rng.normal(size=size)
    return np.eye(size)[true], z[np.where(rng.random(count) < 0.7, np.arange(count), 0)]


def tags(rng, count):
    labels = rng.random((count, 4)) < rng.uniform(0.1, 0.9, 4)
    return labels.astype(float), np.round(rng.normal(size=labels.shape) + labels - 0.5, 1)


def numbers(rng, count):
    target = np.round(rng.normal(size=(count, int(rng.integers(1, 4)))) * 8) / 4
    offset = rng.choice([0, 1e8])
    return target + offset, target + np.round(rng.normal(size=target.shape) * 4) / 4 + offset


def of_largest(function, **options):
    return lambda y, z, w: function(y.argmax(1), z.argmax(1), sample_weight=w, **options)


def of_signs(function, **options):
    return lambda y, z, w: function(y, z > 0, sample_weight=w, **options)


def against_the_rest(function):
    def expected(y, z, w):
        scored = [1] if y.shape[1] == 2 else np.flatnonzero(y.any(0))
        p = special.softmax(z, 1)
        return np.mean([function(y[:, c], p[:, c], sample_weight=w) for c in scored])

    return expected


def calibration(y, z, w, bins):
    p, right, total = special.softmax(z, 1).max(1), y.argmax(1) == z.argmax(1), 0
    for number in range(bins):
        if (inside := (number / bins < p) & (p <= (number + 1) / bins)).any():
            total += inside.mean() * abs(p[inside].mean() - right[inside].mean())
    return total


def by_element(function):
    return lambda a, b, w: np.mean(
        [function(x - x[0], y - y[0])[0] for x, y in zip(a.T, b.T, strict=True)]
    )


def plain(function):
    return lambda a, b, w: function(a, b, sample_weight=w)


RATES = {"f1": sk.f1_score, "precision": sk.precision_score, "recall": sk.recall_score}
RANKING = {"auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
MANY, two_classes = {"multilabel": True}, partial(classes, size=2)
SUMMED = [
    ("accuracy", {}, classes, of_largest(sk.accuracy_score)),
    ("accuracy", MANY, tags, of_signs(sk.accuracy_score)),
    ("balanced_accuracy", {}, classes, of_largest(sk.balanced_accuracy_score)),
    ("matthews", {}, classes, of_largest(sk.matthews_corrcoef)),
    ("calibration_error", {}, classes, partial(calibration, bins=15)),
    ("calibration_error", {"bins": 4}, classes, partial(calibration, bins=4)),
    ("rmse", {}, numbers, plain(sk.root_mean_squared_error)),
    ("mae", {}, numbers, plain(sk.mean_absolute_error)),
    ("r2", {}, numbers, plain(sk.r2_score)),
    ("pearson", {}, numbers, by_element(stats.pearsonr)),
    *(
        (name, {"average": average} | many, draw, read(rate, average=average, zero_division=0))
        for name, rate in RATES.items()
        for average in ("macro", "micro", "weighted")
        for many, draw, read in (({}, classes, of_largest), (MANY, tags, of_signs))
    ),
    *(
        (name, {"average": "binary"}, two_classes, of_largest(rate, zero_division=0))
        for name, rate in RATES.items()
    ),
]
SORTING = [
    *((name, {}, classes, against_the_rest(area)) for name, area in RANKING.items()),
    *((name, {}, two_classes, against_the_rest(area)) for name, area in RANKING.items()),
    *((name, MANY, tags, plain(area)) for name, area in RANKING.items()),
]
SPEARMAN = ("spearman", {}, numbers, by_element(stats.spearmanr))


def cases(rows):
    ids = ["-".join([name, *map(str, options.values())]) for name, options, *_ in rows]
    return pytest.mark.parametrize(("name", "options", "draw", "expected"), rows, ids=ids)


@cases([*SUMMED, *SORTING, SPEARMAN])
def test_a_metric_equals_its_reference_at_any_minibatch_size_and_rank_count(
    name, options, draw, expected
):
    rng = np.random.default_rng(1)
    for count in (3, 4, 7, 12, 30, 200):
        inputs, cuts = draw(rng, count), np.sort(rng.integers(count, size=rng.integers(6)))
        blocks, ranks = rng.integers(BLOCKS, size=count), int(rng.integers(1, 5))
        found = tallied(find_metric(name)(**options), inputs, blocks, cuts, ranks).result()
        assert found == pytest.approx(expected(*inputs, None), abs=1e-10, nan_ok=True)


@cases(SUMMED)
def test_a_resample_scores_as_its_repeated_samples_do(name, options, draw, expected):
    rng = np.random.default_rng(2)
    inputs, blocks = draw(rng, 40), rng.integers(BLOCKS, size=40)
    weights = rng.multinomial(BLOCKS, [1 / BLOCKS] * BLOCKS, 2)
    tally = tallied(find_metric(name)(**options), inputs, blocks, [9, 20], ranks=2)
    wanted = [expected(*(x.repeat(row[blocks], 0) for x in inputs), None) for row in weights]
    assert tally.metric.resampled(tally.seen.state, weights * 1.0) == pytest.approx(wanted)


@cases(SORTING)
def test_a_ranking_metric_is_resampled_by_its_true_slopes(name, options, draw, expected):
    rng = np.random.default_rng(3)
    inputs, blocks = draw(rng, 80), rng.integers(BLOCKS, size=80)
    tally = tallied(find_metric(name)(**options), inputs, blocks, [9, 20], ranks=2)
    weights = 1 + 1e-5 * rng.normal(size=(2, BLOCKS))
    changes = tally.metric.resampled(tally.seen.state, weights) - tally.result()
    wanted = [expected(*inputs, row[blocks]) - expected(*inputs, None) for row in weights]
    assert changes == pytest.approx(wanted, rel=1e-3)


def test_spearman_is_resampled_by_its_true_slopes():
    rng = np.random.default_rng(4)
    inputs, blocks = numbers(rng, 30), rng.integers(BLOCKS, size=30)
    tally = tallied(find_metric("spearman")(), inputs, blocks)
    copies = 1000 + np.array([1, 0, -1, 1, 0, 0])
    change = tally.metric.resampled(tally.seen.state, copies[None] / 1000)[0] - tally.result()
    repeated = SPEARMAN[3](*(x.repeat(copies[blocks], 0) for x in inputs), None)
    assert change == pytest.approx(repeated - tally.result(), rel=0.01)


class MedianError(WholeSetMetric):
    def score(self, target, prediction):
        return np.median(abs(target - prediction))


def test_a_function_of_whole_arrays_is_a_metric_that_can_be_resampled():
    rng = np.random.default_rng(5)
    (a, b), blocks = rng.normal(size=(2, 50)), rng.integers(BLOCKS, size=50)
    tally = tallied(MedianError(), [a, b], blocks, [7, 30], ranks=2)
    assert tally.result() == sk.median_absolute_error(a, b)
    times = np.array([0, 2, 1, 3, 0, 0])
    assert tally.metric.resampled(tally.seen.state, times[None] * 1.0) == [
        sk.median_absolute_error(a.repeat(times[blocks]), b.repeat(times[blocks]))
    ]


def test_the_mean_is_a_metric():
    x = np.random.default_rng(6).normal(size=20)
    assert tallied(Mean(), [with_counts(x)], cuts=[3, 11], ranks=2).result() == pytest.approx(
        x.mean()
    )


def test_constant_scores_give_the_values_of_a_baseline():
    labels, z = np.eye(2)[[0, 0, 0, 1]], [[1, 0]] * 4
    assert score("auc", labels, z) == 0.5
    assert score("average_precision", labels, z) == 0.25
    assert score("matthews", labels, z) == 0
    assert score("r2", [1, 2, 6], [3, 3, 3]) == 0
    assert math.isnan(score("pearson", [1, 2, 6], [0.1] * 3))
    assert math.isnan(score("spearman", [1, 2, 6], [0.1] * 3))


@pytest.mark.parametrize("prediction", [[0.1, 0.1, 0.1], [0.1, 0.2, 0.1]])
def test_r2_of_a_constant_target_is_finite(prediction):
    assert score("r2", [0.1] * 3, prediction) == (len(set(prediction)) == 1)


@pytest.mark.parametrize("name", ["accuracy", "f1", "auc", "spearman"])
def test_a_diverged_network_scores_nan(name):
    assert math.isnan(score(name, np.eye(2), [[np.nan, np.nan], [0, 1]]))


@pytest.mark.parametrize("name", ["accuracy", "f1", "auc", "calibration_error"])
def test_positions_are_samples_and_those_without_a_label_are_left_out(name):
    labels, z = classes(np.random.default_rng(7), 24, size=3)
    labels[::5] = 0
    labelled = labels.any(1)
    pictures = [x.reshape(4, 2, 3, 3) for x in (labels, z)]
    assert score(name, *pictures) == pytest.approx(score(name, labels[labelled], z[labelled]))


def test_several_labels_are_refused_without_multilabel():
    with pytest.raises(ExpctlError, match="several labels, which only multilabel=true"):
        score("f1", [[1, 0, 0], [1, 1, 0]], np.zeros((2, 3)))


def entities(sentence):
    """conlleval's chunks, found tag by tag."""
    found = []
    for step, tag in enumerate(sentence):
        before = sentence[step - 1] if step else "O"
        if tag[0] in "IE" and before[0] in "BI" and before[2:] == tag[2:]:
            found[-1] = (found[-1][0], step, tag[2:])
        elif tag != "O":
            found.append((step, step, tag[2:]))
    return set(found)


@pytest.mark.parametrize("letters", ["BI", "BIES"])
def test_span_f1_counts_whole_entities_within_sentences(letters):
    rng = np.random.default_rng(8)
    names = ("O", *(f"{letter}-{kind}" for letter in letters for kind in ("PER", "LOC")))
    true = rng.integers(len(names), size=400)
    guess = np.where(rng.random(400) < 0.8, true, rng.integers(len(names), size=400))
    starts = np.r_[0, np.flatnonzero(rng.random(399) < 0.2) + 1]
    wanted, given = (
        {
            (n, *e)
            for n, part in enumerate(np.split(x, starts[1:]))
            for e in entities([names[t] for t in part])
        }
        for x in (true, guess)
    )
    inputs = [np.eye(len(names))[x] for x in (true, guess)]
    tally = tallied(find_metric("span_f1")(), inputs, starts=starts, class_names=names)
    assert tally.result() == pytest.approx(2 * len(wanted & given) / (len(wanted) + len(given)))


@pytest.mark.parametrize("name", RANKING)
def test_ranking_two_classes_needs_under_80_bytes_a_sample(name):
    count, rng = 200_000, np.random.default_rng(9)
    labels, z = np.eye(2, dtype="f4")[rng.integers(2, size=count)], rng.random((count, 2), "f4")
    tracemalloc.start()
    try:
        tallied(find_metric(name)(), [labels, z], cuts=range(4096, count, 4096)).result()
        assert tracemalloc.get_traced_memory()[1] < 80 * count
    finally:
        tracemalloc.stop()
