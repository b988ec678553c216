"""Plans of scripted actions, which need no backend, and a tiny real experiment."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import numpy as np

from expctl.actions.base import Action, Command
from expctl.core.settings import Settings
from expctl.data.options import ReaderOptions
from expctl.graph.options import NetworkOptions
from expctl.plan.plan import Plan
from expctl.runner import run_plan
from expctl.runs.training_results import EpochResult
from expctl.training.options import SgdOptions


class Does(Action):
    work: Callable = lambda job: {}
    checks: Callable = lambda preview: None

    def check(self, preview):
        self.checks(preview)

    def run(self, job):
        return self.work(job) or {}


class AllDo(Does):
    all_ranks: ClassVar[bool] = True


class Trains(AllDo):
    trains: ClassVar[bool] = True


def epoch(number, ce, validation=None):
    validated = None if validation is None else {"ce": validation}
    return EpochResult(number, 10, 0.01, {"ce": ce}, validated)


def training(*losses, validation=(), then=None):
    """An action that reports one epoch for each loss, and then calls `then`."""

    def work(job):
        epochs = []
        job.monitor.training_began(job.command.sgd.max_epochs, epochs)
        for number, loss in enumerate(losses, 1):
            job.monitor.stepped(number, 1, 10, {"ce": loss})
            epochs.append(epoch(number, loss, validation[number - 1] if validation else None))
            job.monitor.epoch_ended(epochs)
        if then:
            then(job)
        job.monitor.training_ended(epochs)
        return {"epochs": [each.as_json() for each in epochs]}

    return Trains(work=work)


def scoring(more=None, **metrics):
    scored = {"samples": 7, "metrics": metrics, "directions": dict.fromkeys(metrics, "lower")}
    return Does(work=lambda job: scored | (more or {}))


def failing(error):
    def work(job):
        raise error

    return work


def plan_of(actions, *, epochs=2, config=None, reads=None, writes=None, **keys):
    settings = Settings(**{"run_dir": "out", **keys})
    sections = ReaderOptions(), NetworkOptions(), SgdOptions(max_epochs=epochs)
    commands = tuple(
        Command(name, settings, *sections, f"m/{name}.bin", "train" if one.trains else "test", one)
        for name, one in actions.items()
    )
    return Plan(settings, commands, config or keys, str(Path.cwd()), reads or {}, writes or {})


def stored_run(folder, err=0.1, config=None, **keys):
    actions = {"train": training(0.9, 0.5, validation=(err, 0.8)), "test": scoring(err=err)}
    run_plan(plan_of(actions, run_dir=str(folder), config=config or {"a": 1}, **keys), quiet=True)
    return Path(folder)


def read_json(path):
    """Strictly: NaN and Infinity are not JSON."""
    return json.loads(Path(path).read_text(), parse_constant=failing(ValueError("not JSON")))


EXPERIMENT = """\
command: [train, test]
reader:
  files: {train: train.npz, test: "${config_dir}/test.npz"}
  holdout: {validation: 0.25}
  streams:
    x: {shape: [3]}
    y: {shape: [2]}
network:
  nodes:
    h: dropout(tanh(dense(x, 4)), rate=0.1)
    z: dense(h, 2)
    ce: cross_entropy_with_softmax(y, z)
    err: classification_error(y, z)
  criterion: ce
  metrics: [err]
  outputs: [z]
sgd: {max_epochs: 4, minibatch_size: 8, learning_rate: 0.3, momentum: 0.9}
"""


def write_data(path, seed, records=64):
    x = np.random.default_rng(seed).normal(size=(records, 3)).astype(np.float32)
    np.savez(path, x=x, y=np.eye(2, dtype=np.float32)[(x[:, 0] > x[:, 1] ** 2 - 1).astype(int)])


def write_experiment(more=""):
    """In the current folder."""
    write_data("train.npz", 1)
    write_data("test.npz", 2)
    Path("tiny.yaml").write_text(EXPERIMENT + more)
    return "tiny.yaml"


def figures(folder):
    """results.json without times and paths."""

    def kept(value):
        if isinstance(value, dict):
            return {k: kept(v) for k, v in value.items() if k not in ("seconds", "path", "model")}
        return [kept(item) for item in value] if isinstance(value, list) else value

    return kept(read_json(Path(folder, "results.json")))
