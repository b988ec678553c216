"""The Python API: run an experiment and get its results; load a model and predict on arrays."""

import os
import signal
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow

from expctl import backends
from expctl.backends.process import borrowed_process
from expctl.config.compose import compose, config_dir_of
from expctl.config.hydra.context import keeping_hydra_version
from expctl.config.overrides import Override
from expctl.config.tree import copied
from expctl.config.validation import validated
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.settings import Settings
from expctl.core.signals import Interrupted
from expctl.core.streams import Array, Shape
from expctl.data.batching.in_memory import data_set_of
from expctl.data.dataset import DataSet
from expctl.data.trained_reader import TrainedReader
from expctl.evaluation.generation.generator import Generator
from expctl.evaluation.generation.options import GenerateOptions
from expctl.evaluation.generation.results import Generated, spelled, write_results
from expctl.evaluation.generation.task import Task
from expctl.evaluation.scoring import Evaluation
from expctl.graph import model as model_files
from expctl.graph.analysis.roles import stream_roles
from expctl.launch import launch
from expctl.parallel.communicator import Communicator
from expctl.plan.plan import make_plan
from expctl.predicting import Predictions, load_for_predicting, requested_nodes
from expctl.runs.records.results import kept_row
from expctl.runs.records.stored import open_run

__all__ = ["Epoch", "ExpctlError", "Generated", "Model", "Refusal", "Result", "Run"]
__all__ += ["load_model", "load_run", "run"]


@dataclass(frozen=True)
class Epoch:
    epoch: int
    """Counted from 1."""
    samples: int
    seconds: float
    metrics: Mapping[str, float]
    validation: Mapping[str, float]
    """Empty without a validation set."""


@dataclass(frozen=True)
class Result:
    """What one action gave."""

    command: str
    action: str
    metrics: Mapping[str, float]
    """A test's scores, or the training scores of the epoch that was kept."""
    epochs: tuple[Epoch, ...] = field(repr=False)
    details: Mapping[str, Any] = field(repr=False)
    """Its whole entry in results.json, with a test's `intervals` and `baseline`."""


@dataclass(frozen=True)
class Run:
    """A run's folder and what it holds. `run["test"]` is the last result of that command."""

    folder: Path
    status: str
    """`completed`, `running`, `failed`, `interrupted` or `died`."""
    scores: Mapping[str, float]
    """By the names that `objective` uses, such as `test.err` and `validation.err`."""
    model_path: Path | None
    """The last model that the run wrote."""
    results: tuple[Result, ...] = field(repr=False)

    def __getitem__(self, command: str) -> Result:
        return {result.command: result for result in self.results}[command]


def run(
    file: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, object] | Sequence[str] = (),
    *,
    quiet: bool = False,
) -> Run:
    """Run an experiment file once, or the bundled experiment, in this process or on `ranks` others.

    `overrides` are `key=value` texts as on the command line, or a mapping of dotted keys.
    Raises `Refusal` before anything has run, and `ExpctlError` if the run fails.
    """
    path = None if file is None else Path(file)
    changes: Sequence[str | Override] = [overrides] if isinstance(overrides, str) else [*overrides]
    if isinstance(overrides, Mapping):
        changes = [Override(key, _plain(value)) for key, value in overrides.items()]
    with keeping_hydra_version():
        plan = make_plan(compose(path, changes), config_dir_of(path))
    try:
        with borrowed_process():
            folder = launch(plan, quiet=quiet)
    except Interrupted as stop:
        if stop.number == signal.SIGINT:
            raise KeyboardInterrupt from None
        raise SystemExit(stop.exit_status) from None
    return load_run(folder)


