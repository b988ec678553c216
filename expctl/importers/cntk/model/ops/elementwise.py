"""Functions of each element. They keep an image in the layout that it is in."""

from dataclasses import replace
from typing import Any

from expctl.importers.cntk.model.assembly import Assembly, Value, Varies
from expctl.importers.cntk.model.ops.registry import Call, converts

_SAME = {
    "Negate": "negative",
    "Sigmoid": "sigmoid",
    "StableSigmoid": "sigmoid",
    "Tanh": "tanh",
    "ReLU": "relu",
    "ELU": "elu",
    "Exp": "exp",
    "Floor": "floor",
    "Abs": "abs",
    "Sin": "sin",
    "Cos": "cos",
    "StopGradient": "stop_gradient",
    "Plus": "add",
    "Minus": "subtract",
    "ElementTimes": "multiply",
    "Pow": "power",
    "LogPlus": "log_add_exp",
    "Equal": "equal",
    "NotEqual": "not_equal",
    "Less": "less",
    "LessEqual": "less_equal",
    "Greater": "greater",
    "GreaterEqual": "greater_equal",
    "Select": "where",
    "Clip": "clip",
}
_SMALLEST_LOG_ARGUMENT = 1e-37


def elementwise(net: Assembly, op: str, *operands: Value | float, **attrs: Any) -> Value:
    values = [net.value(x) for x in operands]
    rank = max(x.rank for x in values)
    if not any(x.channels_last and x.rank == rank for x in values):
        return net.op(op, *values, **attrs)
    moved = []
    for x in values:
        x = net.reshape(x, (1,) * (rank - x.rank) + x.shape)
        per_channel = x.size == x.shape[0] and not x.channels_last
        moved.append(net.plain(net.reshape(x, _vector(x))) if per_channel else net.last(x))
    return net.first(net.direct(op, *moved, **attrs))


def _vector(x: Value) -> tuple[int, ...]:
    return (x.size,) if x.size > 1 else ()


@converts(*_SAME)
def _same(call: Call, *operands: Value) -> Value:
    return elementwise(call.net, _SAME[call.function.op], *operands)


@converts("NoOp", "Pass", "Cast")
def _unchanged(_call: Call, x: Value) -> Value:
    return x


@converts("Dropout")
def _dropout(call: Call, x: Value) -> Value:
    return elementwise(call.net, "dropout", x, rate=call["dropoutRate"])


@converts("ConstantOp")
def _constant_like(call: Call, x: Value) -> Value:
    """One number in the shape of x, and on its axes."""
    zeros, number = elementwise(call.net, "less", x, x), call["fillValue"]
    return elementwise(call.net, "add", zeros, number) if number else zeros


@converts("Log")
def _log(call: Call, x: Value) -> Value:
    """CNTK's logarithm, root and reciprocal are finite everywhere."""
    return elementwise(call.net, "log", elementwise(call.net, "maximum", x, _SMALLEST_LOG_ARGUMENT))


@converts("Sqrt")
def _sqrt(call: Call, x: Value) -> Value:
    return elementwise(call.net, "sqrt", elementwise(call.net, "relu", x))


@converts("Reciprocal")
def _reciprocal(call: Call, x: Value) -> Value:
    net = call.net
    if x.varies == Varies.NEVER and (number := net.number(x.node)):
        return replace(net.value(1 / number), shape=x.shape)
    divisor = elementwise(net, "where", x, x, 1)
    return elementwise(net, "divide", elementwise(net, "not_equal", x, 0), divisor)


@converts("Tan")
def _tan(call: Call, x: Value) -> Value:
    return call.net.op("divide", call.net.op("sin", x), call.net.op("cos", x))


@converts("Sinh", "Cosh")
def _hyperbolic(call: Call, x: Value) -> Value:
    op, join = call.net.op, "add" if call.function.op == "Cosh" else "subtract"
    return op("divide", op(join, op("exp", x), op("exp", op("negative", x))), 2)


@converts("Asinh")
def _asinh(call: Call, x: Value) -> Value:
    op = call.net.op
    sign = op("where", op("less", x, 0), -1, 1)
    root = op("sqrt", op("add", op("square", x), 1))
    return op("multiply", sign, op("log", op("add", op("multiply", sign, x), root)))


@converts("Atanh")
def _atanh(call: Call, x: Value) -> Value:
    op = call.net.op
    return op("divide", op("log", op("divide", op("add", 1, x), op("subtract", 1, x))), 2)
