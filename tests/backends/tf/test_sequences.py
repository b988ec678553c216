"""Ops over whole sequences, attention, and the criteria that align sequences."""

import numpy as np
import pytest

from expctl.core.errors import ExpctlError
from tests.backends import formulas as f
from tests.backends.computing import (
    Probe,
    assert_records,
    data_set,
    model_of,
    once,
    per_record,
    per_step,
    values,
)

LENGTHS, OTHER_LENGTHS = (3, 0, 5, 1, 2), (2, 3, 1, 0, 4)


def past(x, steps, initial):
    return np.concatenate([np.zeros((steps, 4)) + initial, x])[: len(x)]


def attended(queries, memory, heads=1, causal=False):
    seen = [memory[: time + 1] if causal else memory for time in range(len(queries))]
    rows = [f.attend(q, m, 2 * m, heads) for q, m in zip(queries, seen, strict=True)]
    return np.reshape(rows, (-1, 4))


# x and m are sequences on two axes, r is per record, p is a parameter, and c is x[0] > 0.
SEQUENCES = {
    "past_value(x)": lambda x, **_: past(x, 1, 0),
    "past_value(x, steps=2, initial=0.5)": lambda x, **_: past(x, 2, 0.5),
    "past_value(x, steps=9, initial=p)": lambda x, p, **_: past(x, 9, p),
    "future_value(x, steps=2, initial=r)": lambda x, r, **_: past(x[::-1], 2, r)[::-1],
    "future_value(x, initial=r[0])": lambda x, r, **_: past(x[::-1], 1, r[0])[::-1],
    "first(x)": lambda x, **_: x[:1].sum(0),
    "last(x)": lambda x, **_: x[-1:].sum(0),
    "is_first(x)": lambda x, **_: np.arange(len(x)) == 0,
    "is_last(x)": lambda x, **_: np.arange(len(x))[::-1] == 0,
    "sequence_position(m)": lambda m, **_: np.arange(len(m)),
    "sequence_sum(x)": lambda x, **_: x.sum(0),
    "sequence_mean(x)": lambda x, **_: x.sum(0) / max(len(x), 1),
    "sequence_max(x)": lambda x, **_: x.max(0) if len(x) else np.zeros(4),
    "sequence_softmax(x + 900)": lambda x, **_: f.softmax(x, 0),
    "sequence_reverse(x)": lambda x, **_: x[::-1],
    "sequence_slice(x, 1, 3)": lambda x, **_: x[1:3],
    "sequence_slice(x, -2)": lambda x, **_: x[-2:],
    "sequence_slice(x, -4, 2)": lambda x, **_: x[-4:2],
    "sequence_slice(x, 1) * sequence_slice(x, 0, -1)": lambda x, **_: x[1:] * x[:-1],
    "broadcast_as(r, x)": lambda x, r, **_: 0 * x + r,
    "broadcast_as(p, m)": lambda m, p, **_: 0 * m + p,
    "broadcast_as(last(x), m) * m": lambda x, m, **_: x[-1:].sum(0) * m,
    "sequence_gather(x, c)": lambda x, **_: x[x[:, 0] > 0],
    "sequence_gather(x, c) + sequence_gather(r, c)": lambda x, r, **_: x[x[:, 0] > 0] + r,
    "sequence_gather(p, c)": lambda x, p, **_: 0 * x[x[:, 0] > 0] + p,
    "sequence_scatter(sequence_gather(x, c), c)": lambda x, **_: x * (x[:, :1] > 0),
    "attend(x, m, 2 * m)": lambda x, m, **_: attended(x, m),
    "attend(x, x, 2 * x, heads=2, causal=true)": lambda x, **_: attended(x, x, 2, True),
    "attend(r, m, 2 * m, heads=4)": lambda r, m, **_: f.attend(r, m, 2 * m, 4),
    "attend(p, x, 2 * x)": lambda p, x, **_: f.attend(p, x, 2 * x),
}


@once
def probed(sparse, lengths):
    random = np.random.default_rng(0)

    def rows(count):
        return random.normal(size=(count, 4)) * (not sparse or random.random((count, 4)) < 0.6)

    x, m = ([rows(n) for n in each] for each in (lengths, OTHER_LENGTHS))
    r, p = rows(len(lengths)), random.normal(size=4)
    data = data_set(
        x=per_step(x, sparse=sparse), m=per_step(m, "other", sparse), r=per_record(r, sparse)
    )
    nodes = {f"n{number}": text for number, text in enumerate(SEQUENCES)}
    probe = Probe(nodes | {"p": "parameter([4])", "c": "x[0] > 0"}, data, {"p": p}, list(nodes))
    return probe, [{"x": a, "m": b, "r": c, "p": p} for a, b, c in zip(x, m, r, strict=True)]


