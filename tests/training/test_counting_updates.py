"""Training that is laid out in updates and records, with global clipping and averaged weights."""

import json
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from expctl.runs.records.stored import open_run
from expctl.runs.report.spans import span_charts
from tests.training.running import (
    W,
    X,
    Y,
    loss_and_gradient,
    losses,
    minibatches,
    model_bytes,
    regression,
    result,
    tensors,
    write_ctf,
)

CUTS = [7, 9, 14, 15, 19, 20]
SEQUENCES = np.split(np.arange(22), CUTS)
STEPS = {"streams": {name: {"sequence": True} for name in "xy"}}


def in_steps(steps, **sgd):
    return {"max_epochs": ..., "max_steps": steps, **sgd}


def write_sequences():
    write_ctf("train.ctf", x=np.split(X, CUTS), y=np.split(Y, CUTS))


def followed(updates, rates):
    """The weights after plain updates of these rows, at these rates per sample."""
    w = W
    for rows, rate in zip(updates, rates, strict=False):
        w = w - rate * loss_and_gradient(w, rows)[1]
    return w


def spans(folder="out"):
    rows = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return [row for row in rows if "step" in row]


@pytest.mark.parametrize(
    ("sgd", "samples"),
    [
        (in_steps(7), [22, 22, 8]),
        (in_steps(7, validate_every=2), [16, 14, 14, 8]),
        (in_steps(7, validate_every=5, minibatch_size=4, accumulate=2), [38, 14]),
        ({"max_epochs": 1, "validate_every": 7}, [52]),
    ],
)
def test_a_curve_goes_by_updates_however_they_are_cut_into_epochs(cli, sgd, samples):
    curve = {"start": 0.02, "peak": 0.2, "warmup_steps": 3, "final": 0.01}
    cli(regression(sgd=sgd | {"learning_rate": curve}))
    rates = [0.08, 0.14, 0.2, *(0.01 + 0.19 * (1 + np.cos(np.pi * np.arange(4) / 4)) / 2)]
    assert_allclose(tensors()["W"], followed(cycle(minibatches(8)), np.divide(rates, 8)))
    assert [epoch["samples"] for epoch in result()["epochs"]] == samples


def test_warm_up_and_length_may_be_given_in_different_units(cli):
    curve = {"peak": 0.2, "decay": "linear"}
    cli(regression(sgd={"max_epochs": 2, "learning_rate": curve | {"warmup_steps": 2}}))
    rates = np.array([0.1, 0.2, 0.2, 0.15, 0.1, 0.05]) / 8
    assert_allclose(tensors()["W"], followed(cycle(minibatches(8)), rates))
    cli(regression(sgd=in_steps(5, learning_rate=curve | {"warmup": 1})), "make_mode=false")
    rates = np.array([0, 0.2 / 3, 0.4 / 3, 0.2, 0.1]) / 8
    assert_allclose(tensors()["W"], followed(cycle(minibatches(8)), rates))


def test_a_size_by_epoch_changes_within_a_pass(cli):
    cli(regression(sgd=in_steps(5, validate_every=2, minibatch_size=[4, 8])))
    updates = [range(4), range(4, 8), range(8, 16), range(16, 22), range(8)]
    assert_allclose(tensors()["W"], followed(updates, 0.1 / np.array([4, 4, 8, 8, 8])))


@pytest.mark.parametrize("loss", ["squared_error(z, y)", "sequence_sum(squared_error(z, y))"])
def test_a_short_minibatch_of_records_moves_by_its_share_of_them(cli, loss):
    write_sequences()
    sgd = {"minibatch_size": ..., "minibatch_records": 3, "max_epochs": 1, "momentum": 0.5}
    cli(regression(reader=STEPS, network={"nodes": {"loss": loss}}, sgd=sgd))
    w, v = W, 0
    for records in (SEQUENCES[:3], SEQUENCES[3:6], SEQUENCES[6:]):
        rows, share = np.concatenate(records), len(records) / 3
        mean = loss_and_gradient(w, rows)[1] / len(records if "sum" in loss else rows)
        v = 0.5**share * v + (1 - 0.5**share) * 0.1 * share * mean
        w = w - v
    assert_allclose(tensors()["W"], w)


