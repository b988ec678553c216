"""Helpers for the tests of the actions that write data and change models."""

import json
import textwrap
from pathlib import Path

import numpy as np


def experiment(*parts):
    """Write x.yaml, whose runs go to out/."""
    text = "".join(map(textwrap.dedent, parts))
    Path("x.yaml").write_text(f"run_dir: out\n{text}", encoding="utf-8")
    return "x.yaml"


def results():
    entries = json.loads(Path("out/results.json").read_text())["results"]
    return {entry["command"]: entry for entry in entries}


def blobs(path, classes, count=120, seed=0):
    """A CSV file of four numbers a row, in clusters that are named by letters."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    x = 3 * np.eye(4)[labels] + random.normal(0, 0.3, (count, 4))
    rows = [
        f"{','.join(map(str, row))},{'wxyz'[label]}" for row, label in zip(x, labels, strict=True)
    ]
    Path(path).write_text("\n".join(["a,b,c,d,kind", *rows]))
    return x, labels


def sigmoid(x):
    return 1 / (1 + np.exp(-x))
