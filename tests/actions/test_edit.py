from pathlib import Path

import numpy as np
import pytest

from expctl.graph.model import load_model
from tests.actions.tools import experiment, results

BASE = """
    command: [base, edit]
    model_path: ${run_dir}/base.safetensors
    base: {action: edit, model_path: null, steps: [outputs: z]}
    reader:
      streams: {x: {shape: [4]}, y: {shape: [3]}, extra: {shape: [2]}}
    network:
      vars: {width: 6}
      nodes:
        h1: dense(x, 5, activation=tanh)
        h2: dense(h1, 5, activation=tanh)
        z: dense(h2, y.dim)
        ce: cross_entropy_with_softmax(y, z)
        err: classification_error(y, z)
      criterion: ce
      metrics: [err]
"""


@pytest.fixture
def edit(cli):
    """Gives the model before and after the steps."""

    def run(*steps, base=BASE):
        cli(experiment(base, f"edit: {{steps: [{', '.join(steps)}]}}"))
        return load_model("out/base.safetensors"), load_model("out/edit.safetensors")

    return run


def reads(model, name):
    """The named nodes that a node's expression reads."""
    parts = [node for node in model.graph if node.owner == name]
    return {x for node in parts for x in node.inputs if "~" not in x}


def same(a, b, *names):
    return all(np.array_equal(a.tensors[name], b.tensors[name]) for name in names)


def multipliers(model):
    rates = {n.name: n.attrs["learning_rate_multiplier"] for n in model.graph.parameters}
    return {name: rate for name, rate in rates.items() if rate != 1}


def test_a_layer_is_put_in_between_two(edit):
    old, new = edit("add: {mid: 'dense(h1, 5)'}", "rewire: {h2: {h1: mid}}")
    assert reads(new, "h2") == {"mid", "h2.W", "h2.b"}
    assert new.graph["h2"].source == "dense(mid, 5, activation=tanh)"
    assert same(old, new, *old.tensors)
    assert new.tensors["mid.W"].shape == (5, 5)
    assert results()["edit"]["model"] == "out/base.safetensors"


def test_a_pattern_rewires_all_users_but_the_new_node(edit):
    _, new = edit("add: {soft: z / 2}", "rewire: {'*': {z: soft}}")
    assert [reads(new, name) for name in ("soft", "ce", "err")] == [{"z"}, *[{"y", "soft"}] * 2]


def test_an_input_is_rewired_by_position(edit):
    _, new = edit("add: {total: h1 + 2 * h1}", "rewire: {total: {1: h2}}")
    assert new.graph["total"].inputs == ("h1", "h2")
    assert not any(name.startswith("total~") for name in new.graph.nodes)


def test_replacing_keeps_the_users_and_drops_the_old_parameters(edit):
    old, new = edit("replace: {h2: 'dense(h1, width)', z: 'dense(h2, 3, bias=false)'}")
    assert {name: value.shape for name, value in new.tensors.items()} == {
        "h1.W": (4, 5),
        "h1.b": (5,),
        "h2.W": (5, 6),
        "h2.b": (6,),
        "z.W": (6, 3),
    }
    assert same(old, new, "h1.W")
    assert (reads(new, "ce"), new.graph["ce"].source) == ({"y", "z"}, old.graph["ce"].source)
    assert new.graph.outputs == ("z",)


def test_a_replacement_can_keep_a_parameter(edit):
    old, new = edit("replace: {z: h1 @ z.W}", "remove: h2")
    assert set(new.tensors) == {"h1.W", "h1.b", "z.W"}
    assert same(old, new, "z.W")


def test_a_node_inside_a_loop_is_replaced(edit):
    base = """
        command: [base, edit]
        model_path: ${run_dir}/base.safetensors
        base: {action: edit, model_path: null, steps: [outputs: h]}
        reader: {streams: {x: {shape: [4], sequence: true}}}
        network: {nodes: {before: past_value(h), h: tanh(x + before)}}
    """
    _, new = edit("replace: {h: 'relu(x + dense(before, 4))'}", base=base)
    assert (reads(new, "h"), reads(new, "before")) == ({"x", "before", "h.W", "h.b"}, {"h"})


def test_removing_takes_parameters_roles_and_idle_inputs_along(edit):
    _, new = edit("remove: [z, ce, err]", "outputs: h2")
    assert set(new.graph.names) == {"x", "h1", "h1.W", "h1.b", "h2", "h2.W", "h2.b"}
    assert (new.graph.criterion, new.graph.metrics, new.graph.outputs) == (None, (), ("h2",))


def test_a_tied_weight_outlives_its_layer(edit):
    old, new = edit("add: {tied: h1 @ h2.W}", "remove: [ce, err, z, h2]")
    assert same(old, new, "h2.W")
    assert "h2.b" not in new.graph


