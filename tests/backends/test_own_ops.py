"""Ops that are defined outside the package: composed ones, and random ones."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import special, stats

from expctl.backends.onnx.export import untranslatable
from expctl.backends.tf import frame
from expctl.backends.tf.evaluator import Evaluator
from expctl.backends.tf.export import save_saved_model
from expctl.backends.tf.rewrites import prepare
from expctl.backends.tf.sharing import Workload
from expctl.backends.tf.strategy import compiles_scoring
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.streams import Shape
from expctl.graph import functions
from expctl.graph.analysis.directions import directions
from expctl.graph.functions import Operand, op, per_record
from expctl.graph.model import load_model
from expctl.graph.symbols import Scope, Symbol
from tests.backends.as_on_gpu import as_on_gpu
from tests.backends.computing import Probe, data_set, model_of, per_step, records, values
from tests.backends.computing import per_record as rows
from tests.backends.every_op import first_chunk
from tests.backends.exported import onnx_samples, samples, saved_model_runner
from tests.training.running import W, X, Y, regression

STEPS = [np.random.default_rng(n).normal(size=(n, 2)) for n in (2, 4, 1)]


@pytest.fixture(autouse=True)
def own_ops(monkeypatch):
    monkeypatch.setattr(functions, "_OWN", {})
    monkeypatch.setattr(frame, "_OWN", {})

    @op(direction="lower")
    def pseudo_huber(net: Scope, a: Symbol, b: Symbol, delta: float = 1) -> Symbol:
        each = (1 + ((a - b) / delta).apply("square")).apply("sqrt") - 1
        return (delta**2 * each).apply("reduce_sum")

    @op
    def soft_sign(net: Scope, x: Symbol) -> Symbol:
        return x / (1 + x.apply("abs"))

    @op(axis=per_record, whole_sequence=True)
    def pooled(net: Scope, x: Symbol) -> Symbol:
        return x.apply("dropout", 0.5).apply("sequence_sum").apply("soft_sign")

    @op(random=True)
    def noisy(x: Operand) -> Shape:
        return x.shape

    @frame.lowering("noisy")
    def _noisy(site, x, key, training):
        return x + key.normal(site.node.known_shape) * (2 if training else 1)


def test_one_definition_trains_and_has_its_gradient_checked(cli):
    nodes, sgd = {"loss": "pseudo_huber(z, y, 0.5)"}, {"max_epochs": 1, "minibatch_size": len(X)}
    cli(regression(command=["train", "devtest"], network={"nodes": nodes}, sgd=sgd))
    model, d = load_model("out/model.safetensors"), X @ W - Y
    gradient = X.T @ (d / np.sqrt(1 + (d / 0.5) ** 2)) / len(X)
    assert_allclose(model.tensors["W"], W - 0.1 * gradient, rtol=1e-6)
    assert model.graph["loss"].op == "pseudo_huber"


def test_composed_ops_compute_and_export_also_in_loops_and_in_one_another():
    data = data_set(s=per_step(STEPS))
    nodes = {"h": "soft_sign(s + past_value(h))", "p": "pooled(h)", "e": "pseudo_huber(h, s, 2)"}
    model, h = model_of(nodes, data.streams), [steps.copy() for steps in STEPS]
    for each in h:
        for t in range(len(each)):
            total = each[t] + (each[t - 1] if t else 0)
            each[t] = total / (1 + abs(total))
    sums, h = np.array([each.sum(0) for each in h]), np.concatenate(h)
    errors = special.pseudo_huber(2, h - np.concatenate(STEPS)).sum(1)
    names, given = list(nodes), {"s": STEPS}
    save_saved_model(Path("saved"), model, names)
    for found in (
        {name: column.rows for name, column in values(model, data, names).items()},
        onnx_samples(model, names, given),
        samples(saved_model_runner("saved"), model.graph, names, given),
    ):
        for name, expected in {"h": h, "p": sums / (1 + abs(sums)), "e": errors}.items():
            assert_allclose(found[name], expected, atol=1e-5, err_msg=name)
    assert directions(model.graph)["e"] == "lower"


def test_a_lowering_takes_the_place_of_the_decomposition():
    frame.lowering("soft_sign")(lambda _site, x: 7 * x)
    data = data_set(x=rows([[1.0]]))
    found = values(model_of({"y": "soft_sign(x)"}, data.streams), data, ["y"])
    assert found["y"].rows == 7


def centred(_site, x):
    return x - tf.reduce_mean(x, 0, keepdims=True)


def test_a_lowering_that_looks_at_other_rows_sees_no_padding_in_a_short_minibatch():
    frame.lowering("soft_sign")(centred)
    x = np.array([[1.0], [2], [4], [8], [16]])
    data = data_set(x=rows(x))
    nodes = {"loss": "square(soft_sign(x)) + 0 * parameter([1])"}
    model = model_of(nodes, data.streams, criterion="loss")
    _, step, state, chunk = first_chunk(model, data, "double", minibatch_size=3)
    seen = np.split(np.asarray(chunk.tensors["values x"])[:5], [3])
    assert_allclose(step.run(state, chunk)[1][:, 0, 0], [part.var() * len(part) for part in seen])


@pytest.mark.parametrize(
    ("body", "apart"),
    [
        (centred, False),
        (lambda _site, x: x / tf.cast(tf.shape(x)[0], x.dtype), False),
        (lambda _site, x: tf.ensure_shape(x, [64, 64]), False),
        (lambda _site, x: tf.nn.softmax(x), True),
    ],
)
def test_only_a_lowering_of_each_row_apart_gets_shards_and_padding(body, apart):
    frame.lowering("soft_sign")(body)
    model = model_of({"z": "noisy(soft_sign(dense(s, 64)))"}, data_set(s=per_step(STEPS)).streams)
    stages = prepare(model.graph, ["z"], training=True)
    assert Workload(stages, False, False).training(2**16, 64, 2).shards == (2 if apart else 1)
    with as_on_gpu():
        assert compiles_scoring(node for stage in stages for node in stage) == apart


def test_an_op_that_hides_a_built_in_gets_none_of_its_backends():
    @op
    def relu(x: Operand) -> Shape:
        return x.shape

    data = data_set(x=rows([[1.0]]))
    model = model_of({"y": "relu(x)"}, data.streams)
    assert [node.name for node in untranslatable(model.graph, ["y"])] == ["y"]
    with pytest.raises(ExpctlError, match="relu has no lowering"):
        values(model, data, ["y"])


@pytest.mark.parametrize(
    ("traits", "message"),
    [({}, "must say whole_sequence=True"), ({"whole_sequence": True}, "axis=per_record")],
)
def test_a_composed_op_must_declare_what_its_parts_need(traits, message):
    @op(**traits)
    def summed(net: Scope, x: Symbol) -> Symbol:
        return x.apply("sequence_sum")

    with pytest.raises(Refusal, match=message):
        model_of({"y": "summed(s)"}, data_set(s=per_step(STEPS)).streams)


def test_a_random_op_draws_by_seed_node_and_record_and_knows_its_mode():
    data = data_set(x=rows(np.zeros((400, 5))))
    model = model_of({"a": "noisy(x)", "b": "noisy(x)"}, data.streams)

    def drawn(numbers, **options):
        evaluator = Evaluator(model, ["a", "b"], data, "double", **options)
        found = evaluator.values(evaluator.tensors_of(data.take(numbers), numbers))
        return found["a"].rows, found["b"].rows

    a, b = drawn(every := np.arange(400))
    assert stats.kstest(a.ravel(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.08
    assert_allclose(drawn(np.array([7, 300]))[0], a[[7, 300]], rtol=1e-12)
    assert not np.isclose(drawn(every, seed=1)[0], a).any()
    assert drawn(every, training=True)[0].std() == pytest.approx(2, rel=0.08)


def test_a_random_op_draws_the_same_inside_a_loop_as_outside():
    data = data_set(s=per_step(STEPS))
    probe = Probe({"n": "noisy(s + 0.5 * past_value(n))"}, data, training=True)
    probe.assert_gradient("n")
    outside = values(model_of({"n": "noisy(s)"}, data.streams), data, ["n"], training=True)
    for found, plain in zip(records(probe.values["n"]), records(outside["n"]), strict=True):
        assert_allclose(found[1:] - 0.5 * found[:-1], plain[1:], atol=1e-12)


def test_a_saved_model_draws_anew_in_each_call():
    model = model_of({"y": "noisy(x)"}, data_set(x=rows([[0.0]])).streams)
    save_saved_model(Path("saved"), model, ["y"])
    run = saved_model_runner("saved")
    drawn = [run({"x": np.zeros((3, 1), np.float32)})["y"] for _ in range(2)]
    assert len(np.unique(drawn)) == 6
