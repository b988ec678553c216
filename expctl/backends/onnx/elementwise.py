"""Ops on each element."""

from collections.abc import Callable
from math import sqrt
from typing import Any

import numpy as np

from expctl.backends.onnx.site import Site, Tensor, translates
from expctl.backends.onnx.writer import Writer

_SAME = {
    "abs": "Abs",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "reciprocal": "Reciprocal",
    "floor": "Floor",
    "ceil": "Ceil",
    "sin": "Sin",
    "cos": "Cos",
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "relu": "Relu",
    "elu": "Elu",
    "selu": "Selu",
    "softplus": "Softplus",
    "leaky_relu": "LeakyRelu",
    "negative": "Neg",
    "minimum": "Min",
    "maximum": "Max",
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
}
_COMPARISONS = {
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "equal": "Equal",
}


def _gelu(w: Writer, x: str) -> str:
    return w("Mul", w("Mul", x, 0.5), w("Add", w("Erf", w("Div", x, sqrt(2))), 1.0))


def _log_add_exp(w: Writer, a: str, b: str) -> str:
    return w("Add", w("Max", a, b), w("Softplus", w("Neg", w("Abs", w("Sub", a, b)))))


_FORMULAS: dict[str, Callable[..., str]] = {
    "square": lambda w, x: w("Mul", x, x),
    "swish": lambda w, x: w("Mul", x, w("Sigmoid", x)),
    "gelu": _gelu,
    "log_add_exp": _log_add_exp,
    "not_equal": lambda w, a, b: w.to_float(w("Not", w("Equal", a, b))),
    "clip": lambda w, x, low, high: w("Min", w("Max", x, low), high),
    "where": lambda w, condition, a, b: w("Where", w.holds(condition), a, b),
}


@translates(*_SAME)
def same(site: Site, *xs: Tensor, **attrs: float) -> str:
    numbers = {key: float(value) for key, value in attrs.items()}
    return site.write(_SAME[site.node.op], *map(site.aligned, xs), **numbers)


@translates(*_COMPARISONS)
def comparison(site: Site, *xs: Tensor) -> str:
    return site.write.to_float(site.write(_COMPARISONS[site.node.op], *map(site.aligned, xs)))


@translates(*_FORMULAS)
def formula(site: Site, *xs: Tensor) -> str:
    return _FORMULAS[site.node.op](site.write, *map(site.aligned, xs))


@translates("identity", "stop_gradient", "dropout")
def unchanged(_site: Site, x: Tensor, **_attrs: Any) -> str:
    return x.name


@translates()
def constant(site: Site, value: Any) -> str:
    return site.write.constant(np.array(value, np.float32))


@translates()
def batch_normalize(site: Site, x: Tensor, *stored: Tensor, epsilon: float, **_attrs: Any) -> str:
    w, (scale, bias, mean, variance) = site.write, map(site.aligned, stored[:4])
    factor = w("Div", scale, w("Sqrt", w("Add", variance, float(epsilon))))
    return w("Add", w("Mul", site.aligned(x), factor), w("Sub", bias, w("Mul", mean, factor)))
