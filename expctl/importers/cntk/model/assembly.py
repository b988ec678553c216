"""The graph under construction, in which a value has the shape that it has in CNTK."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from math import prod
from typing import Any

import numpy as np

from expctl.core.streams import Array, Shape
from expctl.graph.functions import Misuse, Operand, find_op
from expctl.graph.node import Node
from expctl.graph.symbols import MAX_NODES, checked_size, traced_parts

_PER_RECORD = ("first", "last", "sequence_sum", "sequence_mean", "sequence_max")


class Unsupported(Exception):
    """The model uses something that has no counterpart here."""


class Varies(IntEnum):
    NEVER = 0
    BY_RECORD = 1
    BY_STEP = 2


@dataclass(frozen=True)
class Value:
    """A node's elements under CNTK's shape. The node is rearranged only when an op needs that."""

    node: str
    shape: Shape
    varies: Varies = Varies.NEVER
    channels_last: bool = False
    """Whether the node holds the first axis last, as image ops do."""

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)


class Assembly:
    """Nodes under working names, which start with ~ unless they are final."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.tensors: dict[str, Array] = {}
        self._made: dict[str, Value] = {}

    def op(self, op: str, *inputs: Value | float, **attrs: Any) -> Value:
        """Apply one of our ops to values as CNTK lays them out."""
        return self.direct(op, *(self.plain(self.value(x)) for x in inputs), **attrs)

    def direct(self, op: str, *inputs: Value, **attrs: Any) -> Value:
        """Apply an op to the nodes as they are. Equal ops on equal nodes are made once."""
        names = tuple(x.node for x in inputs)
        key = repr((op, names, attrs))
        if key not in self._made or op == "dropout":
            rule = find_op(op)
            attrs = rule.checked_attrs(attrs)
            operands = [Operand("an operand", self.nodes[x].known_shape, name=x) for x in names]
            if rule.is_composed:
                shape = traced_parts(rule, operands, attrs, "~part")[1].shape
            else:
                shape = checked_size(rule.shape(operands, attrs))
            varies = max((x.varies for x in inputs), default=Varies.NEVER)
            node = Node(f"~{len(self.nodes)}", op, names, attrs, shape=shape)
            self._made[key] = self.add(node, Varies.BY_RECORD if op in _PER_RECORD else varies)
        return self._made[key]

    def add(self, node: Node, varies: Varies = Varies.NEVER) -> Value:
        if len(self.nodes) >= MAX_NODES:
            raise Misuse(f"the network expands to more than {MAX_NODES:,} ops")
        self.nodes[node.name] = node
        return Value(node.name, node.known_shape, varies)

    def stored(self, op: str, name: str, array: Array, **attrs: Any) -> Value:
        self.tensors[name] = array
        return self.add(Node(name, op, (), {"shape": array.shape, **attrs}, shape=array.shape))

    def value(self, x: Value | float) -> Value:
        return x if isinstance(x, Value) else self.direct("constant", value=x)

    def array(self, x: Value) -> Array:
        """The numbers of a parameter or constant."""
        node = self.nodes[x.node]
        if node.op != "constant" and node.name not in self.tensors:
            raise Unsupported("an operand that must be stored is computed")
        return np.reshape(self.tensors.get(node.name, node.attrs.get("value", 0)), x.shape)

    def number(self, name: str) -> float | None:
        """The value of a node that is a single constant number."""
        node = self.nodes[name]
        return float(node.attrs["value"]) if node.op == "constant" else None

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if tuple(shape) == x.shape:
            return x
        if prod(shape) != x.size or min(shape, default=1) < 1:
            raise Misuse(f"{list(x.shape)} does not fill {list(shape)}")
        same_channels = x.channels_last and tuple(shape[:1]) == x.shape[:1]
        return replace(x if same_channels else self._in_order(x), shape=tuple(shape))

    def plain(self, x: Value) -> Value:
        """x as a node of CNTK's shape and order."""
        return self._shaped(self._in_order(x), x.shape)

    def last(self, x: Value) -> Value:
        """x as a node that has the first axis last."""
        moved = (*x.shape[1:], *x.shape[:1])
        if x.channels_last or prod(x.shape[:1]) in (1, x.size):
            return self._shaped(x, moved)
        return self.op("transpose", x, perm=(*range(1, x.rank), 0))

    def first(self, y: Value) -> Value:
        """Undoes `last` for a result, at no cost."""
        return replace(y, shape=(*y.shape[-1:], *y.shape[:-1]), channels_last=y.rank > 1)

    def slice(self, x: Value, axis: int, start: int, stop: int) -> Value:
        if (start, stop) == (0, x.shape[axis]):
            return x
        return self.op("slice", x, bounds=[*[(None, None, None)] * axis, (start, stop, None)])

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        if len(parts) == 1:
            return parts[0]
        if any(x.channels_last for x in parts):
            moved = (axis - 1) % parts[0].rank
            return self.first(self.direct("concat", *map(self.last, parts), axis=moved))
        return self.op("concat", *parts, axis=axis)

    def _in_order(self, x: Value) -> Value:
        if x.channels_last and prod(x.shape[:1]) not in (1, x.size):
            return self.direct("transpose", self.last(x), perm=(x.rank - 1, *range(x.rank - 1)))
        return replace(x, channels_last=False)

    def _shaped(self, x: Value, shape: Shape) -> Value:
        if self.nodes[x.node].shape == shape:
            return Value(x.node, shape, x.varies)
        return self.direct("reshape", x, shape=shape)
