"""Which op of a minibatch first made a value or a gradient that is not finite."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from expctl.backends.step import Sighting
from expctl.backends.tf.optimizers.inspection import Inspection
from expctl.core.streams import Array
from expctl.graph.analysis.dependence import downstream
from expctl.graph.graph import Graph
from expctl.graph.loops import Loop, is_loop
from expctl.graph.node import Node
from expctl.graph.ops.elementwise import exp

_HUGE = 1e15
"""From inputs beyond this, a result is taken to have overflowed."""


@dataclass(frozen=True)
class Origin:
    """Where a minibatch went wrong."""

    what: str
    records: Array
    """The records that it went wrong for, by their places in the minibatch."""
    advice: str | None
    """None where values have merely grown too large."""


def origin_in(inspection: Inspection) -> Origin | None:
    """None if the criterion and its gradients are finite."""
    graph = Graph({node.name: node for stage in inspection.descent.stages for node in stage})
    values = inspection.values()
    return _of_values(inspection, graph, values) or _of_gradients(inspection, graph, values)


def _of_values(
    inspection: Inspection, graph: Graph, values: Mapping[str, Sighting]
) -> Origin | None:
    inputs = {node.name: node.inputs for node in graph}
    lost = _lost([inspection.descent.objective.criterion], inputs, values)
    for stage in inspection.descent.stages:
        if nodes := [node for node in stage if node.name in lost]:
            back = is_loop(stage) and Loop(stage).backwards
            node = min(
                nodes, key=lambda n: -values[n.name].rows[-1] if back else values[n.name].rows[0]
            )
            found = values[node.name]
            if not node.inputs:
                return Origin(
                    f"{node.owner} holds {found.fault}", found.records, "Check its values."
                )
            what = f"the first value that is not finite is {found.fault}, from {_named(node)}"
            advice = f"Keep the inputs of {node.op} where it is finite, as with clip or + 1e-6."
            return _with_inputs(what, node, graph, values, found, advice)
    return None


def _of_gradients(
    inspection: Inspection, graph: Graph, values: Mapping[str, Sighting]
) -> Origin | None:
    descent = inspection.descent
    if not (learning := downstream(graph, set(descent.gradient_shapes))):
        return None
    gradients = inspection.gradients(sorted(learning))
    stage_of = {node.name: stage for stage in descent.stages for node in stage}
    users: dict[str, list[str]] = {node.name: [] for node in graph}
    for node in graph:
        for name in node.inputs:  # What enters a loop gets its gradient from all of it.
            users[name] += [each.name for each in stage_of[node.name]]
    if not (lost := _lost(descent.gradient_shapes, users, gradients)):
        return None
    source = [name for name in graph.nodes if name in lost][-1]
    using = [node for node in graph if source in node.inputs and node not in stage_of[source]]
    using.sort(key=lambda node: is_loop(stage_of[node.name]))
    for node in using:
        looping = is_loop(stage_of[node.name])
        if looping or node is using[-1] or _is_lost(inspection.passes_back(node, source)):
            where = f"the loop through {node.owner}" if looping else _named(node)
            what = (
                f"all values are finite, but the gradient of {where} is {gradients[source].fault}"
            )
            advice = f"Keep the inputs of {node.op} where its slope is finite, as with + 1e-6."
            return _with_inputs(
                what, node, graph, values, gradients[source], None if looping else advice
            )
    return None


def _is_lost(found: Sighting | None) -> bool:
    return found is not None and found.fault is not None


def _lost(
    starts: Iterable[str], leads_to: Mapping[str, Iterable[str]], found: Mapping[str, Sighting]
) -> set[str]:
    """What is not finite and joined to a start by more that is not. The rest was masked."""
    lost, pending = set(), list(starts)
    while pending:
        if (name := pending.pop()) not in lost and _is_lost(found.get(name)):
            lost.add(name)
            pending += leads_to[name]
    return lost


def _named(node: Node) -> str:
    return f"{node.source or node.op} in the node {node.owner}"


def _with_inputs(
    what: str,
    node: Node,
    graph: Graph,
    values: Mapping[str, Sighting],
    found: Sighting,
    advice: str | None,
) -> Origin:
    inputs = {name: values[name] for name in node.inputs if values[name].low <= values[name].high}
    ranges = [f"{graph[n].label} is from {x.low:.4g} to {x.high:.4g}" for n, x in inputs.items()]
    grown = node.is_a(exp) or any(max(-x.low, x.high) > _HUGE for x in inputs.values())
    where = f", where {' and '.join(ranges)}" if ranges else ""
    return Origin(what + where, found.records, None if grown else advice)
