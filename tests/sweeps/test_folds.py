"""`reader.split.folds` runs as a sweep."""

import csv
import json
import math
import statistics
from pathlib import Path

import numpy as np
import pytest

from expctl.sweeps.trials import Outcome
from expctl.sweeps.workers.task import run_trial

TABLE = """\
command: train
reader:
  files: {train: d.csv}
  holdout: {test: 0.5}
  split: {stratify: y, group: who, folds: 3}
  streams:
    x: {columns: rest}
    y: {categorical: true}
network:
  nodes:
    z: dense(x, y.dim)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
sgd: {max_epochs: 1, minibatch_size: 8, learning_rate: 0.5}
"""
FOLD = "reader.split.fold"


def rows_of(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_each_record_is_predicted_once_by_a_model_that_never_saw_it(cli, workers, summary):
    values = np.random.default_rng(0).normal(size=36).round(3)
    lines = [f"{x},p{n // 3},{'ab'[int(x > 0)]}\n" for n, x in enumerate(values)]
    Path("d.csv").write_text("x,who,y\n" + "".join(lines))
    Path("e.yaml").write_text(TABLE)
    assert "fold 0 of 3" in cli("check", "e.yaml").out

    def failing(task, tell):
        return Outcome("failed", error="no") if task.number == 1 else run_trial(task, tell)

    workers(failing)
    cli("e.yaml", "run_dir=out", "sweep.workers=1", status=1)
    assert not Path("out/out_of_fold.csv").exists()
    workers()
    assert "out_of_fold.csv" in cli("resume", "out").out
    assert "reader.split.folds=null" in cli("predict", "out", "d.csv", status=2).err

    rows = rows_of("out/out_of_fold.csv")
    assert list(rows[0]) == ["y", "z.a", "z.b", "fold", "row"]
    assert [int(row["row"]) for row in rows] == list(range(1, 37))
    assert [row["y"] for row in rows] == [line[-2] for line in lines]
    assert all(row["fold"] == rows[n - n % 3]["fold"] for n, row in enumerate(rows))
    errors = []
    for fold in "012":
        own = [row for row in rows if row["fold"] == fold]
        wrong = ["ab"[float(row["z.b"]) > float(row["z.a"])] != row["y"] for row in own]
        errors.append(statistics.fmean(wrong))
        result = json.loads(Path("out", fold, "results.json").read_text())["results"][-1]
        assert result["metrics"]["err"] == pytest.approx(errors[-1])
        assert result["split"]["sets"]["test"]["records"] == len(own)
    (standing,) = summary()["ranking"]
    assert standing["mean"] == pytest.approx(statistics.fmean(errors))
    assert standing["deviation"] == pytest.approx(statistics.stdev(errors))

    scoring = ["e.yaml", "command=test", "model_path=out/1/model.safetensors"]
    cli("check", *scoring, f"{FOLD}=1")
    assert "split.fold 1" in cli("check", *scoring, f"{FOLD}=2", status=2).err


def test_one_fold_is_a_single_run_and_a_single_run_needs_one(cli, tiny):
    assert "sweep" not in cli("check", tiny(), "reader.split.folds=4", f"{FOLD}=3").out
    assert FOLD in cli("check", tiny(), "reader.split.folds=4", "--run", status=2).err


def by_rate(task, _tell):
    """The mean of three folds is lowest at a rate of 0.01, and every single fold elsewhere."""
    distance = math.log10(task.config["sgd"]["learning_rate"]) + 2
    tilt = (3, -6, 3)[split["fold"]] if (split := task.config["reader"].get("split")) else 0
    return Outcome("completed", abs(distance) + tilt * distance)


def test_a_search_compares_the_means_of_folds(cli, tiny, workers, summary):
    workers(by_rate)
    search = "sweep: {method: tpe, trials: 16, workers: 1, params: {sgd.learning_rate: %s}}\n"
    file = tiny(search % "{low: 0.0001, high: 10, log: true}")
    cli(file, "run_dir=out", "reader.split.folds=3")
    drawn = [trial["values"] for trial in summary()["trials"]]
    assert [values[FOLD] for values in drawn] == [0, 1, 2] * 16
    cli(file, "run_dir=means")
    rates = [trial["values"]["sgd.learning_rate"] for trial in summary("means")["trials"]]
    assert [values["sgd.learning_rate"] for values in drawn] == np.repeat(rates, 3).tolist()
    assert summary()["ranking"][0]["mean"] == pytest.approx(summary("means")["ranking"][0]["mean"])
