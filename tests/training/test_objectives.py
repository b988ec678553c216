"""Learners with a criterion of their own take turns, each on the weights that the last left."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.parallel.by_hand import quantised
from tests.training.running import Learner, W, X, Y, losses, minibatches, regression, tensors

NODES = {
    "A": f"parameter([3, 2], value={(-W).tolist()})",
    "teacher": "squared_error(x @ A - z, y)",
    "loss": "squared_error(z, x @ A)",
}
KEYS = {"learning_rate": 0.1, "momentum": 0.5}
TEACHER = {"parameters": "A", "optimizer": "adam", "criterion": "teacher"}


def by_turns(every=(1, 1), sent=lambda _name, gradient: gradient):
    """A and W after three epochs, the mean loss, and the norms of each one's mean gradients."""
    a, w = Learner(-W, KEYS | {"optimizer": "adam"}), Learner(W, KEYS)
    total, norms = 0, []
    for number, rows in enumerate(minibatches(8) * 3, 1):
        x, seen = X[rows], {}
        if number % every[0] == 0:
            seen["teacher"] = 2 * x.T @ (x @ (a.w - w.w) - Y[rows])
            a.update(sent("A", seen["teacher"]), len(rows))
        error = x @ (w.w - a.w)
        if number % every[1] == 0:
            seen["loss"] = 2 * x.T @ error
            w.update(sent("W", seen["loss"]), len(rows))
        total += (error**2).sum()
        norms.append({name: np.linalg.norm(g) / len(rows) for name, g in seen.items()})
    return a.w, w.w, total / 66, norms


def experiment(*learners, **sgd):
    sgd |= KEYS | {"learners": list(learners)}
    return regression(network={"nodes": NODES}, sgd=sgd, parallel_train="parallel" in sgd)


@pytest.mark.parametrize("sgd", [{}, {"parallel": {"gradient_bits": 64}}], ids=["whole", "halves"])
def test_each_learner_minimises_its_own_node_in_its_own_updates(cli, sgd):
    learners = TEACHER | {"every": 2}, {"parameters": "W", "every": 4}
    cli(experiment(*learners, log_every=1, **sgd))
    a, w, loss, norms = by_turns((2, 4))
    assert_allclose(tensors()["A"], a)
    assert_allclose(tensors()["W"], w)
    assert np.mean(losses()) == pytest.approx(loss)
    assert len(losses(node="teacher")) == 3
    rows = map(json.loads, Path("out/metrics.jsonl").read_text().splitlines())
    logged = [row["gradient_norm"] for row in rows if "step" in row]
    assert logged == [pytest.approx(each) for each in norms]


def test_every_criterions_gradient_is_quantised_and_keeps_its_own_residuals(cli, interrupt):
    lost, calls = {}, {"A": 0, "W": 0}

    def sent(name, gradient):
        if calls[name] % 3 == 0:
            lost[name] = np.zeros((2, 3, 2))
        calls[name] += 1
        for owed in lost[name]:
            exact = gradient + owed
            gradient = np.array([quantised(row, 1) for row in exact])
            owed[:] = exact - gradient
        return gradient

    student = {"parameters": "W", "criterion": "loss"}
    config = experiment(TEACHER, student, parallel={"gradient_bits": 1}, checkpoint_every=1)
    interrupt(4)
    cli(config, status=130)
    cli(config)
    a, w, *_ = by_turns(sent=sent)
    assert_allclose(tensors()["A"], a)
    assert_allclose(tensors()["W"], w)


@pytest.mark.parametrize(
    ("learner", "sgd", "message"),
    [
        ({"criterion": "techer"}, {}, "did you mean teacher"),
        ({"criterion": "z"}, {}, "z is not one number"),
        ({}, {"parallel": {"buffered_async": True}}, "must see the updates before its own"),
        ({}, {"parallel": {"method": "block_momentum"}, "average": 0.9}, "each rank has its own"),
    ],
)
def test_what_cannot_be_honoured_is_refused(cli, learner, sgd, message):
    assert message in cli("check", experiment(TEACHER | learner, **sgd), status=2).err
