"""CPU time at a usual size and at ten times that: `python benchmarks/growth.py [ROW ...]`.

Commands run in this process, after a tiny one that loads what they need, so starting is left out.
A sweep's workers count, with their start.
"""

import contextlib
import io
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from expctl.cli.main import main

RANDOM = np.random.default_rng(1)


def experiment(layer="tanh(dense({}, 16))", depth=1, shape=(16,), steps=0, epochs=1):
    """Writes 64 records and a network that repeats one layer, and gives the file's name."""
    count = max(steps, 1)
    samples = RANDOM.integers(0, 2, (64 * count, np.prod(shape)))
    lines = (f"{n // count} |x {' '.join(map(str, x))} |y {x[0]}\n" for n, x in enumerate(samples))
    Path("data.ctf").write_text("".join(lines))
    sequence = {"sequence": steps > 0}
    streams = {"x": {"shape": shape, **sequence}, "y": {"shape": [1], **sequence}}
    nodes = {f"h{n + 1}": layer.format(f"h{n}" if n else "x") for n in range(depth)}
    loss = f"squared_error(y, dense(flatten(h{depth}), 1))"
    config = {
        "command": ["train", "test"],
        "reader": {"files": dict.fromkeys(["train", "test"], "data.ctf"), "streams": streams},
        "network": {"nodes": nodes | {"loss": loss}, "criterion": "loss"},
        "sgd": {
            "max_epochs": epochs,
            "minibatch_size": 16 * count,
            "learning_rate": 1e-4,
            "momentum": 0.9,
        },
    }
    Path("x.yaml").write_text(json.dumps(config))
    return "x.yaml"


def runs(count):
    seconds([experiment(epochs=10), "run_dir=one"])
    for number in range(count):
        shutil.copytree("one", f"many/{number}", copy_function=os.link)
    return "many"


CONVOLUTION = "relu(batch_norm(conv({}, 4, 3, pad=true)))"
ROWS = {
    "dense": (20, lambda n: [experiment(depth=n)]),
    "conv": (10, lambda n: [experiment(CONVOLUTION, n, (4, 4, 4))]),
    "lstm": (2, lambda n: [experiment("lstm({}, 16)", n, steps=5)]),
    "epochs": (100, lambda n: [experiment(epochs=n)]),
    "steps": (300, lambda n: [experiment("lstm({}, 16)", steps=n)]),
    "trials": (20, lambda n: ["-m", experiment(), f"seed=range({n})", "sweep.workers=1"]),
    "runs": (100, lambda n: ["runs", runs(n)]),
    "report": (100, lambda n: ["report", runs(n)]),
}


def seconds(arguments):
    before = sum(os.times()[:4])
    with contextlib.redirect_stdout(shown := io.StringIO()), contextlib.redirect_stderr(shown):
        status = main(arguments)
    if status:
        sys.exit(shown.getvalue())
    return sum(os.times()[:4]) - before


def measure(command, size):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["EXPCTL_CACHE"] = f"{folder}/cache"
        return seconds(command(size))


if __name__ == "__main__":
    for name in sys.argv[1:] or ROWS:
        size, command = ROWS[name]
        _, usual, larger = (measure(command, n) for n in (1, size, 10 * size))
        found = f"{usual:.2f} s for {size}, {larger:.2f} s for {10 * size}"
        print(f"{name}: {found}, {larger / usual:.1f} times", flush=True)