def _plain(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else copied(value)


def load_run(folder: str | os.PathLike[str]) -> Run:
    """The results in a run's folder, as far as it has got."""
    stored = open_run(Path(folder))
    model = next(reversed(stored.models().values()), None)
    results = tuple(map(_result, stored.results))
    return Run(stored.folder, stored.status, stored.scores, model, results)


def _result(entry: Mapping[str, Any]) -> Result:
    epochs = tuple(
        Epoch(e["epoch"], e["samples"], e["seconds"], *(_numbers(e, k) for k in _EPOCH_SCORES))
        for e in entry.get("epochs", ())
    )
    metrics = _numbers(kept_row(dict(entry)) if epochs else entry, "metrics")
    return Result(entry["command"], entry["action"], metrics, epochs, entry)


_EPOCH_SCORES = ("metrics", "validation")


def _numbers(row: Mapping[str, Any], key: str) -> dict[str, float]:
    """JSON has null for what is not finite."""
    return {
        node: np.nan if value is None else value for node, value in (row.get(key) or {}).items()
    }


class Model:
    """A trained network. Get one from `load_model`."""

    def __init__(self, stored: model_files.Model, settings: Settings) -> None:
        self._stored = stored
        self._settings = settings

    @property
    def outputs(self) -> tuple[str, ...]:
        """The nodes that `predict` gives by default."""
        return self._stored.graph.outputs

    @property
    def inputs(self) -> dict[str, Shape]:
        """The streams that the outputs need, with the shape of one sample."""
        graph = self._stored.graph
        return {name: graph[name].known_shape for name in graph.inputs(graph.outputs)}

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """The classes or vocabulary of each stream that has them, in order."""
        return {name: s.labels for name, s in self._stored.streams.items() if s.labels}

    @property
    def parameters(self) -> Mapping[str, Array]:
        return {name: value.copy() for name, value in self._stored.tensors.items()}

    def predict(
        self, inputs: Mapping[str, Any], nodes: Sequence[str] = (), *, minibatch_size: int = 2048
    ) -> dict[str, Any]:
        """The values of `nodes`, by default the outputs, for each record.

        A stream is an array `[records, *shape]`, or for sequences a list of `[steps, *shape]`
        arrays. One-hot samples can be given as indices or labels. Results have the same forms.
        """
        graph = self._stored.graph
        names = requested_nodes(graph, nodes)
        if minibatch_size < 1:
            raise ExpctlError("minibatch_size must be at least 1")
        streams = {
            name: replace(self._stored.streams[name], axis=graph[name].attrs["axis"])
            for name in graph.inputs(names)
        }
        if not streams and any(graph[name].axis for name in names):  # One draw for each record.
            streams = {name: kind for name, kind in self._stored.streams.items() if name in inputs}
        data = data_set_of(inputs, streams) if streams else None
        with borrowed_process():
            backends.start(self._settings, Communicator())
            predict = Evaluation(self._settings.precision, seed=self._settings.seed).predict
            found = list(predict(self._stored, data, names, minibatch_size=minibatch_size))
        return {name: self._joined(name, [part.values[name] for part in found]) for name in names}

    def predict_records(self, data: Any, nodes: Sequence[str] = ()) -> pyarrow.Table:
        """The answers for raw records, which are read and encoded as they were in training.

        `data` is a path, a list of dicts, or a table with Arrow's stream interface. A node that
        scores classes gives a column of their names and one of each one's probability.
        """
        names = requested_nodes(self._stored.graph, nodes)
        predictions = Predictions(self._stored, names, self._settings, data)
        with borrowed_process():
            return predictions.table()

    def generate(
        self,
        prompt: str | Sequence[int] | None = None,
        *,
        data: Any = None,
        seed: int | None = None,
        **keys: Any,
    ) -> list[Generated]:
        """What the action `generate` gives with the same keys: `count` results for each record.

        `data` has the other streams, as `predict` or `predict_records` takes them.
        """
        given = {key: _plain(value) for key, value in {"prompt": prompt, **keys}.items()}
        options = validated(GenerateOptions, given)
        task = self._generator.task
        for doubt in task.doubts(options):
            warnings.warn(f"{doubt.key}: {doubt.message}", stacklevel=2)
        records = self._records(task.given, data)
        with borrowed_process():
            backends.start(self._settings, Communicator())
            seed = self._settings.seed if seed is None else seed
            results = spelled(task, self._generator.generate(options, records, seed))
        if options.output_path:
            write_results(options.output_path, results)
        return results

    @cached_property
    def _generator(self) -> Generator:
        return Generator(Task.of(self._stored), self._settings.precision)

    def _records(self, names: Sequence[str], data: Any) -> DataSet | None:
        """These streams, from arrays by name or from raw records."""
        if data is None and not names:
            return None
        if data is None or not names:
            wanted = f"is needed, for {', '.join(names)}"
            raise Refusal.of("data", wanted if names else "the model reads no other stream")
        graph, streams = self._stored.graph, self._stored.streams
        streams = {name: replace(streams[name], axis=graph[name].attrs["axis"]) for name in names}
        if isinstance(data, Mapping):
            return data_set_of(data, streams)
        return TrainedReader(streams, stream_roles(graph), self._settings.precision, data).records()

    def _joined(self, name: str, columns: Sequence[Any]) -> Array | list[Array]:
        node = self._stored.graph[name]
        if node.is_sequence:
            return [steps for c in columns for steps in np.split(c.dense(), c.offsets[1:-1])]
        if node.axis is None:
            return np.reshape(columns[0].dense(), node.known_shape)
        return np.concatenate([column.dense() for column in columns])


def load_model(
    path: str | os.PathLike[str], *, device: Literal["auto", "cpu"] | int = "auto"
) -> Model:
    """Read a model file. TensorFlow is loaded by the first `predict`."""
    return Model(*load_for_predicting(Path(path).expanduser(), device))
