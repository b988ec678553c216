"""A lazy evaluator of BrainScript."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from expctl.core.errors import suggestion
from expctl.importers.cntk.languages import operators
from expctl.importers.cntk.languages.brainscript_grammar import GRAMMAR
from expctl.importers.cntk.languages.preparation import Context
from expctl.importers.cntk.languages.scopes import Library, Scope
from expctl.importers.cntk.library.arrays import counted
from expctl.importers.cntk.library.values import (
    Array,
    Builtin,
    Function,
    Lazy,
    Record,
    argument,
    array_of,
    as_const,
    as_function,
    elements,
    kind,
    stamped,
)
from expctl.importers.cntk.network.terms import Call, Const, Frame, Label, Node, Unsupported
from expctl.importers.cntk.network.translation import translate
from expctl.importers.cntk.source import Syntax, Text


@dataclass(eq=False)
class Closure(Function):
    name: str | None
    positional: list[str]
    defaults: dict[str, Syntax]
    body: Syntax
    scope: Scope

    def call(self, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> Any:
        return self.traced(arguments, named, self.name, ())

    def traced(
        self,
        arguments: Sequence[Lazy],
        named: Mapping[str, Lazy],
        name: str | None,
        earlier: tuple[Frame, ...],
    ) -> Any:
        """Call it, and let a node that it gives remember the call."""
        if len(arguments) != len(self.positional):
            raise Unsupported(f"it takes {len(self.positional)} arguments, not {len(arguments)}")
        if key := min(named.keys() - self.defaults.keys(), default=None):
            raise Unsupported(f"its argument {key} is unknown{suggestion(key, self.defaults)}")
        frame, names = Frame((*self.positional, *self.defaults)), dict[str, Lazy]()
        inner = self.scope.within(names, frame)
        given = {key: Lazy(evaluate, default, inner) for key, default in self.defaults.items()}
        given |= {**dict(zip(self.positional, arguments, strict=True)), **named}
        for key, value in given.items():
            names[key] = argument(frame, key, value)
        return _remembered(evaluate(self.body, inner), name, (frame, *earlier))


@dataclass(eq=False)
class Layer(Function):
    """What a named function gave, such as `Block {16}`. Applying it completes that call."""

    inner: Function
    name: str
    frames: tuple[Frame, ...]

    def call(self, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> Any:
        if isinstance(self.inner, Closure):
            return self.inner.traced(arguments, named, self.name, self.frames)
        frame = Frame(tuple("x" if i == 0 else f"x{i + 1}" for i in range(len(arguments))))
        pairs = zip(frame.parameters, arguments, strict=True)
        result = self.inner.call([argument(frame, *pair) for pair in pairs], named)
        return _remembered(result, self.name, (frame, *self.frames))


def _remembered(result: Any, name: str | None, frames: tuple[Frame, ...]) -> Any:
    if name and isinstance(result, Function):
        return Layer(result, name, frames)
    if name and isinstance(result, Node):
        result.history.append(Call(name, frames))
    return result


def evaluate(syntax: Syntax, scope: Scope) -> Any:
    context = scope.context
    context.depth += 1
    try:
        context.step()
        return _RULES[syntax.data](syntax, scope)
    except Unsupported as error:
        raise scope.text.place_of(syntax).error(str(error)) from None
    finally:
        context.depth -= 1


def _parts(syntax: Syntax) -> list[Any]:
    return list(syntax.children)


def parse_members(text: Text, context: Context) -> Iterator[tuple[Text, Syntax]]:
    return members_of(text, text.parse(GRAMMAR, "BrainScript"), context)


def members_of(text: Text, record: Syntax, context: Context) -> Iterator[tuple[Text, Syntax]]:
    """A record's definitions, with those of the files that it includes."""
    for member in _parts(record):
        if member.data == "include":
            name = _parts(member)[0][1:-1]
            if name.lower() != "cntk.core.bs":
                included = context.sources.include(name, text.place_of(member))
                yield from parse_members(included, context)
        else:
            yield text, member


def expression_of(text: Text, context: Context) -> tuple[Text, Syntax]:
    """A text that is one expression. CNTK pastes in what an `include` there names."""
    text = Text(f"value = {text.content}", text.place)
    (_, definition), *others = parse_members(text, context)
    if others:
        raise text.place.error("must be one expression, such as { ... }")
    return included(text, _parts(definition)[-1], context)


def included(text: Text, syntax: Syntax, context: Context) -> tuple[Text, Syntax]:
    """An expression, or if it is an `include`, the one in that file."""
    if syntax.data != "inclusion":
        return text, syntax
    file = context.sources.include(_parts(syntax)[0][1:-1], text.place_of(syntax))
    return expression_of(file, context)


def _inclusion(syntax: Syntax, scope: Scope) -> Any:
    text, expression = included(scope.text, syntax, scope.context)
    return evaluate(expression, scope.within({}, text=text))


def record_of(
    members: Iterator[tuple[Text, Syntax]],
    scope: Scope,
    christen: Callable[[str, Any], Any] | None = None,
) -> Record:
    """`christen` sees each member's value, and may replace it."""
    record = Record()

    def value(name: str, member: Syntax, inner: Scope) -> Any:
        result = evaluate(member, inner)
        if christen:
            return christen(name, result)
        if isinstance(result, Node):
            result.history.append(Label(name, scope.frame))
        return result

    for text, member in members:
        scope.context.step()
        name = str(member.children[0])
        record.members[name] = Lazy(value, name, member, scope.within(record.members, text=text))
    return record


