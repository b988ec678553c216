"""`init_from` with other programs' files. The references compute as PyTorch does."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import save_file

import expctl

EXPERIMENT = """\
command: train
run_dir: out
reader:
  files: {train: data.npz}
  streams:
    image: {shape: [4, 3, 2]}
    word: {shape: [3], sparse: true}
    y: {shape: [3]}
network:
  nodes:
    c: relu(conv(image, 2, 2))
    e: embedding(word, 3)
    h: layer_norm(dense(dropout(flatten(c), 0.1), 3) + e)
    z: dense(h, 3)
    loss: squared_error(y, z)
  criterion: loss
sgd: {max_epochs: 1, learning_rate: 0}
train:
  init_from:
    path: theirs.safetensors
    rename: {net.norm: h, net.fc: h.dense, "net.*": "*"}
    layout: torch
"""
SHAPES = {"c.weight": (2, 2, 2, 2), "c.bias": (2,), "e.weight": (3, 3), "fc.weight": (3, 12)}
SHAPES |= {"fc.bias": (3,), "norm.weight": (3,), "norm.bias": (3,), "z.weight": (3, 3)}
SHAPES |= {"z.bias": (4,), "extra": (1,)}
RANDOM = np.random.default_rng(0)
T = {name: RANDOM.normal(size=shape).astype("f4") for name, shape in SHAPES.items()}
IMAGE, WORD = RANDOM.normal(size=(1, 4, 3, 2)).astype("f4"), np.array([[0, 1, 0]], "f4")


@pytest.fixture(autouse=True)
def _files(_empty_folder):
    Path("x.yaml").write_text(EXPERIMENT)
    np.savez("data.npz", image=IMAGE, word=WORD, y=WORD)
    save_file(tensors := {f"net.{name}": value for name, value in T.items()}, "theirs.safetensors")
    np.savez("theirs.npz", **tensors)


def as_torch_computes():
    windows = np.lib.stride_tricks.sliding_window_view(IMAGE[0], (2, 2), (0, 1))
    maps = np.einsum("yxcij,ocij->oyx", windows, T["c.weight"]) + T["c.bias"][:, None, None]
    h = T["fc.weight"] @ np.maximum(maps, 0).ravel() + T["fc.bias"] + T["e.weight"][1]
    h = (h - h.mean()) / np.sqrt(h.var() + 1e-5) * T["norm.weight"] + T["norm.bias"]
    return T["z.weight"] @ h


@pytest.mark.parametrize("file", ["theirs.safetensors", "theirs.npz"])
def test_a_network_from_pytorch_gives_its_answers_and_the_log_says_what_matched(cli, file):
    err = cli("x.yaml", f"train.init_from.path={file}").err
    found = expctl.load_model("out/model.safetensors").predict({"image": IMAGE, "word": WORD}, "z")
    assert_allclose(found["z"][0], as_torch_computes(), rtol=1e-4)
    assert "z.b is [3], but net.z.bias is [4]" in err
    assert "net.extra" in err


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ('train.init_from.rename={"model.*": "*"}', "model.* matches none of net."),
        ("train.init_from=theirs.npz", "it has net.c.weight, "),
        ("train.init_from.rename={net.fc.weight: h.dense.W}", "only with layout: torch"),
        ("train.init_from.rename={net.fc.bias: z.b, net.norm.bias: z.b}", "would be z.b"),
        ("train.init_graph=true", "tensors but no graph"),
    ],
)
def test_what_would_load_nothing_or_the_wrong_values_is_refused(cli, change, says):
    Path("x.yaml").write_text(EXPERIMENT.partition("    rename:")[0])
    assert says in cli("check", "x.yaml", change, status=2).err


@pytest.mark.parametrize(
    ("file", "says"),
    [("theirs.safetensors", "init_from"), ("theirs.npz", "init_from"), ("a.onnx", "ONNX Runtime")],
)
def test_another_programs_file_is_not_called_damaged(cli, file, says):
    Path("a.onnx").write_bytes(b"\x08\x08\x12\x06expctl")
    for words in (["predict", file, "data.npz"], ["import", file, "-o", "new.safetensors"]):
        err = cli(*words, status=None).err
        assert says in err
        assert "damaged" not in err
