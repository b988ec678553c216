"""The programs that a GPU gets, run on the CPU against the packed layout, and their text."""

from dataclasses import replace

import numpy as np
import pytest
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

import expctl
from expctl.backends.tf import devices
from expctl.backends.tf.layouts.capacity import Capacity, Needs
from expctl.core.errors import ExpctlError
from expctl.core.settings import Settings
from expctl.data.batching.order import Order
from expctl.data.columns import offsets_of
from expctl.evaluation.scoring import Evaluation, constant
from expctl.graph.functions import OPS
from expctl.training.padding import Padding
from tests.backends.as_on_gpu import as_on_gpu, assert_suits_a_gpu, tf
from tests.backends.computing import data_set, model_of, once, per_record, per_step
from tests.backends.every_op import (
    FLAT,
    SEQUENCES,
    assert_close,
    first_chunk,
    model_and_data,
    trained,
    with_every_rule,
)

LANGUAGE_MODEL = """
command: [train]
precision: double
reader:
  format: text
  files: {train: text.txt}
  holdout: {validation: 0.2}
  streams:
    words: {tokenizer: word}
    next: {next_of: words}
network:
  nodes:
    z: dense(rnn(embedding(words, 4), 4), next.dim)
    ce: cross_entropy_with_softmax(next, z)
  criterion: ce
sgd: {max_epochs: 6, minibatch_size: 40, learning_rate: 0.1}
"""


@once
def packed_sequences():
    return trained(SEQUENCES, "double")


def test_the_two_networks_use_every_op():
    used = {node.op for terms in (FLAT, SEQUENCES) for node in model_and_data(terms)[0].graph}
    parts = {"dropout_mask", "pick", "low_rank_sum", "low_rank_product"}  # Of, or from, others.
    assert used == OPS.keys() - parts


@pytest.mark.slow
@pytest.mark.parametrize("terms", [FLAT, SEQUENCES], ids=["flat", "sequences"])
def test_every_op_trains_alike_in_one_program(terms):
    sgd = with_every_rule() if terms is FLAT else {}
    plain, expected = trained(terms, "double", **sgd) if sgd else packed_sequences()
    with as_on_gpu() as programs:
        _, found = trained(terms, "double", **sgd)
    assert not plain.layout.fixed
    assert_close(found, expected, 1e-7)
    (program,) = programs
    assert_suits_a_gpu(program)


def test_values_of_each_kind_come_without_padding_from_one_program():
    model, data = model_and_data(SEQUENCES)
    names = ["s", "rare", "h", "t3", "t7"]

    def predicted():
        parts = [*Evaluation("double").predict(model, data, names, minibatch_size=40)]
        return {(n, at): x.values[n].dense() for n in names for at, x in enumerate(parts)}

    with as_on_gpu() as programs:
        found = predicted()
    assert_close(found, predicted(), 1e-10)
    (program,) = programs
    assert program.calls == 4
    assert_suits_a_gpu(program)


def words(lengths, **nodes):
    random = np.random.default_rng(0)
    data = data_set(x=per_step([random.normal(size=(n, 2)) for n in lengths]))
    return model_of(nodes, data.streams, criterion="loss"), data


def test_scores_leave_out_the_padding_and_a_failure_keeps_its_message():
    model, data = words([3, 0, 5, 1, 2], loss="gather(parameter([3]), square(x[0]) > 1) + x[1]")
    rows = data.columns["x"].rows
    expected = model.tensors[model.graph.parameters[0].name][1 * (rows[:, 0] ** 2 > 1)] + rows[:, 1]
    failing = model_of({"loss": "gather(parameter([3]), x[0] * 0 + 3)"}, data.streams)
    with as_on_gpu():
        scores = Evaluation("double").score(model, data, ["loss"], resampled=True)
        with pytest.raises(ExpctlError, match="indices from 0 to 2, but was given 3"):
            Evaluation("double").score(failing, data, ["loss"])
    assert scores.counts["loss"] == 11
    assert scores.values["loss"] == pytest.approx(expected.mean(), rel=1e-12)


