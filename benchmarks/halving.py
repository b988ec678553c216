"""`sweep.prune: halving` beside the full grid: `python benchmarks/halving.py FOLDER`.

Each task has 36 combinations of 27 epochs. The full grid trains them all with every seed, and its
best is the one with the lowest mean. Halving then runs once for each seed, knowing only that seed.
Its choice is judged by that combination's mean in the full grid, so that luck does not count.
So is the choice of a full grid that knows only that seed. Seed noise is the standard deviation
between seeds, pooled over the five best combinations.

The sweeps stay in FOLDER, and a second call trains only what is missing. Needs scikit-learn.
"""

import contextlib
import json
import sys
from pathlib import Path
from statistics import fmean

from sklearn.datasets import load_diabetes

from expctl.config.compose import Composer
from expctl.sweeps.folder import begin_sweep
from expctl.sweeps.prepare import prepare
from expctl.sweeps.run import run_trials
from expctl.sweeps.workers.task import run_trial

SEEDS = range(1, 5)
COMMON = ["command=train", "cpu_threads=1", "sweep.workers=1", "sgd.max_epochs=27"]
DIABETES = """\
defaults:
  - /sgd: adam
objective: validation.mse
reader:
  files: {train: diabetes.csv}
  holdout: {validation: 0.3}
  streams:
    x: {columns: rest}
    y: {columns: [y]}
network:
  vars: {hidden: 8}
  nodes:
    z: dense(relu(dense(normalize(x), hidden)), 1)
    mse: squared_error(y, z)
  criterion: mse
sgd: {minibatch_size: 32}
"""
TASKS = {
    "digits": (
        None,
        "experiment=digits network=mlp sgd.minibatch_size=64 reader.holdout.validation=0.3 "
        "sgd.learning_rate.epochs=27 sgd.learning_rate.final=0 "
        "sgd.learning_rate.peak=0.01,0.1,1,3 network.vars.hidden=8,32,128 sgd.l2=0,0.001,0.03",
    ),
    "diabetes": (
        "diabetes.yaml",
        "sgd.learning_rate=0.0003,0.003,0.03,0.3 network.vars.hidden=4,16,64 sgd.l2=0,0.01,0.3",
    ),
    "digit_rows": (
        None,
        "experiment=digit_rows sgd.minibatch_size=1024 reader.holdout.validation=0.3 "
        "sgd.learning_rate=0.001,0.005,0.025,0.125 network.vars.hidden=6,12,24 "
        "sgd.l2=0,0.0003,0.01",
    ),
}


class ThisProcess:
    """A worker that spares each sweep the loading of TensorFlow."""

    run = staticmethod(run_trial)

    def close(self):
        pass


def write_diabetes():
    x, y = load_diabetes(return_X_y=True)
    rows = [[*"abcdefghij", "y"], *zip(*x.T, (y - y.mean()) / y.std(), strict=True)]
    Path("diabetes.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    Path("diabetes.yaml").write_text(DIABETES)


def swept(task, name, *more):
    """A sweep's summary, and the epochs that its trials trained."""
    (file, words), folder = TASKS[task], Path(task, name)
    summary = folder / "summary.json"
    if not summary.exists() or json.loads(summary.read_text())["status"] != "completed":
        sweep, _, _ = prepare(Composer(file), [*words.split(), *COMMON, *more, f"run_dir={folder}"])
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.redirect_stdout(sys.stderr):
            run_trials(begin_sweep(folder, sweep, afresh=False), folder, [ThisProcess()])
    runs = (json.loads(path.read_text()) for path in folder.glob("*/results.json"))
    epochs = sum(len(run["results"][0]["epochs"]) for run in runs)
    return json.loads(summary.read_text()), epochs


def row(task):
    grid, all_epochs = swept(task, "grid", f"seed=range({SEEDS.start},{SEEDS.stop})")
    ranking, by_grid, by_halving, shares = grid["ranking"], [], [], []
    for seed in SEEDS:
        own = [trial for trial in grid["trials"] if trial["values"]["seed"] == seed]
        luckiest = min(own, key=lambda trial: trial["objective"])["number"]
        by_grid += [each["mean"] for each in ranking if luckiest in each["trials"]]
        keys = ("sweep.prune=halving", f"seed={seed}", f"sweep.seed={seed}")
        halving, epochs = swept(task, f"halving{seed}", *keys)
        winner = halving["ranking"][0]["values"]
        by_halving += [each["mean"] for each in ranking if each["values"] == winner]
        shares.append(epochs / (all_epochs / len(SEEDS)))
    noise = fmean(each["deviation"] ** 2 for each in ranking[:5]) ** 0.5
    cells = [
        f"{task}, `{grid['objective']}`",
        f"{ranking[0]['mean']:.4f}",
        f"{noise:.4f}",
        *(f"{fmean(means):.4f} ({max(means):.4f})" for means in (by_grid, by_halving)),
        f"{fmean(shares):.0%} ({max(shares):.0%})",
    ]
    return f"| {' | '.join(cells)} |"


def main(folder):
    print("| task | grid's best | seed noise | grid's choice | halving's choice | epochs |")
    print("|---|---|---|---|---|---|")
    Path(folder).mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):
        write_diabetes()
        for task in TASKS:
            print(row(task), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
