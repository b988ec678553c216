"""What a network description evaluates to, and the expressions that it will be written as.

Every value remembers how it came about, so that the YAML can say `hiddenDim` and not 300, and can
make a macro of what was one function's work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias, cast

from expctl.core.streams import Shape
from expctl.importers.cntk.source import Place

MAX_FORMULA = 60


class Unsupported(Exception):
    """A mistake, or something that has no counterpart. Whoever knows the place reports it."""


@dataclass(eq=False)
class Frame:
    """One call of a function or macro."""

    parameters: tuple[str, ...]
    arguments: dict[str, Any] = field(default_factory=dict)
    """The arguments that were needed."""
    unrolled: bool = False
    """Whether an argument decided how many nodes there are, which no macro can express."""

    def bind(self, name: str, value: Any) -> Any:
        self.arguments[name] = value
        return value.called(name, self) if isinstance(value, Const) else value


@dataclass(frozen=True, eq=False)
class Call:
    """A function gave a node. A layer such as `Block {16} (x)` has a frame for each bracket."""

    name: str
    frames: tuple[Frame, ...]


@dataclass(frozen=True)
class Label:
    """A node was given a name within a function or record."""

    name: str
    frame: Frame | None = None
    path: str | None = None
    """What to call it outside its macro."""


@dataclass(frozen=True, eq=False)
class Alias:
    """A constant's name: a function's argument, or with no frame a variable of the network."""

    name: str
    frame: Frame | None
    inner: Const


@dataclass(frozen=True, eq=False)
class Const:
    """A number, truth value or string, or a tuple of constants."""

    value: Any
    origin: Alias | Form | Word | None = None
    folds: bool = False
    """Whether to write the value when the origin holds no name."""
    size: int = 1

    def called(self, name: str, frame: Frame | None = None) -> Const:
        return self.derived(self.value, Alias(name, frame, self), self)

    @staticmethod
    def derived(value: Any, origin: Alias | Form, *parts: Const, folds: bool = False) -> Const:
        size = 1 + sum(part.size for part in parts)
        return Const(value, origin, folds, size) if size <= MAX_FORMULA else Const(value)

    def items(self) -> list[Const]:
        """The elements; a single value counts as an array of one."""
        if not isinstance(self.value, tuple):
            return [self]
        if self.origin is None:
            return list(self.value)
        return [
            self.derived(item.value, suffix(self, f"[{i}]"), self, folds=True)
            for i, item in enumerate(self.value)
        ]

    def number(self) -> float:
        if not isinstance(self.value, int | float):
            raise Unsupported(f"expected a number, not {self}")
        return self.value

    def integer(self) -> int:
        if not abs(self.number()) < 2**31 or self.value != int(self.value):
            raise Unsupported(f"expected a whole number, not {self}")
        return int(self.value)

    def sizes(self) -> tuple[int, ...]:
        sizes = tuple(item.integer() for item in self.items())
        if min(sizes, default=0) < 0 or len(sizes) > 12:
            raise Unsupported(f"{self} is not a shape")
        return sizes

    def frames(self) -> Iterator[Frame]:
        """The calls whose arguments it was computed from."""
        if isinstance(self.origin, Alias):
            yield from filter(None, [self.origin.frame, *self.origin.inner.frames()])
        elif isinstance(self.origin, Form):
            for part in self.origin.parts:
                if isinstance(part, Const):
                    yield from part.frames()

    def deciding(self) -> Const:
        """The constant, to decide which nodes there are: calls that gave it cannot be macros."""
        for frame in self.frames():
            frame.unrolled = True
        return self

    def __str__(self) -> str:
        text = ":".join(map(str, self.value)) if isinstance(self.value, tuple) else repr(self.value)
        return f"{text:.60}"


NONE = Const(())
ZERO = Const(0)
ONE = Const(1)


@dataclass(eq=False)
class Node:
    """One of CNTK's operations. `rule(*input tensors, **attributes)` translates it."""

    rule: Callable[..., Any]
    inputs: list[Node]
    attributes: dict[str, Any] = field(default_factory=dict)
    pending: Callable[[], Node] | None = None
    """Gives a delay's first input, which may depend on the delay."""
    totals: bool = False
    """Whether CNTK sums it over the minibatch."""
    tags: set[str] = field(default_factory=set)
    place: Place | None = None
    construct: str = ""
    history: list[Label | Call] = field(default_factory=list)
    """Innermost first."""
    name: str | None = None
    """The node's name at the top level of the network."""
    serial: int = field(default_factory=count().__next__)
    """Rises in the order in which nodes are made."""

    @property
    def label(self) -> str | None:
        """The last name that it was given further in."""
        labels = [event for event in self.history if isinstance(event, Label)]
        return labels[-1].path or labels[-1].name if labels else None


@dataclass(frozen=True)
class Word:
    """Text that is written as it is."""

    text: str


@dataclass(frozen=True)
class Form:
    """An expression: `template.format(*parts)`."""

    template: str
    parts: tuple[Term, ...]
    precedence: int
    needs: tuple[int, ...]
    """For each part, the precedence below which it is put in parentheses."""
    stem: str | None = None
    """Set for a layer or the like, which deserves a line: the start of a name for that line."""


Term: TypeAlias = Node | Const | Word | Form | list["Term"] | int | float | str

ATOM = 9
_PRECEDENCE = {"+": 3, "-": 3, "*": 4, "/": 4, "//": 4, "%": 4, "@": 4, "**": 6}


def apply(function: str, *arguments: Term, **keywords: Term | None) -> Form:
    """A call, without the keywords that are None. The keyword `stem` is the form's."""
    stem = cast(str | None, keywords.pop("stem", None))
    given = {key: term for key, term in keywords.items() if term is not None}
    slots = ["{}"] * len(arguments) + [f"{key}={{}}" for key in given]
    parts = (*arguments, *given.values())
    return Form(f"{function}({', '.join(slots)})", parts, ATOM, (0,) * len(parts), stem)


def infix(a: Term, sign: str, b: Term) -> Form:
    level = _PRECEDENCE.get(sign, 2)
    chains = level in (3, 4)
    return Form(f"{{}} {sign} {{}}", (a, b), level, (level + (not chains), level + 1))


def negated(x: Term) -> Form:
    return Form("-{}", (x,), 5, (6,))


def suffix(x: Term, template: str, *parts: Term) -> Form:
    return Form("{}" + template, (x, *parts), ATOM, (ATOM, *(0,) * len(parts)))


def either(a: Term, condition: Term, b: Term) -> Form:
    return Form("{} if {} else {}", (a, condition, b), 1, (2, 2, 2))


def formula(value: float, a: Const, sign: str, b: Const | int) -> Const:
    """Arithmetic that the import adds, shown only where it involves a name."""
    b = b if isinstance(b, Const) else Const(b)
    return Const.derived(value, infix(a, sign, b), a, b, folds=True)


def unless(given: Const, default: Any) -> Const | None:
    """A keyword's value, or None if it is the default and not something that the user named."""
    return None if given.origin is None and given.value == default else given


def nodes_in(term: Term) -> Iterator[Node]:
    if isinstance(term, Node):
        yield term
    elif isinstance(term, Form | list):
        for part in term.parts if isinstance(term, Form) else term:
            yield from nodes_in(part)


def trimmed(dims: Sequence[int]) -> Shape:
    """The dims without the trailing ones, which mean nothing to CNTK."""
    return tuple(dims[: max((i + 1 for i, n in enumerate(dims) if n != 1), default=1)])


def show(dims: Sequence[int]) -> str:
    return f"[{' x '.join(map(str, dims))}]"
