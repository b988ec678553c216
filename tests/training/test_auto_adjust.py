"""`auto_adjust`, against CNTK's procedures written out in NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from expctl.training.auto_adjust.searches import search_rate, search_size
from expctl.training.options import AutoAdjust
from tests.training.running import (
    W,
    X,
    Y,
    loss_and_gradient,
    losses,
    minibatches,
    model_bytes,
    plain_epoch,
    regression,
    result,
    tensors,
    write_ctf,
)


def adjusting(rates, max_epochs, auto_adjust, **changes):
    sgd = {"learning_rate": ..., "max_epochs": max_epochs, "auto_adjust": auto_adjust}
    return regression(sgd=sgd | ({"learning_rate_per_sample": rates} if rates else {}), **changes)


def after_epochs(rates, max_epochs, keys, judge=None):
    """The final weights and each kept epoch's loss."""
    get, interval = keys.get, keys.get("interval", 1)
    w, kept, accepted, rate, reduced = W, [], math.inf, None, False
    while len(kept) < max_epochs:
        tried, values, scores = w, [], []
        for epoch in range(len(kept), len(kept) + interval):
            rate = rates[epoch] if epoch < len(rates) else rate
            tried, loss = plain_epoch(tried, rate)
            values.append(loss)
            scores.append(judge(tried) if judge else loss)
        value, judged = np.mean(scores), epoch >= len(rates)
        gain = (accepted - value) / accepted if accepted < math.inf else math.nan
        if not (judged and get("rollback", True) and value > accepted):
            w, kept, accepted = tried, kept + values, value
        poor = judged and gain <= get("reduce_below", 0)
        if get("continue_reduce") and poor and reduced:
            break
        if poor or (get("continue_reduce") and reduced):
            rate, reduced = rate * get("decrease_factor", 0.618), True
        elif judged and gain > get("increase_above", math.inf):
            rate *= get("increase_factor", 1.382)
        if rate < get("min_learning_rate_per_sample", 1e-9):
            break
    return w, kept


@pytest.mark.parametrize(
    ("rates", "keys", "logged"),
    [
        ([0.01], {"increase_above": 0.1, "increase_factor": 9}, "rolling back"),
        ([0.01], {"increase_above": 0.1, "increase_factor": 9, "rollback": False}, "increased to"),
        ([0.01, 0.02], {"reduce_below": 0.5, "decrease_factor": 0.5}, "reduced to"),
        ([0.03], {"reduce_below": 0.3, "continue_reduce": True}, "no longer improves"),
        ([0.01], {"reduce_below": 0.9, "min_learning_rate_per_sample": 0.003}, "below its minimum"),
        ([0.004], {"interval": 2, "increase_above": 0.1, "increase_factor": 60}, "rolling back"),
    ],
)
def test_after_epoch_also_when_continued(cli, rates, keys, logged):
    config = adjusting(rates, 8, {"rate": "after_epoch", **keys})
    assert logged in cli(config).err
    w, expected = after_epochs(rates, 8, keys)
    assert_allclose(losses(), expected)
    assert_allclose(tensors()["W"], w)
    cli(config, "run_dir=parts", "sgd.max_epochs=3")
    cli(config, "run_dir=parts")
    assert model_bytes("parts") == model_bytes()


@pytest.mark.parametrize("use_validation", [True, False])
def test_after_epoch_judges_by_the_validation_set(cli, use_validation):
    write_ctf("validation.ctf", x=X, y=Y / 2)
    keys = {"rate": "after_epoch", "use_validation": use_validation, "rollback": False}
    cli(adjusting([0.03], 6, keys, reader={"files": {"validation": "validation.ctf"}}))
    judge = (lambda w: np.sum((X @ w - Y / 2) ** 2) / 22) if use_validation else None
    assert_allclose(tensors()["W"], after_epochs([0.03], 6, keys, judge)[0])


def test_after_epoch_recovers_from_a_criterion_that_is_not_finite(cli):
    keys = {"increase_above": 0, "increase_factor": 1e200, "decrease_factor": 1e-200}
    assert "rolling back" in cli(adjusting([0.01], 3, {"rate": "after_epoch", **keys})).err
    assert_allclose(losses(), after_epochs([0.01], 3, {})[1])


def test_before_epoch_searches_by_trials_that_leave_no_trace(cli):
    def trial(rate, w):
        total = 0
        for rows in minibatches(8, 16):
            loss, gradient = loss_and_gradient(w, rows)
            w, total = w - rate * gradient, total + loss
        return total / 16

    config = adjusting(None, 4, {"rate": "before_epoch", "search_samples": 16})
    cli(config)
    w, accepted, rates, expected = W, None, [], []
    for epoch in range(4):
        base = trial(0, w)
        target = max(base, 0.3 * (accepted or base) + 0.7 * base)
        rate = (max(rates) / 0.618**2 if rates else 1 / (8 * 0.618 * math.sqrt(8))) * 0.618
        while trial(rate, w) > target:
            rate *= 0.618
        low = 0.01 / 8
        while epoch == 0 and rate > 1.2 * low:
            low, rate = (
                (low, rate * 0.618) if trial(rate, w) > trial(low, w) else (low / 0.618, rate)
            )
        rates.append(low if epoch == 0 and trial(low, w) < trial(rate, w) else rate)
        w, accepted = plain_epoch(w, rates[-1])
        expected.append(accepted)
    assert_allclose(losses(), expected)
    cli(config, "run_dir=parts", "sgd.max_epochs=2")
    cli(config, "run_dir=parts")
    assert model_bytes("parts") == model_bytes()


def test_minibatch_sizing_keeps_the_rate_per_sample(cli):
    keys = {"minibatch": True, "minibatch_max": 16, "minibatch_margin": 1000}
    config = regression(sgd={"auto_adjust": keys})
    assert "Epoch 2 has minibatchSize = 16" in cli(config).err
    w = W
    for size in (8, 16, 16):
        w = plain_epoch(w, 0.1 / 8, size)[0]
    assert_allclose(tensors()["W"], w)
    assert "stopped" not in result()


@pytest.mark.parametrize(
    ("scores", "low", "high", "chosen"),
    [
        ({256: 1, 384: 1.005, 512: 1.009, 704: 1.02}, 256, 4096, 512),
        ({256: 1, 384: math.nan}, 256, 4096, 256),
        ({256: -1, 384: -0.995}, 256, 400, 384),
        ({}, 512, 300, 300),
    ],
)
def test_the_size_search_stops_at_the_first_that_is_worse(scores, low, high, chosen):
    assert search_size(scores.__getitem__, low, high, margin=1) == chosen


def test_the_rate_search_passes_over_rates_that_diverge():
    def trial(rate):
        return math.nan if rate > 0.01 else (rate - 0.002) ** 2

    keys = {"size": 64, "share": 0.3, "accepted": None, "earlier": ()}
    assert search_rate(trial, AutoAdjust(), refine=False, **keys) == pytest.approx(0.618**3 / 64)
    assert 0.002 * 0.618 < search_rate(trial, AutoAdjust(), refine=True, **keys) < 0.002 / 0.618
