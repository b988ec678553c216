"""The copies that `repeat` makes, which a display shows as one."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from expctl.graph.graph import Graph

_NUMBER = re.compile(r"(?<=\.)\d+(?=$|[.~])")


@dataclass(frozen=True)
class Folded:
    graph: Graph
    """The first copies and all that is no copy. What read a later copy reads the first."""
    copies: dict[str, int]
    """For each first copy, such as `h.0`, how many there are."""


def folded(graph: Graph) -> Folded:
    """A later copy that was edited, and so differs from the first in its parts, keeps those."""

    def first(name: str) -> str:
        for number in reversed(list(_NUMBER.finditer(name))):
            head = name[: number.start()]
            if head + number[0] in graph and f"{head}0" in graph:
                candidate = f"{head}0{name[number.end() :]}"
                name = candidate if candidate in graph else name
        return name

    first_of = {node.name: first(node.name) for node in graph}
    nodes = {
        node.name: replace(node, inputs=tuple(first_of[name] for name in node.inputs))
        for node in graph
        if first_of[node.name] == node.name
    }
    heads = (name.rpartition(".") for name in graph.names)
    counts = Counter(f"{head}.0" for head, _, number in heads if head and number.isdecimal())
    copies = {name: count for name, count in counts.items() if name in nodes and count > 1}
    return Folded(replace(graph, nodes=nodes), copies)
