"""Whether a network's scores can see the label that they predict."""

import math
from collections.abc import Iterable, Iterator, Mapping

from expctl.core.errors import Problem
from expctl.graph.analysis.comparisons import Comparison, comparisons
from expctl.graph.graph import Graph
from expctl.graph.loops import is_loop, node_stages
from expctl.graph.node import Node
from expctl.graph.ops.sequences import first, sequence_slice

_Stretch = tuple[float, float]
"""Steps t + low to t + high of a stream, as seen from step t."""
_View = dict[str, tuple[_Stretch, ...]]
"""By stream, the steps whose values reach a node."""
_ALL: _Stretch = (-math.inf, math.inf)
_MOST_STRETCHES = 64


def seen_labels(graph: Graph, leaders: Mapping[str, str]) -> Iterator[Problem]:
    """Each score of the criterion that depends on its own label.

    `leaders` gives, for a stream that is `next_of` another, that other. A network that rebuilds
    the numbers that it is given, as an autoencoder does, is left alone.
    """
    views = _views(graph, leaders)
    for found in comparisons(graph):
        if len(own := views[found.target.name]) != 1 or _rebuilds(graph, found, views):
            continue
        ((stream, steps),) = own.items()
        (low, high), seen = steps[0], views[found.scores.name].get(stream, ())
        one_label = not graph[stream].is_sequence if stream in graph else False
        one_label |= len(steps) == 1 and low == high
        if one_label and any(a <= low and high <= b for a, b in seen):
            way = _way(graph, found.scores, views, stream, steps[0])
            yield Problem(
                f"network.nodes.{found.scores.owner}",
                f"{found.scores.label} can see {found.target.label}, which it is to predict, {way}",
            )


def _rebuilds(graph: Graph, found: Comparison, views: Mapping[str, _View]) -> bool:
    """Whether numbers are predicted from nothing but themselves, or by way of a random draw."""
    if found.node.definition.classifies:
        return False
    target, scores = views[found.target.name], views[found.scores.name]
    ops = (node.definition for node in graph.needed([found.scores.name]))
    shifted = any(steps not in (((0, 0),), (_ALL,)) for steps in target.values())
    alone = scores.keys() == target.keys() and not shifted
    return alone or any(op.random and not (op.training_only or op.training_rates) for op in ops)


def _way(
    graph: Graph, scores: Node, views: Mapping[str, _View], stream: str, label: _Stretch
) -> str:
    """Where the label gets in, and what to do about it."""
    node = next(
        node
        for node in graph.needed([scores.name])
        if any(
            low <= label[0] and label[1] <= high for low, high in views[node.name].get(stream, ())
        )
    )
    if node.is_input:
        return f"since it reads {node.name}" + "; take its past_value" * node.is_sequence
    hint = "set causal=true" if "causal" in node.attrs else "let each step see only earlier ones"
    return f"through the {node.op} in {node.owner}; {hint}"


def _views(graph: Graph, leaders: Mapping[str, str]) -> dict[str, _View]:
    views: dict[str, _View] = {node.name: {} for node in graph}
    for stage in node_stages(graph.nodes):
        looping, changed = is_loop(stage), True
        while changed:
            before = [views[node.name] for node in stage]
            for node in stage:
                views[node.name] = _view(node, views, leaders, looping)
            changed = looping and before != [views[node.name] for node in stage]
    return views


def _view(
    node: Node, views: Mapping[str, _View], leaders: Mapping[str, str], looping: bool
) -> _View:
    if node.is_input and node.name in leaders:
        return {leaders[node.name]: ((1, 1),)}
    if node.is_input:
        return {node.name: ((0, 0) if node.is_sequence else _ALL,)}
    op, found = node.definition, dict[str, list[_Stretch]]()
    unread = op.positions(op.axis_input) if op.axis_input else ()
    for place, name in enumerate(() if node.is_precomputed else node.inputs):
        if place not in unread:
            back, on = _reach(node, place, looping)
            for stream, steps in views[name].items():
                found.setdefault(stream, []).extend((low + back, high + on) for low, high in steps)
    return {stream: _merged(steps) for stream, steps in found.items()}


def _reach(node: Node, place: int, looping: bool) -> _Stretch:
    """The steps of one input that step t of a node reads."""
    op, attrs = node.definition, node.attrs
    if op.delay and place == 0:
        steps = attrs["steps"] if isinstance(attrs["steps"], int) else 1
        furthest = math.inf if looping else steps
        return (-furthest, -steps) if op.delay == "past" else (steps, furthest)
    if node.is_a(sequence_slice) and isinstance(begin := attrs["begin"], int) and begin >= 0:
        return begin, begin
    if op.whole_sequence or place in op.positions(*op.whole_inputs):
        return (-math.inf, 0) if op.causal(attrs) or node.is_a(first) else _ALL
    return 0, 0


def _merged(stretches: Iterable[_Stretch]) -> tuple[_Stretch, ...]:
    """The same steps in order. Of very many stretches, the earliest become one."""
    merged: list[_Stretch] = []
    for low, high in sorted(stretches):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    if (spare := len(merged) - _MOST_STRETCHES) > 0:
        merged[: spare + 1] = [(merged[0][0], merged[spare][1])]
    return tuple(merged)
