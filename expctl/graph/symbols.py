"""A graph under construction, as expressions, layers and composed ops see it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import count
from math import prod
from typing import Any

from expctl.core.streams import MAX_ELEMENTS, Shape
from expctl.graph.functions import RECORD, Function, Layer, Misuse, Op, Operand, broadcast, find_op
from expctl.graph.initializers import Initializer
from expctl.graph.node import Node

MAX_NODES = 50_000
MAX_WITH_COPIES = 200_000
"""The limit on all nodes, where those in the later copies of a `repeat` count too."""
MAX_RANK = 7
_SOME_AXIS = "?"


def checked_size(shape: Shape) -> Shape:
    if len(shape) > MAX_RANK:
        raise Misuse(f"the result has {len(shape)} axes; the limit is {MAX_RANK}")
    if prod(shape) > MAX_ELEMENTS:
        raise Misuse(f"the result is {list(shape)}; the limit is {MAX_ELEMENTS:,} elements")
    return shape


class TooLarge(Misuse):
    """A limit was passed, so building stops at once."""


class Unknown:
    """A size that depends on data that has not been read, or on a loop not yet closed."""

    def __repr__(self) -> str:
        return "?"


UNKNOWN: Any = Unknown()


def is_unknown(value: Any) -> bool:
    return value is UNKNOWN or (isinstance(value, list | tuple) and any(map(is_unknown, value)))


@dataclass
class Draft:
    """The nodes so far, under working names."""

    nodes: dict[str, Node] = field(default_factory=dict)
    guessing: bool = False
    """Whether an op with an unknown input guesses its shape from the others, to close a loop."""
    guessed: set[str] = field(default_factory=set)
    """The nodes whose shapes rest on a guess."""
    copying: bool = False
    """Whether new nodes are part of a later copy of a `repeat`."""
    copied: int = 0
    """How many nodes are."""
    shared: dict[str, str] = field(default_factory=dict)
    """For a stored node's name in one call of a shared macro, the name that all calls use."""
    shareable: set[str] = field(default_factory=set)

    def axis_of(self, name: str) -> str | None:
        """A node's axis as far as is known. A loop's has no name yet, and `Graph.of` checks all."""
        return node.axis if (node := self.nodes.get(name)) else None


@dataclass(frozen=True)
class Symbol:
    """A node, with Python's operators, which add their nodes to `scope`."""

    name: str
    shape: Shape | None
    scope: "Scope"
    label: str

    def __repr__(self) -> str:
        return self.label

    @property
    def dim(self) -> Any:
        return UNKNOWN if self.shape is None else prod(self.shape)

    @property
    def channels(self) -> Any:
        """The size of the last axis."""
        return UNKNOWN if self.shape is None else prod(self.shape[-1:])

    @property
    def is_sequence(self) -> bool:
        return self.scope.draft.axis_of(self.name) not in (None, RECORD)

    @property
    def operand(self) -> Operand:
        """What rules and messages take, with no axes while the shape is unknown."""
        return Operand(self.label, self.shape or (), self.scope.draft.axis_of(self.name), self.name)

    def apply(self, op: str, *others: Any, **attrs: Any) -> "Symbol":
        return self.scope.op(op, self, *others, **attrs)

    def along(self, axis: int, start: int | None, stop: int | None, step: int = 1) -> "Symbol":
        """A slice of one axis."""
        if self.shape is None:
            return self.apply("slice", bounds=UNKNOWN)
        before = [(None, None, None)] * (axis % len(self.shape))
        return self.apply("slice", bounds=[*before, (start, stop, step)])

    def __add__(self, other: Any) -> "Symbol":
        return self.apply("add", other)

    def __sub__(self, other: Any) -> "Symbol":
        return self.apply("subtract", other)

    def __mul__(self, other: Any) -> "Symbol":
        return self.apply("multiply", other)

    def __truediv__(self, other: Any) -> "Symbol":
        return self.apply("divide", other)

    def __matmul__(self, other: Any) -> "Symbol":
        return self.apply("matmul", other)

    def __pow__(self, other: Any) -> "Symbol":
        return self.apply("power", other)

    def __lt__(self, other: Any) -> "Symbol":
        return self.apply("less", other)

    def __le__(self, other: Any) -> "Symbol":
        return self.apply("less_equal", other)

    def __gt__(self, other: Any) -> "Symbol":
        return self.apply("greater", other)

    def __ge__(self, other: Any) -> "Symbol":
        return self.apply("greater_equal", other)

    def __radd__(self, other: Any) -> "Symbol":
        return self.scope.op("add", other, self)

    def __rsub__(self, other: Any) -> "Symbol":
        return self.scope.op("subtract", other, self)

    def __rmul__(self, other: Any) -> "Symbol":
        return self.scope.op("multiply", other, self)

    def __rtruediv__(self, other: Any) -> "Symbol":
        return self.scope.op("divide", other, self)

    def __neg__(self) -> "Symbol":
        return self.apply("negative")

    def __getitem__(self, part: slice) -> "Symbol":
        return self.apply("slice", bounds=[(part.start, part.stop, part.step)])