def after_an_epoch(model, data):
    _, step, state, chunk = first_chunk(model, data, "double", minibatch_size=4)
    return step.run(state, chunk)[0].weights


def test_an_infinite_gradient_for_a_step_that_does_not_exist_spoils_no_other():
    model, data = words([3, 1], loss="sqrt(past_value(exp(dense(x, 1))))")
    with as_on_gpu():
        found = after_an_epoch(model, data)
    assert all(np.isfinite(x).all() for x in found.values())
    assert_close(found, after_an_epoch(model, data), 1e-12)


def test_an_infinite_gradient_for_a_real_step_is_not_hidden():
    model, data = words([3, 1], loss="sqrt(last(dense(x, 1) * 0))")
    with as_on_gpu():
        assert not any(np.isfinite(x).any() for x in after_an_epoch(model, data).values())


def test_records_of_one_sample_are_padded_as_sequences_of_one_step():
    stream, column = per_record(np.arange(10).reshape(5, 2) / 10)
    data = data_set(x=(replace(stream, axis="steps"), column))
    model = model_of({"loss": "square(last(dense(x, 1)))"}, data.streams, criterion="loss")
    with as_on_gpu():
        found = after_an_epoch(model, data)
    assert_close(found, after_an_epoch(model, data), 1e-12)


def test_buckets_of_unlike_lengths_train_alike_in_one_program():
    model, data = words([1] * 30 + [0, 2, 16, 15], loss="reduce_sum(square(x - last(dense(x, 2))))")

    def run():
        _, step, state, chunk = first_chunk(model, data, "double", minibatch_size=16, bucket=True)
        state, sums = step.run(state, chunk)
        return chunk.capacity, {"sums": sums, **state.weights}

    with as_on_gpu() as programs:
        capacity, found = run()
    assert len(capacity.shapes) == 2
    assert_close(found, run()[1], 1e-12)
    (program,) = programs
    assert_suits_a_gpu(program)


def test_windows_carry_their_state_alike_through_the_two_halves_that_ranks_call():
    nodes = {"h": "tanh(dense(x, 2) + past_value(h, 2, shape=[2]))", "loss": "h[0] * is_last(x)"}
    model, data = words([7, 1, 2, 9, 4], **nodes)

    def run():
        keys = {"minibatch_size": 6, "truncation_length": 3}
        _, step, state, chunk = first_chunk(model, data, "double", **keys)
        for update in range(chunk.minibatches):
            state, totals, _ = step.gradients(0, state, chunk, update)
            state, _ = step.apply(0, state, chunk, update, totals)
        return state.weights

    with as_on_gpu() as programs:
        found = run()
    assert_close(found, run(), 1e-12)
    assert [program.is_compiled for program in programs] == [True, True]


@pytest.mark.slow
def test_a_whole_run_compiles_a_handful_of_programs_and_scores_alike(tmp_path):
    lengths = np.random.default_rng(0).integers(1, 12, 80)
    words = np.random.default_rng(1).integers(9, size=lengths.sum())
    lines = [" ".join(f"w{x}" for x in each) for each in np.split(words, lengths.cumsum()[:-1])]
    (tmp_path / "text.txt").write_text("\n".join(lines))
    (tmp_path / "words.yaml").write_text(LANGUAGE_MODEL)

    def run(name):
        done = expctl.run(tmp_path / "words.yaml", {"run_dir": tmp_path / name}, quiet=True)
        return done.scores["validation.ce"]

    with as_on_gpu() as programs:
        found = run("padded")
    assert found == pytest.approx(run("packed"), rel=1e-9)
    assert len(programs) <= 4 and all(program.is_compiled for program in programs)


