"""Orders nodes, and infers and checks their shapes and axes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod

from expctl.core.errors import Problem, Refusal, suggestion
from expctl.graph.decomposition import parts_of
from expctl.graph.functions import Misuse, find_op
from expctl.graph.loops import Loop, is_loop, node_stages
from expctl.graph.node import Node
from expctl.graph.symbols import MAX_WITH_COPIES, checked_size

MAX_STORED = 10**10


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
                    done |= _loop(Loop(stage), done)
                else:
                    done[stage[0].name] = _one(stage[0], done)
            except Refusal as refusal:
                problems += refusal.problems
    problems += _role_problems(given, done, scalars, outputs)
    stored = sum(prod(node.shape or ()) for node in done.values() if node.is_stored)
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
            elif role != "metrics" and name in done and done[name].definition.metric:
                yield Problem(f"network.{role}", only_reported(done[name]))


def only_reported(node: Node) -> str:
    """What to say where a whole-set metric stands in place of a node with values."""
    return (
        f"{node.label} is a score of a whole data set, with no value for a sample; "
        "it can only be a node of its own in network.metrics or eval_nodes"
    )


def _by_name(nodes: Iterable[Node]) -> dict[str, Node]:
    given: dict[str, Node] = {}
    for node in nodes:
        if given.setdefault(node.name, node) is not node:
            raise _refusal(node, "two nodes have this name")
    if len(given) > MAX_WITH_COPIES:
        raise Refusal.of("network.nodes", f"{len(given):,} ops; the limit is {MAX_WITH_COPIES:,}")
    for node in given.values():
        try:
            find_op(node.op).check_count(len(node.inputs))
        except Misuse as error:
            raise _refusal(node, f"{node.source or node.op}: {error}") from error
        for name in node.inputs:
            if name not in given:
                raise _refusal(node, f"its input {name} does not exist")
    return given


def _refusal(node: Node, message: str) -> Refusal:
    return Refusal.of(f"network.nodes.{node.owner}", message)


def _one(node: Node, known: Mapping[str, Node]) -> Node:
    inputs = [known[name] for name in node.inputs]
    op, operands = node.definition, [x.operand for x in inputs]
    try:
        if whole := next((x for x in inputs if x.definition.metric), None):
            raise Misuse(only_reported(whole))
        # An attribute that depends on unread data is missing, and so are all the others.
        pending = node.attrs.get("pending", False)
        attrs = node.attrs if pending else op.checked_attrs(node.attrs)
        unknown = pending or any(x.shape is None for x in inputs)
        shape = None if unknown or op.is_composed else checked_size(op.shape(operands, attrs))
        done = replace(node, attrs=attrs, shape=shape, axis=op.axis(operands, attrs))
        return _composed(done, inputs) if op.is_composed and not unknown else done
    except Misuse as error:
        raise _refusal(node, f"{node.source or node.op}: {error}") from error


def _composed(node: Node, inputs: Sequence[Node]) -> Node:
    """A composed node with the shape of its parts' result, which must lie on its axis."""
    result = parts_of(node, inputs)[-1]
    if result.axis != node.axis:
        raise Misuse(
            f"the result of {node.op} is not on the axis that its @op declares; for one that "
            "reduces a sequence, say axis=per_record"
        )
    return replace(node, shape=result.shape)


def _loop(loop: Loop, done: Mapping[str, Node]) -> dict[str, Node]:
    for node, fault in loop.faults():
        raise _refusal(node, fault)
    known = {x: done[x] for node in loop.nodes for x in node.inputs if x not in loop.names}
    axis = next((known[name].axis for name in loop.stepped if known[name].is_sequence), None)
    if axis is None:
        hint = "does its stream say `sequence: true`? Else give it steps with broadcast_as"
        raise _refusal(loop.nodes[-1], f"no sequence enters this loop; {hint}")
    for node in loop.delays:
        shape = node.attrs.get("shape")
        listed = isinstance(shape, list | tuple) and all(isinstance(n, int) for n in shape)
        known[node.name] = replace(node, shape=tuple(shape or ()) if listed else None, axis=axis)
    for node in (*loop.body, *loop.delays):
        known[node.name] = _one(node, known)
    return {node.name: known[node.name] for node in loop.nodes}
