"""What each named node computes, in a form that later versions of expctl give alike."""

import json
from collections.abc import Collection
from typing import Any

from expctl.graph.graph import Graph
from expctl.graph.node import Node


def definitions(graph: Graph, without: Collection[str] = ()) -> dict[str, str]:
    """For each named node, its ops down to the next named ones, with no attribute in `without`.

    Neither generated names nor attributes at their defaults enter, so an op can gain an argument.
    """
    return {name: _definition(graph, name, without) for name in graph.names}


def _definition(graph: Graph, name: str, without: Collection[str]) -> str:
    parts, numbers, written = [graph[name]], {name: 0}, []
    for node in parts:
        for part in (graph[x] for x in node.inputs if x not in numbers and not graph[x].is_named):
            numbers[part.name] = len(parts)
            parts.append(part)
        attrs = {key: value for key, value in _given(node).items() if key not in without}
        written.append([node.op, [numbers.get(x, x) for x in node.inputs], attrs])
    return json.dumps(written, sort_keys=True)


def _given(node: Node) -> dict[str, Any]:
    """The attributes that differ from their defaults, as validation spells those."""
    op = node.definition
    defaults = {
        key: op.validated(key, each.default)
        for key, each in op.signature.parameters.items()
        if key in node.attrs and each.default is not each.empty
    }
    return {key: value for key, value in node.attrs.items() if defaults.get(key, ...) != value}
