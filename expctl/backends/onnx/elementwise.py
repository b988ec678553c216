"""Ops on each element."""

from collections.abc import Callable
from math import pi, sqrt
from typing import Any

import numpy as np

from expctl.backends.onnx.site import Site, Tensor, translates
from expctl.backends.onnx.writer import Writer
from expctl.graph.functions import Op
from expctl.graph.ops import elementwise as ops

_SAME = {
    ops.abs: "Abs",
    ops.exp: "Exp",
    ops.log: "Log",
    ops.sqrt: "Sqrt",
    ops.reciprocal: "Reciprocal",
    ops.floor: "Floor",
    ops.ceil: "Ceil",
    ops.sin: "Sin",
    ops.cos: "Cos",
    ops.erf: "Erf",
    ops.tanh: "Tanh",
    ops.sigmoid: "Sigmoid",
    ops.relu: "Relu",
    ops.elu: "Elu",
    ops.selu: "Selu",
    ops.softplus: "Softplus",
    ops.leaky_relu: "LeakyRelu",
    ops.negative: "Neg",
    ops.minimum: "Min",
    ops.maximum: "Max",
    ops.add: "Add",
    ops.subtract: "Sub",
    ops.multiply: "Mul",
    ops.divide: "Div",
    ops.power: "Pow",
}
_COMPARISONS = {
    ops.less: "Less",
    ops.less_equal: "LessOrEqual",
    ops.greater: "Greater",
    ops.greater_equal: "GreaterOrEqual",
    ops.equal: "Equal",
}


def _gelu(w: Writer, x: str, approximate: bool) -> str:
    if approximate:
        inner = w("Mul", w("Add", x, w("Mul", w("Pow", x, 3.0), 0.044715)), sqrt(2 / pi))
        return w("Mul", w("Mul", x, 0.5), w("Add", w("Tanh", inner), 1.0))
    return w("Mul", w("Mul", x, 0.5), w("Add", w("Erf", w("Div", x, sqrt(2))), 1.0))


def _log_add_exp(w: Writer, a: str, b: str) -> str:
    return w("Add", w("Max", a, b), w("Softplus", w("Neg", w("Abs", w("Sub", a, b)))))


_FORMULAS: dict[Op, Callable[..., str]] = {
    ops.square: lambda w, x: w("Mul", x, x),
    ops.swish: lambda w, x: w("Mul", x, w("Sigmoid", x)),
    ops.gelu: _gelu,
    ops.log_add_exp: _log_add_exp,
    ops.not_equal: lambda w, a, b: w.to_float(w("Not", w("Equal", a, b))),
    ops.clip: lambda w, x, low, high: w("Min", w("Max", x, low), high),
    ops.where: lambda w, condition, a, b: w("Where", w.holds(condition), a, b),
}


@translates(*_SAME)
def same(site: Site, *xs: Tensor, **attrs: float) -> str:
    numbers = {key: float(value) for key, value in attrs.items()}
    return site.write(_SAME[site.node.definition], *map(site.aligned, xs), **numbers)


@translates(*_COMPARISONS)
def comparison(site: Site, *xs: Tensor) -> str:
    return site.write.to_float(
        site.write(_COMPARISONS[site.node.definition], *map(site.aligned, xs))
    )


@translates(*_FORMULAS)
def formula(site: Site, *xs: Tensor, **attrs: Any) -> str:
    return _FORMULAS[site.node.definition](site.write, *map(site.aligned, xs), **attrs)


@translates(ops.identity, ops.stop_gradient)
def unchanged(_site: Site, x: Tensor) -> str:
    return x.name


@translates()
def constant(site: Site, value: Any) -> str:
    return site.write.constant(np.array(value, np.float32))


@translates()
def batch_normalize(site: Site, x: Tensor, *stored: Tensor, epsilon: float, **_attrs: Any) -> str:
    w, (scale, bias, mean, variance) = site.write, map(site.aligned, stored[:4])
    factor = w("Div", scale, w("Sqrt", w("Add", variance, float(epsilon))))
    return w("Add", w("Mul", site.aligned(x), factor), w("Sub", bias, w("Mul", mean, factor)))