class _Names:
    """Hands out the names below one: the outermost layer gets `h`, others `h.dense`, `h.dense2`."""

    def __init__(self, base: str) -> None:
        self.base, self._taken = base, False
        self._counts: Counter[str] = Counter()

    def claim(self, kind: str) -> str:
        name = self.part(kind) if self._taken else self.base
        self._taken = True
        return name

    def part(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{self.base}.{kind}{number if (number := self._counts[kind]) > 1 else ''}"


class Scope:
    """Adds the nodes of one named node's expression, or of one layer within it."""

    def __init__(self, draft: Draft, owner: str) -> None:
        self.draft = draft
        self.owner = owner
        self.path = owner
        """What the names of a macro's nodes begin with."""
        self.prefix = owner
        """What the names of parameters begin with. It is `path`, except in a shared macro."""
        self.is_shared = False
        self.made: set[str] = set()
        self._numbers = count(1)
        self._paths, self._prefixes = _Names(owner), _Names(owner)

    def claim(self, kind: str) -> "Scope":
        """A scope for a layer or macro within this one's expression."""
        inner = copy(self)
        inner.path, inner.prefix = self._paths.claim(kind), self._prefixes.claim(kind)
        return inner

    def sharing(self, macro: str) -> "Scope":
        """This scope with the parameters of a shared macro in place of its own."""
        inner = copy(self)
        inner.prefix, inner._prefixes, inner.is_shared = macro, _Names(macro), True
        return inner

    def below(self, name: str) -> "Scope":
        """The scope of a node of the macro, or a copy of the `repeat`, that claimed this one."""
        inner = Scope(self.draft, f"{self.path}.{name}")
        return inner.sharing(f"{self.prefix}.{name}") if self.is_shared else inner

    def call(self, function: Function, args: Sequence[Any], keywords: Mapping[str, Any]) -> Symbol:
        """Apply an op or a layer to symbols and plain values."""
        inputs: list[Symbol] = []
        arguments = function.bind(args, keywords)
        for name, value in arguments.items():
            if not function.takes_node(name):
                arguments[name] = _attribute(function, name, value)
            elif function.takes_list(name):
                if not isinstance(value, list | tuple):
                    raise Misuse(f"{function.name} takes a list, as in {function.name}([a, b])")
                inputs += map(self.symbol, value)
            elif value is not None or function.signature.parameters[name].default is not None:
                arguments[name] = self.symbol(value)
                inputs.append(arguments[name])
        if isinstance(function, Layer):
            result: Symbol = function.body(self, **arguments)
            return result
        assert isinstance(function, Op)
        attrs = {k: v for k, v in arguments.items() if not function.takes_node(k)}
        return self.add(function.name, inputs, attrs)

    def op(self, op: str, *args: Any, **keywords: Any) -> Symbol:
        return self.call(find_op(op), args, keywords)

    def symbol(self, value: Any) -> Symbol:
        """A node as it is; a number or nested list as a constant."""
        if isinstance(value, Symbol):
            return replace(value, scope=self)
        return replace(self.op("constant", value), label=f"{value!r:.40}")

    def find(self, name: str) -> Symbol | None:
        node = self.draft.nodes.get(self.draft.shared.get(name, name))
        return Symbol(node.name, node.shape, self, name) if node else None

    def stored(self, op: str, part: str | None, initial: Initializer, **attrs: Any) -> Symbol:
        """A parameter or buffer named `<prefix>.<part>`, or after its op if there is no part."""
        checked = {key: _attribute(find_op(op), key, value) for key, value in attrs.items()}
        name = f"{self.prefix}.{part}" if part else self._prefixes.part(op)
        if self.is_shared:
            self.draft.shared[f"{self.path}.{part or op}"] = name
            if name in self.draft.shareable and (earlier := self._reused(name, checked, initial)):
                return earlier
            self.draft.shareable.add(name)
        return self.add(op, [], checked, name=name, initial=initial)

    def _reused(self, name: str, attrs: Mapping[str, Any], initial: Initializer) -> Symbol | None:
        """What an earlier call of a shared macro made. If that lacks a shape, it gives way."""
        node, shape = self.draft.nodes[name], attrs["shape"]
        if node.shape is None:
            del self.draft.nodes[name]
            return None
        if shape is not UNKNOWN and shape != node.shape:
            raise Misuse(
                f"the shared {name} is {list(node.shape)} elsewhere, and not {list(shape)}"
            )
        if not is_unknown([*attrs.values()]) and (attrs, initial) != (node.attrs, node.initial):
            raise Misuse(f"the shared {name} has another first value or rate elsewhere")
        self.made.add(name)
        return Symbol(name, node.shape, self, name)

    def parameter(self, part: str, shape: Any, initial: Initializer, **attrs: Any) -> Symbol:
        return self.stored("parameter", part, initial, shape=shape, **attrs)

    def add(
        self,
        op: str,
        inputs: Sequence[Symbol],
        attrs: Mapping[str, Any],
        *,
        name: str | None = None,
        initial: Initializer | None = None,
    ) -> Symbol:
        """Add a node whose attributes are valid or UNKNOWN."""
        definition = find_op(op)
        if any(value is UNKNOWN for value in attrs.values()):
            attrs, shape = {**attrs, "pending": True}, None
        else:
            shape = self._shape(definition, inputs, attrs)
        if definition.delay and shape is not None:  # It may turn out to be part of a loop.
            attrs = {**attrs, "shape": shape}
        axis = _likely_axis(definition, inputs, attrs)
        name = name or (self._paths.part(op) if definition.stored else self._fresh_name())
        node = Node(name, op, tuple(x.name for x in inputs), attrs, "", initial, shape, axis)
        if any(x.shape is None or x.name in self.draft.guessed for x in inputs):
            self.draft.guessed.add(name)
        return self._insert(node)

    def _shape(self, op: Op, inputs: Sequence[Symbol], attrs: Mapping[str, Any]) -> Shape | None:
        if any(x.shape is None for x in inputs):
            return _guess(op, inputs) if self.draft.guessing else None
        operands = [Operand(x.label, x.shape or (), name=x.name) for x in inputs]
        try:
            if op.is_composed:
                return traced_parts(op, operands, attrs, f"{self.owner}~part")[1].shape
            return checked_size(op.shape(operands, attrs))
        except Misuse:
            if not any(x.name in self.draft.guessed for x in inputs):
                raise
        # The guess may be what is wrong, so go by the other inputs.
        sure = [replace(x, shape=None) if x.name in self.draft.guessed else x for x in inputs]
        return _guess(op, sure)

    def open_delay(self, op: str, initial: Any, steps: Any, shape: Any) -> Symbol:
        """A `past_value` or `future_value` whose input does not exist yet."""
        attrs = {"steps": steps, "shape": None if is_unknown(shape) else shape}
        attrs = find_op(op).checked_attrs(attrs)
        node = Node(self._fresh_name(), op, ("", self.symbol(initial).name), attrs)
        return self._insert(replace(node, shape=attrs["shape"], axis=_SOME_AXIS))

    def reshaped_delay(self, delay: Symbol, shape: Shape | None) -> Symbol:
        node = self.draft.nodes[delay.name]
        self.draft.nodes[node.name] = replace(
            node, attrs={**node.attrs, "shape": shape}, shape=shape
        )
        return replace(delay, shape=shape)

    def close_delay(self, delay: Symbol, x: Symbol) -> None:
        node = self.draft.nodes[delay.name]
        self.draft.nodes[node.name] = replace(node, inputs=(x.name, node.inputs[1]))

    def _fresh_name(self) -> str:
        name = f"{self.owner}~{next(self._numbers)}"
        return self._fresh_name() if name in self.draft.nodes else name

    def _insert(self, node: Node) -> Symbol:
        if node.name in self.draft.nodes:
            raise Misuse(f"there already is a node {node.name}")
        self.draft.copied += self.draft.copying
        if len(self.draft.nodes) - self.draft.copied >= MAX_NODES:
            raise TooLarge(f"the network expands to more than {MAX_NODES:,} ops")
        if len(self.draft.nodes) >= MAX_WITH_COPIES:
            raise TooLarge(f"with its repeats the network has more than {MAX_WITH_COPIES:,} ops")
        self.draft.nodes[node.name] = node
        self.made.add(node.name)
        return Symbol(node.name, node.shape, self, node.op if not node.is_named else node.name)


def traced_parts(
    op: Op, inputs: Sequence[Operand], attrs: Mapping[str, Any], owner: str
) -> tuple[dict[str, Node], Symbol]:
    """The nodes that a composed op's body makes, with shapes but no axes, and its result."""
    scope = Scope(Draft(), owner)
    symbols = [Symbol(x.name, x.shape, scope, x.label) for x in inputs]
    result = scope.symbol(op.body(scope, **op.by_argument(symbols), **attrs))
    return scope.draft.nodes, result


def _likely_axis(op: Op, inputs: Sequence[Symbol], attrs: Mapping[str, Any]) -> str | None:
    try:
        return op.axis([x.operand for x in inputs], attrs)
    except Misuse:
        return _SOME_AXIS if any(x.is_sequence for x in inputs) else RECORD


def _attribute(function: Function, name: str, value: Any) -> Any:
    """An argument that is not a node, as its annotated type or UNKNOWN."""
    try:
        return UNKNOWN if is_unknown(value) else function.validated(name, value)
    except Misuse as error:
        if not isinstance(value, Symbol):
            raise
        raise Misuse(f"{name} must be a constant, such as x.dim, but {value} is a node") from error


def _guess(op: Op, inputs: Sequence[Symbol]) -> Shape | None:
    """The likeliest shape of an op with an unknown input. A later pass checks it."""
    if op.guess:
        return op.guess([x.shape for x in inputs])
    draft = inputs[0].scope.draft
    known = [
        Operand(x.label, x.shape)
        for x in inputs
        if x.shape or (x.shape == () and not draft.nodes[x.name].is_constant)
    ]
    return broadcast(*known) if op.broadcasts and known else None
