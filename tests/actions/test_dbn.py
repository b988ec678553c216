import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expctl.actions.dbn.file import parse_dbn, read_dbn
from expctl.actions.dbn.to_model import model_of
from expctl.core.errors import ExpctlError
from expctl.graph.model import load_model
from tests.actions.tools import experiment, sigmoid

RANDOM = np.random.default_rng(0)
MEAN, DEVIATION, PRIORS = np.float32([1, -2]), np.float32([0.5, 4]), np.float32([0.25, 0.75])
KINDS = ["rbmgaussbernoulli", "rbmisalinearbernoulli", "rbmbernoullibernoulli", "perceptron"]
WEIGHTS = [RANDOM.normal(size=shape).astype("f4") for shape in [(6, 4), (4, 1), (1, 3), (3, 2)]]
BIASES = [RANDOM.normal(size=w.shape[1]).astype("f4") for w in WEIGHTS]
CONVERT = """
    command: [convert_dbn, export_dbn]
    convert_dbn: {dbn_path: given.dbn}
"""


def matrix(name, rows, columns, values):
    numbers = struct.pack(f"<ii{len(values)}f", rows, columns, *values)
    return b"BMAT" + name + b"\0" + numbers + b"EMAT"


def dbn(layers=4, header=b"DBN\nwritten by expctl\0"):
    """Three frames of two features."""
    content = header + b"BDBN" + struct.pack("<ii", 0, layers)
    content += matrix(b"gmean", 2, 1, MEAN) + matrix(b"gstddev", 2, 1, DEVIATION) + b"BNET"
    for kind, w, b in list(zip(KINDS, WEIGHTS, BIASES, strict=True))[:layers]:
        content += kind.encode() + b"\0" + matrix(b"W", *w.shape, w.T.ravel())
        content += matrix(b"a", len(b), 1, b) + matrix(b"b", 0, 0, [])
    return content + b"ENET" + (matrix(b"Pu", 2, 1, PRIORS) if layers == 4 else b"") + b"EDBN"


def test_a_converted_model_computes_the_dbn_and_exports_the_same_bytes(cli):
    Path("given.dbn").write_bytes(dbn())
    x = RANDOM.normal(size=(5, 6))
    np.savez("data.npz", features=x)
    reader = "reader: {files: {test: data.npz}, streams: {features: {}}}"
    cli(experiment(CONVERT, reader), "command=[convert_dbn,export_dbn,write]")
    h = (x - np.tile(MEAN, 3)) / np.tile(DEVIATION, 3)
    for activation, w, b in zip(
        [sigmoid, np.array, sigmoid, np.array], WEIGHTS, BIASES, strict=True
    ):
        h = activation(h @ w + b)
    assert np.loadtxt("out/write.ScaledLogLikelihood") == pytest.approx(
        h - np.log(PRIORS), abs=1e-4
    )
    assert Path("out/export_dbn.dbn").read_bytes() == dbn()


def test_the_header_of_cntks_export_is_read():
    assert len(parse_dbn(dbn(header=b"DBN\0"), "x").layers) == 4


def test_a_dbn_without_an_output_layer_gets_one(cli):
    Path("given.dbn").write_bytes(dbn(layers=3))
    arguments = experiment(CONVERT), "command=convert_dbn"
    assert "reader.streams.labels.shape" in cli(*arguments, status=2).err
    cli(*arguments, "reader.streams.labels.shape=7")
    model = load_model("out/model.safetensors")
    assert (model.graph["H3"].op, model.tensors["W3"].shape) == ("sigmoid", (3, 7))


def test_a_factored_weight_becomes_a_linear_layer(cli):
    Path("given.dbn").write_bytes(dbn())
    more = """
        svd: {keep: {W0: 1}}
        export_dbn: {model_path: "${run_dir}/svd.safetensors"}
    """
    cli(experiment(CONVERT, more), "command=[convert_dbn,svd,export_dbn]")
    first, second, *_ = read_dbn("out/export_dbn.dbn").layers
    assert (first.is_linear, second.is_linear, first.bias.any()) == (True, False, False)
    assert first.weights @ second.weights == pytest.approx(WEIGHTS[0], abs=1e-5)


@pytest.mark.parametrize(
    ("z", "words"),
    [
        ("dense(relu(dense(x, 3)), 2)", "uses relu"),
        ("sigmoid(dense(x, 2))", "last layer is linear"),
        ("dense(x, 2) + x", "uses add"),
        ("dense(x * [[1], [2]], 2)", "uses multiply"),
    ],
)
def test_what_a_dbn_cannot_hold_is_refused(cli, z, words):
    file = experiment("""
        command: export_dbn
        model_path: null
        reader: {streams: {x: {shape: [2]}}}
        network: {outputs: z}
    """)
    assert words in cli(file, f"network.nodes.z={z}", status=2).err


@pytest.mark.parametrize(
    "scaled", ["(x - [1, 2, 3]) * [[2], [4]]", "flatten(x - [1, 2, 3]) * [2, 2, 2, 4, 4, 4]"]
)
def test_statistics_for_each_channel_are_repeated_over_an_image(cli, scaled):
    file = experiment("""
        command: export_dbn
        model_path: null
        reader: {streams: {x: {shape: [1, 2, 3]}}}
        network: {outputs: z}
    """)
    cli(file, f"network.nodes.z=dense({scaled}, 2)")
    written = read_dbn("out/export_dbn.dbn")
    assert written.mean.tolist() == [1, 2, 3, 1, 2, 3]
    assert written.deviation.tolist() == [0.5, 0.5, 0.5, 0.25, 0.25, 0.25]


def test_a_size_beyond_the_file_is_refused(cli):
    Path("given.dbn").write_bytes(dbn().replace(b"W\0\6\0\0\0", b"W\0\xff\xff\xff\x7f"))
    refusal = cli(experiment(CONVERT), status=2).err
    assert "given.dbn is damaged near byte" in refusal
    assert "2147483647 × 4 values of W, but the file ends" in refusal


def test_every_truncation_is_named():
    for length in range(len(whole := dbn())):
        with pytest.raises(ExpctlError, match=r"cut\.dbn is (damaged|not a DBN)"):
            parse_dbn(whole[:length], "cut.dbn")


@given(st.dictionaries(st.integers(0, len(dbn()) - 1), st.integers(0, 255), max_size=3))
def test_damage_gives_a_sound_model_or_a_clean_error(changes):
    content = bytes(changes.get(place, byte) for place, byte in enumerate(dbn()))
    with suppress(ExpctlError):
        model = model_of(parse_dbn(content, "x"), None, 1, "float32")
        for name, value in model.tensors.items():
            assert value.shape == model.graph[name].shape
            assert np.isfinite(value).all()
