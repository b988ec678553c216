"""BrainScript's operators, on constants, nodes, records and functions."""

import math
import operator
from collections.abc import Callable
from typing import Any

from expctl.importers.cntk.library.arrays import sequential
from expctl.importers.cntk.library.core import each, times
from expctl.importers.cntk.library.values import Record, array_of, as_const, as_node, kind
from expctl.importers.cntk.network.terms import Const, Node, Unsupported, infix, negated

MAX_STRING = 10_000
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    ".*": operator.mul,
    "/": operator.truediv,
    "**": math.pow,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def unary(sign: str, x: Any) -> Any:
    if sign == "+":
        return x
    if isinstance(x, Node):
        return each("negative", x) if sign == "-" else each("-", 1, x)
    number = as_const(x)
    if sign == "!":
        return _decided(not number.number(), number)
    if number.origin:
        return Const.derived(-number.number(), negated(number), number)
    return Const(-number.number())


def binary(sign: str, a: Any, b: Any) -> Any:
    if sign in (">>", "<<"):
        return sequential(array_of([a, b] if sign == ">>" else [b, a]))
    if sign == "with" and isinstance(a, Record) and isinstance(b, Record):
        return Record(a.members | b.members)
    if isinstance(a, Node) or isinstance(b, Node):
        if sign == "*" and isinstance(a, Node) and isinstance(b, Node):
            return times(a, b)
        if sign in _ARITHMETIC or sign in _COMPARISONS:
            return each(sign.lstrip("."), as_node(a), as_node(b))
    if isinstance(a, Const) and isinstance(b, Const) and sign != "with":
        return _of_constants(sign, a, b)
    raise Unsupported(f"{sign} does not work on {kind(a)} and {kind(b)}")


def _of_constants(sign: str, a: Const, b: Const) -> Const:
    if isinstance(a.value, str) and isinstance(b.value, str):
        if sign == "+" and len(a.value) + len(b.value) <= MAX_STRING:
            return Const(a.value + b.value)
        if sign in _COMPARISONS:
            return _decided(_COMPARISONS[sign](a.value, b.value), a, b)
    x, y = float(a.number()), float(b.number())
    if sign in _COMPARISONS:
        return _decided(_COMPARISONS[sign](x, y), a, b)
    try:
        value = math.fmod(x, y) if sign == "%" else _ARITHMETIC[sign](x, y)
    except (ArithmeticError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise Unsupported(f"{a} {sign} {b} is not a finite number")
    value = int(value) if value.is_integer() and abs(value) < 2**53 else value
    if sign == "%" and min(x, y) < 0:  # Python's remainder has another sign.
        return Const(value)
    return Const.derived(value, infix(a, sign.lstrip("."), b), a, b)


def _decided(outcome: bool, *operands: Const) -> Const:
    """A truth value is written as what it is, so calls that it depends on cannot be macros."""
    for operand in operands:
        operand.deciding()
    return Const(outcome)
