"""Orders primitive nodes, and infers and checks their shapes and axes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod

from expctl.core.errors import Problem, Refusal, suggestion
from expctl.core.streams import MAX_ELEMENTS, Shape
from expctl.graph.functions import Misuse, Operand, find_op
from expctl.graph.node import DELAYS, STORED, Node
from expctl.graph.ordering import components, stages

MAX_NODES = 50_000
MAX_RANK = 7
MAX_STORED = 10**10


def inputs_now(node: Node) -> tuple[str, ...]:
    """The inputs whose value at the same step the node needs."""
    return node.inputs[1:] if node.op in DELAYS else node.inputs


def node_stages(nodes: Mapping[str, Node]) -> list[list[Node]]:
    """Single nodes and whole loops, in an order in which they can be computed."""
    needs = {name: node.inputs for name, node in nodes.items()}
    now = {name: inputs_now(node) for name, node in nodes.items()}
    return [[nodes[name] for name in stage] for stage in stages(needs, now)]


def is_loop(stage: Sequence[Node]) -> bool:
    return len(stage) > 1 or stage[0].name in stage[0].inputs


def crossing(stages: Sequence[Sequence[Node]]) -> set[str]:
    """The nodes whose values are used outside their own stage."""
    stage_of = {node.name: number for number, stage in enumerate(stages) for node in stage}
    uses = ((x, number) for number, stage in enumerate(stages) for n in stage for x in n.inputs)
    return {name for name, number in uses if stage_of[name] != number}


def checked_size(shape: Shape) -> Shape:
    if len(shape) > MAX_RANK:
        raise Misuse(f"the result has {len(shape)} axes; the limit is {MAX_RANK}")
    if prod(shape) > MAX_ELEMENTS:
        raise Misuse(f"the result is {list(shape)}; the limit is {MAX_ELEMENTS:,} elements")
    return shape


def infer(
    nodes: Iterable[Node], scalars: Mapping[str, Sequence[str]], outputs: Sequence[str]
) -> dict[str, Node]:
    """The nodes in order, with shapes and axes. `scalars` lists the reported nodes by role."""
    given = _by_name(nodes)
    done: dict[str, Node] = {}
    problems: list[Problem] = []
    for stage in node_stages(given):
        names = {node.name for node in stage}
        if all(name in done or name in names for node in stage for name in node.inputs):
            try:
                if is_loop(stage):
                    done |= _loop(stage, done)
                else:
                    done[stage[0].name] = _one(stage[0], done)
            except Refusal as refusal:
                problems += refusal.problems
    problems += _role_problems(given, done, scalars, outputs)
    stored = sum(prod(node.shape or ()) for node in done.values() if node.op in STORED)
    if stored > MAX_STORED:
        message = f"the parameters hold {stored:,} numbers; the limit is {MAX_STORED:,}"
        problems.append(Problem("network.nodes", message))
    if problems:
        raise Refusal(problems)
    return done


def _role_problems(
    given: Mapping[str, Node],
    done: Mapping[str, Node],
    scalars: Mapping[str, Sequence[str]],
    outputs: Sequence[str],
) -> Iterator[Problem]:
    named = [name for name, node in given.items() if node.is_named]
    for role, listed in {**scalars, "outputs": outputs}.items():
        for name in listed:
            shape = done[name].shape if name in done else None
            if name not in given:
                message = f"there is no node {name}{suggestion(name, named)}"
                yield Problem(f"network.{role}", message)
            elif role in scalars and prod(shape or ()) != 1:
                message = f"{name} is {list(shape or ())}, not one number; use reduce_sum"
                yield Problem(f"network.{role}", message)
            elif role != "metrics" and name in done and find_op(done[name].op).metric:
                yield Problem(f"network.{role}", only_reported(done[name]))


def only_reported(node: Node) -> str:
    """What to say where a whole-set metric stands in place of a node with values."""
    return (
        f"{_label(node)} is a score of a whole data set, with no value for a sample; "
        "it can only be a node of its own in network.metrics or eval_nodes"
    )


def _by_name(nodes: Iterable[Node]) -> dict[str, Node]:
    given: dict[str, Node] = {}
    for node in nodes:
        if given.setdefault(node.name, node) is not node:
            raise _refusal(node, "two nodes have this name")
    if len(given) > MAX_NODES:
        raise Refusal.of("network.nodes", f"{len(given):,} ops; the limit is {MAX_NODES:,}")
    for node in given.values():
        for name in node.inputs:
            if name not in given:
                raise _refusal(node, f"its input {name} does not exist")
    return given


def _refusal(node: Node, message: str) -> Refusal:
    return Refusal.of(f"network.nodes.{node.owner}", message)


def _one(node: Node, known: Mapping[str, Node]) -> Node:
    inputs = [known[name] for name in node.inputs]
    operands = [Operand(_label(x), x.shape or (), x.axis) for x in inputs]
    try:
        op = find_op(node.op)
        op.check_count(len(inputs))
        if whole := next((x for x in inputs if find_op(x.op).metric), None):
            raise Misuse(only_reported(whole))
        # An attribute that depends on unread data is missing, and so are all the others.
        pending = node.attrs.get("pending", False)
        attrs = node.attrs if pending else op.checked_attrs(node.attrs)
        unknown = pending or any(x.shape is None for x in inputs)
        shape = None if unknown else checked_size(op.shape(operands, attrs))
        if node.op == "sequence_gather":  # Its axis is named after the condition.
            operands[1] = replace(operands[1], label=inputs[1].name)
        if node.op == "batch_normalize" and any(x.op != "buffer" for x in inputs[3:]):
            raise Misuse("the running statistics of batch_norm must be its own")
        return replace(node, attrs=attrs, shape=shape, axis=op.axis(operands, attrs))
    except Misuse as error:
        raise _refusal(node, f"{node.source or node.op}: {error}") from error


def _label(node: Node) -> str:
    return node.name if node.is_named else node.source or node.op


def _loop(stage: list[Node], done: Mapping[str, Node]) -> dict[str, Node]:
    _check_loop(stage)
    names = {node.name for node in stage}
    known = {name: done[name] for node in stage for name in node.inputs if name not in names}
    stepped = [
        n.inputs[:1] if n.op == "attend" else inputs_now(n) for n in stage if n.op not in DELAYS
    ]
    outside = [known[name] for inputs in stepped for name in inputs if name not in names]
    axis = next((node.axis for node in outside if node.is_sequence), None)
    if axis is None:
        hint = "does its stream say `sequence: true`? Else give it steps with broadcast_as"
        raise _refusal(stage[-1], f"no sequence enters this loop; {hint}")
    delays = [node for node in stage if node.op in DELAYS]
    for node in delays:
        shape = node.attrs.get("shape")
        listed = isinstance(shape, list | tuple) and all(isinstance(n, int) for n in shape)
        known[node.name] = replace(node, shape=tuple(shape or ()) if listed else None, axis=axis)
    for node in [node for node in stage if node.op not in DELAYS] + delays:
        known[node.name] = _one(node, known)
    return {node.name: known[node.name] for node in stage}


def _check_loop(stage: list[Node]) -> None:
    nodes = {node.name: node for node in stage}
    for group in components({node.name: inputs_now(node) for node in stage}):
        if len(group) > 1 or group[0] in inputs_now(nodes[group[0]]):
            members = ", ".join(dict.fromkeys(nodes[name].owner for name in group))
            message = f"the cycle through {members} needs a past_value or future_value"
            raise _refusal(nodes[group[0]], message)
    if len({node.op for node in stage if node.op in DELAYS}) > 1:
        raise _refusal(stage[-1], "one loop cannot go through both past_value and future_value")
    for node in stage:
        try:
            stepwise = find_op(node.op).stepwise
        except Misuse as error:
            raise _refusal(node, str(error)) from error
        whole = node.inputs[1:] if node.op in ("attend", *DELAYS) else ()
        if not stepwise or any(name in nodes for name in whole):
            message = "needs all steps at once, so it cannot be inside the loop that makes them"
            raise _refusal(node, f"{node.source or node.op} {message}")
