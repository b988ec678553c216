"""First values of parameters, and model files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from expctl.core.errors import ExpctlError
from expctl.core.streams import Stream
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model, load_model, save_model
from expctl.graph.options import NetworkOptions

STREAMS = {"x": Stream((3,), sparse=True, axis="steps", labels=("a", "b", "ü"))}
FAN_IN, FAN_OUT = 9 * 40, 9 * 60


def initial(seed=1, **nodes):
    graph = build_graph(NetworkOptions(nodes=nodes), STREAMS)
    return Model.initial(graph, STREAMS, seed, "float64")


@pytest.mark.parametrize(
    ("init", "variance", "uniform"),
    [
        ("uniform", 0.05**2 / 3, True),
        ("xavier", 1 / FAN_IN, True),
        ("glorot_uniform", 2 / (FAN_IN + FAN_OUT), True),
        ("he_uniform", 2 / FAN_IN, True),
        ("normal", 1, False),
        ("gaussian", 0.04 / FAN_IN, False),
        ("glorot_normal", 2 / (FAN_IN + FAN_OUT), False),
        ("he_normal", 2 / FAN_IN, False),
    ],
)
def test_initialisers_have_their_spread(init, variance, uniform):
    w = initial(W=f"parameter([3, 3, 40, 60], init={init}, scale=2)").tensors["W"]
    assert np.mean(w**2) == pytest.approx(4 * variance, rel=0.04)
    assert (np.abs(w).max() <= 2 * np.sqrt(3 * variance)) == uniform


def test_orthogonal():
    w = initial(W="parameter([3, 7], init=orthogonal)").tensors["W"]
    assert_allclose(w @ w.T, np.eye(3), atol=1e-12)


def test_a_draw_depends_on_the_seed_and_the_name_alone():
    both = initial(V="parameter([4])", W="parameter([4])").tensors
    assert_array_equal(both["W"], initial(W="parameter([4])").tensors["W"])
    assert not np.any(both["W"] == both["V"])
    assert not np.any(both["W"] == initial(2, W="parameter([4])").tensors["W"])


@pytest.mark.parametrize("text", ["1 2 3\n4 5 6\n", "\ufeff1\t2\t3\r\n\r\n4  5 6"])
def test_a_text_file_has_a_row_per_line(text):
    Path("w.txt").write_bytes(text.encode())
    assert initial(W="parameter([2, 3], file='w.txt')").tensors["W"].tolist() == [
        [1, 2, 3],
        [4, 5, 6],
    ]
    with pytest.raises(ExpctlError, match=r"holds \[2, 3\] values, not \[3, 2\]"):
        initial(W="parameter([3, 2], file='w.txt')")


def test_a_pickled_array_is_refused():
    np.save("w.npy", np.array([{}], object))
    with pytest.raises(ExpctlError, match="not an array of numbers"):
        initial(W="parameter([1], file='w.npy')")


@pytest.fixture
def saved():
    model = initial(
        h="gru(batch_norm(x)[::-1], 2, reverse=true)", z="sequence_slice(h, 1) * [1, 2]"
    )
    save_model("m.safetensors", model)
    return model


def test_a_model_reads_back_the_same(saved):
    loaded = load_model("m.safetensors")
    assert [(n.name, n.op, n.shape, n.axis) for n in loaded.graph] == [
        (n.name, n.op, n.shape, n.axis) for n in saved.graph
    ]
    assert loaded.streams == STREAMS
    assert_array_equal(load_file("m.safetensors")["h.R"], saved.tensors["h.R"])
    save_model("again.safetensors", loaded)
    assert Path("again.safetensors").read_bytes() == Path("m.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(format=99), "from a newer expctl"),
        (lambda header, _: header.update(kind="checkpoint"), "is a checkpoint"),
        (lambda header, _: header.update(content=[]), "damaged"),
        (lambda header, _: header["content"]["nodes"][-1].update(op="exec"), "exec is not known"),
        (lambda header, _: header["content"]["nodes"].pop(0), "does not exist"),
        (lambda _, tensors: tensors.pop("h.R"), "h.R is missing"),
        (lambda _, tensors: tensors.update({"h.R": tensors["h.R"] + 1}), "checksum"),
    ],
)
@pytest.mark.usefixtures("saved")
def test_a_damaged_or_newer_model_is_named_as_such(change, message):
    tensors = load_file("m.safetensors")
    with safe_open("m.safetensors", "numpy") as file:
        header = json.loads(file.metadata()["expctl"])
    del header["content_crc32"]  # As in format 1, so that the later checks are reached.
    change(header, tensors)
    save_file(tensors, "odd.safetensors", {"expctl": json.dumps(header)})
    with pytest.raises(ExpctlError, match=rf"odd\.safetensors.*{message}"):
        load_model("odd.safetensors")


def test_damage_to_what_an_encoder_learned_is_found(saved):
    name, stream = next(iter(saved.streams.items()))
    learned = {name: replace(stream, encoding={"fill": [12.5]})}
    save_model("odd.safetensors", replace(saved, streams={**saved.streams, **learned}))
    assert load_model("odd.safetensors").streams[name].encoding == {"fill": [12.5]}
    whole = Path("odd.safetensors").read_bytes()
    Path("odd.safetensors").write_bytes(whole.replace(b"[12.5]", b"[92.5]"))
    with pytest.raises(ExpctlError, match="description does not match its checksum"):
        load_model("odd.safetensors")


def places(value):
    """Each container within a JSON value, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


ODD = [None, True, -1, 0, 2, 2**70, 0.5, float("nan"), "", "x", "h", "*", "add", [], {}]


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_a_mutated_header_gives_a_model_or_a_clean_error(saved, random):
    with safe_open("m.safetensors", "numpy") as file:
        header = json.loads(file.metadata()["expctl"])
    del header["content_crc32"]
    spots = list(places(header))
    (holder, key), (other, other_key) = random.sample(spots, 2)
    odd, borrowed = random.choice(ODD), json.loads(json.dumps(other[other_key]))
    holder[key] = random.choice([odd, odd, [odd], borrowed, ...])
    if holder[key] is ...:
        del holder[key]
    save_file(load_file("m.safetensors"), "odd.safetensors", {"expctl": json.dumps(header)})
    try:
        model = load_model("odd.safetensors")
    except ExpctlError as error:
        assert "odd.safetensors" in str(error)
        return
    for name, value in model.tensors.items():
        assert value.shape == model.graph[name].shape
        assert_array_equal(value, saved.tensors[name])


def test_a_foreign_file_is_named_as_such():
    save_file({"W": np.ones(2)}, "foreign.safetensors")
    with pytest.raises(ExpctlError, match="tensors but no graph"):
        load_model("foreign.safetensors")
    Path("old.model").write_bytes(b"B\0C\0N\0" * 9)
    with pytest.raises(ExpctlError, match="expctl import"):
        load_model("old.model")
