"""The compiled training step makes the updates that the evaluator's gradients call for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from expctl.backends.tf.evaluator import Evaluator
from expctl.graph.model import load_model
from tests.backends.computing import data_set, per_record, per_step
from tests.backends.tf.test_ops import BINARY, UNARY
from tests.training.running import X, Y, regression, result, tensors, write_ctf

CUTS = [7, 9, 14, 15, 19]
STEPS = {name: {"sequence": True} for name in "xy"}


def trained(cli, config, data, updates, rate):
    """Trains for an epoch. Gives the first values, and the evaluator's after these records."""
    cli(config, "sgd.max_epochs=1", "sgd.learning_rate=0", "run_dir=first")
    cli(config, "sgd.max_epochs=1", f"sgd.learning_rate_per_sample={rate}")
    first = load_model("first/model.safetensors")
    weights = dict(first.tensors)
    evaluator = Evaluator(first, ["loss"], data, "double", training=True)
    for records in updates:
        evaluator.load(weights)
        _, gradients = evaluator.gradients(evaluator.tensors_of(data.take(np.array(records))))
        for node in first.graph.parameters:
            weights[node.name] = weights[node.name] - rate * gradients[node.name].rows[0]
    return {
        node.name: (first.tensors[node.name], weights[node.name]) for node in first.graph.parameters
    }


def test_ops_that_count_rows_in_a_step_of_fixed_size_with_a_short_last_minibatch(cli):
    words = ("gather", "concat", "error", "entropy", "one_hot", "@ t", "prod", "where")
    texts = [text for text in UNARY | BINARY if any(word in text for word in words)]
    parts = {f"n{i}": f"reduce_sum({text})" for i, text in enumerate(texts)}
    nodes = {
        "W": ...,
        "z": ...,
        "a": "reshape(batch_norm(dense(x, 6)), [2, 3])",
        "b": "reshape(tanh(dense(y, 6)), [2, 3])",
        "loss": " + ".join(parts),
    }
    config = regression(network={"nodes": nodes | parts}, sgd={"minibatch_size": 15})
    data = data_set(x=per_record(X), y=per_record(Y))
    for name, (_, expected) in trained(cli, config, data, [range(15), range(15, 22)], 1e-4).items():
        assert_allclose(tensors()[name], expected, atol=1e-10, err_msg=name)


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-9), ("mixed", 0.05)])
def test_loops_attention_and_convolution_with_accumulated_minibatches(cli, precision, tolerance):
    x, y = np.split(X, CUTS), np.split(Y, CUTS)
    write_ctf("train.ctf", x=x, y=y)
    nodes = {
        "h": "lstm(conv(reshape(x, [3, 1, 1]), 2, [2, 1]), 2)",
        "z": "attention(h, x, dim=2) + h",
    }
    config = regression(
        precision=precision,
        reader={"streams": STEPS},
        network={"nodes": nodes | {"W": ...}},
        sgd={"minibatch_size": 9, "accumulate": 2},
    )
    data = data_set(x=per_step(x), y=per_step(y))
    for name, (first, expected) in trained(cli, config, data, [[0, 1, 2, 3], [4, 5]], 0.01).items():
        assert (
            np.abs(tensors()[name] - expected).max() <= tolerance * np.abs(expected - first).max()
        )


def test_buckets_keep_every_sample_and_an_epoch_may_lie_within_one_sequence(cli):
    write_ctf("train.ctf", x=np.split(X, CUTS), y=np.split(Y, CUTS))
    config = regression(reader={"streams": STEPS}, sgd={"learning_rate": 0})
    cli(config, "reader.shuffle=true", "reader.bucket=true")
    loss = np.sum((X @ tensors()["W"] - Y) ** 2) / 22
    assert_allclose([epoch["metrics"]["loss"] for epoch in result()["epochs"]], [loss] * 3)
    cli(config, "sgd.epoch_size=3", "run_dir=short")
    assert [epoch["samples"] for epoch in result(folder="short")["epochs"]] == [7, 0, 2]
