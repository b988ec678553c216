"""Write format1/: runs and a sweep of commit 91de05b, stopped halfway, and how they would end.

It is the record of how those files were made, and runs on that commit's code alone.
"""

import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from expctl.runs.recorder import Recorder
from expctl.sweeps.task import perform

from expctl.cli.main import main as expctl
from tests.releases.making import stopping_after, tidy

SEQUENCES = """\
command: [train, test]
seed: 3
precision: double
cpu_threads: 1
reader:
  files:
    train: ${config_dir}/sequences.ctf
  holdout: {validation: 0.2, test: 0.2}
  streams:
    x: {shape: [3], sequence: true}
    y: {shape: [2]}
network:
  nodes:
    h: tanh(dense(x, 4))
    z: dense(sequence_mean(attention(h, h, heads=2)), 2)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 4, minibatch_size: 24, learning_rate: 0.8, momentum: 0.5}
"""

TABLE = """\
command: [train, test]
seed: 3
precision: double
cpu_threads: 1
reader:
  files:
    train: ${config_dir}/table.csv
  holdout: {validation: 0.2, test: 0.2}
  streams:
    x: {columns: rest}
    site: {categorical: true}
    kind: {categorical: true}
network:
  nodes:
    z: dense(relu(batch_norm(dense(normalize(x), 4) + dense(site, 4))), kind.dim)
    ce: cross_entropy_with_softmax(kind, z)
    err: classification_error(kind, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 4, minibatch_size: 6, learning_rate: 0.1}
"""

RUNS = {
    "momentum": ["sequences.yaml"],
    "curve": ["sequences.yaml", "sgd.learning_rate={peak: 0.8, warmup: 1, decay: cosine}"],
    "adam": ["sequences.yaml", "sgd.optimizer=adam", "sgd.learning_rate=0.02", "~sgd.momentum"],
    "table": ["table.yaml"],
    "sweep": ["sequences.yaml", "-m", "seed=3,4,5", "sweep.workers=1"],
}
EPOCHS_BEFORE_STOP = {"sweep": 6}


def write_data():
    random = np.random.default_rng(0)
    lines = []
    for record in range(40):
        steps = random.normal(size=(random.integers(2, 7), 3)).round(2)
        label = f" |y {int(steps[:, 0].sum() > 0)} {int(steps[:, 0].sum() <= 0)}"
        for step, row in enumerate(steps):
            lines.append(f"{record} |x {' '.join(map(str, row))}{label * (step == 0)}\n")
    Path("sequences.ctf").write_text("".join(lines))
    rows = ["size,colour,site,kind\n"]
    for record in range(40):  # Each rare colour and site is in one row, and some are held out.
        size = round(random.normal(), 2)
        colour = f"rare{'abcdefghij'[record // 4]}" if record % 4 == 0 else "red"
        site = f"site{'abcdefghij'[record // 4]}" if record % 4 == 1 else "main"
        rows.append(f"{size},{colour},{site},{'oak' if size > 0 else 'elm'}\n")
    Path("table.csv").write_text("".join(rows))
    Path("sequences.yaml").write_text(SEQUENCES)
    Path("table.yaml").write_text(TABLE)


class Here:
    """Runs a sweep's trials in this process."""

    run = staticmethod(perform)

    def interrupt(self):
        return True

    def close(self):
        pass


def run(arguments, folder, epochs=None):
    with (
        stopping_after(epochs, Recorder),
        patch("expctl.sweeps.run.make_slots", lambda *_: [Here()]),
        suppress(SystemExit),
    ):
        sys.argv = ["expctl", *arguments, f"run_dir={folder}"]
        expctl(sys.argv[1:])


def main(target):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_data()
        for name, arguments in RUNS.items():
            run(arguments, f"whole/{name}")
            run(arguments, f"half/{name}", EPOCHS_BEFORE_STOP.get(name, 2))
        tidy(scratch)
        shutil.copytree(".", target)


if __name__ == "__main__":
    main(Path(__file__).absolute().parent / "format1")