@pytest.mark.parametrize(("number", "text"), list(enumerate(SEQUENCES)))
@pytest.mark.parametrize(
    ("sparse", "lengths"),
    [(False, LENGTHS), (True, LENGTHS), (False, (0,) * 5)],
    ids=["dense", "sparse", "all empty"],
)
def test_value_and_gradient(sparse, lengths, number, text):
    probe, given = probed(sparse, lengths)
    assert_records(probe.values[f"n{number}"], [SEQUENCES[text](**each) for each in given])
    probe.assert_gradient(f"n{number}")


def test_scatter_names_its_node_when_the_steps_do_not_fit():
    data = data_set(x=per_step([np.ones((2, 1))]), m=per_step([np.ones((3, 1))], "other"))
    model = model_of({"placed": "sequence_scatter(x, m)"}, data.streams)
    with pytest.raises(ExpctlError, match="placed: sequence_scatter needs as many steps"):
        values(model, data, ["placed"])


def test_the_attention_layer():
    random = np.random.default_rng(0)
    x, m = ([random.normal(size=(n, d)) for n in (2, 3)] for d in (3, 5))
    data = data_set(x=per_step(x), m=per_step(m[::-1], "other"))
    probe = Probe({"y": "attention(x, m, heads=2, dim=4)"}, data)
    Wq, Wk, Wv, Wo = (probe.model.tensors[f"y.W{part}"] for part in "qkvo")
    expected = [
        [f.attend(query @ Wq, memory @ Wk, memory @ Wv, 2) @ Wo for query in queries]
        for queries, memory in zip(x, m[::-1], strict=True)
    ]
    assert_records(probe.values["y"], expected)
    probe.assert_gradient("y")


# The fourth and the last only just fit in their frames.
TRANSCRIPTS = ([0, 1], [1, 1], [], [0, 0, 1], [1, 0, 1], [], [1])
FRAMES = (4, 5, 3, 4, 3, 0, 1)


@pytest.mark.parametrize("sparse", [False, True])
def test_ctc_and_edit_distance(sparse):
    z = [np.random.default_rng(n).normal(size=(n, 3)) for n in FRAMES]
    labels = [np.eye(3)[text] for text in TRANSCRIPTS]
    nodes = {
        "last_blank": "ctc(labels, z)",
        "narrow": "ctc(labels[:2], z)",
        "first_blank": "ctc(concat([labels[2:], labels[:2]]), z, blank=0)",
        "plain": "edit_distance_error(labels, z)",
        "decoded": "edit_distance_error(labels, z, collapse=true, ignore=-1)",
    }
    probe = Probe(nodes, data_set(z=per_step(z), labels=per_step(labels, "text", sparse)))
    pairs = list(zip(TRANSCRIPTS, z, strict=True))
    for name, shift, blank in [("last_blank", 0, 2), ("narrow", 0, 2), ("first_blank", 1, 0)]:
        expected = [f.ctc(np.add(text, shift), scores, blank) for text, scores in pairs]
        assert_records(probe.values[name], expected)
        probe.assert_gradient(name)
    for name, decode in [("plain", list), ("decoded", lambda path: f.collapsed(path, 2))]:
        edits = [f.edit_distance(text, decode(scores.argmax(1))) for text, scores in pairs]
        shares = [[n / len(text) for _ in text] for n, text in zip(edits, TRANSCRIPTS, strict=True)]
        assert_records(probe.values[name], shares)


@pytest.mark.parametrize("sparse", [False, True])
def test_class_based_cross_entropy(sparse):
    random, classes = np.random.default_rng(0), np.array([2, 0, 1, 0, 2, 2])
    words, hidden = np.array([0, 2, 3, 5, 1]), random.normal(size=(5, 3))
    nodes = {
        "W": "parameter([6, 3])",
        "scores": "dense(h, 3)",
        "ce": f"class_based_cross_entropy(labels, h, W, scores, {classes.tolist()})",
    }
    labels = per_step(np.split(np.eye(6)[words], [2]), sparse=sparse)
    probe = Probe(nodes, data_set(labels=labels, h=per_step(np.split(hidden, [2]))))
    tensors, expected = probe.model.tensors, []
    for word, h in zip(words, hidden, strict=True):
        of_class = f.softmax(h @ tensors["scores.W"] + tensors["scores.b"])[classes[word]]
        raised = np.exp(tensors["W"] @ h)
        expected.append(-np.log(of_class * raised[word] / raised[classes == classes[word]].sum()))
    np.testing.assert_allclose(probe.values["ce"].rows, expected)
    probe.assert_gradient("ce")