def test_renaming_follows_parameters_streams_and_roles(edit):
    old, new = edit("rename: {'h*': 'layer*', x: pixels, ce: loss}")
    assert reads(new, "layer1") == {"pixels", "layer1.W", "layer1.b"}
    assert np.array_equal(new.tensors["layer2.W"], old.tensors["h2.W"])
    assert (new.graph.criterion, set(new.streams)) == ("loss", {"pixels", "y"})


def test_a_new_criterion_can_read_a_new_stream(edit):
    _, new = edit("{add: {mse: 'squared_error(extra, dense(h2, 2))'}, criterion: mse, metrics: []}")
    assert (new.graph.reported, new.streams["extra"].shape) == (("mse",), (2,))


def test_a_subtree_is_copied_from_another_model(edit):
    copy = "{model_path: out/base.safetensors, nodes: h2, to: 'old_*'}"
    old, new = edit("remove: [ce, err, z, 'h*', x]", f"{{copy_nodes: {copy}, subtree: true}}")
    assert set(new.tensors) == {"old_h1.W", "old_h1.b", "old_h2.W", "old_h2.b"}
    assert np.array_equal(new.tensors["old_h1.W"], old.tensors["h1.W"])
    assert "x" in reads(new, "old_h1")
    assert new.streams["x"].shape == (4,)


def test_a_copy_can_read_another_input(edit):
    old, new = edit("copy_nodes: {nodes: h2, to: h3, inputs: {h1: h2}}")
    assert reads(new, "h3") == {"h2", "h3.W", "h3.b"}
    assert np.array_equal(new.tensors["h3.W"], old.tensors["h2.W"])


def test_values_are_copied_and_loaded(edit):
    Path("b.txt").write_text("1 2 3\n")
    steps = "add: {h3: 'dense(h2, 5)'}", "copy_values: {nodes: h2, to: h3}", "load: {z.b: b.txt}"
    old, new = edit(*steps)
    assert np.array_equal(new.tensors["h3.W"], old.tensors["h2.W"])
    assert new.tensors["z.b"].tolist() == [1, 2, 3]


def test_learning_is_frozen_and_rescaled(edit):
    _, new = edit("{freeze: h2, subtree: true}", "learning_rate_multiplier: {'*.b': 1, h2.W: 0.5}")
    assert multipliers(new) == {"h1.W": 0, "h2.W": 0.5}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("remove: h1", "edit.steps.0.remove h1 is still read by h2"),
        ("remove: h11", "there is no node h11; did you mean h1?"),
        ("add: {z: h1}", "z is already a node of the model"),
        ("add: {a: h1 + x}", "edit.steps.0.add a: h1 + x: h1 is [5] but x is [4]"),
        ("replace: {h1: 'dense(x, 7)'}", "h1 is [7] but h2.W is [5, 5]"),
        ("replace: {'h*': x}", "there is no node h*"),
        ("rename: {h1: h2}", "two nodes have this name"),
        ("rewire: {z: {h1: h2}}", "z does not read h1"),
        ("rewire: {h2: {h1: h2}}", "needs a past_value"),
        ("rewire: {z: {h2: 'h*'}}", "there is no node h*"),
        ("rewire: {ce: {2: z}}", "ce has 2 inputs"),
        ("freeze: ce", "subtree: true"),
        ("load: {z: b.txt}", "z is no parameter; it has z.W, z.b"),
        ("load: {z.b: b.txt}", "there is no file b.txt"),
        ("copy_nodes: {nodes: h2}", "give the copies other names"),
        ("copy_values: {nodes: h1, to: h2}", "h2.W is [5, 5] here but [4, 5] there"),
        (
            "copy_nodes: {nodes: h2, model_path: x.yaml}",
            "edit.steps.0.copy_nodes.model_path x.yaml",
        ),
        ("criterion: z", "z is [3], not one number"),
        ("{remove: err, freeze: z}", "separate steps"),
        ("frieze: z", "freeze"),
    ],
)
def test_a_wrong_step_is_refused_before_anything_runs(cli, step, words):
    refusal = cli(experiment(BASE, f"edit: {{steps: [{step}]}}"), status=2)
    assert words in " ".join(refusal.err.split())
    assert not Path("out").exists()


def test_later_commands_are_checked_against_the_edited_graph(cli):
    file = experiment(
        BASE,
        """
        edit: {steps: [rename: {h1: first}]}
        dump_nodes: {model_path: "${run_dir}/edit.safetensors", nodes: h1}
        """,
    )
    assert "no node h1" in cli(file, "command=[base,edit,dump_nodes]", status=2).err
    cli("check", file, "command=[base,edit,dump_nodes]", "dump_nodes.nodes=first")


def test_the_original_is_replaced_only_on_request(cli):
    file = experiment(BASE, "edit: {steps: [remove: err]}")
    cli(file)
    again = (file, "command=edit", "model_path=out/edit.safetensors", "edit.steps=[{remove: ce}]")
    assert "would overwrite" in cli(*again, status=2).err
    cli(*again, "edit.output_model_path=out/edit.safetensors")
    assert "ce" not in load_model("out/edit.safetensors").graph
