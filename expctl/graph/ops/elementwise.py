"""Ops that work on each element, with NumPy's broadcasting."""

import numpy as np

from expctl.core.streams import Shape
from expctl.graph.functions import Misuse, Operand, op, op_called

UNARY = {
    "abs": "The absolute value.",
    "exp": "e to the power x.",
    "log": "The natural logarithm.",
    "sqrt": "The square root.",
    "square": "x · x.",
    "reciprocal": "1 / x.",
    "floor": "Rounded down.",
    "ceil": "Rounded up.",
    "sin": "The sine.",
    "cos": "The cosine.",
    "tanh": "The hyperbolic tangent.",
    "sigmoid": "1 / (1 + exp(−x)).",
    "relu": "max(x, 0).",
    "elu": "x above 0, else exp(x) − 1.",
    "selu": "The self-normalising, scaled form of elu.",
    "gelu": "x · Φ(x), in the exact form.",
    "softplus": "log(1 + exp(x)).",
    "swish": "x · sigmoid(x).",
    "identity": "x itself.",
    "stop_gradient": "x, through which no gradient flows.",
    "negative": "−x.",
}
BINARY = {
    "minimum": "The smaller of a and b.",
    "maximum": "The larger of a and b.",
    "log_add_exp": "log(exp(a) + exp(b)), without overflow.",
}
OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "power": "**",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
BROADCASTING = (*BINARY, *OPERATORS, "clip", "where")


def broadcast(*operands: Operand) -> Shape:
    try:
        return np.broadcast_shapes(*(x.shape for x in operands))
    except ValueError as error:
        raise Misuse(" but ".join(str(x) for x in operands if x.shape)) from error


def _unary(x: Operand) -> Shape:
    return x.shape


def _binary(a: Operand, b: Operand) -> Shape:
    return broadcast(a, b)


for _name, _doc in UNARY.items():
    op_called(_name, _doc, _unary, internal=_name == "negative")
for _name, _doc in BINARY.items():
    op_called(_name, _doc, _binary)
for _name, _sign in OPERATORS.items():
    op_called(_name, f"a {_sign} b.", _binary, internal=True)


@op
def leaky_relu(x: Operand, alpha: float = 0.01) -> Shape:
    """x above 0, else alpha · x."""
    return x.shape


@op
def clip(x: Operand, low: Operand, high: Operand) -> Shape:
    """x, limited to the range from low to high."""
    return broadcast(x, low, high)


@op
def where(condition: Operand, a: Operand, b: Operand) -> Shape:
    """a where the condition is not 0, else b."""
    return broadcast(condition, a, b)
