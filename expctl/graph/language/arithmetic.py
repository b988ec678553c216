"""Operators: folded when they join plain numbers, and ops of the graph otherwise."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from expctl.graph.functions import Misuse
from expctl.graph.symbols import UNKNOWN, Scope, Symbol, is_unknown

_LARGEST_WHOLE = 2**53


def _power(a: float, b: float) -> float:
    result = math.pow(a, b)
    whole = isinstance(a, int) and isinstance(b, int) and b >= 0 and abs(result) < _LARGEST_WHOLE
    return round(result) if whole else result


_OPERATORS: dict[type[ast.AST], tuple[str | None, Callable[[Any, Any], Any] | None]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.Pow: ("power", _power),
    ast.MatMult: ("matmul", None),
    ast.FloorDiv: (None, operator.floordiv),
    ast.Mod: (None, operator.mod),
    ast.Lt: ("less", operator.lt),
    ast.LtE: ("less_equal", operator.le),
    ast.Gt: ("greater", operator.gt),
    ast.GtE: ("greater_equal", operator.ge),
    ast.Eq: ("equal", operator.eq),
    ast.NotEq: ("not_equal", operator.ne),
}


def combine(scope: Scope, sign: ast.AST, a: Any, b: Any) -> Any:
    op, fold = _OPERATORS.get(type(sign), (None, None))
    plain = not isinstance(a, Symbol) and not isinstance(b, Symbol)
    if plain and (is_unknown(a) or is_unknown(b)):
        return UNKNOWN
    if fold and isinstance(a, int | float) and isinstance(b, int | float):
        try:
            result = fold(a, b)
            return result if abs(result) < _LARGEST_WHOLE else float(result)
        except (ArithmeticError, ValueError) as error:
            raise Misuse("the result is not a finite number") from error
    is_word = isinstance(a, str | None) or isinstance(b, str | None)
    if fold and plain and is_word and isinstance(sign, ast.Eq | ast.NotEq):
        return fold(a, b)
    if op is None:
        hint = "; a power is a ** b" if isinstance(sign, ast.BitXor) else ""
        raise Misuse(f"this operator does not work on nodes{hint}")
    return scope.op(op, a, b)


def signed(scope: Scope, sign: ast.unaryop, x: Any) -> Any:
    if not isinstance(sign, ast.USub | ast.UAdd):
        raise Misuse("only - and + can stand before a value")
    if isinstance(sign, ast.UAdd) or x is UNKNOWN:
        return x
    return -x if isinstance(x, int | float) else scope.op("negative", x)


def subscript(scope: Scope, x: Any, bounds: list[Any]) -> Any:
    """`bounds` are indices or (start, stop, step), and may hold one `...`."""
    if isinstance(x, Symbol):
        if ... in bounds and x.shape is not None:
            at, missing = bounds.index(...), len(x.shape) - len(bounds) + 1
            bounds = [*bounds[:at], *[(None, None, None)] * missing, *bounds[at + 1 :]]
        return scope.op("slice", x, UNKNOWN if ... in bounds and x.shape is None else bounds)
    if x is UNKNOWN or is_unknown(bounds):
        return UNKNOWN
    try:
        (bound,) = bounds
        return x[slice(*bound) if isinstance(bound, tuple) else bound]
    except (LookupError, TypeError, ValueError) as error:
        raise Misuse(f"{x!r:.40} has no such element") from error
