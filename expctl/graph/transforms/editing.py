"""Changes to a model, one at a time. Each leaves a graph that has been checked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from expctl.core.errors import ExpctlError
from expctl.core.lineage import Origin
from expctl.core.streams import Array, Stream
from expctl.graph.graph import Graph
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.options import NetworkOptions
from expctl.graph.transforms import lora, surgery

_OLD = "_replaced_"
"""Begins the names of nodes while they are being replaced."""


@dataclass(frozen=True)
class Streams:
    """The reader's streams, for expressions that use one that the model lacks."""

    declared: Mapping[str, Stream]
    describe: Callable[[Sequence[str]], Mapping[str, Stream]]


class Editor:
    """Works on an outline as on a whole model. A change that cannot be made raises `ExpctlError`.

    The criterion, metrics and outputs are only names until the end, so a node that is removed
    and added again keeps its role.
    """

    def __init__(self, model: Model) -> None:
        self.graph = Graph(model.graph.nodes)
        self.tensors = dict(model.tensors)
        self._streams = dict(model.streams)
        self._roles = replace(model.graph, nodes={})
        self._trained_on = list(model.trained_on)
        self._pretrained = model.pretrained
        self._origin: Origin = "svd" if model.origin == "svd" else "other"

    def model(self) -> Model:
        """The result, without inputs that nothing reads and roles whose nodes are gone."""
        criterion = self._roles.criterion if self._roles.criterion in self.graph else None
        metrics, outputs = (
            [name for name in names if name in self.graph]
            for names in (self._roles.metrics, self._roles.outputs)
        )
        inputs = {node.name for node in self.graph if node.is_input}
        nodes = surgery.without_unused(self.graph, inputs - {criterion, *metrics, *outputs})
        graph = Graph.of(nodes, criterion, metrics, outputs)
        lineage = self._origin, tuple(self._trained_on), self._pretrained
        return Model(graph, dict(self.tensors), self._streams, *lineage)

    def takes_values_of(self, other: Model) -> None:
        """What another model was trained on, this one has now seen too."""
        self._trained_on += [each for each in other.trained_on if each not in self._trained_on]
        self._pretrained = self._pretrained or other.pretrained

    def set_roles(
        self, criterion: str | None, metrics: Sequence[str] | None, outputs: Sequence[str] | None
    ) -> None:
        """Choose the criterion, the metrics and the outputs. None leaves a role as it is."""
        Graph.of(self.graph, criterion, metrics or (), outputs or ())
        self._roles = Graph(
            {},
            criterion or self._roles.criterion,
            self._roles.metrics if metrics is None else tuple(metrics),
            self._roles.outputs if outputs is None else tuple(outputs),
        )

    def add(self, network: NetworkOptions, streams: Streams) -> list[Node]:
        """Add the network's nodes, and give those that need a first value."""
        base = self.graph
        free = {name: stream for name, stream in streams.declared.items() if name not in base}
        graph = build_graph(network, free, base)
        if used := [name for name in free if name in graph]:
            described = streams.describe(used)
            graph = build_graph(network, {**free, **described}, base)
            self._streams |= described
        self._keep(graph)
        return [node for node in graph if node.initial and node.name not in base]

    def replace(self, network: NetworkOptions, streams: Streams) -> list[Node]:
        """Like `add`, in the place of nodes of the same names, whose users read the new ones."""
        surgery.require(self.graph, *network.nodes)
        reused = surgery.mentioned(network.nodes.values()) - network.nodes.keys()
        parts = surgery.with_parts(self.graph, network.nodes)
        old = {node.name: _OLD + node.name for node in parts if node.name not in reused}
        self._rename(old)
        fresh = self.add(network, streams)
        successors = {
            was: name for name, was in old.items() if "~" not in name and name in self.graph
        }
        nodes = [surgery.reading(node, successors) for node in self.graph]
        self._keep(surgery.without_unused(nodes, old.values()))
        self._rename({was: name for name, was in old.items() if name not in self.graph})
        return fresh

    def remove(self, patterns: Iterable[str]) -> None:
        """A part that another node shares, such as a tied weight, stays."""
        names = surgery.matching(self.graph, patterns)
        spare = {node.name for node in surgery.with_parts(self.graph, names)}
        kept = surgery.without_unused(self.graph, spare)
        for name in names:
            if users := dict.fromkeys(node.owner for node in kept if name in node.inputs):
                message = f"{name} is still read by {', '.join(users)}"
                raise ExpctlError(f"{message}; rewire that first, or remove it too")
        self._keep(kept)
        self._streams = {name: s for name, s in self._streams.items() if name not in spare}

    def rename(self, patterns: Mapping[str, str]) -> None:
        names = surgery.new_names(self.graph, surgery.renames(self.graph, patterns))
        self._rename(names)
        roles = self._roles
        self._roles = Graph(
            {},
            roles.criterion and names.get(roles.criterion, roles.criterion),
            tuple(names.get(name, name) for name in roles.metrics),
            tuple(names.get(name, name) for name in roles.outputs),
        )

    def rewire(self, changes: Mapping[str, Mapping[str, str]]) -> None:
        """Give nodes new inputs. `changes` goes by node, then by an input's name or position."""
        nodes = dict(self.graph.nodes)
        for pattern, inputs in changes.items():
            nodes |= surgery.rewired(Graph(nodes), pattern, inputs)
        self._keep(surgery.without_unused(nodes.values(), {n for n in nodes if "~" in n}))

    def copy(self, other: Model, nodes: Sequence[Node], names: Mapping[str, str]) -> None:
        """Add nodes of another model under `names`. What they read must be here, or be a stream."""
        read = {name for node in nodes for name in (node.name, *node.inputs)}
        streams = [n for n in other.graph if n.is_input and n.name in read]
        lacking = [node for node in streams if names.get(node.name, node.name) not in self.graph]
        copied = [*lacking, *(node for node in nodes if not node.is_input)]
        for node in copied:
            if (name := names.get(node.name, node.name)) in self.graph:
                raise ExpctlError(f"there already is a node {name}; give the copies other names")
        self._keep([*self.graph, *surgery.renamed(copied, names)])
        for node in copied:
            if node.name in other.tensors:
                self.tensors[names.get(node.name, node.name)] = other.tensors[node.name]
        self._streams |= {names.get(n.name, n.name): other.streams[n.name] for n in lacking}

    def stored(self, name: str) -> Node:
        surgery.require(self.graph, name)
        if not self.graph[name].is_stored:
            parts = [n.name for n in surgery.with_parts(self.graph, [name]) if n.is_stored]
            hint = f"; it has {', '.join(parts)}" if parts else ""
            raise ExpctlError(f"{name} is no parameter{hint}")
        return self.graph[name]

    def set_multiplier(self, nodes: Iterable[Node], multiplier: float) -> None:
        changed = {
            node.name: replace(node, attrs={**node.attrs, "learning_rate_multiplier": multiplier})
            for node in nodes
        }
        self._keep({**self.graph.nodes, **changed}.values())

    def add_lora(self, weights: Sequence[Node], rank: int, alpha: float) -> list[Node]:
        """Freeze all but earlier terms, and give the factors of new ones, which need values."""
        before, earlier = self.graph, lora.factors(self.graph)
        self._keep(lora.adapted(before, weights, rank, alpha))
        self.set_multiplier(
            (self.graph[n.name] for n in before.parameters if n.name not in earlier), 0.0
        )
        return [node for node in self.graph.parameters if node.name not in before]

    def merge_lora(self) -> None:
        self._keep(*lora.merged(self.graph, self.tensors))

    def _rename(self, names: Mapping[str, str]) -> None:
        tensors = {names.get(name, name): value for name, value in self.tensors.items()}
        self._keep(surgery.renamed(self.graph, names), tensors)
        self._streams = {names.get(name, name): stream for name, stream in self._streams.items()}

    def _keep(self, nodes: Iterable[Node], tensors: Mapping[str, Array] | None = None) -> None:
        self.graph = graph = Graph.of(nodes)
        self.tensors = {
            name: value
            for name, value in (self.tensors if tensors is None else tensors).items()
            if name in graph and graph[name].shape == value.shape
        }
