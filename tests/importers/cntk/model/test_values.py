"""Imported models compute what CNTK 2.7 did."""

from pathlib import Path

import numpy as np
import pytest

from expctl.graph.model import load_model
from expctl.importers.cntk.model.network import Kind, read_network
from expctl.importers.cntk.model.wire import read_dictionary
from tests.backends.exported import onnx_samples, written
from tests.importers.cntk.model.recorded import RECORDED, assert_as_cntk, imported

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
    theirs = [array.ravel() for array in weights_in_file()]
    ours = [model.tensors[node.name].ravel() for node in model.graph.parameters]
    np.testing.assert_array_equal(np.sort(np.concatenate(ours)), np.sort(np.concatenate(theirs)))


def weights_in_file():
    variables = read_network(read_dictionary("x.model")).variables.values()
    return [v.value for v in variables if v.kind == Kind.PARAMETER]


def test_dilation_skips_rows_and_columns():
    model, x = imported("dilated"), np.random.default_rng(1).normal(size=(2, 7, 6))
    taps = np.lib.stride_tricks.sliding_window_view(x, (5, 4), (1, 2))[..., ::2, ::3]
    expected = np.einsum("cyxhw,ochw->oyx", taps, *weights_in_file())
    found = onnx_samples(model, ["out0"], {"x": [x]})["out0"]
    np.testing.assert_allclose(found[0], expected, 1e-4, 1e-5)


def test_the_gru_of_a_stack_follows_cudnns_formula():
    model, xs = imported("cudnn_gru"), np.random.default_rng(1).normal(size=(5, 4))
    W, R, b, b_recurrent = np.split(weights_in_file()[0].ravel(), [36, 63, 72])
    states = [np.zeros(3)]
    for x in xs:
        now = (W.reshape(9, 4) @ x + b).reshape(3, 3)
        past = (R.reshape(9, 3) @ states[-1] + b_recurrent).reshape(3, 3)
        reset, update = 1 / (1 + np.exp(-now[:2] - past[:2]))
        states.append((1 - update) * np.tanh(now[2] + reset * past[2]) + update * states[-1])
    found = onnx_samples(model, ["out0"], {"x": [xs]})["out0"]
    np.testing.assert_allclose(found, states[1:], 1e-4, 1e-5)


def test_images_with_their_channels_last_are_refused(cli):
    imported("pool_global")
    np.savez("x.npz", x=np.zeros((1, 7, 6, 2), np.float32))
    reader = "reader: {files: {test: x.npz}, streams: {x: {shape: [7, 6, 2]}}}"
    Path("x.yaml").write_text(f"command: write\nmodel_path: x.safetensors\n{reader}")
    assert "mixed up" in cli("x.yaml", status=1).text
