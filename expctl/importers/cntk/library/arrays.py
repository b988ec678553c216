"""Functions of constants, arrays and other functions."""

import math
from typing import Any

from expctl.importers.cntk.library.values import (
    MAX_ELEMENTS,
    Array,
    Builtin,
    Function,
    Lazy,
    array_of,
    as_function,
    define,
    elements,
    is_none,
)
from expctl.importers.cntk.network.terms import Const, Unsupported


def counted(count: Const) -> range:
    if count.deciding().integer() > MAX_ELEMENTS:
        raise Unsupported(f"an array has more than {MAX_ELEMENTS:,} elements")
    return range(count.integer())


@define("Sequential")
def sequential(functions: Any) -> Builtin:
    steps = [*map(as_function, elements(functions))]

    def apply(x: Lazy) -> Any:
        value: Any = x
        for step in steps:
            value = step.of(value)
        return value if steps else x.get()

    return Builtin(apply)


@define("LayerStack")
def layer_stack(count: Const, make: Function) -> Builtin:
    return sequential(array_of([make.of(Const(i)) for i in counted(count)]))


@define("Parallel")
def parallel(functions: Any, combine: Function) -> Builtin:
    def apply(x: Any) -> Any:
        return combine.of(array_of([as_function(f).of(x) for f in elements(functions)]))

    return Builtin(apply)


@define("Length")
def length(value: Any) -> Const:
    if isinstance(value, Const) and isinstance(value.value, str):
        return Const(len(value.value))
    return Const(len(value.elements if isinstance(value, Array) else elements(value)))


@define("Repeat")
def repeat(count: Const, value: Any) -> Any:
    items = elements(value)
    counted(Const(count.integer() * len(items)))
    return array_of([item for _ in counted(count) for item in items])


@define("BS.Constants.IsNone")
def none(value: Any) -> Const:
    return Const(is_none(value))


@define("IsArray")
def is_array(value: Any) -> Const:
    return Const(isinstance(value, Array) or isinstance(getattr(value, "value", None), tuple))


@define("Min")
def smaller(a: Const, b: Const) -> Const:
    return Const(min(a.number(), b.number()))


@define("Max")
def larger(a: Const, b: Const) -> Const:
    return Const(max(a.number(), b.number()))


@define("Sign")
def sign(x: Const) -> Const:
    return Const((x.number() > 0) - (x.number() < 0))


@define("IntDiv")
def quotient(a: int, b: int) -> Const:
    if b == 0:
        raise Unsupported("division by zero")
    return Const(math.trunc(a / b))


@define("Mod")
def remainder(a: int, b: int) -> Const:
    return Const(a - b * quotient(a, b).value)


@define("Fail")
def fail(message: Const) -> None:
    raise Unsupported(str(message.value))
