"""`repeat`, and macros whose calls share their parameters."""

import numpy as np
import pytest

from expctl.graph import symbols
from expctl.graph.analysis.repetition import folded
from expctl.graph.drawing import dot
from tests.backends.computing import Probe, data_set, model_of, per_record, values
from tests.graph.test_builder import build, parameters, problems

MACROS = {
    "block(x, gain=1)": {"nodes": {"up": "linear(x, 3, false)"}, "output": "x + gain * tanh(up)"},
    "stage(x)": "repeat(block, 2, x)",
    "tower(x, dim=3)": {
        "shared": True,
        "nodes": {"a": "block(x)", "V": "parameter([3, dim])", "tied": "a @ a.up.W"},
        "output": "linear(tied @ V, 3, false)",
    },
    "twice(x)": {"shared": True, "output": "repeat(dense, 2, x, 3, bias=false)"},
    "tied(x)": {"shared": True, "nodes": {"a": "dense(x, 3, bias=false)"}, "output": "a"},
}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("repeat(block, 1, x)", "h.0.up.W"),
        ("repeat(block, 0, x)", ""),
        ("repeat(block, 2, dense(x, 3, bias=false))", "h.dense.W h.0.up.W h.1.up.W"),
        ("repeat(block, 2, x, gain=parameter([3]))", "h.parameter h.0.up.W h.1.up.W"),
        ("rms_norm(repeat(block, 2, x))", "h.scale h.repeat.0.up.W h.repeat.1.up.W"),
        ("repeat(stage, 2, x)", "h.0.0.up.W h.0.1.up.W h.1.0.up.W h.1.1.up.W"),
        ("repeat(conv1d, 2, s, 4, 3, pad=causal, bias=false)", "h.0.W h.1.W"),
        ("repeat(block, 2, s[:3] + past_value(h))", "h.0.up.W h.1.up.W"),
        ("repeat(tied, 3, x)", "tied.a.W"),
        ("tower(x) + tower(tower(x))", "tower.a.up.W tower.V tower.linear.W"),
        ("twice(x) * twice(dense(x, 3, bias=false))", "twice.0.W twice.1.W h.W"),
        ("tied(s[:3] + past_value(h)) + tied(x)", "tied.a.W"),
    ],
)
def test_the_names_of_parameters(text, names):
    assert {*parameters(build({"h": text}, macros=MACROS))} == {*names.split()}


def test_values_and_gradients():
    x = np.random.default_rng(0).normal(size=(4, 3))
    nodes = {
        "block": "repeat(block, 3, x, 0.5)",
        "middle": "node('block.1') @ node('block.2.up.W')",
        "left": "tied(x)",
        "both": "tied(tanh(left)) @ left.a.W",
    }
    model = model_of(nodes, data_set(x=per_record(x)).streams, macros=MACROS)
    found, copies = values(model, data_set(x=per_record(x)), [*nodes]), [x]
    for number in range(3):
        copies.append(copies[-1] + np.tanh(copies[-1] @ model.tensors[f"block.{number}.up.W"]) / 2)
    shared = model.tensors["tied.a.W"]
    np.testing.assert_allclose(found["block"].rows, copies[3])
    np.testing.assert_allclose(found["middle"].rows, copies[2] @ model.tensors["block.2.up.W"])
    np.testing.assert_allclose(found["both"].rows, np.tanh(x @ shared) @ shared @ shared)
    Probe({"y": "repeat(dense, 3, x, 3, tanh)"}, data_set(x=per_record(x))).assert_gradient("y")


def test_a_thousand_copies_pass_the_limit_on_ops_and_are_shown_as_one(monkeypatch):
    monkeypatch.setattr(symbols, "MAX_NODES", 100)
    graph = build({"h": "repeat(stage, 500, x)", "z": "2 * h"}, macros=MACROS)
    assert len(graph.parameters) == 1000
    shown = folded(graph)
    assert shown.graph.names == ["x", "h.0.0.up.W", "h.0.0.up", "h.0.0", "h.0", "h", "z"]
    assert shown.copies == {"h.0": 500, "h.0.0": 2}
    picture = dot(graph)
    assert ("× 500" in picture, picture.count("label=<")) == (True, 6)
    monkeypatch.setattr(symbols, "MAX_WITH_COPIES", 150)
    assert "more than 150 ops" in problems({"h": "repeat(block, 99, x)"}, macros=MACROS)[0]


def test_check_has_one_row_for_the_copies(cli, tiny):
    out = cli("check", tiny(), "network.nodes.h=repeat(dense, 12, x, 2)").out
    assert [line.split() for line in out.splitlines() if line.startswith("  h")] == [
        ["h", "[2]", "12", "copies", "72"]
    ]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ({"h": "repeat(block, 1001, x)"}, "n cannot be 1001"),
        ({"h": "repeat(block, x, 2)"}, "the count must be a constant"),
        ({"h": "repeat(block(x), 2, x)"}, "its first argument is a name"),
        ({"h": "repeat(block, 2)"}, "as in repeat(block, 12, x)"),
        ({"h": "repeat(blok, 9, x)"}, "there is no function blok"),
        ({"h": "repeat(block, 9, s)"}, "network.nodes.h.0: "),
        ({"h": "tied(x) + tied(s)"}, "the shared tied.a.W is [3, 3] elsewhere, and not [4, 3]"),
        ({"twice": "repeat(dense, 1, x, 3)", "h": "twice(x)"}, "already is a node twice.0.W"),
    ],
)
def test_a_mistake_is_reported_once(nodes, message):
    (problem,) = problems(nodes, macros=MACROS)
    assert message in problem
