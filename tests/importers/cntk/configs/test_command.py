from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import expctl
from expctl.cli.main import main
from expctl.config.yaml_files import read_yaml
from expctl.core.errors import Refusal
from expctl.importers.cntk.network.generator import uniform


def test_an_imported_config_trains_as_cntk_would(configs, capsys):
    """Against NumPy: CNTK's first weights, and two steps with its default momentum."""
    x, y = np.random.default_rng(0).normal(size=(6, 4)), np.eye(2)[[0, 1, 1, 0, 1, 0]]
    lines = (
        f"|features {' '.join(map(str, a))} |labels {b[0]} {b[1]}\n"
        for a, b in zip(x, y, strict=True)
    )
    Path("data.txt").write_text("".join(lines))
    Path("x.cntk").write_text(configs.simple())
    overrides = [
        "precision=double",
        "fit=[SimpleNetworkBuilder=[layerSizes=4:2];SGD=[maxEpochs=3]]",
    ]
    assert main(["import", "x.cntk", *overrides, "-o", "lab/x.yaml", "--cntk-weights"]) == 0
    assert "Wrote lab/x.yaml and 1 array in lab/x.weights/" in capsys.readouterr().out

    weights = np.vstack([uniform(1, 8).reshape(4, 2) * float(np.float32(0.05)), np.zeros(2)])
    inputs, velocity, losses, kept = np.c_[x, np.ones(6)], 0, [], 0.9 ** (6 / 256)
    for _ in range(3):
        p = np.exp(inputs @ weights)
        p /= p.sum(axis=1, keepdims=True)
        losses.append(-np.log(p[y == 1]).mean())
        velocity = kept * velocity + (1 - kept) * 0.1 * inputs.T @ (p - y)
        weights = weights - velocity
    epochs = expctl.run("lab/x.yaml", quiet=True).results[0].epochs
    assert [epoch.metrics["CrossEntropyWithSoftmax"] for epoch in epochs] == pytest.approx(
        losses, rel=1e-7
    )


def test_the_file_reads_back_and_begins_with_the_remarks(configs, capsys):
    text = configs.simple() + "shareNodeValueMatrices = true"
    experiment = configs.convert(text).experiment
    assert main(["import", "x.cntk"]) == 0
    remark = "x.cntk:13: shareNodeValueMatrices: no effect"
    assert remark in capsys.readouterr().err
    assert Path("x.yaml").read_text().splitlines()[1].startswith(f"# {remark}")
    assert read_yaml("x.yaml") == experiment


def test_a_file_is_replaced_only_when_it_is_named(configs, capsys):
    Path("x.cntk").write_text(configs.simple())
    Path("x.yaml").write_text("mine")
    assert main(["import", "x.cntk"]) == 2
    assert main(["import", "x.cntk", "-o", "x.cntk"]) == 2
    assert main(["import", "x.cntk", "-o", "x.yaml", "command=none"]) == 2
    assert Path("x.yaml").read_text() == "mine"
    assert capsys.readouterr().err.endswith(
        "expctl: command line: command: there is no section none\n"
    )


def test_configs_are_joined_by_a_plus(configs):
    Path("x.cntk").write_text(configs.simple())
    Path("site.cntk").write_text("deviceId = -1")
    assert main(["import", "configFile=x.cntk+site.cntk"]) == 0
    assert read_yaml("x.yaml")["device"] == "cpu"


WORDS = [
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    ":",
    ";",
    ",",
    "=",
    '"',
    "$",
    "*",
    "-",
    "0",
    "1e9",
    "x",
    "z",
    "=>",
    "if",
    ".",
    "None",
    "true",
    "Sigmoid",
    "PastValue",
    "Splice",
]


@given(data=st.data())
def test_a_damaged_config_gives_an_experiment_or_a_refusal(configs, data):
    body = (
        "f (v, n = 3) = DenseLayer {n} (v) ; h = Tanh (f (x) + PastValue (3, h)) ; z = f (h, n = 2)"
    )
    words = configs.brainscript(body).split(" ")
    for _ in range(data.draw(st.integers(1, 3))):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(st.sampled_from(WORDS))
    try:
        assert configs.convert(" ".join(words)).experiment["command"]
    except Refusal as refusal:
        assert all(problem.key.startswith("x.cntk") for problem in refusal.problems)
