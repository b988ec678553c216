"""What holds for any graph and any minibatch size."""

import contextlib
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from expctl.core.errors import Refusal
from expctl.core.streams import Stream
from expctl.data.columns import Column, SparseRows, offsets_of
from expctl.evaluation.scoring import Evaluation
from expctl.graph.language.builder import build_graph
from expctl.graph.options import NetworkOptions
from tests.backends.computing import (
    Probe,
    assert_records,
    data_set,
    model_of,
    once,
    per_record,
    per_step,
    records,
)

FORMS = """
    tanh(A + B); sin(A * B); tanh(A @ B); log_add_exp(A, B); where(A > 0.1, B, A); softmax(A, I)
    reduce_mean(A, I); reduce_log_sum_exp(A, I, keepdims=true); transpose(A); expand_dims(A, I)
    squeeze(A); reshape(A, [N, -1]); A[I]; A[..., :N]; concat([A, B], I); dense(A, N, tanh)
    tanh(squared_error(A, B)); cross_entropy_with_softmax(A, B); gather(A, B > 0.1); layer_norm(A)
    batch_norm(A); dropout(A, rate=0.3); past_value(A, N, initial=B); future_value(A, initial=B)
    last(A); sequence_mean(A); sequence_softmax(A); sequence_reverse(A); sequence_slice(A, I)
    broadcast_as(A, B); sequence_gather(A, B > 0); attention(A, B); rnn(A, N)
    tanh(A + past_value(SELF, N) * B)
"""


def random_data(lengths, seed=0):
    draw = np.random.default_rng(seed).normal
    return data_set(
        x=per_step([draw(size=(a, 3)) for a, _ in lengths]),
        m=per_step([draw(size=(b, 2, 3)) for _, b in lengths], "other", sparse=True),
        r=per_record(draw(size=(len(lengths), 2))),
    )


def random_nodes(seed, streams, count):
    """Each node is a random form over earlier ones, if the graph builder accepts it."""
    choose, nodes = random.Random(seed).choice, {"p": "parameter([3, 2])"}
    forms = [form.strip() for line in FORMS.strip().splitlines() for form in line.split(";")]
    while len(nodes) <= count:
        name, text, known = f"n{len(nodes)}", choose(forms), [*streams, *streams, *nodes]
        parts = {"SELF": [name], "A": known, "B": known, "I": [0, 1, -1], "N": [1, 2, 3]}
        for mark, choices in parts.items():
            text = text.replace(mark, str(choose(choices)))
        with contextlib.suppress(Refusal):
            build_graph(NetworkOptions(nodes=nodes | {name: text}), streams)
            nodes[name] = text
    return nodes


@pytest.mark.parametrize("seed", range(2))
def test_random_graphs_have_the_inferred_shapes_and_true_gradients(seed):
    data = random_data([(3, 2), (0, 4), (1, 0), (5, 1)], seed)
    probe = Probe(random_nodes(seed, data.streams, 25), data, training=True)
    for name, column in probe.values.items():
        node = probe.model.graph[name]
        assert column.rows.shape[1:] == node.shape, probe.nodes[name]
        assert (len(column), column.offsets is not None) == (
            4 if node.axis else 1,
            node.is_sequence,
        )
        probe.assert_gradient(name)


@once
def wide_model():
    nodes = {
        "h": "concat([lstm(batch_norm(x), 2), gru(dropout(x, 0.5), 2, reverse=true, initial=r)])",
        "read": "attention(h, m, heads=2) + attention(h, h, causal=true) * sequence_softmax(h)",
        "summary": "sequence_max(read) + last(sequence_slice(h, 1)) + sequence_mean(m)[0, 0]",
        "aligned": "ctc(sequence_slice(x, 0, 1), dense(read, 4))",
        "per_step": "reduce_sum(read)",
    }
    return model_of(nodes, random_data([(1, 1)]).streams)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1, max_size=6), st.data())
def test_values_and_scores_do_not_depend_on_the_minibatch_size(lengths, drawn):
    model, data, evaluation = wide_model(), random_data(lengths), Evaluation("double")
    names, size = ["read", "summary", "aligned", "per_step"], drawn.draw(st.integers(1, 12))
    (whole,) = evaluation.predict(model, data, names, minibatch_size=1000)
    parts = list(evaluation.predict(model, data, names, minibatch_size=size))
    for name in names:
        assert_records(whole.values[name], [x for p in parts for x in records(p.values[name])])
    scores = evaluation.score(model, data, names[2:], minibatch_size=size)
    rows = [whole.values[name].rows for name in names[2:]]
    found = [[scores.values.get(name, 0) * n, n] for name, n in scores.counts.items()]
    np.testing.assert_allclose(found, [[x.sum(), len(x)] for x in rows], atol=1e-9)


def test_a_vocabulary_is_never_made_dense():
    """Dense, these steps would take 80 GB in each node."""
    steps, size = 100_000, 100_000
    words = np.random.default_rng(0).integers(size, size=steps)
    column = Column(SparseRows.one_hot(words, size), offsets_of([10] * (steps // 10)))
    data = data_set(words=(Stream((size,), True, "steps"), column))
    nodes = {
        "E": f"parameter([{size}, 2])",
        "moved": "past_value(sequence_reverse(words)) @ E",
        "bag": "sequence_sum(words) @ E + last(words) @ E",
        "prior": "words @ log_prior(words)",
    }
    evaluation = Evaluation("double")
    model = model_of(nodes, data.streams)
    model = evaluation.precomputed(model, data, ["prior"])
    (found,) = evaluation.predict(
        model, data, ["moved", "bag", "prior"], minibatch_size=steps, gradients=True
    )
    looked_up = model.tensors["E"][words].reshape(-1, 10, 2)
    np.testing.assert_allclose(found.values["bag"].rows, looked_up.sum(1) + looked_up[:, -1])
    moved = found.values["moved"].rows.reshape(-1, 10, 2)
    np.testing.assert_allclose(moved[:, 1:], looked_up[:, :0:-1])
    counts = np.bincount(words, minlength=size)
    np.testing.assert_allclose(found.values["prior"].rows, np.log(counts[words] / steps))
    uses = 2 * counts + np.bincount(words[9::10], minlength=size)
    uses -= np.bincount(words[::10], minlength=size)
    np.testing.assert_allclose(found.gradients["E"].rows[0, :, 0], uses)
