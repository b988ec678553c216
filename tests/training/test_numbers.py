"""Statistics, errors and look-ups have the value that their names say, or are refused."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from expctl.core.errors import ExpctlError
from expctl.data.columns import SparseRows
from expctl.evaluation.moments import Moments
from expctl.evaluation.scoring import Evaluation
from expctl.graph.model import load_model, save_model
from expctl.runs.display.cntk_log import worded
from tests.backends.computing import data_set, model_of, per_record, per_step, values
from tests.backends.exported import onnx_samples
from tests.training.running import W, X, Y, losses, regression, result, tensors, write_ctf


def said(outcome):
    return " ".join(outcome.text.split())


def totals(model, data, names):
    return Evaluation("double").score(model, data, names)


@pytest.mark.parametrize("text", ["sqrt(mean(square(z - y)))[0]", "reduce_sum(normalize(z))"])
def test_a_statistic_of_a_trained_value_is_refused(cli, text):
    config = regression(network={"nodes": {"score": text}, "metrics": ["score"]})
    assert "network.nodes.score mean, inv_std and normalize" in said(cli(config, status=2))


def test_a_statistic_of_a_frozen_value_is_allowed(cli):
    nodes = {"F": "parameter([3, 3], learning_rate_multiplier=0)", "z": "normalize(x @ F) @ W"}
    cli("check", regression(network={"nodes": nodes}))


def test_a_saved_score_of_the_untrained_model_is_refused(cli):
    streams = data_set(x=per_record(X), y=per_record(Y)).streams
    nodes = {"loss": "squared_error(dense(x, 2), y)", "rms": "sqrt(mean(loss))"}
    model = model_of(nodes, streams, criterion="loss", metrics=["rms"])
    stale = {node.name: np.array(4.0) for node in model.graph.precomputed}
    save_model("old.safetensors", replace(model, tensors=model.tensors | stale))
    arguments = [regression(network=...), "command=test", "test.data=train"]
    arguments += ["model_path=old.safetensors"]
    assert "measured once, before training" in said(cli(*arguments, status=2))
    cli(*arguments, "test.eval_nodes=loss")


@pytest.mark.parametrize("precision", ["float", "double"])
@pytest.mark.parametrize("sparse", [False, True])
def test_inv_std_is_1_for_a_constant_and_else_the_true_one(precision, sparse):
    noise = np.random.default_rng(0).normal(size=5000)
    rows = np.stack([0 * noise, 0 * noise + 0.1, 1e-9 * noise, 1e6 + noise], 1).astype(np.float32)
    data = data_set(x=per_record(rows, sparse))
    model = model_of({"given": "inv_std(x)", "computed": "inv_std(2 * x)"}, data.streams)
    found = Evaluation(precision).precomputed(model, data, ["given", "computed"]).tensors
    deviations = rows[:, 2:].astype(np.float64).std(0)
    assert_allclose(found["given"], [1, 1, *1 / deviations], 1e-5)
    assert_allclose(found["computed"], [1, 1, *0.5 / deviations], 1e-5)


@pytest.mark.parametrize(
    "rows",
    [
        [[0, 0.1]] * 7,
        [[0, 0.1], [3, 0], [0, 0], [0, 0.3]],
        [[0.7, 0.1, 0, 0.1], [0, 0.1, -2, 0.1], [5, 0.1, 0, 0.1]],
    ],
)
def test_moments_of_sparse_rows(rows):
    found = Moments.of(per_record(rows, sparse=True)[1].rows, 2)
    assert_allclose(found.mean, np.reshape(rows, (-1, 2)).mean(0))
    assert_allclose(found.variance, np.reshape(rows, (-1, 2)).var(0).round(20))


def test_moments_of_sparse_rows_add_repeated_entries_and_are_never_dense():
    offsets = np.minimum(np.arange(1_000_001) * 2, 2)
    rows = SparseRows(offsets, np.array([7, 7]), np.array([1.0, 2.0]), (200_000,))
    found = Moments.of(rows, 200_000)
    assert np.flatnonzero(found.mean).tolist() == [7]
    assert_allclose([found.mean[7], found.variance[7]], [3e-6, 9e-6 - 9e-12])


@pytest.mark.parametrize(
    ("text", "message"),
    [([0, 0], "need 3 steps .* into the 2 steps"), ([2], "class 2, which is its blank")],
)
def test_ctc_fails_where_the_labels_have_no_alignment(text, message):
    data = data_set(z=per_step([np.zeros((2, 3))]), labels=per_step([np.eye(3)[text]], "text"))
    with pytest.raises(ExpctlError, match=message):
        values(model_of({"loss": "ctc(labels, z)"}, data.streams), data, ["loss"])


def test_edit_distance_error_is_all_edits_over_the_labels_that_count():
    truths, guesses = [[0, 2, 2, 1], [2, 2], [1], []], [[0, 0], [1], [1, 2], [0]]
    labels, z = ([np.eye(3)[each] for each in texts] for texts in (truths, guesses))
    data = data_set(z=per_step(z), labels=per_step(labels, "text"))
    nodes = {"error": "edit_distance_error(labels, z, ignore=2)", "percent": "100 * error"}
    nodes["right"] = "(200 - percent) / 4"
    found = totals(model_of(nodes, data.streams), data, list(nodes)).values
    assert found == pytest.approx({"error": (1 + 1 + 0 + 1) / 3, "percent": 100, "right": 25})


def test_a_segmentation_has_a_share_of_errors_and_a_perplexity_per_pixel():
    random = np.random.default_rng(0)
    classes, z = random.integers(3, size=(2, 4, 5)), random.normal(size=(2, 4, 5, 3))
    data = data_set(labels=per_record(np.eye(3)[classes]), z=per_record(z))
    nodes = {
        "err": "classification_error(labels, z)",
        "top2": "classification_error(labels, z, top_n=2)",
        "ce": "cross_entropy_with_softmax(labels, 0 * z)",
    }
    found = totals(model_of(nodes, data.streams), data, list(nodes))
    assert found.values["err"] == pytest.approx(np.mean(z.argmax(-1) != classes))
    assert found.values["top2"] == pytest.approx(np.mean(z.argmin(-1) == classes))
    assert "perplexity = 3.00000000" in worded(found, perplexity=True)


@pytest.mark.parametrize("text", ["gather(parameter([3, 2]), x)", "one_hot(x, 3)"])
@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_fails_also_after_export(text, index):
    data = data_set(x=per_record([[0], [index]]))
    model = model_of({"y": text}, data.streams)
    with pytest.raises(ExpctlError, match=f"indices from 0 to 2, but was given {index}"):
        values(model, data, ["y"])
    with pytest.raises(Exception, match="out of data bounds"):
        onnx_samples(model, ["y"], {"x": [[0], [index]]})


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("squared_error(gather(W, 3 * (x[0] > 0)), y)", "from 0 to 2, but was given 3"),
        ("binary_cross_entropy(y > 0, z)", "needs probabilities"),
    ],
)
def test_a_compiled_step_fails_like_any_other(cli, loss, message):
    assert message in said(cli(regression(network={"nodes": {"loss": loss}}), status=1))


def test_the_padding_of_a_short_minibatch_is_no_index(cli):
    write_ctf("train.ctf", x=np.ones((22, 3)), y=Y)
    nodes = {"z": "gather(W, x[0] - 1)"}
    cli(regression(network={"nodes": nodes}, sgd={"max_epochs": 1, "learning_rate": 0}))
    assert_allclose(losses(), [np.sum((W[0] - Y) ** 2) / 22])


NORMED = {"nodes": {"n": "batch_norm(x, time_constant=-1)", "z": "n @ W"}}


@pytest.mark.parametrize("keys", [["sgd.minibatch_size=1"], ["sgd.minibatch_size=2", "ranks=2"]])
def test_batch_norm_over_one_sample_is_refused(cli, keys):
    assert "one sample at a time" in said(cli("check", regression(network=NORMED), *keys, status=2))


def test_a_last_minibatch_of_one_goes_by_the_running_statistics(cli):
    sgd = {"max_epochs": 1, "minibatch_size": 21, "learning_rate": 0}
    cli(regression(network=NORMED, sgd=sgd))
    mean, variance = X[:21].mean(0), X[:21].var(0, ddof=1)
    normed = (X - mean) / np.sqrt(np.array([X[:21].var(0)] * 21 + [variance]) + 1e-5)
    assert_allclose(losses(), [np.sum((normed @ W - Y) ** 2) / 22])
    assert_allclose(
        [tensors()["n.running_mean"], tensors()["n.running_variance"]], [mean, variance]
    )
    assert "one sample" in said(cli("x.yaml", "command=bnstat", "bnstat.epoch_size=1", status=1))


def test_running_statistics_that_were_loaded_without_a_count_are_kept(cli):
    network = {"nodes": {"n": "batch_norm(x, time_constant=100)", "z": "n @ W"}}
    cli(regression(network=network, sgd={"max_epochs": 1, "minibatch_size": 22}))
    model = load_model("out/model.safetensors")
    loaded = {"n.running_mean": np.full(3, 7.0), "n.running_count": np.array(0.0)}
    save_model("loaded.safetensors", replace(model, tensors={**model.tensors, **loaded}))
    cli("x.yaml", "run_dir=more", "train.init_from=loaded.safetensors")
    assert "n.running_mean" in result(folder="more")["init_from"]["loaded"]
    expected = 7 + (1 - np.exp(-22 / 100)) * (X.mean(0) - 7)
    assert_allclose(tensors(folder="more")["n.running_mean"], expected)
