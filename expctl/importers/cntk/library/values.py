"""The values of a network description besides constants and nodes, and how functions take them."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from expctl.core.errors import suggestion
from expctl.importers.cntk.network.description import ROLES
from expctl.importers.cntk.network.tensors import constant, made_by
from expctl.importers.cntk.network.terms import Call, Const, Frame, Node, Unsupported
from expctl.importers.cntk.source import Place

MAX_ELEMENTS = 10_000
NO_EFFECT = ("useCntkEngine", "maxTempMemSizeInSamples", "initOnCPUOnly", "allowOptimizedEngine")
"""Arguments that only choose among CNTK's kernels."""

F = TypeVar("F", bound=Callable[..., Any])


class Lazy:
    """A value that is computed when it is first needed."""

    def __init__(self, compute: Callable[..., Any], *arguments: Any) -> None:
        self._compute: Callable[..., Any] | None = compute
        self._arguments = arguments
        self._value: Any = None

    def get(self) -> Any:
        if self._compute:
            compute, self._compute = self._compute, None
            try:
                self._value = compute(*self._arguments)
            except Exception:
                self._compute = compute  # Whoever asks next gets the same error.
                raise
        if self._value is None:
            raise Unsupported("a value depends on itself, and not through PastValue or FutureValue")
        return self._value


def ready(value: Any) -> Lazy:
    return value if isinstance(value, Lazy) else Lazy(lambda: value)


def argument(frame: Frame, name: str, value: Lazy) -> Lazy:
    """A value as the function that it is passed to sees it."""
    return Lazy(lambda: frame.bind(name, value.get()))


@dataclass(eq=False)
class Record:
    members: dict[str, Lazy] = field(default_factory=dict)

    def get(self, name: str) -> Any:
        if name not in self.members:
            raise Unsupported(f"there is no member {name}{suggestion(name, self.members)}")
        return self.members[name].get()


@dataclass(eq=False)
class Array:
    """An array of anything; one that is known to hold only constants is a `Const`."""

    elements: list[Lazy]
    first: int = 0


@dataclass(eq=False)
class Axis:
    """What `DynamicAxis` gives."""

    name: str = "sequence"


class Function(ABC):
    @abstractmethod
    def call(self, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> Any: ...

    def of(self, *arguments: Any, **named: Any) -> Any:
        return self.call([*map(ready, arguments)], {k: ready(v) for k, v in named.items()})


def elements(value: Any) -> list[Any]:
    """The elements of an array. Anything else counts as an array of one."""
    if isinstance(value, Array):
        return [element.get() for element in value.elements]
    return list(value.items()) if isinstance(value, Const) else [value]


def array_of(items: Sequence[Any]) -> Const | Array:
    if len(items) > MAX_ELEMENTS:
        raise Unsupported(f"an array has more than {MAX_ELEMENTS:,} elements")
    if all(isinstance(item, Const) and not isinstance(item.value, tuple) for item in items):
        return Const(tuple(items), size=sum(item.size for item in items) // 3 + 1)
    return Array([*map(ready, items)])


def kind(value: Any) -> str:
    if isinstance(value, Const):
        return str(value) or "None"
    kinds = {Node: "a node", Record: "a record", Array: "an array", Axis: "a dynamic axis"}
    return kinds.get(type(value), "a function")


def as_node(value: Any) -> Node:
    if isinstance(value, Const) and isinstance(value.value, int | float):
        return constant(value=value)
    if not isinstance(value, Node):
        raise Unsupported(f"expected a node, not {kind(value)}")
    return value


def as_const(value: Any) -> Const:
    value = array_of(elements(value)) if isinstance(value, Array) else value
    if isinstance(value, Node) and made_by(value, constant):
        value = value.attributes["value"]
    if not isinstance(value, Const):
        raise Unsupported(f"expected a constant, not {kind(value)}")
    return value


def as_function(value: Any) -> Function:
    if not isinstance(value, Function):
        raise Unsupported(f"expected a function, not {kind(value)}")
    return value


def as_record(value: Any) -> Record:
    if not isinstance(value, Record):
        raise Unsupported(f"expected a record, not {kind(value)}")
    return value


def as_text(value: Any) -> str:
    if not isinstance(text := as_const(value).value, str):
        raise Unsupported(f"expected a string, not {kind(value)}")
    return text


def is_none(value: Any) -> bool:
    return isinstance(value, Const) and value.value == ()


def as_macro(name: str, build: Callable[..., Node], **arguments: Node | Const) -> Node:
    """`build(**arguments)`, marked so that it is written as a macro."""
    frame = Frame(tuple(arguments))
    node = build(**{key: frame.bind(key, value) for key, value in arguments.items()})
    node.history.append(Call(name, (frame,)))
    return node


def tag(value: Any, word: str) -> None:
    if word.lower() not in ("", *ROLES):
        raise Unsupported(f"there is no tag {word!r}")
    if word and isinstance(value, Node):
        value.tags.add(ROLES[word.lower()])


_CONVERSIONS: dict[type, Callable[[Any], Any]] = {
    Node: as_node,
    Const: as_const,
    Function: as_function,
    str: as_text,
    int: lambda value: as_const(value).integer(),
    bool: lambda value: bool(as_const(value).number()),
}


@dataclass(eq=False)
class Builtin(Function):
    """A Python function. Each argument is converted to its annotated type; `Lazy` ones wait."""

    body: Callable[..., Any]
    name: str = ""
    place: Place | None = None
    """For a layer, where it was made."""

    def call(self, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> Any:
        signature = inspect.signature(self.body)
        keywords = {k: v for k, v in named.items() if k not in ("tag", *NO_EFFECT)}
        if unknown := min(keywords.keys() - signature.parameters.keys(), default=None):
            hint = suggestion(unknown, signature.parameters)
            raise Unsupported(f"its argument {unknown} is unknown{hint}")
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise Unsupported(str(error)) from None
        for key, given in bound.arguments.items():
            wanted = signature.parameters[key].annotation
            if isinstance(given, tuple):
                bound.arguments[key] = tuple(_converted(item, wanted) for item in given)
            else:
                bound.arguments[key] = _converted(given, wanted)
        result = self.body(*bound.args, **bound.kwargs)
        if "tag" in named:
            tag(result, as_text(named["tag"].get()))
        return stamped(result, self.place, self.name)


def _converted(given: Lazy, annotation: Any) -> Any:
    if annotation is Lazy:
        return given
    value = given.get()
    wanted, *optional = get_args(annotation) or [annotation]
    if optional and is_none(value):
        return None
    convert = _CONVERSIONS.get(wanted)
    return convert(value) if convert else value


def stamped(value: Any, place: Place | None, construct: str) -> Any:
    """Say where a new node or layer was made."""
    if isinstance(value, Node) and value.place is None:
        value.place, value.construct = place, construct
    if isinstance(value, Builtin) and not value.name:
        value.place, value.name = place, construct
    return value


LIBRARY: dict[str, Any] = {}
"""The library's members by full name, such as `BS.Loop.Previous`."""


def define(*names: str) -> Callable[[F], F]:
    def register(body: F) -> F:
        LIBRARY.update({name: Builtin(body, name) for name in names})
        return body

    return register
