"""One network of a config, from its evaluated description to a `network` section."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any

from expctl.core.streams import Array
from expctl.importers.cntk.network import generator
from expctl.importers.cntk.network.names import Names
from expctl.importers.cntk.network.parameters import Input, Parameter
from expctl.importers.cntk.network.sums import check_sums
from expctl.importers.cntk.network.tensors import made_by, parameter, stream
from expctl.importers.cntk.network.terms import Node, Unsupported
from expctl.importers.cntk.network.translation import translate
from expctl.importers.cntk.network.walking import close_loops, ordered, reporting, walk
from expctl.importers.cntk.network.writer import Writer
from expctl.importers.cntk.source import Place, Sources

Store = Callable[[str, Array], str]
"""Keeps an array under a name, and gives the path to write for it."""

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


def listed_role(name: str) -> str | None:
    """The role of the nodes in a list such as `criterionNodes`."""
    return ROLES.get(name[:-5].lower()) if name.lower().endswith("nodes") else None


def left_out(name: str, reason: str) -> str:
    return f"{name}: left out; nothing uses it, and it cannot be converted ({reason})"


@dataclass(eq=False)
class Network:
    place: Place
    lookup: Callable[[str], Node | None]
    """Finds a node by CNTK's name for it, such as `L1.BFF.W`."""
    roots: list[Node] = field(default_factory=list)
    """The nodes of the top level."""
    groups: dict[str, list[Node]] = field(default_factory=dict)
    """By role, the nodes that the description lists."""
    extra: dict[str, list[Node]] = field(default_factory=dict)
    """By role, the nodes of the description that last loaded this network and added to it."""
    written: list[Node] = field(default_factory=list)
    """The nodes that a command writes to a file."""
    named: list[Node] = field(default_factory=list)
    """The nodes that a command names."""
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

    def leave_out_unused(self, sources: Sources) -> None:
        """Drop the nodes that no list or command needs, if they cannot be converted."""
        lists = [*self.groups.values(), *self.extra.values(), self.named, self.written]
        needed = set(ordered(node for nodes in lists for node in nodes))
        if not (needed and sources.refused):
            return
        reasons: dict[Node, str] = {}
        spare = [x for x in ordered(self.roots) if x not in needed and not made_by(x, stream)]
        for problem in sources.refused:
            on_line = [x for x in spare if str(x.place) == problem.key]
            said = problem.message.startswith
            meant = [x for x in on_line if said((f"{x.construct}:", f"{x.name},"))]
            reasons |= dict.fromkeys(meant or on_line, problem.message)
        for node in spare * 2:  # The second pass reaches round the loops.
            if reason := next((reasons[x] for x in node.inputs if x in reasons), None):
                reasons.setdefault(node, reason)
        for node in filter(reasons.__contains__, self.roots):
            sources.note(node.place or self.place, left_out(node.name or "", reasons[node]))
        self.roots = [node for node in self.roots if node not in reasons]

    def number_seeds(self, seeds: Iterator[int]) -> None:
        """Number the seeds as BrainScript does, which makes a node's inputs with the node."""
        listed = [node for role in sorted(self.groups) for node in self.groups[role]]
        for node, entering in walk([*listed, *sorted(self.roots, key=lambda x: x.name or "")]):
            own = node.attributes["of"] if entering and made_by(node, parameter) else None
            if own and own.init and own.seed is None:
                own.seed = next(seeds)

    def role(self, role: str) -> list[str]:
        return list(dict.fromkeys(node.name or "" for node in self.groups.get(role, [])))

    def inputs(self) -> list[Input]:
        return [node.attributes["of"] for node in self.roots if made_by(node, stream)]

    def write(self, store: Store, *, cntk_weights: bool) -> dict[str, Any]:
        """The section. With `cntk_weights`, parameters start from files of what CNTK draws."""
        try:
            return self._write(store, cntk_weights)
        except Unsupported as error:
            raise self.place.error(str(error)) from None

    def _write(self, store: Store, cntk_weights: bool) -> dict[str, Any]:
        outputs = [*self.groups.get("output", []), *self.written]
        computed = [node for node in outputs if not made_by(node, stream)]
        translation = translate(self.roots, computed, layered=not cntk_weights)
        check_sums(list(translation.tensors))
        terms = {node: tensor.term for node, tensor in translation.tensors.items()}
        stored = {node: node.attributes["of"] for node in terms if made_by(node, parameter)}
        self._store(stored, store, cntk_weights)
        terms |= {node: own.term() for node, own in stored.items()}
        writer = Writer(terms, self.names, use_macros=not cntk_weights)
        section = {
            "vars": writer.variables.values,
            "macros": writer.macros,
            "nodes": writer.write(self.roots),
            "criterion": "".join(self.role("criterion")[:1]),
            "metrics": [x for x in self.role("evaluation") if x not in self.role("criterion")[:1]],
            "outputs": self.role("output"),
        }
        self.sequences = translation.sequences
        self.lines = {name: node for node, name in writer.top.named.items()}
        self.reads = {x.name or "" for x in self.roots if made_by(x, stream) and writer.users[x]}
        return {key: value for key, value in section.items() if value}

    def _store(self, stored: dict[Node, Parameter], store: Store, cntk_weights: bool) -> None:
        total = 0
        for node, own in stored.items():
            with reporting(node):
                own.check_size()
                if own.array is not None or (cntk_weights and own.init):
                    total += prod(own.chosen.dims)
                    if total > MAX_WEIGHTS:
                        raise Unsupported(f"more than {MAX_WEIGHTS:,} weights would be written")
                    name = self.add(node, node.label or own.stem)
                    own.file = store(name, generator.first_value(own))
