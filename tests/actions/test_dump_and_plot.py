import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.actions.tools import experiment

NETWORK = r"""
    model_path: null
    reader: {streams: {x: {shape: [2], sequence: true}}}
    network:
      nodes:
        W: parameter([2, 2], value=[[0.1, 2], [-3, 4e-9]], learning_rate_multiplier=0)
        memory: lstm(normalize(x), 2)
        before: past_value(state, steps=2)
        state: tanh(memory + before @ W)
        '<b>"&\N\': future_value(2 * state)
"""
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def test_a_dump_has_every_digit(cli):
    cli(experiment(NETWORK), "command=dump_nodes", "dump_nodes={nodes: W, print_metadata: false}")
    expected = np.float32([[0.1, 2], [-3, 4e-9]])
    assert np.array_equal(np.loadtxt("out/dump_nodes.txt", np.float32), expected)


def test_a_dump_lists_matching_nodes_and_their_parts_by_name(cli):
    keys = "dump_nodes={nodes: ['mem.*y', W], print_values: false, output_path: '-'}"
    lines = cli(experiment(NETWORK), "command=dump_nodes", keys).out.splitlines()
    assert lines[0] == "W=parameter [2,2]  learning_rate_multiplier=0.0"
    names = [line.partition("=")[0] for line in lines]
    assert names[:5] == ["W", "memory", "memory.R", "memory.W", "memory.b"]
    assert "memory.mean=mean ( x ) [2]  computed=False" in lines
    assert "state" not in names


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("dump_nodes.nodes=stat", "did you mean state"),
        ("dump_nodes.nodes='[W'", "no node [W"),
        ("dump_nodes={print_values: false, print_metadata: false}", "cannot both"),
        ("plot.output_path=x.pdf", ".dot, .svg or .png"),
    ],
)
def test_refusals(cli, keys, words):
    assert words in cli(experiment(NETWORK), "command=[dump_nodes,plot]", keys, status=2).err


@needs_graphviz
def test_a_plot_has_a_box_for_each_name_and_marks_recurrences(cli):
    cli(experiment(NETWORK), "command=plot")
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson", "out/plot.dot"]))
    texts = [[op["text"] for op in box["_ldraw_"] if "text" in op] for box in drawn["objects"]]
    names, odd = [text[0] for text in texts], '<b>"&\\N\\'
    assert sorted(names) == sorted(["x", "W", "memory", "before", "state", odd])
    assert "R [2 × 8]" in texts[names.index("memory")]
    assert "frozen" in texts[names.index("W")]

    def arrow(edge):
        ends = names[edge["tail"]], names[edge["head"]]
        return (*ends[:: -1 if edge.get("dir") == "back" else 1], edge.get("label", "").strip())

    assert set(map(arrow, drawn["edges"])) == {
        ("x", "memory", ""),
        ("memory", "memory", "t−1"),
        ("memory", "state", ""),
        ("W", "state", ""),
        ("before", "state", ""),
        ("state", "before", "t−2"),
        ("state", odd, "t+1"),
    }


@needs_graphviz
@pytest.mark.parametrize(("name", "mark"), [("-a b.svg", b"<svg"), ("a.PNG", b"\x89PNG")])
def test_pictures(cli, name, mark):
    cli(experiment(NETWORK), "command=plot", f"plot.output_path={name}")
    assert mark in Path(name).read_bytes()[:400]


def test_only_pictures_need_graphviz(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    file = experiment(NETWORK)
    assert "Graphviz" in cli(file, "command=plot", "plot.output_path=a.svg", status=2).err
    cli(file, "command=plot")
    assert Path("out/plot.dot").read_text().startswith("digraph")


def test_a_pipe_is_not_replaced_by_a_file(cli, tiny):
    os.mkfifo("pipe")
    arguments = "command=dump_nodes", "model_path=null", "dump_nodes.output_path=pipe"
    assert "a pipe or a device" in cli(tiny(), *arguments, status=2).err
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize("key", ["dump_nodes.nodes", "svd.keep"])
def test_a_repetition_too_large_for_a_pattern_is_refused(cli, tiny, key):
    block = '{nodes: "h{99999999999}"}' if "dump" in key else '{keep: {"h{99999999999}": 1}}'
    action = key.partition(".")[0]
    file = tiny(f"{action}: {block}")
    assert key in cli(file, f"command={action}", "model_path=null", status=2).err
