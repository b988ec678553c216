"""What an action has to work with while it is checked, before any command runs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from pathlib import Path

from expctl.actions.context.base import CommandContext
from expctl.actions.context.best import directions_for, parse_best
from expctl.actions.context.networks import (
    declared_outline,
    learned_outline,
    source_for,
    unsized,
)
from expctl.actions.context.promises import PromisedBest, PromisedFile, Promises
from expctl.actions.context.stored_models import stored_model
from expctl.core.errors import ExpctlError, MalformedData, Problem, Refusal, suggestion
from expctl.core.files import is_special
from expctl.data.format import MissingStream
from expctl.data.source import Source
from expctl.graph.analysis.directions import undirected
from expctl.graph.inference import only_reported
from expctl.graph.initializers import read_array
from expctl.graph.model import Model

SECTIONS = ("reader", "network", "sgd")


class Deferred(Exception):
    """The rest of a check must wait for an earlier command, so declare what is written first."""


@dataclass
class Preview(CommandContext):
    """Gives one command outlines of its models, and collects what its check finds.

    A key given to a method is within the command's block, unless it starts with a section's name.
    """

    earlier: Promises = field(default_factory=Promises)
    """What the commands before this one will have made."""

    def __post_init__(self) -> None:
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.files_read: list[tuple[str, str]] = []
        self.files_written: dict[str, str] = {}
        self.listings: dict[str, Callable[[], list[str]]] = {}
        self.data_sets: list[str] = []
        self.used_model: Model | None = None
        self.made_model: Model | None = None
        self.promises = Promises()
        """What this command will have made."""
        self.waits = False
        """Whether the command uses something that is among `earlier`."""

    def check_declared_files(self) -> None:
        for key, path in self.declared.writes.items():
            self.writes(key, path, folder=self.declared.writes_folders)
        for key, path in self.declared.reads.items():
            self.reads(key, path)

    def key(self, key: str) -> str:
        return key if key.partition(".")[0] in SECTIONS else f"{self.command.name}.{key}"

    def problem(self, key: str, message: str) -> None:
        self.problems.append(Problem(self.key(key), message))

    def warn(self, key: str, message: str) -> None:
        self.warnings.append(Problem(self.key(key), message))

    def refusal(self, key: str, message: str) -> Refusal:
        """The error to raise for a problem after which the command cannot be checked further."""
        return Refusal.of(self.key(key), message)

    def reads(self, key: str, path: str) -> bool:
        """Note an input. True if it can be read now, and false if it is missing or yet to come."""
        if self.will_be_made(path):
            self.waits = True
            return False
        if not Path(path).exists():
            self.problem(key, f"there is no file {path}")
            return False
        self.files_read.append((self.key(key), path))
        return True

    def reads_data(self, source: Source, data_set: str, names: Sequence[str]) -> bool:
        """Note all the files of these streams of a data set, as `reads` does."""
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
        sgd = self.command.sgd
        epochs = (sgd.known_epochs or sgd.max_steps or 1) if self._is_trained(path) else 0
        self.promises.files[target.resolve()] = PromisedFile(self.command.name, epochs=epochs)

    def _is_trained(self, path: str) -> bool:
        return self.command.trains and path == self.command.model_path

    def makes_model(self, path: str, model: Model) -> None:
        """Say what model an output will hold, so that later commands can be checked with it."""
        promise = PromisedFile(self.command.name, model, self.promises.epochs(path))
        self.promises.files[Path(path).resolve()], self.made_model = promise, model

    def finds_best(self, model: Model | None, metrics: Sequence[str]) -> None:
        """Let later commands name `best:<this command>.<metric>`."""
        self.promises.best[self.command.name] = PromisedBest(self.command, model, metrics)

    def will_be_made(self, path: str) -> bool:
        """Whether an earlier command makes this file."""
        return self.earlier.file(path) is not None

    def finds(self, path: str) -> bool:
        return self.will_be_made(path) or super().finds(path)

    def resolve(self, path: str) -> str:
        """The file that a path stands for. `best:` stays until its command has run."""
        best = parse_best(path)
        pending = best and not any(result["command"] == best[0] for result in self.results)
        return path if pending else super().resolve(path)

    def model(self) -> Model:
        """The outline of the command's model, which its declared data is checked to feed."""
        return self.used_model or self.uses(super().model())

    def uses(self, model: Model) -> Model:
        """Take this for the command's model, and check that the declared data can feed it."""
        self.used_model = model
        for data_set, streams in self.declared.streams(model).items():
            self._check_streams(data_set, model, streams)
        return model

    def stored_model(self, path: str, key: str = "model_path") -> Model:
        if best := parse_best(path := self.resolve(path)):
            return self._best_model(key, *best)
        if promise := self.earlier.file(path):
            self.waits = True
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
        if command not in self.earlier.best:
            message = f"{command} is not an earlier cv, or an earlier train with a validation set"
            raise self.refusal(key, message + suggestion(command, self.earlier.best))
        promise = self.earlier.best[command]
        finder, model, metrics = promise.command, promise.model, promise.metrics
        self.waits = True
        if model is None:
            raise Deferred
        if metric not in (None, *metrics):
            raise self.refusal(key, f"{command} scores {', '.join(metrics)}, not {metric}")
        node = metric or next(iter(metrics), None)
        if node and node not in directions_for(finder, model.graph):
            raise self.refusal(key, undirected(node))
        return model

    def network(self, start: Model | None = None) -> Model:
        """The outline of `network`. Data is scanned only for shapes that the config leaves out."""
        data_set, roots = self.data_set, self.declared.nodes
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
        """The names that the model has; each of the others is a problem.

        So is a whole-set metric, which has no value for a sample, unless `whole_set` allows it.
        """
        for name in (names := list(names)):
            if name not in model.graph:
                self.problem(key, f"there is no node {name}{suggestion(name, model.graph.names)}")
            elif model.graph.is_whole_set(name) and not whole_set:
                self.problem(key, only_reported(model.graph[name]))
        return [name for name in names if name in model.graph]

    def _check_streams(self, data_set: str, model: Model, streams: Sequence[str]) -> None:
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
            self.data_sets.append(data_set)
            if self._has_streams(data_set, streams):
                self._check_data_set(data_set, model, streams)
            model.graph.reading({name: declared[name] for name in streams})

    def _check_data_set(self, data_set: str, model: Model, names: Sequence[str]) -> None:
        source = source_for(self.source, model)
        try:
            source.check_streams(data_set, streams := {n: model.streams[n] for n in names})
            self.warnings += source.check_split(data_set, streams)
            if self.must_be_unseen(data_set):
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