def test_weights_that_are_not_finite_are_named():
    with as_on_gpu():
        _, step, state, _ = first_chunk(*words([2], loss="dense(dense(x, 2), 1)[0]"))
        lost = [*state.weights][1]
        state.weights[lost] = state.weights[lost] * np.inf
        assert step.lost_weights(state) == [lost]


@pytest.mark.parametrize(
    ("threads", "last", "whole"), [(1, 5, True), (2, 5, False), (1, 50, False)]
)
def test_one_cpu_thread_compiles_a_transformer_on_blocks_of_text(monkeypatch, threads, last, whole):
    monkeypatch.setattr("expctl.backends.tf.strategy.cpu_threads", lambda: threads)
    model, data = words(
        [8] * 40 + [last], h="dense(x, 256)", loss="attention(h, h, causal=true)[0]"
    )
    assert first_chunk(model, data).step.layout.fixed == whole


@pytest.mark.parametrize("bucket", [False, True])
def test_a_run_has_few_capacities_and_none_is_mostly_empty(bucket):
    lengths = np.random.default_rng(0).lognormal(3, 0.8, 20_000).clip(1, 500).astype(int)
    model, data = words(lengths, loss="reduce_sum(dense(x, 1))")
    order, found = Order(data, seed=1, bucket=bucket), set()
    padding = Padding(order, first_chunk(model, data, minibatch_size=9).step.layout.feeds)
    for number in range(30):
        epoch = order.epoch(number, constant(4096))
        found.add(capacity := padding.capacity(epoch, 4096, 1))
        own = np.split(lengths[epoch.records], epoch.bounds[1:-1])
        chosen = capacity.choose(Needs.of(epoch.bounds, {"steps": lengths[epoch.records]}))
        for each, number in zip(own, chosen, strict=True):
            taken = capacity.choices[number]
            room = taken.room("steps")
            assert len(each) <= taken.records and each.sum() <= room.steps <= 4096
            assert each.max() <= room.longest
        largest = max(len(each) * each.max() ** 2 for each in own)
        assert all(x.records * x.room("steps").longest ** 2 < 3 * largest for x in capacity.choices)
    assert len(found) <= 3 and max(len(each.choices) for each in found) <= 5


def test_a_record_beyond_the_capacity_is_never_cut_short():
    needs = Needs.of(offsets_of([2, 0, 1]), {"steps": np.array([3, 4, 6])})
    assert [*needs.longest["steps"]] == [4, 0, 6]
    with pytest.raises(AssertionError, match="longer than"):
        Capacity.holding(needs).choose(replace(needs, longest={"steps": np.array([4, 0, 7])}))


def _has_gpu_kernel(node):
    def allows(constraint):
        given, allowed = node.attr[constraint.name], constraint.allowed_values.list.type
        return all(kind in allowed for kind in (given.list.type or [given.type]) if kind)

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(allows, kernel.constraint))
        for kernel in get_registered_kernels_for_op(node.op).kernel
    )


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build lists no GPU kernels")
def test_the_packed_layout_that_plugins_get_has_gpu_kernels_for_its_types():
    (traced,) = packed_sequences()[0]._functions.values()
    graph = traced.concrete.graph.as_graph_def()
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    types = {
        (node.op, *sorted({tf.as_dtype(x.type).name for x in node.attr.values() if x.type}))
        for node in nodes
        if not _has_gpu_kernel(node)
    }
    assert types == {("EditDistance", "int32"), ("Const", "string")}, "which is a failure's text"


@pytest.mark.gpu
@pytest.mark.skipif(not devices.on_gpu(), reason="there is no GPU")
@pytest.mark.parametrize("terms", [FLAT, SEQUENCES], ids=["flat", "sequences"])
def test_the_gpu_repeats_itself_and_agrees_with_the_cpu(monkeypatch, terms):
    devices.configure(Settings(), 1, 0)
    (_, first), (_, second) = trained(terms), trained(terms)
    assert_close(first, second, 0)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _kind: [])
    assert_close(first, trained(terms)[1], 1e-3)
