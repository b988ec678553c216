import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import expctl
from expctl.core.streams import Stream
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model, save_model
from expctl.graph.options import NetworkOptions
from tests.runs.support import read_json, write_experiment


def test_a_run_gives_typed_results_and_a_model_that_predicts(capfd):
    changes = {"sgd.max_epochs": np.int64(3), "run_dir": Path("out")}
    run = expctl.run(write_experiment(), changes, quiet=True)
    assert capfd.readouterr() == ("", "")
    assert (run.status, run.folder) == ("completed", Path("out")) and run == expctl.load_run("out")
    assert [epoch.epoch for epoch in run["train"].epochs] == [1, 2, 3]
    assert run["test"].metrics == read_json("out/results.json")["results"][1]["metrics"]
    assert run.scores["validation.ce"] == min(e.validation["ce"] for e in run["train"].epochs)

    model, data = expctl.load_model(run.model_path), np.load("test.npz")
    assert (model.inputs, model.outputs) == ({"x": (3,)}, ("z",))
    p = model.parameters
    (first,) = (name.removesuffix("W") for name in p if name.endswith("W") and name != "z.W")
    expected = np.tanh(data["x"] @ p[f"{first}W"] + p[f"{first}b"]) @ p["z.W"] + p["z.b"]
    got = model.predict({"x": data["x"]}, minibatch_size=10)
    np.testing.assert_allclose(got["z"], expected, atol=1e-5)
    assert model.predict(dict(data), ["err"])["err"].mean() == run.scores["test.err"]


def test_a_refused_run_raises_its_problems():
    with pytest.raises(expctl.Refusal) as caught:
        expctl.run(write_experiment(), ["sgd.max_epoch=3"])
    assert [problem.key for problem in caught.value.problems] == ["sgd.max_epoch"]


@pytest.fixture
def tagger():
    streams = {
        "words": Stream((3,), sparse=True, axis="steps", labels=("a", "b", "c")),
        "weights": Stream((2,), axis="steps"),
    }
    nodes = {
        "table": "parameter([3, 2], value=[[1, 2], [3, 4], [5, 6]])",
        "each": "(words @ table) * weights",
        "total": "sequence_sum(each)",
    }
    graph = build_graph(NetworkOptions(nodes=nodes, outputs=["each", "total"]), streams)
    save_model("m.safetensors", Model.initial(graph, streams, 1, "float64"))
    return expctl.load_model("m.safetensors")


WEIGHTS = [[[1, 1], [2, 0]], [[1, -1]]]


@pytest.mark.parametrize(
    "words", [[["a", "c"], ["b"]], [[0, 2], [1]], [np.eye(3)[[0, 2]], np.eye(3)[[1]]]]
)
def test_sequences_are_lists_and_words_are_labels_indices_or_rows(tagger, words):
    got = tagger.predict({"words": words, "weights": WEIGHTS}, minibatch_size=2)
    assert [steps.tolist() for steps in got["each"]] == [[[1, 2], [10, 0]], [[3, -4]]]
    assert got["total"].tolist() == [[11, 2], [3, -4]] and got["total"].dtype == np.float64


def test_a_node_that_needs_no_input(tagger):
    assert tagger.predict({}, ["table"])["table"].tolist() == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"weights": WEIGHTS}, "the input words is missing"),
        ({"words": [["a", "x"], ["b"]], "weights": WEIGHTS}, "x is not one of its labels"),
        ({"words": [[0, 3], [1]], "weights": WEIGHTS}, "from 0 to 2"),
        ({"words": [0, 1], "weights": WEIGHTS}, "a list of sequences"),
        ({"words": [[0], [1, 2]], "weights": WEIGHTS}, "their lengths differ"),
        ({"words": [[0, 1]], "weights": WEIGHTS}, "number of records"),
        ({"words": [[0]], "weights": [[[1, 2, 3]]]}, r"shape \[3\], but the model takes \[2\]"),
        (np.zeros(3), "by name"),
    ],
)
def test_wrong_inputs_are_named(tagger, inputs, message):
    with pytest.raises(expctl.ExpctlError, match=message):
        tagger.predict(inputs)


def test_importing_the_package_loads_nothing_and_the_api_no_tensorflow():
    script = (
        "import sys, expctl; assert 'numpy' not in sys.modules\n"
        "from expctl import *; assert load_model and 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
