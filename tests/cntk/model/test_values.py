"""Imported models compute what CNTK 2.7 did."""

from pathlib import Path

import numpy as np
import pytest

from expctl.cntk.model.network import Kind, read_network
from expctl.cntk.model.wire import read_dictionary
from expctl.graph.model import load_model
from tests.backends.exported import onnx_samples, written
from tests.cntk.model.recorded import RECORDED, assert_as_cntk, imported

REFUSED = {"attention", "top", "trainer_state"}
COMPARED = sorted(name for name in RECORDED.keys() - REFUSED if "outputs" in RECORDED[name])


@pytest.mark.parametrize("name", COMPARED)
def test_outputs_are_cntks(name):
    imported(name)
    model, expected = load_model("x.safetensors"), RECORDED[name]["outputs"]
    assert_as_cntk(name, onnx_samples(model, list(expected), RECORDED[name]["inputs"]))
    for output, records in expected.items():
        node = model.graph[output]
        if node.size > 1:
            assert np.shape(records[0])[-len(node.shape) :] == node.shape


@pytest.mark.parametrize("name", ["residual", "bilstm", "encoder_decoder", "max_pool_padded"])
def test_write_gives_cntks_outputs(cli, name):
    graph, recorded = imported(name).graph, RECORDED[name]
    found = written(cli, "x.safetensors", graph, recorded["outputs"], recorded["inputs"])
    assert_as_cntk(name, found)


@pytest.mark.parametrize("name", ["residual", "shared", "lstm_full", "cudnn_lstm", "conv_cube"])
def test_parameters_hold_the_same_numbers(name):
    model = imported(name)
    variables = read_network(read_dictionary("x.model")).variables.values()
    theirs = [v.value.ravel() for v in variables if v.kind == Kind.PARAMETER]
    ours = [model.tensors[node.name].ravel() for node in model.graph.parameters]
    np.testing.assert_array_equal(np.sort(np.concatenate(ours)), np.sort(np.concatenate(theirs)))


def test_images_with_their_channels_last_get_a_warning(cli):
    imported("pool_global")
    np.savez("x.npz", x=np.zeros((1, 7, 6, 2), np.float32))
    reader = "reader: {files: {test: x.npz}, streams: {x: {shape: [7, 6, 2]}}}"
    Path("x.yaml").write_text(f"command: write\nmodel_path: x.safetensors\n{reader}")
    assert "channels_first" in cli("x.yaml").text
