"""How a command comes by its model, which is the same in its check and in its run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from expctl.actions.context.best import parse_best, resolve_best
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.networks import default_data_set, under_network
from expctl.core.streams import VALIDATION
from expctl.data.source import Source
from expctl.graph.model import Model
from expctl.runs.monitor import Result


@dataclass
class CommandContext(ABC):
    """One command among those before it. A check's models are outlines, and a run's have values."""

    command: CommandSpec
    results: Sequence[Result] = ()
    """The entries of results.json for the commands that have run."""

    @cached_property
    def declared(self) -> Declaration:
        return self.command.declare()

    @cached_property
    def source(self) -> Source:
        return self.command.new_source()

    @property
    def data_set(self) -> str:
        """The data set from which the network's streams are learned."""
        return self.declared.data or default_data_set(self.source)

    def must_be_unseen(self, data_set: str) -> bool:
        """Whether the command may read only records of this data set that its model never saw."""
        return not self.command.trains or data_set == VALIDATION

    def resolve(self, path: str) -> str:
        """The file that a path such as `best:cv.err` stands for."""
        return resolve_best(path, self.results)

    def finds(self, path: str) -> bool:
        """Whether a file is there when the command runs."""
        return Path(path).exists()

    @property
    def model_path(self) -> str | None:
        """The file of the command's model; None for a fresh `network`."""
        if (path := self.command.model_path) is None:
            return None
        optional = self.declared.or_network and self.command.network.nodes and not parse_best(path)
        return None if optional and not self.finds(path) else self.resolve(path)

    def model(self) -> Model:
        """The command's model: that of `model_path`, or with null a fresh `network`."""
        path = self.model_path
        return self.network() if path is None else self.saved_model(path)

    def saved_model(self, path: str, key: str = "model_path") -> Model:
        """The model in a file, with what the command's `network` adds to it."""
        saved = self.stored_model(path, key)
        return under_network(saved, self.resolve(path), self.command.network, self.source)

    @abstractmethod
    def stored_model(self, path: str, key: str = "model_path") -> Model:
        """The model in a file, as it is. `key` is the one that names the file."""

    @abstractmethod
    def network(self, start: Model | None = None) -> Model:
        """A fresh model of `network`, whose streams follow those of the model to `start` from."""
