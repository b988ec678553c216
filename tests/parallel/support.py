"""Experiments for real ranks, and ways to start those."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from expctl.parallel.launcher import mpiexec
from tests.parallel import by_hand

EXPCTL = [sys.executable, "-m", "expctl"]

LINEAR = f"""\
command: train
precision: double
reader:
  shuffle: false
  files: {{train: "${{config_dir}}/linear.ctf"}}
  streams: {{x: {{shape: [4]}}, y: {{shape: [3]}}}}
network:
  nodes:
    W: parameter([4, 3], value={by_hand.FIRST[:4].tolist()})
    b: parameter([3], value=0)
    ce: cross_entropy_with_softmax(y, x @ W + b)
  criterion: ce
sgd:
  max_epochs: {by_hand.EPOCHS}
  minibatch_size: {by_hand.SIZE}
  learning_rate_per_sample: {by_hand.RATE}
  momentum: {by_hand.MOMENTUM}
"""

SEQUENCES = """\
command: [train, test, cv]
precision: double
reader:
  files: {train: "${config_dir}/sequences.ctf"}
  holdout: {validation: 0.2, test: 0.2}
  streams: {x: {shape: [4], sequence: true}, y: {shape: [3], sequence: true}}
network:
  nodes:
    ce: cross_entropy_with_softmax(y, dense(dropout(normalize(x) + past_value(x), 0.3), 3))
  criterion: ce
sgd: {max_epochs: 2, minibatch_size: 8, learning_rate: 0.2, momentum: 0.5}
"""


def write_experiments(folder):
    rows = [
        f"|x {' '.join(map(str, x))} |y {' '.join(map(str, np.eye(3)[label]))}\n"
        for x, label in zip(by_hand.X, by_hand.CLASSES, strict=True)
    ]
    owners = np.repeat(np.arange(20), np.arange(20) % 7 + 1)
    steps = (f"{owner} {rows[n % len(rows)]}" for n, owner in enumerate(owners))
    files = {"linear.ctf": "".join(rows), "sequences.ctf": "".join(steps)}
    for name, text in (files | {"linear.yaml": LINEAR, "sequences.yaml": SEQUENCES}).items():
        Path(folder, name).write_text(text)


def finished(command, folder=".", **environment):
    environment = os.environ | {"EXPCTL_CACHE": "cache"} | environment
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )


def run_on_ranks(ranks, folder, runs):
    orders = folder / f"runs{ranks}.json"
    orders.write_text(json.dumps(runs))
    script = Path(__file__).with_name("on_ranks.py")
    done = finished([*mpiexec(ranks), sys.executable, script, orders], folder)
    assert done.returncode == 0, done.stdout + done.stderr
