"""Turns assembled nodes into the graph that a person would have written."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from expctl.core.streams import Array
from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.graph.ordering import components
from expctl.graph.transforms import surgery

Nodes = dict[str, Node]


def tidied(
    assembled: Mapping[str, Node], stored: Mapping[str, Array], outputs: Sequence[str]
) -> tuple[list[Node], dict[str, Array]]:
    """The nodes that the outputs need, under their final names, and the stored values."""
    nodes = _without_identities({node.name: node for node in Graph(assembled).needed(outputs)})
    tensors = {name: stored[name] for name in nodes if name in stored}
    nodes = _with_rearranged_tensors(nodes, tensors)
    return list(_with_owners(nodes).values()), tensors


def _renamed(nodes: Nodes, names: Mapping[str, str]) -> Nodes:
    return {node.name: node for node in surgery.renamed(nodes.values(), names)}


def _without_identities(nodes: Nodes) -> Nodes:
    """Stand-ins give way to what they stand for, and a name moves to the op that it names."""
    stand_ins = {
        n.name: n.inputs[0] for n in nodes.values() if n.op == "identity" and not n.is_named
    }
    sources = {name: x for name, x in stand_ins.items() if x not in stand_ins}
    nodes = _renamed({name: n for name, n in nodes.items() if name not in sources}, sources)
    names: dict[str, str] = {}
    for node in list(nodes.values()):
        if node.op == "identity" and node.is_named:
            inner = nodes.get(node.inputs[0], node)
            if not inner.is_named and inner.name not in names:
                names[inner.name] = node.name
                nodes[inner.name] = replace(inner, source=node.source)
                del nodes[node.name]
    return _renamed(nodes, names)


def _with_rearranged_tensors(nodes: Nodes, tensors: dict[str, Array]) -> Nodes:
    """A tensor that is only ever used reshaped or transposed is stored that way."""
    users: dict[str, list[Node]] = defaultdict(list)
    for node in nodes.values():
        for name in node.inputs:
            users[name].append(node)
    nodes, names = dict(nodes), {}
    for name, array in tensors.items():
        latest = name
        while len(users[latest]) == 1 and not (user := users[latest][0]).is_named:
            if user.op not in ("reshape", "transpose"):
                break
            order = user.attrs.get("perm")
            array = array.transpose(order) if order else array.reshape(user.known_shape)
            latest, names[user.name] = user.name, name
            del nodes[user.name]
        tensors[name] = array
        nodes[name] = replace(nodes[name], attrs={**nodes[name].attrs, "shape": array.shape})
    return _renamed(nodes, names)


def _with_owners(nodes: Nodes) -> Nodes:
    """An unnamed node becomes a part of the first named one that needs it."""
    names: dict[str, str] = {}
    for group in components({name: node.inputs for name, node in nodes.items()}):
        for owner in (name for name in group if nodes[name].is_named):
            pending, parts = list(nodes[owner].inputs), 0
            while pending:
                node = nodes[pending.pop()]
                if not node.is_named and node.name not in names:
                    parts += 1
                    names[node.name] = f"{owner}~{parts}"
                    pending += node.inputs
    return _renamed(nodes, names)