def _function(syntax: Syntax, scope: Scope) -> Closure:
    name, arguments, body = _parts(syntax)
    if any(a.data not in ("name", "keyword") for a in arguments.children):
        raise Unsupported(f"the arguments of {name} must be names")
    positional = [str(a.children[0]) for a in arguments.children if a.data == "name"]
    defaults = {
        str(a.children[0]): a.children[1] for a in arguments.children if a.data == "keyword"
    }
    return Closure(str(name), positional, defaults, body, scope)


def _generated(first: Syntax, last: Syntax, make: Function, scope: Scope) -> Array:
    low, high = (as_const(evaluate(end, scope)).deciding().integer() for end in (first, last))
    indices = counted(Const(high - low + 1))
    scope.context.step(len(indices))
    return Array([Lazy(make.of, Const(low + i)) for i in indices], low)


def _indexed(syntax: Syntax, scope: Scope) -> Array:
    _, index, first, last, body = _parts(syntax)
    return _generated(first, last, Closure(None, [str(index)], {}, body, scope), scope)


def _array(syntax: Syntax, scope: Scope) -> Array:
    first, last, make = _parts(syntax)
    return _generated(first, last, as_function(evaluate(make, scope)), scope)


def _listed(syntax: Syntax, scope: Scope) -> Any:
    items: list[Any] = []
    for part in _parts(syntax):
        items += elements(evaluate(part, scope))
        scope.context.step(len(items) // 20)
    return array_of(items)


def _call(syntax: Syntax, scope: Scope) -> Any:
    callee, arguments = _parts(syntax)
    function = evaluate(callee, scope)
    positional = [Lazy(evaluate, a, scope) for a in arguments.children if a.data != "keyword"]
    named = {
        str(a.children[0]): Lazy(evaluate, a.children[1], scope)
        for a in arguments.children
        if a.data == "keyword"
    }
    place, name = scope.text.place_of(syntax), getattr(function, "name", None) or "this call"
    if isinstance(function, Builtin):
        scope.context.note_arguments(place, list(named))
    try:
        return stamped(as_function(function).call(positional, named), place, name)
    except Unsupported as error:
        raise Unsupported(f"{name}: {error}") from None


def _member(syntax: Syntax, scope: Scope) -> Any:
    owner, name = evaluate(_parts(syntax)[0], scope), str(syntax.children[1])
    if isinstance(owner, Record | Library):
        return owner.get(name)
    if isinstance(owner, Node) and name == "dim":
        tensors = translate([owner], tentative=True).tensors
        scope.context.step(len(tensors))
        return Const(tensors[owner].size)
    raise Unsupported(f"{kind(owner)} has no member {name}")


def _element(syntax: Syntax, scope: Scope) -> Any:
    array, index = (evaluate(part, scope) for part in _parts(syntax))
    position = as_const(index).deciding().integer() - getattr(array, "first", 0)
    items = array.elements if isinstance(array, Array) else elements(array)
    scope.context.step(0 if isinstance(array, Array) else len(items) // 5)
    if not 0 <= position < len(items):
        raise Unsupported(f"there is no element {index} among {len(items)}")
    return items[position].get() if isinstance(array, Array) else items[position]


def _binary(syntax: Syntax, scope: Scope) -> Any:
    left, sign, right = _parts(syntax)
    a = evaluate(left, scope)
    if sign in ("&&", "||"):
        decided = bool(as_const(a).deciding().number()) == (sign == "||")
        return Const(sign == "||") if decided else as_const(evaluate(right, scope))
    result = operators.binary(str(sign), a, evaluate(right, scope))
    return stamped(result, scope.text.place_of(sign), str(sign))


def _conditional(syntax: Syntax, scope: Scope) -> Any:
    condition, yes, no = _parts(syntax)
    decider = as_const(evaluate(condition, scope)).deciding()
    return evaluate(yes if decider.number() else no, scope)


def _new(syntax: Syntax, _scope: Scope) -> Any:
    raise Unsupported(f"new {syntax.children[0]} cannot be converted; use the standard functions")


_RULES: dict[str, Callable[[Any, Scope], Any]] = {
    "field": lambda s, scope: evaluate(s.children[1], scope),
    "function": _function,
    "anonymous": lambda s, scope: Closure(None, [str(s.children[0])], {}, s.children[1], scope),
    "indexed": _indexed,
    "generated": _array,
    "listed": _listed,
    "literal": _listed,
    "record": lambda s, scope: record_of(members_of(scope.text, s, scope.context), scope),
    "call": _call,
    "member": _member,
    "element": _element,
    "binary": _binary,
    "unary": lambda s, scope: operators.unary(str(s.children[0]), evaluate(s.children[1], scope)),
    "conditional": _conditional,
    "new": _new,
    "inclusion": _inclusion,
    "name": lambda s, scope: scope.lookup(str(s.children[0])),
    "number": lambda s, scope: scope.context.number(str(s.children[0])),
    "string": lambda s, _: Const(str(s.children[0])[1:-1]),
    "truth": lambda s, _: Const(s.children[0] == "true"),
}
