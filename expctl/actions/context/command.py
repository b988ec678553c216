"""A command's sections, and its declaration of what it needs and makes.

The sections' keys are fixed when their classes are imported, which must wait for the plugins.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from expctl.core.settings import Settings
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.options import NetworkOptions

if TYPE_CHECKING:
    from expctl.data.options import ReaderOptions
    from expctl.data.source import Source
    from expctl.training.options import SgdOptions

Roots = Callable[[Graph], Iterable[str]]
"""Picks the nodes that an action computes, once the graph is known."""


def no_nodes(_graph: Graph) -> tuple[str, ...]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What a command needs and makes. The check verifies it, and the run is given it."""

    model: bool = True
    """Whether it needs the model at `model_path`, or with null a fresh `network`."""
    or_network: bool = False
    """Whether a fresh `network` stands in if there is no file at `model_path`."""
    nodes: Roots = no_nodes
    """The nodes of the model that it computes."""
    data: str | None = None
    """The data set whose records feed those nodes; None if it reads no records."""
    feeds: Mapping[str, Callable[[Model], Sequence[str]]] = field(default_factory=dict)
    """By data set, what picks the streams that it reads, where those are not the nodes' inputs."""
    reads: Mapping[str, str] = field(default_factory=dict)
    """By key, the other files that it reads."""
    writes: Mapping[str, str] = field(default_factory=dict)
    """By key, the files that it writes."""
    writes_folders: bool = False
    """Whether those are folders."""
    maximize: Sequence[str] = ()
    """The nodes whose highest value it takes for the best, whatever their own direction."""

    def streams(self, model: Model) -> dict[str, Sequence[str]]:
        """By data set, the streams of this model that the command reads."""
        graph = model.graph
        inputs = graph.records_from([name for name in self.nodes(graph) if name in graph])
        own: dict[str, Sequence[str]] = {self.data: inputs} if self.data else {}
        return own | {data_set: pick(model) for data_set, pick in self.feeds.items()}


@dataclass(frozen=True)
class CommandSpec(ABC):
    """A command as its action sees it, with the block's sections merged over the top-level ones."""

    name: str
    """The block's name."""
    settings: Settings
    """The top-level settings, with `run_dir` filled in."""
    reader: ReaderOptions
    network: NetworkOptions
    sgd: SgdOptions
    model_path: str | None
    """A file; `best:<command>` or `best:<command>.<metric>`; or None to build `network` afresh."""

    @property
    @abstractmethod
    def trains(self) -> bool:
        """Whether the command trains a model into `model_path`."""

    @abstractmethod
    def declare(self) -> Declaration:
        """What the command needs and makes."""

    def new_source(self) -> Source:
        """The command's data sets, with no file opened yet."""
        from expctl.data.source import Source

        return Source(self.reader, self.settings.precision)

    def default_path(self, suffix: str = "") -> str:
        """`${run_dir}/<command><suffix>`, where an output goes unless a key says otherwise."""
        return str(Path(self.settings.run_dir or ".", self.name + suffix))
