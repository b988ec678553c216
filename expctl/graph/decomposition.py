"""Composed ops as the ops that they are written in, for the backends that lack them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from expctl.graph.functions import Misuse, Op
from expctl.graph.node import Node
from expctl.graph.ops.elementwise import identity
from expctl.graph.symbols import traced_parts

_DRAW = "~draw"


def decomposed(
    nodes: Iterable[Node], *, training: bool, is_native: Callable[[Op], bool]
) -> dict[str, Node]:
    """The nodes as a backend computes them, in the same order and under the same names.

    A composed op becomes its parts unless the backend `is_native` in it, or its shape is unknown.
    """
    known = {node.name: node for node in nodes}
    pending, done = list(reversed(known.values())), {}
    while pending:
        node = pending.pop()
        node = node if training else outside_training(node)
        op = node.definition
        if op.is_composed and node.shape is not None and not is_native(op):
            parts = parts_of(node, [known[name] for name in node.inputs])
            known |= {part.name: part for part in parts}
            pending += reversed(parts)
        else:
            done[node.name] = node
    return done


def outside_training(node: Node) -> Node:
    """The node as it is outside a training step."""
    op = node.definition
    if op.training_rates:
        return replace(node, attrs={**node.attrs, **dict.fromkeys(op.training_rates, 0)})
    return passed_through(node) if op.training_only else node


def passed_through(node: Node) -> Node:
    """The node as its first input."""
    return replace(node, op=identity.name, inputs=node.inputs[:1], attrs={})


def draw_name(node: Node) -> str:
    """The name that keys a random node. A composed op's first draw goes by the op's own name."""
    return node.name.removesuffix(_DRAW)


def parts_of(node: Node, inputs: Sequence[Node]) -> list[Node]:
    """A composed node's parts, with shapes and axes. The last is its result, and has its name."""
    op, operands = node.definition, [x.operand for x in inputs]
    made, result = traced_parts(op, operands, node.attrs, f"{node.name}~part")
    last = next(reversed(made.values()), None)
    if (
        not last
        or last.name != result.name
        or last.definition.is_composed
        or last.definition.random
    ):
        last = Node(node.name, identity.name, (result.name,), shape=result.shape)
    made = {name: part for name, part in made.items() if part is not last}
    draws = [name for name, part in made.items() if part.definition.random]
    names = {name: f"{node.name}{_DRAW}{number or ''}" for number, name in enumerate(draws)}
    names[last.name] = node.name
    known, parts = {x.name: x for x in inputs}, []
    for part in (*made.values(), last):
        _check_declared(op, part.definition)
        sources = tuple(names.get(name, name) for name in part.inputs)
        name, given = names.get(part.name, part.name), [known[x] for x in sources]
        part = replace(part, name=name, inputs=sources)
        if part.definition.is_composed:
            parts_of(part, given)
        known[name] = replace(
            part, axis=part.definition.axis([x.operand for x in given], part.attrs)
        )
        parts.append(known[name])
    return parts


def _check_declared(op: Op, part: Op) -> None:
    """The checks of a network see only the composed op, so it must declare what its parts need."""
    if part.stored or part.metric:
        raise Misuse(f"an op cannot hold a {part.name}; define {op.name} as a layer")
    needs = {
        "whole_sequence": part.whole_sequence or bool(part.delay or part.whole_inputs),
        "whole_minibatch": part.whole_minibatch,
    }
    missing = [f"{trait}=True" for trait in needs if needs[trait] and not getattr(op, trait)]
    missing += ["fixed_shape=False"] * (op.fixed_shape and not part.fixed_shape)
    if missing:
        raise Misuse(f"{op.name} uses {part.name}, so its @op must say {', '.join(missing)}")
