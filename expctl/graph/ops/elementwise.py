"""Ops that work on each element, with NumPy's broadcasting."""

import math
from functools import partial

import numpy as np

from expctl.core.streams import Shape
from expctl.graph.functions import Operand, broadcast, op, op_called


def _unary(x: Operand) -> Shape:
    return x.shape


def _binary(a: Operand, b: Operand) -> Shape:
    return broadcast(a, b)


_of_one = partial(op_called, rule=_unary)
_of_two = partial(op_called, rule=_binary, broadcasts=True)
_operator = partial(_of_two, internal=True)
_comparison = partial(_operator, bounds=(0, 1), differentiable=False)

abs = _of_one("abs", "The absolute value.")
exp = _of_one("exp", "e to the power x.", rising=np.exp)
log = _of_one("log", "The natural logarithm.", rising=lambda x: np.log(np.maximum(x, 0)))
sqrt = _of_one("sqrt", "The square root.", rising=lambda x: np.sqrt(np.maximum(x, 0)))
square = _of_one("square", "x · x.")
reciprocal = _of_one("reciprocal", "1 / x.")
floor = _of_one("floor", "Rounded down.", rising=np.floor, differentiable=False)
ceil = _of_one("ceil", "Rounded up.", rising=np.ceil, differentiable=False)
sin = _of_one("sin", "The sine.")
cos = _of_one("cos", "The cosine.")
tanh = _of_one("tanh", "The hyperbolic tangent.", rising=np.tanh)
sigmoid = _of_one("sigmoid", "1 / (1 + exp(−x)).", rising=lambda x: 1 / (1 + np.exp(-x)))
relu = _of_one("relu", "max(x, 0).", rising=lambda x: np.maximum(x, 0))
elu = _of_one("elu", "x above 0, else exp(x) − 1.")
selu = _of_one("selu", "The self-normalising, scaled form of elu.")
erf = _of_one("erf", "The error function.", rising=np.vectorize(math.erf))
softplus = _of_one("softplus", "log(1 + exp(x)).", rising=lambda x: np.logaddexp(0, x))
swish = _of_one("swish", "x · sigmoid(x).")
identity = _of_one("identity", "x itself.", elements="moved")
stop_gradient = _of_one(
    "stop_gradient", "x, through which no gradient flows.", elements="moved", differentiable=False
)
negative = _of_one("negative", "−x.", internal=True)

minimum = _of_two("minimum", "The smaller of a and b.", rising=np.minimum)
maximum = _of_two("maximum", "The larger of a and b.", rising=np.maximum)
log_add_exp = _of_two("log_add_exp", "log(exp(a) + exp(b)), without overflow.", rising=np.logaddexp)

add = _operator("add", "a + b.", rising=np.add)
subtract = _operator("subtract", "a - b.")
multiply = _operator("multiply", "a * b.")
divide = _operator("divide", "a / b.")
power = _operator("power", "a ** b.")
less = _comparison("less", "a < b.")
less_equal = _comparison("less_equal", "a <= b.")
greater = _comparison("greater", "a > b.")
greater_equal = _comparison("greater_equal", "a >= b.")
equal = _comparison("equal", "a == b.")
not_equal = _comparison("not_equal", "a != b.")


@op
def gelu(x: Operand, approximate: bool = False) -> Shape:
    """x · Φ(x), or with `approximate` x · (1 + tanh(√(2/π) · (x + 0.044715 · x³))) / 2."""
    return x.shape


@op
def leaky_relu(x: Operand, alpha: float = 0.01) -> Shape:
    """x above 0, else alpha · x."""
    return x.shape


@op(broadcasts=True, rising=np.clip)
def clip(x: Operand, low: Operand, high: Operand) -> Shape:
    """x, limited to the range from low to high."""
    return broadcast(x, low, high)


@op(broadcasts=True)
def where(condition: Operand, a: Operand, b: Operand) -> Shape:
    """a where the condition is not 0, else b."""
    return broadcast(condition, a, b)
