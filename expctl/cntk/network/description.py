"""One network of a config, from its evaluated description to a `network` section."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any

from expctl.cntk.network import generator
from expctl.cntk.network.parameters import Input, Parameter, parameter, stream
from expctl.cntk.network.tensors import made_by
from expctl.cntk.network.terms import Node, Unsupported
from expctl.cntk.network.translation import (
    check_sums,
    close_loops,
    ordered,
    reporting,
    translate,
    walk,
)
from expctl.cntk.network.writer import Names, Writer
from expctl.cntk.source import Place
from expctl.core.streams import Array

MAX_WEIGHTS = 500_000_000
ROLES = {
    "criterion": "criterion",
    "criteria": "criterion",
    "evaluation": "evaluation",
    "eval": "evaluation",
    "output": "output",
    "feature": "feature",
    "label": "label",
}
"""Tags, and the starts of `criterionNodes` and its like."""


@dataclass(eq=False)
class Network:
    place: Place
    lookup: Callable[[str], Node | None]
    """Finds a node by CNTK's name for it, such as `L1.BFF.W`."""
    roots: list[Node] = field(default_factory=list)
    """The nodes of the top level."""
    groups: dict[str, list[Node]] = field(default_factory=dict)
    """By role, those that the description lists."""
    extra: dict[str, list[Node]] = field(default_factory=dict)
    """The same for the description that last loaded this network and added to it."""
    written: list[Node] = field(default_factory=list)
    """The nodes that a command writes to a file."""
    names: Names = field(default_factory=Names)
    sequences: set[object] = field(default_factory=set)
    """Once it is written, the dynamic axes that it works along."""
    reads: set[str] = field(default_factory=set)
    """The inputs that it uses."""
    lines: dict[str, Node] = field(default_factory=dict)
    """The node on each of its lines."""

    def add(self, node: Node, name: str) -> str:
        """Give a node a line at the top level, unless it has one; return its name there."""
        if node.name is None:
            node.name = self.names.claim(name)
            self.roots.append(node)
            if made_by(node, stream):
                node.attributes["of"].name, node.attributes["of"].spelling = node.name, name
        return node.name

    def close(self) -> None:
        """Call when the description has been evaluated."""
        listed = [node for nodes in self.groups.values() for node in nodes]
        close_loops([*listed, *self.roots])
        for node in ordered([*self.roots, *listed]):
            for tag in sorted(node.tags):
                self.groups.setdefault(tag, []).append(node)
            if made_by(node, stream) or node.tags or node in listed:
                self.add(node, node.label or next(iter(sorted(node.tags)), "node"))

    def number_seeds(self, seeds: Iterator[int]) -> None:
        """As BrainScript does, which makes a node's inputs when it makes the node."""
        listed = [node for role in sorted(self.groups) for node in self.groups[role]]
        for node, entering in walk([*listed, *sorted(self.roots, key=lambda x: x.name or "")]):
            own = node.attributes["of"] if entering and made_by(node, parameter) else None
            if own and own.init and own.seed is None:
                own.seed = next(seeds)

    def role(self, role: str) -> list[str]:
        return list(dict.fromkeys(node.name or "" for node in self.groups.get(role, [])))

    def inputs(self) -> list[Input]:
        return [node.attributes["of"] for node in self.roots if made_by(node, stream)]

    def write(self, store: Callable[[str, Array], str], *, cntk_weights: bool) -> dict[str, Any]:
        """The section. `store` keeps an array under a name, and gives the path to write for it."""
        try:
            return self._write(store, cntk_weights)
        except Unsupported as error:
            raise self.place.error(str(error)) from None

    def _write(self, store: Callable[[str, Array], str], cntk_weights: bool) -> dict[str, Any]:
        outputs = [
            x for x in (*self.groups.get("output", []), *self.written) if not made_by(x, stream)
        ]
        translation = translate(self.roots, outputs, layered=not cntk_weights)
        check_sums(list(translation.tensors))
        self.sequences = translation.sequences
        terms = {node: tensor.term for node, tensor in translation.tensors.items()}
        stored = {node: node.attributes["of"] for node in terms if made_by(node, parameter)}
        filed = [
            x for x, own in stored.items() if own.array is not None or (cntk_weights and own.init)
        ]
        if sum(prod(stored[node].chosen.dims) for node in filed) > MAX_WEIGHTS:
            raise Unsupported(f"more than {MAX_WEIGHTS:,} weights would have to be written")
        for node in filed:
            own: Parameter = stored[node]
            name = self.add(node, node.label or own.stem)
            with reporting(node):
                own.check_size()
            own.file = store(name, generator.first_value(own))
        for node, own in stored.items():
            terms[node] = own.term()
        writer = Writer(terms, self.names, use_macros=not cntk_weights)
        nodes = writer.write([node for node in self.roots if node not in filed or node.tags])
        for node in writer.users.keys() & stored.keys():
            with reporting(node):
                stored[node].check_size()
        self.lines = writer.written
        self.reads = {
            x.name or "" for x, users in writer.users.items() if users and made_by(x, stream)
        }
        criterion, *_ = [*self.role("criterion"), None]
        section = {
            "vars": writer.values,
            "macros": writer.macros,
            "nodes": nodes,
            "criterion": criterion,
            "metrics": [name for name in self.role("evaluation") if name != criterion],
            "outputs": self.role("output"),
        }
        return {key: value for key, value in section.items() if value}
