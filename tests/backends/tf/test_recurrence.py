"""Recurrent layers and hand-written loops, against loops in NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from expctl.backends.tf.loops.products import Weights
from expctl.backends.tf.numerics import Numerics
from tests.backends import formulas as f
from tests.backends.computing import (
    Probe,
    assert_records,
    data_set,
    once,
    per_record,
    per_step,
    records,
)

LENGTHS, MEMORY_LENGTHS = (3, 0, 5, 1, 3), (2, 3, 1, 0, 4)
SHAPES = {"W": [4, 4], "R": [4, 4], "p": [4], "T": [2, 2]}


def run(step, x, initial=0, steps=1, reverse=False):
    """`step(time, x, delayed)` gives the loop's value at one step."""
    history = [np.zeros(4) + initial] * steps
    for time in reversed(range(len(x))) if reverse else range(len(x)):
        history.append(step(time, x[time], history[-steps]))
    return np.reshape(history[steps:], (-1, 4))[:: -1 if reverse else 1]


def fibonacci(v):
    history = [v.r, v.r]
    for time, x in enumerate(v.x):
        history.append(np.tanh(x + (time > 0) * history[-1] @ v.R + history[-2] @ v.W))
    return np.reshape(history[2:], (-1, 4))


# `h` stands for the node itself. x and m are sequences on two axes, and r is per record.
LOOPS = {
    "x + past_value(h)": lambda v: v.x.cumsum(0),
    "tanh(x + past_value(h, steps=3, initial=r) @ R)": lambda v: run(
        lambda t, x, h: np.tanh(x + h @ v.R), v.x, v.r, steps=3
    ),
    "tanh(x @ W + future_value(h, steps=2, initial=p) @ R + r)": lambda v: run(
        lambda t, x, h: np.tanh(x @ v.W + h @ v.R + v.r), v.x, v.p, steps=2, reverse=True
    ),
    "tanh(x + past_value(h) @ R + past_value(h, steps=2, initial=r) @ W)": fibonacci,
    "tanh(tanh(x @ R + past_value(h, initial=0.1) @ R) @ R) * R[0]": lambda v: run(
        lambda t, x, h: np.tanh(np.tanh((x + h) @ v.R) @ v.R) * v.R[0], v.x, 0.1
    ),
    "where(is_first(past_value(h)), r, past_value(h) * p) + x * (1 + is_last(x))": lambda v: run(
        lambda t, x, h: (h * v.p if t else v.r) + x * (1 + (t == len(v.x) - 1)), v.x
    ),
    "layer_norm(x + past_value(h) * r)": lambda v: run(
        lambda t, x, h: f.layer_norm(x + h * v.r, v.own["scale"], v.own["bias"]), v.x
    ),
    "x + attend(past_value(h, initial=r), m, tanh(m), heads=2)": lambda v: run(
        lambda t, x, h: x + f.attend(h, v.m, np.tanh(v.m), 2), v.x, v.r
    ),
    "attend(x + future_value(h), x, x, causal=true)": lambda v: run(
        lambda t, x, h: f.attend(x + h, v.x[: t + 1], v.x[: t + 1]), v.x, reverse=True
    ),
    "dense(concat([x, past_value(h, shape=[4]), r, p]), 4, tanh)": lambda v: run(
        lambda t, x, h: np.tanh(np.concatenate([x, h, v.r, v.p]) @ v.own["W"] + v.own["b"]), v.x
    ),
    "x + flatten(reshape(past_value(h), [2, 2]) @ T) + R @ tanh(past_value(h))": lambda v: run(
        lambda t, x, h: x + (h.reshape(2, 2) @ v.T).ravel() + v.R @ np.tanh(h), v.x
    ),
    "x + gather(R, argmax(past_value(h))) + hardmax(past_value(h)) @ W": lambda v: run(
        lambda t, x, h: x + (v.R + v.W)[h.argmax()], v.x
    ),
    "tanh(x + past_value(h) @ R) * x + (r + past_value(h) @ W)": lambda v: run(
        lambda t, x, h: np.tanh(x + h @ v.R) * x + v.r + h @ v.W, v.x
    ),
    "broadcast_as(r, x) + sin(past_value(h))": lambda v: run(lambda t, x, h: v.r + np.sin(h), v.x),
    "rnn(x, 3)": lambda v: f.rnn(v.x, **v.own),
    "rnn(x, 4, reverse=true, initial=last(m))": lambda v: f.rnn(
        v.x, **v.own, initial=v.m[-1:].sum(0), reverse=True
    ),
    "gru(x, 3)": lambda v: f.gru(v.x, **v.own),
    "gru(x, 4, reverse=true, initial=r)": lambda v: f.gru(v.x, **v.own, initial=v.r, reverse=True),
    "lstm(x, 3)": lambda v: f.lstm(v.x, **v.own),
    "lstm(x, 4, reverse=true, initial=r, initial_cell=p)": lambda v: f.lstm(
        v.x, **v.own, initial=v.r, cell=v.p, reverse=True
    ),
    "lstm(lstm(x, 1, R=W[:1], b=p, W=R) * x, 1, W=R, R=W[:1], b=p)": lambda v: f.lstm(
        f.lstm(v.x, v.R, v.W[:1], v.p) * v.x, v.R, v.W[:1], v.p
    ),
}


