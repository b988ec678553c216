"""Checks commands before any runs, following files and models from one to the next."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from pathlib import Path

from expctl.actions.base import Command
from expctl.actions.context.best import directions_for, parse_best, resolve_best
from expctl.actions.context.networks import (
    Roots,
    declared_outline,
    default_data_set,
    learned_outline,
    no_nodes,
    source_for,
    under_network,
    unsized,
)
from expctl.actions.context.stored_models import stored_model
from expctl.core.errors import ExpctlError, MalformedData, Problem, Refusal, suggestion
from expctl.core.files import is_special
from expctl.core.streams import VALIDATION
from expctl.data.format import MissingStream
from expctl.data.source import Source
from expctl.graph.analysis.directions import undirected
from expctl.graph.inference import only_reported
from expctl.graph.initializers import read_array
from expctl.graph.model import Model
from expctl.runs.monitor import Result
from expctl.training.checkpoints.model_files import split_epoch

SECTIONS = ("reader", "network", "sgd")


class Deferred(Exception):
    """The rest of a check must wait for an earlier command, so declare what is written first."""


@dataclass
class Outline:
    """What a check found out about one command, for `expctl check` to show."""

    command: Command
    model: Model | None = None
    data_sets: list[str] = field(default_factory=list)
    waits: bool = False
    """Whether it uses something that an earlier command makes, and so needs a second check."""


@dataclass
class _Promise:
    command: str
    model: Model | None = None
    epochs: int = 0


class Preview:
    """Call `check` on each command in order, then read `problems`.

    A key given to a method is within the command's block, unless it starts with a section's name.
    `results` are those of commands that have already run.
    """

    def __init__(self, results: Sequence[Result] = ()) -> None:
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.files_read: dict[str, str] = {}
        """Dotted key to each file that no earlier command makes."""
        self.listings: dict[str, Callable[[], list[str]]] = {}
        """By the path of a data set's file, its `Source.listing`, for the run to call."""
        self.files_written: dict[str, str] = {}
        self.outlines: list[Outline] = []
        self.results = results
        self._promised: dict[Path, _Promise] = {}
        self._best: dict[str, tuple[Command, Model | None, Sequence[str]]] = {}

    def check(self, command: Command) -> Outline:
        self.command = command
        self.source = Source(command.reader, command.settings.seed, command.settings.precision)
        self.outline = Outline(command)
        self.outlines.append(self.outline)
        try:
            command.action.check(self)
        except Deferred:
            self.outline.waits = True
        except Refusal as refusal:
            self.problems += refusal.problems
        except ExpctlError as error:
            self.problems.append(Problem(command.name, str(error)))
        self.problems = list(dict.fromkeys(self.problems))
        return self.outline

    def key(self, key: str) -> str:
        return key if key.partition(".")[0] in SECTIONS else f"{self.command.name}.{key}"

    def problem(self, key: str, message: str) -> None:
        self.problems.append(Problem(self.key(key), message))

    def warn(self, key: str, message: str) -> None:
        self.warnings.append(Problem(self.key(key), message))

    def refusal(self, key: str, message: str) -> Refusal:
        """To raise, for a problem after which the command cannot be checked further."""
        return Refusal.of(self.key(key), message)

    def reads(self, key: str, path: str) -> bool:
        """Note an input. True if it can be read now, and false if it is missing or yet to come."""
        if self.will_be_made(path):
            self.outline.waits = True
            return False
        if not Path(path).exists():
            self.problem(key, f"there is no file {path}")
            return False
        key = self.key(key)
        taken = self.files_read.get(key, path) != path
        self.files_read[f"{self.command.name}.{key}" if taken else key] = path
        return True

    def reads_data(self, source: Source, data_set: str, names: Sequence[str]) -> bool:
        """Like `reads`, for all the files of these streams of a data set."""
        present = [self.reads(key, path) for key, path in source.paths(data_set, names).items()]
        if path := source.main_path(data_set):
            self.listings.setdefault(path, partial(source.listing, data_set, names))
        return all(present)

    def writes(self, key: str, path: str, *, folder: bool = False) -> None:
        """Note an output, for later commands to read."""
        target = Path(path).absolute()
        if target.is_dir() and not folder:
            self.problem(key, f"{path} is a folder")
        elif is_special(target):
            self.problem(key, f"{path} is a pipe or a device, not a file")
        elif not (parent := next(p for p in target.parents if p.exists())).is_dir():
            self.problem(key, f"cannot make {path}, because {parent} is a file")
        self.files_written[self.key(key)] = path
        self._promised[target.resolve()] = _Promise(self.command.name)

    def makes_model(self, path: str, model: Model, *, epochs: int = 0) -> None:
        """Say what a path that was given to `writes` will hold, and how many epochs beside it."""
        self._promised[Path(path).resolve()] = _Promise(self.command.name, model, epochs)
        self.outline.model = model

    def trains_into(self, path: str) -> None:
        """Like `writes`, for the model of a training command, which no other may also train."""
        earlier = self._promised.get(Path(path).resolve())
        if earlier and earlier.epochs:
            message = f"{earlier.command} also trains into {path}; give each its own model_path"
            self.problem("model_path", message)
        self.writes("model_path", path)
        self._promised[Path(path).resolve()].epochs = self.command.sgd.max_epochs or 1

    def finds_best(self, model: Model | None, metrics: Sequence[str]) -> None:
        """Let later commands name `best:<this command>.<metric>`."""
        self._best[self.command.name] = (self.command, model, metrics)

    def will_be_made(self, path: str) -> bool:
        return self._promise(path) is not None

    def epochs_to_come(self, path: str) -> int:
        """How many epochs an earlier command will save beside this model."""
        promise = self._promised.get(Path(path).resolve())
        return promise.epochs if promise else 0

    def _promise(self, path: str) -> _Promise | None:
        resolved = Path(path).resolve()
        if resolved not in self._promised and (split := split_epoch(resolved)):
            promise = self._promised.get(split[0])
            return promise if promise and split[1] <= promise.epochs else None
        return self._promised.get(resolved)

    def model(self, data_set: str | None = None, roots: Roots = no_nodes) -> Model:
        """The outline of the command's model: `model_path`, or with null a fresh `network`."""
        path = self.command.model_path
        model = self.network(data_set, roots) if path is None else self.model_at("model_path", path)
        self.outline.model = model
        return model

    def model_at(self, key: str, path: str) -> Model:
        """The outline of a model that exists or that an earlier command makes.

        That of `model_path` is under the command's `network`.
        """
        model = self._stored_model(key, path)
        if key != "model_path":
            return model
        return under_network(model, path, self.command.network, self.source)

    def _stored_model(self, key: str, path: str) -> Model:
        if (best := parse_best(path)) and not any(r["command"] == best[0] for r in self.results):
            return self._best_model(key, *best)
        path = resolve_best(path, self.results)
        if promise := self._promise(path):
            self.outline.waits = True
            if promise.model is None:
                raise Deferred
            return promise.model
        if not Path(path).exists():
            hint = "train it first, or name a model with model_path"
            raise self.refusal(key, f"there is no model {path}; {hint}")
        if Path(path).is_dir():
            models = sorted(Path(path).glob("*.safetensors"), key=lambda file: len(file.name))
            hint = f"; did you mean {models[0]}?" if models else ""
            raise self.refusal(key, f"{path} is a folder, not a model file{hint}")
        self.reads(key, path)
        try:
            return stored_model(path, self.source, outline=True)
        except ExpctlError as error:
            raise self.refusal(key, str(error)) from error

    def _best_model(self, key: str, command: str, metric: str | None) -> Model:
        if command not in self._best:
            message = f"{command} is not an earlier cv, or an earlier train with a validation set"
            raise self.refusal(key, message + suggestion(command, self._best))
        finder, model, metrics = self._best[command]
        self.outline.waits = True
        if model is None:
            raise Deferred
        if metric not in (None, *metrics):
            raise self.refusal(key, f"{command} scores {', '.join(metrics)}, not {metric}")
        node = metric or next(iter(metrics), None)
        if node and node not in directions_for(finder, model.graph):
            raise self.refusal(key, undirected(node))
        return model

    def network(
        self, data_set: str | None = None, roots: Roots = no_nodes, start: Model | None = None
    ) -> Model:
        """The outline of `network`. Data is scanned only for shapes that the config leaves out."""
        data_set = data_set or default_data_set(self.source)
        model = declared_outline(self.command.network, self.source)
        model = replace(model, trained_on=start.trained_on if start else ())
        if unsized(model) and self._has_streams(data_set, unsized(model), learning=True):
            try:
                model = learned_outline(self.command.network, self.source, data_set, roots, start)
            except MalformedData as error:
                self.warn("reader.files", f"{error}; the command will fail there")
        for node in model.graph:
            file, key = node.initial and node.initial.file, f"network.nodes.{node.owner}"
            if file and self.reads(key, file):
                try:
                    read_array(file, node.shape)
                except ExpctlError as error:
                    self.problem(key, str(error))
        return model

    def nodes(
        self, key: str, model: Model, names: Iterable[str], *, whole_set: bool = False
    ) -> list[str]:
        """Those of the names that the model has; each of the others is a problem.

        So is a whole-set metric, which has no value for a sample, unless `whole_set` allows it.
        """
        for name in (names := list(names)):
            if name not in model.graph:
                self.problem(key, f"there is no node {name}{suggestion(name, model.graph.names)}")
            elif model.graph.is_whole_set(name) and not whole_set:
                self.problem(key, only_reported(model.graph[name]))
        return [name for name in names if name in model.graph]

    def data(self, data_set: str, model: Model, streams: Sequence[str]) -> None:
        """Check that a data set can feed these inputs of the model."""
        declared = self.source.declared()
        for name in streams:
            if name not in declared:
                listed = ", ".join(declared) or "none"
                self.problem(
                    "reader.streams", f"the model needs the stream {name}; there are: {listed}"
                )
                continue
            given, wanted = declared[name].shape, model.graph[name].shape
            if given and wanted and prod(given) != prod(wanted):
                message = f"{list(given)}, but the model's {name} is {list(wanted)}"
                self.problem(f"reader.streams.{name}.shape", message)
        if streams and set(streams) <= declared.keys():
            self.outline.data_sets.append(data_set)
            if self._has_streams(data_set, streams):
                self._check_data_set(data_set, model, streams)
            model.graph.reading({name: declared[name] for name in streams})

    def _check_data_set(self, data_set: str, model: Model, names: Sequence[str]) -> None:
        source = source_for(self.source, model)
        try:
            source.check_streams(data_set, {name: model.streams[name] for name in names})
            if not self.command.action.trains or data_set == VALIDATION:
                source.check_unseen(data_set, model.streams, names)
        except MissingStream as error:
            self.problems.append(Problem(error.key, str(error)))
        except Refusal as refusal:
            self.problems += refusal.problems
        except ExpctlError as error:
            self.warn("reader.files", f"{error}; the command will fail there")

    def _has_streams(self, data_set: str, names: Sequence[str], *, learning: bool = False) -> bool:
        if data_set not in self.source.data_sets:
            listed = ", ".join(self.source.data_sets) or "none"
            self.problem(
                "reader.files",
                f"{self.command.name} reads the data set {data_set}, but there are: {listed}",
            )
            return False
        problems = self.source.problems(data_set, names)
        self.problems += problems
        present = [self.reads_data(self.source, data_set, names)]
        if learning and "train" in self.source.data_sets:
            present.append(self.reads_data(self.source, "train", names))
        return all(present) and not problems
