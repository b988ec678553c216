"""Write format2/: runs and sweeps of version 0.2.0, stopped halfway, and how they would end.

Run it as `python -m tests.releases.make_format2`. It replaces nothing: a release's files stay as
they are, to show that later versions read them.
"""

import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

from expctl.cli.main import main as expctl
from expctl.runs.records.recorder import Recorder
from expctl.sweeps.workers.task import run_trial
from tests.releases.making import stopping_after, tidy
from tests.sweeps.conftest import Here

TABLE = """\
command: [train, test]
seed: 3
precision: double
cpu_threads: 1
device: cpu
reader:
  files:
    train: ${config_dir}/table.csv
  holdout: {validation: 0.2, test: 0.2}
  split: {seed: 5, group: plot}
  streams:
    x: {columns: [size, soil, sown], text_columns: [soil], date_columns: [sown], missing: mean}
    note: {tokenizer: bpe, shape: [24]}
    kind: {categorical: true}
network:
  nodes:
    numbers: dense(piecewise_linear(x, bins=2), 3) + dense(normalize(x), 3)
    words: sequence_mean(embedding(note, 3))
    z: dense(dropout(batch_norm(numbers + words), 0.1), kind.dim)
    ce: cross_entropy_with_softmax(kind, z)
    area: auc(kind, z)
  criterion: ce
  metrics: [area]
  outputs: [z]
sgd:
  optimizer: adamw
  max_epochs: 4
  minibatch_records: 8
  learning_rate: {peak: 0.03, warmup_steps: 2}
  average: 0.5
"""

TEXT = """\
command: [train, test, generate]
seed: 3
precision: double
cpu_threads: 1
device: cpu
reader:
  format: text
  files:
    train: ${config_dir}/text.txt
  holdout: {test: 0.2}
  split: {time: true}
  streams:
    tokens: {tokenizer: char, block: 8}
    next: {next_of: tokens}
network:
  macros:
    block(x): x + attention(rms_norm(x), x, 2, causal=true, rotary=true)
  nodes:
    e: embedding(tokens, 4)
    h: repeat(block, 2, e)
    z: h @ transpose(e.W)
    ce: cross_entropy_with_softmax(next, z)
  criterion: ce
  outputs: [z]
sgd:
  optimizer: muon
  max_steps: 8
  validate_every: 2
  minibatch_records: 4
  learning_rate: 0.02
  clip_by: global_norm
  clip_threshold: 1
  learners:
    - {parameters: e.W, optimizer: adamw}
generate: {prompt: oak, max_length: 6}
"""

PLAIN = """\
command: train
precision: double
cpu_threads: 1
device: cpu
reader:
  files:
    train: ${config_dir}/table.csv
  holdout: {validation: 0.3}
  streams:
    x: {columns: [size], missing: mean}
    kind: {categorical: true}
network:
  nodes:
    h: tanh(dense(normalize(x), 2))
    z: dense(h, kind.dim)
    ce: cross_entropy_with_softmax(kind, z)
  criterion: ce
  outputs: [z]
sgd: {max_epochs: 3, minibatch_size: 8, learning_rate: 0.1, keep_checkpoints: 1}
"""

LORA = [
    "command=[prepare,train]",
    "prepare={action: edit, model_path: null, steps: [{lora: {parameters: h.W, rank: 1}}]}",
    "train.init_from=${run_dir}/prepare.safetensors",
    "train.init_graph=true",
]
RATES = "sgd.learning_rate=0.01,0.1,1,0.3"
RUNS = {
    "table": (2, ["table.yaml"]),
    "text": (2, ["text.yaml"]),
    "lora": (2, ["plain.yaml", *LORA]),
    "halving": (4, ["plain.yaml", "-m", RATES, "sweep.prune=halving", "sweep.workers=1"]),
    "folds": (4, ["plain.yaml", "reader.split.folds=2", "sweep.workers=1"]),
}
"""The epochs after which each is stopped, and its arguments."""


def write_data():
    random = np.random.default_rng(0)
    rows, notes = ["plot,size,soil,sown,note,kind\n"], []
    for record in range(48):
        size = round(random.normal(), 2)
        kind = "oak" if size + random.normal() > 0 else "elm"
        notes.append(" ".join(random.choice(["tall", "small", "leaf", kind], 3)))
        soil, sown = random.choice(["clay", "sand", "loam"]), np.datetime64("2020-01-01") + record
        rows.append(
            f"{record // 2},{size if record % 9 else ''},{soil},{sown},{notes[-1]},{kind}\n"
        )
    Path("table.csv").write_text("".join(rows))
    Path("text.txt").write_text("\n".join(notes) + "\n")
    for name, text in {"table": TABLE, "text": TEXT, "plain": PLAIN}.items():
        Path(f"{name}.yaml").write_text(text)


def run(arguments, folder, epochs=None):
    with (
        stopping_after(epochs, Recorder),
        patch("expctl.sweeps.run.make_workers", lambda *_: [Here(run_trial)]),
        suppress(SystemExit),
    ):
        sys.argv = ["expctl", *arguments, f"run_dir={folder}"]
        assert (expctl(sys.argv[1:]) == 0) == (epochs is None)


def main(target):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_data()
        for name, (epochs, arguments) in RUNS.items():
            run(arguments, f"whole/{name}")
            run(arguments, f"half/{name}", epochs)
        assert expctl(["predict", "whole/table", "table.csv", "-o", "answers.csv"]) == 0
        tidy(scratch)
        shutil.copytree(".", target)


if __name__ == "__main__":
    main(Path(__file__).absolute().parent / "format2")
