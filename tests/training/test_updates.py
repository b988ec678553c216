"""Update rules, regularisers and schedules, against a trainer in NumPy."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.training.running import (
    Learner,
    W,
    loss_and_gradient,
    losses,
    minibatches,
    plain_epoch,
    regression,
    result,
    tensors,
)

RULES = [
    {},
    {"momentum": 0.8},
    {"momentum_time_constant": 20, "unit_gain": False, "learning_rate_per_sample": 0.004},
    {"optimizer": "nesterov", "momentum": 0.7},
    {"optimizer": "adagrad"},
    {"optimizer": "adagrad", "normalize_multiplier": False, "l2": 0.1},
    {"optimizer": "rmsprop"},
    {"optimizer": "rmsprop", "rms_gamma": 0.5, "rms_increase": 2, "rms_max": 0.5},
    {"optimizer": "rmsprop", "rms_decrease": 0.5, "rms_min": 0.001, "normalize_multiplier": False},
    {"optimizer": "fsadagrad", "momentum": 0.5},
    {"optimizer": "fsadagrad", "variance_time_constant": 9, "target_denominator": 20},
    {"optimizer": "adam"},
    {"optimizer": "adam", "beta1": 0.5, "beta2": 0.8, "epsilon": 0.1, "weight_decay": 0.3},
    {"optimizer": "adam", "learning_rate_per_sample": 0.01},
    {"optimizer": "adadelta", "learning_rate": 1.0},
    {"optimizer": "adadelta", "rho": 0.5, "epsilon": 0.01},
    {"l1": 0.9},
    {"l1": 0.1, "l2": 0.2, "weight_decay": 0.3, "momentum": 0.5, "clip_threshold": 0.4},
    {"clip_threshold": 0.9, "clip_by": "norm"},
]


@pytest.mark.parametrize(("accumulate", "rules"), [(1, RULES), (2, [RULES[13], RULES[-2]])])
def test_every_rule_as_a_learner_of_its_own(cli, accumulate, rules):
    names = [f"W{number}" for number in range(len(rules))]
    nodes = {name: f"parameter([3, 2], value={W.tolist()})" for name in names}
    nodes["loss"] = " + ".join(f"squared_error(x @ {name}, y)" for name in names)
    learners = [{"parameters": n, **keys} for n, keys in zip(names, rules, strict=True)]
    cli(regression(network={"nodes": nodes}, sgd={"learners": learners, "accumulate": accumulate}))

    expected, size = np.zeros(3), 8 * accumulate
    for name, keys in zip(names, rules, strict=True):
        learner = Learner(W, {"learning_rate": 0.1, **keys}, size)
        for epoch in range(3):
            for rows in minibatches(size):
                loss, gradient = loss_and_gradient(learner.w, rows)
                learner.update(gradient, len(rows))
                expected[epoch] += loss / 22
        assert_allclose(tensors()[name], learner.w, rtol=1e-8, atol=1e-12, err_msg=str(keys))
    assert_allclose(losses(), expected)


def cosine(done):
    return (1 + np.cos(np.pi * done)) / 2


@pytest.mark.parametrize(
    ("schedule", "rate_at"),
    [
        ("0.1*2:0.03", lambda seen: 0.1 if seen < 44 else 0.03),
        ([0.2, 0.05], lambda seen: 0.2 if seen < 22 else 0.05),
        ({"values": [0.2, 0.1, 0.05], "every": 15}, lambda s: [0.2, 0.1, 0.05][min(s // 15, 2)]),
        (
            {"peak": 0.2, "warmup": 0.5, "start": 0.02},
            lambda s: 0.02 + 0.18 * s / 11 if s < 11 else 0.2 * cosine((s - 11) / 55),
        ),
    ],
    ids=["text", "list", "by samples", "curve"],
)
def test_a_minibatch_takes_the_rate_at_its_first_sample(cli, schedule, rate_at):
    err = cli(regression(sgd={"learning_rate": schedule})).err
    logged = [float(rate) for rate in re.findall(r"learningRatePerSample = (.*?);", err)]
    assert logged == pytest.approx([rate_at(22 * epoch + 16) / 8 for epoch in range(3)])
    w = W
    for epoch in range(3):
        for rows in minibatches(8):
            w = w - rate_at(22 * epoch + rows[0]) / 8 * loss_and_gradient(w, rows)[1]
    assert_allclose(tensors()["W"], w)


def test_rate_and_momentum_refer_to_the_scheduled_size(cli):
    cli(regression(sgd={"minibatch_size": "8:5", "momentum": "0.5*2:0.9"}))
    learner = Learner(W, {})
    for learner.size, momentum in [(8, 0.5), (5, 0.5), (5, 0.9)]:
        learner.keys = {"learning_rate": 0.1, "momentum": momentum}
        for rows in minibatches(learner.size):
            learner.update(loss_and_gradient(learner.w, rows)[1], len(rows))
    assert_allclose(tensors()["W"], learner.w)


def test_epochs_of_a_given_size_go_on_through_the_data(cli):
    cli(regression(sgd={"epoch_size": 15}))
    w = W
    for begin, end in [(0, 8), (8, 15), (15, 22), (0, 8), (8, 16), (16, 22), (0, 1)]:
        w = w - 0.1 / 8 * loss_and_gradient(w, np.arange(begin, end))[1]
    assert_allclose(tensors()["W"], w)
    assert [epoch["samples"] for epoch in result()["epochs"]] == [15, 15, 15]


def test_an_epoch_of_too_many_passes_is_refused(cli):
    err = " ".join(cli(regression(sgd={"epoch_size": 22 * 10**6}), status=2).err.split())
    assert "1,000,000 passes over the 22 samples of the data, which allow at most 2,200,000" in err


def test_a_multiplier_scales_or_freezes_and_noise_has_its_deviation(cli):
    nodes = {
        "W": f"parameter([3, 2], value={W.tolist()}, learning_rate_multiplier=0.5)",
        "frozen": "parameter([2], value=0, learning_rate_multiplier=0)",
        "noisy": "parameter([2000], value=0)",
        "z": "x @ W + frozen + 0 * reduce_sum(noisy)",
    }
    learners = [{"parameters": ["noisy", "frozen"], "noise_std": 0.1}]
    cli(regression(network={"nodes": nodes}, sgd={"max_epochs": 1, "learners": learners}))
    assert_allclose(tensors()["W"], plain_epoch(W, 0.05 / 8)[0])
    assert not tensors()["frozen"].any()
    assert tensors()["noisy"].std() == pytest.approx(0.1 * np.sqrt(3), rel=0.06)


def test_mixed_precision_is_near_double_and_keeps_float_weights(cli):
    cli(regression(precision="mixed", sgd={"max_epochs": 1}))
    gap = np.abs(tensors()["W"] - plain_epoch(W, 0.1 / 8)[0]).max()
    assert tensors()["W"].dtype == np.float32
    assert 1e-5 < gap < 2e-2


def test_a_criterion_that_is_not_finite_fails_and_keeps_the_last_good_epoch(cli):
    err = cli(regression(sgd={"learning_rate": "0.1:1e200"}), status=1).err
    assert "in epoch 2" in err
    assert "lower learning rate" in err
    assert_allclose(tensors("model.epoch1")["W"], plain_epoch(W, 0.1 / 8)[0])
    with pytest.raises(Exception, match="there is no model"):
        tensors()


@pytest.mark.parametrize(
    ("sgd", "message"),
    [
        ({"learning_rate": ...}, "sgd.learning_rate"),
        ({"max_epochs": ...}, "sgd.max_epochs"),
        ({"epoch_size": 10**9 + 1}, "sgd.epoch_size"),
        ({"learners": [{"parameters": "V*"}]}, "V* matches none of W"),
        ({"learners": [{"parameters": "W"}, {"parameters": "*"}]}, "W is also in learner 0"),
        ({"early_stopping": {"patience": 2}}, "needs a validation set"),
        ({"truncation_length": 4}, "one sequence axis"),
        ({"auto_adjust": {"rate": "after_epoch", "metric": "z"}}, "z is not among loss"),
        ({"auto_adjust": {"minibatch": True}, "learning_rate": {"peak": 1}}, "not from a curve"),
    ],
)
def test_refusals(cli, sgd, message):
    assert message in " ".join(cli(regression(sgd=sgd), status=2).err.split())


@pytest.mark.parametrize(
    ("sgd", "message"),
    [
        ({"optimizer": "adam", "momentum": 0.9}, "has no effect on adam"),
        ({"clip_by": "norm"}, "has no effect without clip_threshold"),
        ({"dropout_rate": 0.5}, "there is no dropout"),
        ({"auto_adjust": {"minibatch": True, "interval": 2}}, "without rate: after_epoch"),
    ],
)
def test_a_key_that_does_nothing_gets_a_warning(cli, sgd, message):
    assert message in " ".join(cli("check", regression(sgd=sgd)).text.split())


@pytest.mark.parametrize(
    ("loss", "message", "status"),
    [
        ("classification_error(y, z)", "has no gradient", 2),
        ("squared_error(y, 2 * (z > 0))", "greater has no gradient", 2),
        ("cross_entropy_with_softmax(z, y)", "takes the labels first", 2),
        ("cross_entropy_with_softmax(y, softmax(z))", "applies another", 0),
    ],
)
def test_a_slip_in_the_criterion_is_named(cli, loss, message, status):
    text = cli("check", regression(network={"nodes": {"loss": loss}}), status=status).text
    assert message in " ".join(text.split())
