"""The expression language: names, shapes, macros, loops, messages and limits."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expctl.core.errors import Refusal
from expctl.core.streams import Stream
from expctl.graph import symbols
from expctl.graph.functions import function_names
from expctl.graph.language import expansion
from expctl.graph.language.builder import build_graph
from expctl.graph.options import NetworkOptions

STREAMS = {
    "x": Stream((3,)),
    "image": Stream((8, 6, 2)),
    "s": Stream((4,), axis="steps"),
    "m": Stream((4,), axis="other"),
}


def build(nodes, streams=STREAMS, **network):
    return build_graph(NetworkOptions(nodes=nodes, **network), streams)


def problems(nodes, **network):
    with pytest.raises(Refusal) as refusal:
        build(nodes, **network)
    return [f"{problem.key}: {problem.message}" for problem in refusal.value.problems]


def parameters(graph):
    return {node.name: node.shape for node in graph.parameters}


def test_nodes_come_in_any_order_and_layers_name_their_parameters():
    nodes = {
        "z": "dense(dense(h, n * 2), x.dim) @ V",
        "V": "parameter([3, 1])",
        "h": "conv(image, n, 3)",
    }
    graph = build(nodes, vars={"n": 5})
    assert parameters(graph) == {
        "V": (3, 1),
        "h.W": (3, 3, 2, 5),
        "h.b": (5,),
        "z.dense.W": (120, 10),
        "z.dense.b": (10,),
        "z.W": (10, 3),
        "z.b": (3,),
    }
    assert graph.inputs(["h"]) == ["image"]


def test_each_call_of_a_macro_has_its_own_nodes_and_hides_outer_names():
    block = {"nodes": {"W": "parameter([x.dim, dim])"}, "output": "f(x @ W)"}
    macros = {"block(x, dim=width, f=relu)": block, "twice(a)": "block(block(a), dim=2, f=tanh)"}
    graph = build({"W": "x", "y": "twice(s)"}, macros=macros, vars={"width": 7})
    assert sorted(parameters(graph).values()) == [(4, 7), (7, 2)]
    assert (graph["y"].op, graph["y"].shape, graph["y"].axis) == ("tanh", (2,), "steps")


def test_a_macro_cannot_see_the_networks_nodes():
    (problem,) = problems({"h": "x", "y": "f(x)"}, macros={"f(a)": "a + h"})
    assert "h is not defined" in problem


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ({"h": "s + past_value(h)"}, (4,)),
        ({"h": "dense(concat([s, past_value(h)]), 5)"}, (5,)),
        ({"h": "tanh(dense(s, 2) + dense(d, 2))", "d": "future_value(h)"}, (2,)),
        ({"h": "s + flatten(reshape(past_value(h), [2, 2]) @ parameter([2, 2]))"}, (4,)),
        ({"h": "s + concat([past_value(h)[:2] * [1, 2], past_value(h)[2:]])"}, (4,)),
        ({"h": "concat([s, past_value(h, shape=[6])[:2]])"}, (6,)),
        ({"h": "lstm(concat([s, past_value(h)]), 3)"}, (3,)),
        ({"h": "cell(s, past_value(h))"}, (4,)),
        ({"h": "s[0] + past_value(h)"}, ()),
    ],
)
def test_the_shape_of_a_loop_is_inferred(nodes, shape):
    assert build(nodes, macros={"cell(a, b)": "tanh(a + dense(b, 4))"})["h"].shape == shape


def test_sizes_wait_for_a_stream_whose_shape_is_not_known_yet():
    nodes = {"h": "lstm(s, 3)", "z": "dense(h, labels.dim)", "e": "squared_error(z, labels)"}
    graph = build(nodes, STREAMS | {"labels": Stream(None)}, criterion="e")
    assert (graph["h"].shape, graph["z"].shape) == ((3,), None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + s", "x is [3] but s is [4]"),
        ("x @ parameter([4, 2])", "x is [3] but parameter([4, 2]) is [4, 2]"),
        ("s + m", "s is on the sequence axis steps but m is on other"),
        ("dens(x, 2)", "did you mean dense?"),
        ("dense(x, 2, activaton=relu)", "did you mean activation?"),
        ("dense(imag, 2)", "did you mean image?"),
        ("dense(x)", "the arguments are x, dim"),
        ("lstm(s, 2, bidirectional=true)", "only x, dim, reverse"),
        ("max(x, 0)", "maximum of two"),
        ("np.exp(x)", "as in exp(x)"),
        ("x.T", "transpose(x)"),
        ("parameter([3], file=w.npy)", "needs quotes"),
        ("attention(s, s, heads=3)", "3 heads cannot share a size of 4"),
        ("lstm(x, 2)", "sequence: true"),
        ("dense(x, 0)", "dim cannot be 0"),
        ("dense(x, 2", "never closed"),
        ("x ^ 2", "a ** b"),
        ("x[5]", "no index 5"),
        ("reshape(x, [2, -1])", "3 elements do not fill [2, -1]"),
        ("conv(image, 1, 7)", "smaller than the window [7, 7]"),
        ("last(x)", "x is not a sequence"),
        ("y + x", "the cycle through y needs a past_value or future_value"),
        ("past_value(y) + x", "no sequence enters this loop"),
        ("s + past_value(y) + future_value(y)", "both past_value and future_value"),
        ("s + sequence_sum(past_value(y))", "needs all steps at once"),
        ("concat([s, past_value(y)[:2]])", "shape=[n]"),
        ("s + past_value(y) @ parameter([3, 3])", "is [4] but parameter([3, 3]) is [3, 3]"),
        (
            "s + past_value(y) @ parameter([4, 3])",
            "s is [4] but past_value(y) @ parameter([4, 3]) is [3]",
        ),
        ("__import__('os').getcwd()", "not part of the expression language"),
        ("[x for x in s]", "not part of the expression language"),
        ("x) + (x", "unmatched"),
        ("9 ** 9 ** 9", "not a finite number"),
        ("parameter([10 ** 6, 10 ** 6])", "the limit is 2,147,483,647 elements"),
        ("reshape(x, [1, 1, 1, 1, 1, 1, 1, 3])", "the limit is 7"),
        pytest.param("(" * 5000 + "x" + ")" * 5000, "too many nested", id="brackets"),
        pytest.param("x" + " " * 10**6, "longer than 1,000,000", id="length"),
    ],
)
def test_a_mistake_names_its_node_and_the_cause(text, message):
    (problem,) = problems({"y": text, "after": "tanh(y)"})
    assert problem.startswith("network.nodes.y: ")
    assert message in problem


def test_all_mistakes_are_reported_at_once():
    found = problems({"a": "x + s", "b": "nope(x)", "c": "x"}, criterion="c", outputs=["d"])
    keys = ["network.nodes.a", "network.nodes.b", "network.criterion", "network.outputs"]
    assert [problem.partition(":")[0] for problem in found] == keys


def test_depth_of_the_graph_is_no_limit():
    nodes = {f"n{i}": f"tanh(n{i + 1})" for i in range(1500)} | {"n1500": "x"}
    assert build(nodes)["n0"].shape == (3,)


def test_a_macro_that_calls_itself_is_refused():
    assert "deep" in problems({"y": "f(x)"}, macros={"f(a)": "f(a)"})[0]


@pytest.mark.parametrize(("start", "message"), [("x", "more than 200 ops"), ("1", "9,000 steps")])
def test_a_macro_that_doubles_until_a_condition_is_stopped(monkeypatch, start, message):
    monkeypatch.setattr(symbols, "MAX_NODES", 200)
    monkeypatch.setattr(expansion, "MAX_STEPS", 9000)
    macros = {"f(a, n)": "f(a, n - 1) + f(a, n - 1) if n else a"}
    assert len(build({"y": f"f({start}, 3)"}, macros=macros).nodes) == (8 if start == "x" else 1)
    assert message in problems({"y": f"f({start}, 30)"}, macros=macros)[0]


def test_calls_of_a_macro_under_a_condition_are_counted(monkeypatch):
    monkeypatch.setattr(expansion, "MAX_NODES", 15)
    macros = {"f(n)": "f(n - 1) + f(n - 1) if n else 1"}
    assert build({"y": "f(3)"}, macros=macros)["y"].shape == ()
    assert "more than 15 times" in problems({"y": "f(3) + f(0)"}, macros=macros)[0]


def test_macros_that_double_are_refused_before_they_are_expanded():
    macros = {f"f{i}(a)": f"f{i + 1}(a) + f{i + 1}(a)" for i in range(40)} | {"f40(a)": "a"}
    assert "expanded more than 50,000 times" in problems({"y": "f0(x)"}, macros=macros)[0]


def test_parameter_memory_is_limited():
    nodes = {f"p{i}": "parameter([40000, 50000])" for i in range(6)}
    assert "the limit is 10,000,000,000" in problems(nodes)[0]


ATOMS = [*STREAMS, "y", "0", "2", "-1", "0.5", "[]", "[2, 2]", "true", "null", "'a'", "...", "relu"]
FORMS = ["{} + {}", "{} @ {}", "{} ** {}", "({})[{}]", "({})[{}:]", "[{}, {}]", "({}).dim // {}"]


def compound(parts):
    calls = st.tuples(st.sampled_from(function_names()), st.lists(parts, max_size=4))
    forms = st.tuples(st.sampled_from(FORMS), parts, parts)
    return calls.map(lambda c: f"{c[0]}({', '.join(c[1])})") | forms.map(
        lambda f: f[0].format(*f[1:])
    )


@given(st.lists(st.recursive(st.sampled_from(ATOMS), compound, max_leaves=6), max_size=10))
def test_any_expression_gives_a_graph_or_a_refusal(texts):
    for text in texts:
        with contextlib.suppress(Refusal):
            assert np.all(np.array(build({"y": text})["y"].shape) > 0)


@pytest.mark.parametrize(("rate", "op"), [(None, "identity"), (0.5, "dropout")])
def test_a_var_can_be_compared_with_null(rate, op):
    assert (
        build({"z": "x if rate == null else dropout(x, rate)"}, vars={"rate": rate})["z"].op == op
    )


def test_an_initialiser_passes_through_a_macro_without_quotes():
    macros = {"unit(a, init=he_normal)": "dense(a, 2, init=init)"}
    graph = build({"a": "unit(x)", "b": "unit(x, init=zeros)"}, macros=macros)
    assert [graph[name].initial.init for name in ("a.W", "b.W")] == ["he_normal", "zeros"]


def test_a_node_in_the_place_of_a_size_is_named():
    assert problems({"z": "reshape(x, s)"}) == [
        "network.nodes.z: reshape(x, s): shape must be a constant, such as x.dim, but s is a node"
    ]
