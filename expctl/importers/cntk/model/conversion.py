"""From a CNTK network to a model: one function at a time, in dependency order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from expctl.core.errors import Refusal
from expctl.core.streams import DEFAULT_AXIS, Stream
from expctl.graph.functions import Misuse, common_axis, find_op
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.ordering import stages
from expctl.importers.cntk.model.assembly import Assembly, Unsupported, Value, Varies
from expctl.importers.cntk.model.idioms import with_idioms
from expctl.importers.cntk.model.names import Names
from expctl.importers.cntk.model.network import Function, Kind, Network, Variable
from expctl.importers.cntk.model.ops import CONVERTERS, Call
from expctl.importers.cntk.model.tidying import tidied
from expctl.importers.cntk.model.wire import Damaged

_CRITERIA = ("cross_entropy_with_softmax", "squared_error", "binary_cross_entropy")
_HINTS = {"UnpackSequence": ", which AttentionModel uses unless it has an attention_span"}


def convert(network: Network) -> Model:
    network = with_idioms(network)
    order = _order(network)
    conversion = _Conversion(network, Names(network, order))
    for uid in order:
        conversion.convert(uid)
    outputs = [conversion.names.given[uid][-1] for uid in dict.fromkeys(network.outputs)]
    nodes, tensors = tidied(conversion.close_loops(), conversion.net.tensors, outputs)
    sparse = {
        conversion.names.variables.get(v.uid): v.is_sparse for v in network.variables.values()
    }
    roles = {role: conversion.names.given[uid][-1] for role, uid in network.roles.items()}
    graph = _graph(_without_idle_axis(nodes), outputs, roles)
    streams = {
        node.name: Stream(node.shape, sparse[node.name], node.attrs["axis"])
        for node in graph
        if node.op == "input"
    }
    return Model(graph, tensors, streams)


def _order(network: Network) -> list[str]:
    """The values that the outputs need. In a loop, one whose shape is stated may come late."""
    needs: dict[str, Sequence[str]] = {}
    unsupported: dict[str, Function] = {}
    pending = list(reversed(network.outputs))
    while pending:
        uid = pending.pop()
        if uid in network.variables:
            needs[uid] = ()
        elif uid not in needs:
            function = network.producer(uid)
            if function.op not in CONVERTERS:
                unsupported.setdefault(function.op, function)
            needs[uid] = function.inputs
            pending += function.inputs
    if unsupported:
        listed = "; ".join(f"{f}{_HINTS.get(f.op, '')}" for f in unsupported.values())
        raise Unsupported(f"expctl has no counterpart of {listed}")
    unstated = {uid: [x for x in needs[uid] if x not in network.shapes] for uid in needs}
    return [uid for stage in stages(needs, unstated) for uid in stage]


class _Conversion:
    def __init__(self, network: Network, names: Names) -> None:
        self.network, self.names, self.net = network, names, Assembly()
        self.values: dict[str, Value] = {}
        self._awaited: dict[str, Value] = {}
        self._layers = {block.output: block.layer for block in network.blocks}

    def convert(self, uid: str) -> None:
        if uid in self.network.variables:
            value = self._variable(self.network.variables[uid], self.names.variables[uid])
        else:
            value = self._function(self.network.producer(uid))
        if uid in self.names.layers:
            named = self._named(value, self.names.layers[uid], uid)
            value = replace(value, node=named.node)
        for name in self.names.given[uid]:
            # A single number keeps its node, so that a criterion is still known by its op.
            shaped = value if value.size == 1 else self.net.plain(value)
            value = replace(shaped, node=self._named(shaped, name, uid).node)
        self.values[uid] = value

    def close_loops(self) -> Mapping[str, Node]:
        nodes = self.net.nodes
        for uid, early in self._awaited.items():
            if uid not in self.values or self.values[uid].shape != early.shape:
                raise Damaged(f"{uid} does not have the shape that the file states")
            source = self.net.plain(self.values[uid]).node
            nodes[early.node] = replace(nodes[early.node], inputs=(source,))
        return nodes

    def _named(self, value: Value, name: str, uid: str) -> Value:
        shape, source = self.net.nodes[value.node].shape, self._layers.get(uid, "")
        return self.net.add(Node(name, "identity", (value.node,), source=source, shape=shape))

    def _variable(self, variable: Variable, name: str) -> Value:
        if variable.kind == Kind.INPUT:
            return self._input(variable, name)
        array = variable.value
        if not isinstance(array, np.ndarray) or not array.size:
            raise Damaged(f"{variable.uid} has no value")
        if variable.kind == Kind.PARAMETER:
            rate = float(variable.needs_gradient)
            return self.net.stored("parameter", name, array, learning_rate_multiplier=rate)
        if array.size == 1 and np.isfinite(array).all() and not variable.name:
            return replace(self.net.value(array.item()), shape=array.shape)
        return self.net.stored("buffer", name, array)

    def _input(self, variable: Variable, name: str) -> Value:
        if min(variable.shape, default=1) < 1:
            raise Unsupported(f"the input {name} has an axis of free size")
        axis = next((axis.name for axis in variable.dynamic_axis if axis.ordered), None)
        axis = DEFAULT_AXIS if axis in ("defaultDynamicAxis", "") else axis
        shape = variable.shape or (1,)
        node = Node(name, "input", (), {"shape": shape, "axis": axis}, shape=shape)
        value = self.net.add(node, Varies.BY_STEP if axis else Varies.BY_RECORD)
        return replace(value, shape=variable.shape)

    def _function(self, function: Function) -> Value:
        inputs = [self._value(uid) for uid in function.inputs]
        call = Call(self.net, function, self.network, self._value, self.names.unique)
        try:
            return CONVERTERS[function.op](call, *inputs)
        except (Unsupported, Misuse) as error:
            raise Unsupported(f"{function}: {error}") from error
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            raise Damaged(f"the operands or attributes of {function} do not fit it") from error

    def _value(self, uid: str) -> Value:
        """A value, or a stand-in for one that a loop has yet to make."""
        if uid not in self.values and uid not in self._awaited:
            if uid not in self.network.shapes:
                raise Damaged(f"the loop through {uid} has no shape")
            node = Node(f"~{len(self.net.nodes)}", "identity", shape=self.network.shapes[uid])
            self._awaited[uid] = self.net.add(node, Varies.BY_STEP)
        return self.values.get(uid) or self._awaited[uid]


def _without_idle_axis(nodes: list[Node]) -> list[Node]:
    """CNTK's inputs are often sequences only because that is the default."""
    if any(node.inputs and _uses_sequence(node) for node in nodes):
        return nodes
    return [
        replace(node, attrs={**node.attrs, "axis": None})
        if node.op == "input" and node.attrs["axis"] == DEFAULT_AXIS
        else node
        for node in nodes
    ]


def _uses_sequence(node: Node) -> bool:
    return find_op(node.op).axis is not common_axis and node.op != "batch_normalize"


def _graph(nodes: list[Node], outputs: list[str], roles: Mapping[str, str]) -> Graph:
    """A trainer's loss and metric, or else the outputs that are criteria, are scores."""
    try:
        graph = Graph.of(nodes)
    except Refusal as refusal:
        raise Unsupported(str(refusal).replace("network.nodes.", "node ")) from refusal
    losses = [roles.get("loss", ""), *(name for name in outputs if graph[name].op in _CRITERIA)]
    others = [
        roles.get("metric", ""),
        *(n for n in outputs if graph[n].op == "classification_error"),
    ]
    scores = [name for name in dict.fromkeys(losses + others) if name and graph[name].size == 1]
    criterion = next((name for name in scores if name in losses), None)
    return replace(
        graph,
        criterion=criterion,
        metrics=tuple(name for name in scores if name != criterion),
        outputs=tuple([name for name in outputs if name not in scores] or scores),
    )
