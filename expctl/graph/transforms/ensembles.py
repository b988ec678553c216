"""Several models as one, whose outputs are their mean."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Stream
from expctl.graph.analysis.comparisons import comparisons
from expctl.graph.analysis.dependence import learned
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.transforms.inverses import undone
from expctl.graph.transforms.surgery import renamed


def ensemble_of(members: Mapping[str, Model]) -> Model:
    """The ensemble of models, or of their outlines, which are given by what messages call them.

    The criterion and the metrics are the first member's, applied to the mean. Those that need
    more of that member than its predictions, such as a penalty on its weights, are left out.
    """
    (title, first), *others = members.items()
    averaged, derived = _predictions(first.graph, title)
    streams = _shared_streams(members)
    for other_title, other in others:
        _check_alike(averaged, (title, first.graph), (other_title, other.graph))
    nodes, tensors = dict(first.graph.nodes) | derived, dict(first.tensors)
    prefixes = [f"member{number}." for number in range(1, len(members) + 1)]
    while any(name.startswith(tuple(prefixes)) for name in first.graph.nodes):
        prefixes = [f"{prefix[:-1]}_." for prefix in prefixes]  # The first is itself an ensemble.
    for prefix, member in zip(prefixes, members.values(), strict=True):
        own_nodes, own_tensors = _prefixed(member, averaged, prefix)
        nodes, tensors = {**own_nodes, **nodes}, tensors | own_tensors
    for name in averaged:
        nodes |= {node.name: node for node in _mean(first.graph[name], prefixes)}
    graph = _with_roles(Graph(nodes), first.graph, averaged)
    trainings = [each for member in members.values() for each in member.trained_on]
    return replace(
        first,
        graph=graph,
        tensors={node.name: tensors[node.name] for node in graph.stored if node.name in tensors},
        streams=streams,
        origin="other",
        trained_on=tuple(each for n, each in enumerate(trainings) if each not in trainings[:n]),
    )


def _predictions(graph: Graph, title: str) -> tuple[list[str], dict[str, Node]]:
    """The nodes to average, and the new definitions of the scores that they come from.

    An output that is a score or a choice, such as `argmax`, is instead computed from the mean.
    """
    changing = learned(graph)
    averaged = [
        name
        for name in graph.outputs
        if name in changing and name not in graph.reported and graph[name].definition.differentiable
    ]
    derived: dict[str, Node] = {}
    for name in averaged:
        derived |= undone(graph, name, [*averaged, *derived])
    for scores in (each.scores for each in comparisons(graph)):
        cut = {name: replace(graph[name], inputs=()) for name in averaged}
        left = Graph({**graph.nodes, **derived, **cut}).needed([scores.name])
        if scores.is_named and any(node.is_parameter for node in left):
            averaged.append(scores.name)
            derived |= undone(graph, scores.name, [*averaged, *derived])
    if not averaged:
        raise ExpctlError(f"{title} has no learned outputs to average; give it network.outputs")
    return averaged, derived


def _shared_streams(members: Mapping[str, Model]) -> dict[str, Stream]:
    """All members' streams, each of which must mean the same to all that have it."""
    found: dict[str, tuple[str, Stream]] = {}
    for title, member in members.items():
        for name, stream in member.streams.items():
            earlier, known = found.setdefault(name, (title, stream))
            if replace(stream, sparse=known.sparse) == known:
                continue
            what = "is encoded otherwise"
            if stream.labels != known.labels:
                what = "has other classes or words, or has them in another order,"
            elif stream.shape != known.shape:
                what = "has another shape"
            raise ExpctlError(
                f"the stream {name} {what} in {title} than in {earlier}; "
                "train the members with one reader on the same data"
            )
    return {name: stream for name, (_, stream) in found.items()}


def _check_alike(names: Sequence[str], first: tuple[str, Graph], other: tuple[str, Graph]) -> None:
    (title, graph), (other_title, other_graph) = first, other
    for node in map(graph.__getitem__, names):
        if node.name not in other_graph:
            raise ExpctlError(f"{other_title} has no node {node.name}, which {title} predicts")
        twin = other_graph[node.name]
        if None not in (node.shape, twin.shape) and node.shape != twin.shape:
            shapes = f"{list(twin.known_shape)} in {other_title}, but {list(node.known_shape)}"
            raise ExpctlError(f"{node.name} is {shapes} in {title}")


def _prefixed(
    member: Model, roots: Sequence[str], prefix: str
) -> tuple[dict[str, Node], dict[str, Array]]:
    """What the roots need of a member, under names of its own but for the streams."""
    needed = member.graph.needed(roots, precomputed=False)
    names = {node.name: prefix + node.name for node in needed if not node.is_input}
    tensors = {names[name]: value for name, value in member.tensors.items() if name in names}
    return {node.name: node for node in renamed(needed, names)}, tensors


def _mean(node: Node, prefixes: Sequence[str]) -> list[Node]:
    total, *others = (prefix + node.name for prefix in prefixes)
    parts = [Node(f"{node.name}~members", "constant", (), {"value": len(prefixes)})]
    for number, other in enumerate(others):
        parts.append(Node(f"{node.name}~sum{number}", "add", (total, other)))
        total = parts[-1].name
    source = f"the mean of {len(prefixes)} members"
    mean = Node(node.name, "divide", (total, parts[0].name), {}, source, direction=node.direction)
    return [*parts, mean]


def _with_roles(merged: Graph, first: Graph, averaged: Sequence[str]) -> Graph:
    """The merged nodes in those of the first member's roles that need none of its parameters."""
    own = {node.name for node in first.parameters}

    def possible(names: Sequence[str | None]) -> list[str]:
        needs = {name: merged.needed([name], precomputed=False) for name in names if name}
        return [name for name, nodes in needs.items() if not any(x.name in own for x in nodes)]

    criterion, metrics, outputs = map(possible, ([first.criterion], first.metrics, first.outputs))
    nodes = merged.needed([*criterion, *metrics, *outputs, *averaged], precomputed=False)
    return Graph.of(nodes, next(iter(criterion), None), metrics, outputs)
