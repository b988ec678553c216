"""A saved model under a command's `network`: what differs takes effect, or is refused."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from expctl.core.errors import Problem, Refusal
from expctl.core.streams import Array
from expctl.graph.analysis.definitions import definitions
from expctl.graph.graph import Graph
from expctl.graph.initializers import read_array
from expctl.graph.model import Model
from expctl.graph.node import Node

_OF_TRAINING = ("rate", "learning_rate_multiplier", "time_constant")
_WAYS_OUT = (
    "use the config that trained it, give network=null to use the model as it is, "
    "or change it with the action edit"
)


def with_network(saved: Model, network: Model, path: str) -> Model:
    """The network's graph with the saved values. `saved` may be an outline.

    What the criterion needs must be as it was trained: the values mean nothing otherwise.
    """
    old, new = saved.graph, network.graph
    if any(node.shape is None for node in (*old, *new)):
        _refuse_unsized_changes(old, new, path)
        return saved  # A file is yet to be made, or is gone and the model has its values.
    before, now = _meanings(old), _meanings(new)
    changed = {name for name in now if before.get(name) != now[name]}
    changed |= {node.owner for node in new if _file_differs(node, saved)}
    trained = {node.owner for node in old.needed(old.reported[:1]) if not node.is_input}
    problems = [_changed(old, new, name, path) for name in before if name in trained & changed]
    if lost := [name for name in before if name in trained and name not in now]:
        message = f"{path} was trained with {', '.join(lost):.200}, which is not here"
        problems.append(Problem("network.nodes", f"{message}; {_WAYS_OUT}"))
    problems += [
        Problem(f"network.nodes.{node.owner}", f"{path} has no values for it; {_WAYS_OUT}")
        for node in new.parameters
        if node.name in changed and not problems
    ]
    if problems:
        raise Refusal(problems[:1])
    graph = new if changed else _with_roles(old, new)
    tensors = {
        node.name: value
        for node in graph.stored
        if (value := _value(node, graph, changed, saved)) is not None
    }
    return replace(
        saved, graph=graph, tensors=tensors, streams={**network.streams, **saved.streams}
    )


def _refuse_unsized_changes(old: Graph, new: Graph, path: str) -> None:
    """Refuse changes that cannot take effect, since a file that gave a node its shape is gone."""
    files = (node.initial.file for node in new if node.initial and node.shape is None)
    gone = next((file for file in files if file and not Path(file).exists()), None)
    if gone is None or any(node.shape is None for node in old):
        return
    keys = [f"nodes.{n}" for n in new.names if n not in old or old[n].source != new[n].source]
    keys += [k for k in ("criterion", "metrics", "outputs") if getattr(old, k) != getattr(new, k)]
    if keys:
        message = f"differs from {path}, and the network cannot be built without {gone}"
        raise Refusal.of(f"network.{keys[0]}", f"{message}; {_WAYS_OUT}")


def _meanings(graph: Graph) -> dict[str, str]:
    inputs = {node.name: "" for node in graph if node.is_input}
    return definitions(graph, _OF_TRAINING) | inputs


def _with_roles(old: Graph, new: Graph) -> Graph:
    """The saved nodes, of which the network may have dropped some, in the network's roles."""
    nodes = (_set_like(node, new[node.name]) if node.name in new else node for node in old)
    return Graph.of(nodes, new.criterion, new.metrics, new.outputs)


def _set_like(node: Node, new: Node) -> Node:
    """A saved node with the network's direction, and its settings for further training."""
    settings = {key: new.attrs[key] for key in _OF_TRAINING if key in new.attrs.keys() & node.attrs}
    return replace(node, direction=new.direction, attrs={**node.attrs, **settings})


def _constant(node: Node) -> Array | None:
    """What `constant(file=...)` now says."""
    file = node.initial and node.initial.file
    return read_array(file) if node.is_buffer and file and Path(file).exists() else None


def _file_differs(node: Node, saved: Model) -> bool:
    value, kept = _constant(node), saved.tensors.get(node.name)
    if value is None or kept is None:
        return False
    return not np.array_equal(value.astype(kept.dtype), kept)


def _value(node: Node, graph: Graph, changed: set[str], saved: Model) -> Array | None:
    """A stored node's value in the changed graph; None if it must be measured again."""
    sources = graph.needed([node.name], precomputed=False) if node.inputs else [node]
    if not any(each.owner in changed for each in sources):
        return saved.tensors.get(node.name)
    return _constant(node)


def _changed(old: Graph, new: Graph, name: str, path: str) -> Problem:
    then, now = old[name], new[name]
    if then.shape != now.shape:
        found = f"is {list(now.known_shape)} here, but {list(then.known_shape)} in {path}"
    elif then.source and then.source != now.source:
        found = f"{path} was trained with {then.source:.200}"
    else:
        found = f"has other vars, macros or files than {path} was trained with"
    return Problem(f"network.nodes.{name}", f"{found}; {_WAYS_OUT}")