@once
def probed(lengths):
    random = np.random.default_rng(0)
    x, m = ([random.normal(size=(n, 4)) for n in each] for each in (lengths, MEMORY_LENGTHS))
    r = random.normal(size=(len(lengths), 4))
    loops = {f"n{number}": text.replace("(h", f"(n{number}") for number, text in enumerate(LOOPS)}
    nodes = loops | {name: f"parameter({shape})" for name, shape in SHAPES.items()}
    data = data_set(x=per_step(x), m=per_step(m, "other"), r=per_record(r))
    return Probe(nodes, data, names=list(loops)), list(zip(x, m, r, strict=True))


@pytest.mark.parametrize(("number", "text"), list(enumerate(LOOPS)))
@pytest.mark.parametrize("lengths", [LENGTHS, (0,) * 5], ids=["mixed", "all empty"])
def test_value_and_gradient(lengths, number, text):
    probe, given = probed(lengths)
    name, tensors = f"n{number}", probe.model.tensors
    own = {key.partition(".")[2]: x for key, x in tensors.items() if key.startswith(f"{name}.")}
    shared = {key: tensors[key] for key in SHAPES}
    expected = [LOOPS[text](SimpleNamespace(x=x, m=m, r=r, own=own, **shared)) for x, m, r in given]
    assert_records(probe.values[name], expected)
    probe.assert_gradient(name)


def test_several_nodes_of_one_loop_are_used_outside_it():
    x = [np.random.default_rng(n).normal(size=(n, 4)) for n in LENGTHS]
    nodes = {
        "R": "parameter([4, 4])",
        "before": "past_value(h, initial=0.3)",
        "product": "before @ R",
        "h": "tanh(x + product)",
    }
    probe = Probe(nodes, data_set(x=per_step(x, sparse=True)))
    R = probe.model.tensors["R"]
    h = [run(lambda t, x, h: np.tanh(x + h @ R), each, 0.3) for each in x]
    before = [np.concatenate([np.full((1, 4), 0.3), each])[:-1] for each in h]
    for name, expected in [("h", h), ("before", before), ("product", [b @ R for b in before])]:
        assert_records(probe.values[name], expected)
        probe.assert_gradient(name)


def test_a_matrix_that_is_multiplied_in_blocks(monkeypatch):
    monkeypatch.setattr(Numerics, "of", lambda _: Numerics(tf.float64, threads=2))
    assert Weights(tf.zeros([1, 223, 4 * 223]), Numerics.of("double"))._heights == [112, 111]
    random = np.random.default_rng(0)
    x = [random.normal(size=(n, 2)) for n in (4, 1, 3, 1, 2)]
    probe = Probe({"h": "lstm(x, 223)"}, data_set(x=per_step(x)))
    own = {name: probe.model.tensors[f"h.{name}"] for name in "WRb"}
    assert_records(probe.values["h"], [f.lstm(each, **own) for each in x])
    probe.assert_gradient("h")


def test_dropout_in_a_loop_has_a_mask_for_each_step_and_the_same_one_backwards():
    x = [np.random.default_rng(n).uniform(1, 2, size=(n, 4)) for n in (40, 25)]
    nodes = {"kept": "dropout(past_value(h, initial=1), rate=0.25)", "h": "x + 0.5 * kept"}
    probe = Probe(nodes, data_set(x=per_step(x)), training=True)
    for kept, h in zip(records(probe.values["kept"]), records(probe.values["h"]), strict=True):
        mask = kept[1:] / h[:-1]
        assert set(np.round(mask * 0.75, 9).ravel()) == {0, 1}
        assert 0.6 < np.mean(mask > 0) < 0.9
        assert mask.std(0).min() > 0
    probe.assert_gradient("h")
