"""The package of docs/extending.md adds an op, a layer, a format, an encoder and an action."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.decomposition import PCA

from expctl.core.errors import ExpctlError
from expctl.core.tensor_files import read_header
from expctl.graph.model import read_outline
from tests.actions.tools import experiment, results, sigmoid

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"
EXPERIMENT = """
    command: [train, devtest, prune, write]
    reader:
      files: {train: data.jsonl, test: data.jsonl}
      streams: {x: {field: in}, y: {components: 2}}
    network:
      nodes:
        z: highway(x, snake(dense(x, 2), frequency=2))
        loss: charbonnier(y, z)
      criterion: loss
      outputs: [z]
    sgd: {max_epochs: 3, minibatch_size: 8, optimizer: lion, learning_rate: 0.07}
    prune: {threshold: 0.2, output_model_path: pruned.safetensors}
    write: {model_path: pruned.safetensors}
"""


@pytest.fixture
def expctl():
    """Runs the command with the package and its metadata on the path, as pip would leave them."""
    site = Path("site").absolute()
    for name, code in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(code, encoding="utf-8")
    groups = tomllib.loads((site / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := site / "lab-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, entries in groups.items():
            print(f"[{group}]", *(f"{k} = {v}" for k, v in entries.items()), sep="\n", file=file)

    def run(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "expctl", *arguments],
            env={**os.environ, "PYTHONPATH": str(site)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def test_a_separate_package_extends_expctl(expctl, cli):
    x = np.random.default_rng(0).normal(size=(32, 2))
    records = (json.dumps({"in": row, "y": row[::-1]}) for row in x.tolist())
    Path("data.jsonl").write_text("\n".join(records))
    file = experiment(EXPERIMENT)

    assert "prune" in cli("check", file, status=2).err, "this process must not see the package"
    schema = expctl("schema")
    assert "Weights nearer to zero" in schema and "the field that holds the stream" in schema

    refusal = expctl(file, "prune.treshold=1", "reader.format=ctf", status=2)
    assert "threshold" in refusal and "does nothing for ctf; it is for json_lines" in refusal
    assert "frequency cannot be -1" in expctl(file, "network.nodes.z=snake(x, -1)", status=2)
    expctl(file)

    installed = json.loads(Path("out/provenance.json").read_text())["plugins"]["lab"]
    sources = b"".join(path.read_bytes() for path in sorted(Path("site/lab").glob("*.py")))
    assert installed == {"version": "1.0", "sha256": hashlib.sha256(sources).hexdigest()}
    with pytest.raises(ExpctlError, match="needs the op charbonnier of the plugin lab; install"):
        read_outline("out/model.safetensors")

    Path("lab.py").write_text(
        "\n".join(p.read_text() for p in sorted(Path("site/lab").glob("*.py")))
    )
    shutil.rmtree("site")
    expctl(file, "--plugin", "lab.py", "run_dir=again", "command=train")
    again = load_file("again/model.safetensors")
    assert all((again[k] == v).all() for k, v in load_file("out/model.safetensors").items())

    learned = read_header("out/model.safetensors", "model", 2)[0]["streams"]["y"]["encoding"]
    peer = PCA(2).fit(x[:, ::-1])
    assert learned["mean"] == pytest.approx(peer.mean_, abs=1e-6)
    assert abs(peer.components_ @ learned["axes"]) == pytest.approx(np.eye(2), abs=1e-5)
    losses = [epoch["metrics"]["loss"] for epoch in results()["train"]["epochs"]]
    assert losses[-1] < losses[0]
    assert results()["devtest"]["errors"].keys() == {"z.gate", "z.dense.W", "z.dense.b"}
    trained = load_file("out/model.safetensors")
    assert trained["z.dense.b"].all(), "a bias starts at 0, and learns only through the new op"
    w = {name: np.where(abs(value) < 0.2, 0, value) for name, value in trained.items()}
    assert results()["prune"]["zeros"] == sum((value == 0).sum() for value in w.values()) > 0
    h = x @ w["z.dense.W"] + w["z.dense.b"]
    expected = x + sigmoid(w["z.gate"]) * (h + np.sin(2 * h) ** 2 / 2 - x)
    assert np.loadtxt("out/write.z") == pytest.approx(expected, abs=1e-5)
