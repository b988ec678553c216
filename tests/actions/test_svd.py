from pathlib import Path

import numpy as np
import pytest

from expctl.graph.model import load_model
from expctl.graph.transforms.factoring import low_rank
from tests.actions.tools import experiment, results

RANDOM = np.random.default_rng(0)
LEFT, RIGHT = (np.linalg.qr(RANDOM.normal(size=(size, 4)))[0] for size in (9, 6))
SINGULAR = np.array([4, 3, 2, 1.0])
NETWORK = """
    command: svd
    precision: double
    model_path: null
    reader:
      files: {test: data.npz}
      streams: {x: {shape: [6], sequence: true}}
    network:
      nodes:
        R: parameter([6, 6], file="R.npy", learning_rate_multiplier=0.5)
        h: tanh(x + past_value(h) @ R)
        other: R @ x + gather(R, argmax(x)) + x @ transpose(R)
        z: dense(h, 3)
      outputs: [h, other]
    write: {model_path: "${run_dir}/svd.safetensors", format: {precision: 12}}
"""


def matrix(rank, left=LEFT):
    return left[:, :rank] * SINGULAR[:rank] @ RIGHT[:, :rank].T


@pytest.fixture
def file():
    np.save("R.npy", matrix(4, RIGHT[::-1]))
    return experiment(NETWORK)


@pytest.mark.parametrize(
    ("energy", "align", "rank"),
    [(0.39, 1, 1), (0.41, 1, 2), (0.75, 1, 3), (0.75, 2, 4), (0.1, 8, 6), (1, 1, 6)],
)
def test_the_rank_follows_the_sum_of_the_singular_values(energy, align, rank):
    u, v = low_rank(matrix(4), energy, align)
    assert (u.shape, v.shape) == ((9, rank), (rank, 6))
    assert u @ v == pytest.approx(matrix(min(rank, 4)))
    assert np.linalg.norm(u, axis=0) == pytest.approx(np.linalg.norm(v, axis=1), abs=1e-7)


def test_every_use_of_a_matrix_gets_its_truncation(cli, file):
    np.savez("data.npz", x=(x := RANDOM.normal(size=(1, 5, 6))))
    cli(file, "command=[svd,write]", "svd={keep: {R: 0.5}, align: 1}")
    r, h = matrix(2, RIGHT[::-1]), [np.zeros(6)]
    for step in x[0]:
        h.append(np.tanh(step + h[-1] @ r))
    assert np.loadtxt("out/write.h") == pytest.approx(np.array(h[1:]))
    assert np.loadtxt("out/write.other") == pytest.approx(2 * x[0] @ r.T + r[x[0].argmax(axis=1)])

    model = load_model("out/svd.safetensors")
    assert set(model.tensors) == {"R_U", "R_V", "z.W", "z.b"}
    assert model.graph["R_V"].attrs["learning_rate_multiplier"] == 0.5
    assert [node.op for node in model.graph if "R" in node.inputs] == ["transpose"]
    result = results()["svd"]
    assert (result["parameters_before"], result["parameters"]) == (36 + 21, 24 + 21)


def test_a_factoring_that_saves_nothing_is_reported(cli, file):
    assert "z.W gets no smaller" in cli(file).err


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (["svd.keep={W: 0.5}"], "W matches no matrix; the model has: R, z.W"),
        (["svd.keep={z.b: 0.5}"], "matches no matrix"),
        (["svd.keep={'(': 0.5}"], "not a regular expression"),
        (["svd.keep={R: 40}"], "at most 1"),
        (["command=[svd,write]", "write.output_nodes=z.W"], "there is no node z.W"),
    ],
)
def test_refusals(cli, file, keys, words):
    assert words in cli(file, *keys, status=2).err
    assert not Path("out").exists()