def test_global_clipping_averaging_and_what_is_recorded_of_them(cli):
    write_ctf("validation.ctf", x=X, y=Y)
    sgd = {"clip_by": "global_norm", "clip_threshold": 4, "average": 0.75, "log_every": 1}
    config = regression(
        reader={"files": {"validation": "validation.ctf"}},
        network={"nodes": {"b": "parameter([2], value=1)", "z": "x @ W + b"}},
        sgd=sgd,
    )
    cli(config, "sgd.max_epochs=2")
    err = cli(config).err
    w = average = np.vstack([W, [1, 1]])
    x, norms, means = np.column_stack([X, np.ones(22)]), [], []
    for rows in minibatches(8) * 3:
        error = x[rows] @ w - Y[rows]
        g = 2 * x[rows].T @ error / len(rows)
        norms.append(np.linalg.norm(g))
        means.append((error**2).sum() / len(rows))
        w = w - 0.1 * len(rows) / 8 * g * min(1, 4 / norms[-1])
        average = 0.75 * average + 0.25 * w
    assert min(norms) < 4 < max(norms)
    assert_allclose(np.vstack([tensors()["W"], tensors()["b"]]), average)
    assert losses("validation")[-1] == pytest.approx(((x @ average - Y) ** 2).sum() / 22)
    assert [(row["step"], row["learning_rate"]) for row in spans()] == [
        (k + 1, 0.1) for k in range(9)
    ]
    assert_allclose([row["metrics"]["loss"] for row in spans()], means)
    assert_allclose([row["gradient_norm"]["loss"] for row in spans()], norms)
    events = EventAccumulator("out/tensorboard").Reload().Scalars("train/steps/gradient_norm/loss")
    assert_allclose([(e.step, e.value) for e in events], list(enumerate(norms, 1)), rtol=1e-6)
    assert f"learningRate = 0.1; gradientNorm(loss) = {norms[-1]:.4g}" in err
    _, norm_chart, rate_chart = span_charts(open_run(Path("out")))
    assert "gradient norm of loss" in norm_chart and "learning_rate" in rate_chart


def test_running_statistics_are_averaged_from_the_first_that_are_measured(cli):
    nodes = {"n": "batch_norm(x, time_constant=0)", "z": "n @ W"}
    cli(regression(network={"nodes": nodes}, sgd={"average": 0.75, "max_epochs": 1}))
    first, second, third = ([X[rows].mean(0), X[rows].var(0, ddof=1)] for rows in minibatches(8))
    expected = np.average([first, second, third], 0, [0.75**2, 0.75 * 0.25, 0.25])
    assert_allclose([tensors()["n.running_mean"], tensors()["n.running_variance"]], expected)


def test_a_short_epoch_is_one_span_at_the_rate_of_the_only_learner(cli):
    learners = [{"parameters": "W", "learning_rate": 0.05}]
    err = cli(regression(sgd={"learning_rate": ..., "learners": learners, "log_every": 50})).err
    assert [(row["step"], row["learning_rate"]) for row in spans()] == [
        (step, 0.05) for step in (3, 6, 9)
    ]
    assert_allclose([row["metrics"]["loss"] for row in spans()], losses())
    assert "learningRate = 0.05" in err and "Minibatch[" not in err


@pytest.mark.parametrize(
    "sgd",
    [
        {"validate_every": 4, "truncation_length": 2, "minibatch_size": 4},
        {"minibatch_size": ..., "minibatch_records": 2},
    ],
)
def test_raising_max_steps_ends_as_an_unbroken_run_does(cli, interrupt, sgd):
    write_sequences()
    config = regression(
        precision="float",
        reader=STEPS | {"shuffle": True},
        network={"nodes": {"z": "dropout(x, 0.2) @ W + 0.5 * past_value(z)"}},
        sgd=in_steps(11, learning_rate=[0.1, 0.05, 0.02], average=0.5, log_every=1, **sgd),
    )
    cli(config, "run_dir=whole")
    cli(config, "sgd.max_steps=6")
    assert "No further training" in cli(config, "sgd.max_steps=6").err
    assert "already made 6 updates" in cli(config, "sgd.max_steps=5", status=2).err
    interrupt(3)
    cli(config, "sgd.checkpoint_every=1", status=130)
    cli("resume", "out")
    assert model_bytes() == model_bytes("whole")
    assert (losses(), spans()) == (losses(folder="whole"), spans("whole"))


def test_the_spans_of_an_epoch_that_is_rolled_back_are_replaced(cli):
    bold = {"rate": "after_epoch", "increase_above": 0, "increase_factor": 30}
    sgd = {"auto_adjust": bold, "log_every": 1}
    assert "rolling back" in cli(regression(sgd=sgd)).err
    assert [row["step"] for row in spans()] == list(range(1, 10))
    sums = (row["samples"] * row["metrics"]["loss"] for row in spans())
    assert [sum(islice(sums, 3)) / 22 for _ in range(3)] == pytest.approx(losses())
