"""Exported models, loaded by onnxruntime and by TensorFlow, give what `write` does."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from expctl.core.streams import Stream
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model, load_model, save_model
from expctl.graph.options import NetworkOptions
from tests.backends.exported import onnx_runner, samples, saved_model_runner, written
from tests.importers.cntk.model.recorded import RECORDED, assert_as_cntk, imported

NETWORKS = {
    "mlp": (Stream((5,)), {"y": "softmax(dense(dropout(relu(dense(x, 6)), 0.5), 3))"}),
    "convnet": (
        Stream((7, 6, 2)),
        {"y": "dense(max_pool(relu(batch_norm(conv(x, 3, 3, pad=true))), 2), 3)"},
    ),
    "lstm": (
        Stream((5,), axis="steps"),
        {
            "y": "dense(concat([lstm(embedding(x, 4), 3), lstm(x, 2, reverse=true)]), 3)",
            "final": "last(y)",
            "rest": "sequence_slice(y, 1)",
        },
    ),
}


def save(stream, nodes, outputs=None):
    network = NetworkOptions(nodes=nodes, outputs=list(nodes) if outputs is None else outputs)
    model = Model.initial(build_graph(network, {"x": stream}), {"x": stream}, 1, "float32")
    save_model("x.safetensors", model)
    return model.graph


@pytest.fixture
def export(cli):
    def run(*overrides, status=0):
        Path("export.yaml").write_text("command: export\nmodel_path: x.safetensors\n")
        return cli("export.yaml", *(f"export.{each}" for each in overrides), status=status)

    return run


def both_formats(export):
    export("output_path=out/x.onnx")
    export("output_path=out/saved")
    return onnx_runner("out/x.onnx"), saved_model_runner("out/saved")


@pytest.mark.parametrize("name", NETWORKS)
def test_both_formats_agree_with_write_at_any_size(cli, export, name):
    stream, nodes = NETWORKS[name]
    graph, random = save(stream, nodes), np.random.default_rng(1)
    runners = both_formats(export)
    for lengths in ([2, 1, 4], [9]):
        steps = lengths if stream.axis else [1] * len(lengths)
        records = {"x": [random.normal(size=(n, *stream.shape)) for n in steps]}
        expected = written(cli, "x.safetensors", graph, nodes, records)
        for run in runners:
            for node, found in samples(run, graph, list(nodes), records).items():
                np.testing.assert_allclose(found, expected[node], 1e-4, 1e-6, strict=True)


def test_an_imported_model_exports(export):
    graph = imported("conv_steps").graph
    for run in both_formats(export):
        found = samples(run, graph, graph.outputs, RECORDED["conv_steps"]["inputs"])
        assert_as_cntk("conv_steps", found)


def test_a_trained_model_exports_in_the_same_run_without_its_labels(cli, tiny):
    outcome = cli(tiny(), "command=[train,export]", "run_dir=run")
    assert "x [batch, 2] -> z [batch, 2]" in outcome.text
    weights, x = load_model("run/model.safetensors").tensors, np.eye(2, dtype=np.float32)
    expected = np.tanh(x @ weights["h.W"] + weights["h.b"]) @ weights["z.W"] + weights["z.b"]
    np.testing.assert_allclose(onnx_runner("run/export.onnx")({"x": x})["z"], expected, 1e-4)


def test_class_names_go_with_the_model(export):
    save(Stream((2,), labels=("né", "oui")), {"y": "2 * x"})
    both_formats(export)
    (entry,) = onnx.load("out/x.onnx").metadata_props
    beside = Path("out/saved/assets/labels.json").read_text(encoding="utf-8")
    assert json.loads(entry.value) == json.loads(beside) == {"x": ["né", "oui"]}


def test_a_saved_model_replaces_only_a_saved_model(export):
    save(Stream((2,)), {"y": "2 * x", "z": "3 * x"})
    export("output_path=saved", "output_nodes=y")
    export("output_path=saved", "output_nodes=z")
    assert saved_model_runner("saved")({"x": np.ones((1, 2), np.float32)}).keys() == {"z"}
    Path("saved/notes.txt").write_text("mine")
    assert "more than a SavedModel" in export("output_path=saved", status=2).err
    assert Path("saved/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([], "name the nodes"),
        (["output_nodes=yy"], "there is no node yy"),
        (["output_nodes=loss"], "loss uses ctc"),
        (["output_nodes=[y,steps_lengths]"], "steps_lengths is needed"),
        (["output_path=x.h5"], ".h5 is not .onnx"),
        (["output_path=x.onnx", "format=saved_model"], "but the format is saved_model"),
        (["output_path=x.safetensors", "format=onnx"], "would overwrite"),
        (["output_path=x.safetensors", "format=saved_model"], "is a file"),
    ],
)
def test_refusals(export, overrides, message):
    nodes = {"y": "dense(x, 3)", "loss": "ctc(x, y)", "steps_lengths": "last(x)"}
    save(Stream((3,), axis="steps"), nodes, outputs=[])
    assert message in " ".join(export(*overrides, status=2).err.split())


def test_a_name_that_tensorflow_cannot_take_is_refused(export):
    save(Stream((2,), axis="time steps"), {"y": "2 * x"})
    assert "'time steps_lengths'" in " ".join(export("format=saved_model", status=2).err.split())


def test_a_missing_onnx_package_is_named(export, monkeypatch):
    save(Stream((2,)), {"y": "2 * x"})
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "onnx extra" in " ".join(export(status=2).err.split())


def test_statistics_that_were_never_computed_are_named(export):
    save(Stream((2,)), {"y": "normalize(x)"})
    assert "y.mean has no statistics yet" in export(status=1).text
