"""Training on sequences: counts, truncation, batch norm, dropout and sparse streams."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.training.running import (
    W,
    X,
    Y,
    losses,
    minibatches,
    regression,
    result,
    tensors,
    write_ctf,
)

LENGTHS = [7, 2, 5, 1, 4, 3]
STARTS = np.cumsum([0, *LENGTHS])


def on_sequences(nodes, **sgd):
    write_ctf("train.ctf", x=np.split(X, STARTS[1:-1]), y=np.split(Y, STARTS[1:-1]))
    streams = {name: {"sequence": True} for name in "xy"}
    return regression(reader={"streams": streams}, network={"nodes": nodes}, sgd=sgd)


def test_truncation_carries_each_slots_state_without_gradient(cli):
    nodes = {"z": "x @ W + 0.5 * past_value(z, initial=1) + past_value(y, steps=2) + is_last(x)"}
    cli(on_sequences(nodes, truncation_length=3, minibatch_size=6, max_epochs=2))
    # Two slots of three steps; a slot that has room takes the next sequence.
    windows = [
        [(0, 0, 3), (1, 0, 2), (2, 0, 1)],
        [(0, 3, 6), (2, 1, 4)],
        [(0, 6, 7), (3, 0, 1), (4, 0, 1), (2, 4, 5), (5, 0, 2)],
        [(4, 1, 4), (5, 2, 3)],
    ]
    w, expected = W, [0, 0]
    for epoch in range(2):
        state = dict.fromkeys(range(6), 1)
        for minibatch in windows:
            gradient = 0
            for record, begin, end in minibatch:
                trace = 0
                for step in range(begin, end):
                    row, last = STARTS[record] + step, step == LENGTHS[record] - 1
                    earlier = Y[row - 2] if step >= 2 else 0
                    state[record] = X[row] @ w + 0.5 * state[record] + earlier + last
                    trace = X[row] + 0.5 * trace
                    gradient += 2 * np.outer(trace, state[record] - Y[row])
                    expected[epoch] += np.sum((state[record] - Y[row]) ** 2) / 22
            w = w - 0.1 / 6 * gradient
    assert_allclose(losses(), expected)
    assert_allclose(tensors()["W"], w)


def test_truncation_refuses_what_needs_the_whole_sequence(cli):
    config = on_sequences({"z": "lstm(x, 2, reverse=true)"}, truncation_length=3)
    assert "future_value in z needs the whole sequence" in cli(config, status=2).err


@pytest.mark.parametrize("key", ["learning_rate", "learning_rate_per_sample"])
def test_a_criterion_per_sequence_has_its_rate_on_the_mean_over_sequences(cli, key):
    nodes = {"loss": "squared_error(last(z), last(y))"}
    cli(on_sequences(nodes, max_epochs=1, minibatch_size=9, **{"learning_rate": ..., key: 0.1}))
    w = W
    for records, steps in [([0, 1], 9), ([2, 3], 6), ([4, 5], 7)]:
        rows = STARTS[1:][records] - 1
        summed = 2 * X[rows].T @ (X[rows] @ w - Y[rows])
        w = w - 0.1 * (steps / 9 * summed / len(records) if key == "learning_rate" else summed)
    assert_allclose(tensors()["W"], w)
    assert result()["epochs"][0]["samples"] == 6


@pytest.mark.parametrize("sequences", [False, True])
def test_batch_norm_goes_by_the_real_samples(cli, sequences):
    constants = {"decaying": 10, "total": -1, "latest": 0}
    nodes = {name: f"batch_norm(x, time_constant={value})" for name, value in constants.items()}
    nodes["z"] = "(decaying + total + latest) @ W"
    sgd = {"max_epochs": 1, "minibatch_size": 9, "learning_rate": 0}
    cli(on_sequences(nodes, **sgd) if sequences else regression(network={"nodes": nodes}, sgd=sgd))
    parts = np.split(np.arange(22), [9, 15]) if sequences else minibatches(9)
    for name, constant in constants.items():
        running, seen = np.zeros((2, 3)), 0
        for rows in parts:
            n = len(rows)
            share = 1 if not seen or not constant else 1 - np.exp(-n / constant)
            share = n / (n + seen) if constant < 0 else share
            running += share * ([X[rows].mean(0), X[rows].var(0, ddof=1)] - running)
            seen += n
        found = [tensors()[f"{name}.running_{part}"] for part in ("mean", "variance")]
        assert_allclose(found, running)
    normalised = [(X[r] - X[r].mean(0)) / np.sqrt(X[r].var(0) + 1e-5) for r in parts]
    assert_allclose(losses(), [np.sum((3 * np.concatenate(normalised) @ W - Y) ** 2) / 22])


@pytest.mark.parametrize("sequences", [False, True])
def test_dropout_masks_do_not_depend_on_the_minibatch(cli, sequences):
    """With a linear criterion and a rate per sample, `kept` falls by the sum of the masks."""
    nodes = {
        "kept": "parameter([500], value=0)",
        "loss": "reduce_sum(dropout(0 * x[0] + kept))",
    }
    sgd = {"learning_rate": ..., "learning_rate_per_sample": 1, "dropout_rate": "0.25*2:0"}
    config = (
        on_sequences(nodes, **sgd) if sequences else regression(network={"nodes": nodes}, sgd=sgd)
    )
    cli(config)
    sums = [-tensors(f"model.epoch{epoch}")["kept"] for epoch in (1, 2, 3)]
    first, second, third = np.diff(sums, axis=0, prepend=0)
    assert_allclose(first * 0.75, np.round(first * 0.75))
    assert first.mean() == pytest.approx(22, rel=0.02)
    assert first.var() == pytest.approx(22 * 0.25 / 0.75, rel=0.2)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15
    assert_allclose(third, 22)
    other = ["sgd.truncation_length=2"] if sequences else []
    cli(config, "run_dir=other", "sgd.minibatch_size=5", *other)
    assert_allclose(tensors(folder="other")["kept"], -sums[-1])


def test_a_sparse_stream_makes_the_same_update_as_a_dense_one(cli, tmp_path):
    random = np.random.default_rng(0)
    bags = random.normal(size=(22, 80)).round(2) * (random.random((22, 80)) < 0.04)
    write_ctf("train.ctf", x=bags, y=Y)
    lines = [
        f"|x {' '.join(f'{i}:{bag[i]}' for i in bag.nonzero()[0])} |y {y[0]} {y[1]}\n"
        for bag, y in zip(bags, Y, strict=True)
    ]
    (tmp_path / "sparse.ctf").write_text("".join(lines))
    config = regression(
        reader={"streams": {"x": {"shape": [80]}}},
        network={"nodes": {"W": "parameter([80, 2])"}},
        sgd={"momentum": 0.9, "l2": 0.01},
    )
    cli(config)
    cli(config, "run_dir=sparse", "reader.files.train=sparse.ctf", "reader.streams.x.sparse=true")
    assert_allclose(tensors(folder="sparse")["W"], tensors()["W"])


@pytest.mark.parametrize("truncation", [None, 3])
def test_training_never_makes_a_vocabulary_dense(cli, tmp_path, monkeypatch, truncation):
    size = 100_000
    words = np.random.default_rng(0).integers(size, size=22)
    lines = [
        f"{record} |x {word}:1 |y {y[0]} {y[1]}\n"
        for record, word, y in zip(np.repeat(range(6), LENGTHS), words, Y, strict=True)
    ]
    (tmp_path / "train.ctf").write_text("".join(lines))
    np.savetxt("classes.txt", np.arange(size) // 500)
    nodes = {
        "W": f"parameter([{size}, 2], value=0)",
        "V": f"parameter([{size}, 2], value=0)",
        "loss": "reduce_sum(past_value(x, steps=2) @ W * y)",
        "ce": "class_based_cross_entropy(x, y, V, 0 * dense(y, 200), constant(file='classes.txt'))",
    }
    streams = {"x": {"shape": [size], "sparse": True, "sequence": True}, "y": {"sequence": True}}
    monkeypatch.setattr("tensorflow.one_hot", None)
    cli(
        regression(
            reader={"streams": streams},
            network={"nodes": nodes, "metrics": ["ce"]},
            sgd={"max_epochs": 1, "truncation_length": truncation},
        )
    )
    expected = np.zeros((size, 2))
    for start, end in pairwise(STARTS):
        np.add.at(expected, words[start:end][:-2], -0.1 / 8 * Y[start:end][2:])
    assert_allclose(tensors()["W"], expected)
    assert_allclose(losses(node="ce"), np.log(size))
