"""CPU time and peak memory with many columns or classes: `python benchmarks/wide.py [PART ...]`.

Each command is a process of its own, so its start counts. The parts are table, sparse and classes.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

RANDOM = np.random.default_rng(1)
TRAINING = {"max_epochs": 1, "minibatch_size": 32, "learning_rate": 1e-4}


def measure(title, *words):
    environment = os.environ | {"EXPCTL_CACHE": str(Path("cache").resolve())}
    command = [sys.executable, "-m", "expctl", *words]
    with (
        Path("log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
    ):
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(Path("log").read_text())
    print(f"{title}: {used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss >> 10} MB", flush=True)


def table():
    """500 rows, in which one column in twenty never changes."""
    for width in (2000, 20_000):
        numbers = RANDOM.normal(size=(500, width)) * (np.arange(width) % 20 > 0)
        header = ",".join([*(f"gene{n}" for n in range(width)), "label"])
        rows = np.column_stack([numbers, numbers[:, 1] > 0]) + 0
        np.savetxt(f"{width}.csv", rows, "%.2f", ",", header=header, comments="")
        measure(f"init, {width:,} columns", "init", f"{width}.csv")
        measure(f"check, {width:,} columns", "check", f"{width}.yaml")
        run = f"{width}.yaml", f"run_dir={width}", "sgd.max_epochs=3", "cpu_threads=1"
        measure(f"run, {width:,} columns", *run)


def experiment(data, streams, scores, **sgd):
    nodes = {"z": scores, "p": "softmax(z)", "ce": "cross_entropy_with_softmax(y, z)"}
    config = {
        "cpu_threads": 1,
        "reader": {"files": {"train": data, "test": data}, "streams": streams},
        "network": {"nodes": nodes, "criterion": "ce", "outputs": ["p"]},
        "sgd": TRAINING | sgd,
        "write": {"writer": "csv", "format": {"type": "category"}},
    }
    Path("x.yaml").write_text(json.dumps(config))
    return "x.yaml"


def sparse():
    """2,000 records of 30 entries, for one epoch."""
    for width in (20_000, 200_000):
        with Path("data.ctf").open("w") as file:
            for record in range(2000):
                entries = " ".join(f"{at}:1" for at in RANDOM.choice(width, 30, replace=False))
                file.write(f"|x {entries} |y {record % 2}:1\n")
        streams = {"x": {"shape": [width], "sparse": True}, "y": {"shape": [2], "sparse": True}}
        file = experiment("data.ctf", streams, "dense(normalize(x), 2)")
        measure(f"normalize, {width:,} sparse columns", file, "command=train", f"run_dir={width}")


def classes():
    """4,000 records."""
    np.savez("data.npz", x=RANDOM.normal(size=(4000, 8)), y=RANDOM.integers(0, 50_000, 4000))
    streams = {"x": {}, "y": {"shape": [50_000], "categorical": True}}
    file = experiment("data.npz", streams, "dense(x, y.dim)", epoch_size=32)
    for command in ("train", "test", "write"):
        model = ["model_path=train/model.safetensors"] * (command != "train")
        words = file, f"command={command}", f"run_dir={command}", *model
        measure(f"{command}, 50,000 classes", *words)


PARTS = {"table": table, "sparse": sparse, "classes": classes}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            PARTS[name]()
