"""Ops along an axis of the sample."""

import math
from typing import Any

from pydantic import PositiveInt

from expctl.core.streams import Shape
from expctl.graph.functions import Misuse, Op, Operand, op, op_called
from expctl.graph.symbols import Scope, Symbol

Axes = int | tuple[int, ...] | None


def axis_in(x: Operand, axis: int, extra: int = 0) -> int:
    """The axis counted from 0, among those of x and `extra` more."""
    rank = len(x.shape) + extra
    if not -rank <= axis < rank:
        raise Misuse(f"{x}, which has no axis {axis}")
    return axis % rank


def reduced(x: Operand, axis: Axes, keepdims: bool) -> Shape:
    listed = range(len(x.shape)) if axis is None else [axis] if isinstance(axis, int) else axis
    gone = {axis_in(x, each) for each in listed}
    if len(gone) < len(listed):
        raise Misuse(f"the axes {list(listed)} repeat")
    return tuple(1 if i in gone else n for i, n in enumerate(x.shape) if keepdims or i not in gone)


def _normaliser(x: Operand, axis: int = -1) -> Shape:
    axis_in(x, axis)
    return x.shape


def _reduction(x: Operand, axis: Axes = None, keepdims: bool = False) -> Shape:
    return reduced(x, axis, keepdims)


def _position(x: Operand, axis: int | None = None, keepdims: bool = False) -> Shape:
    return reduced(x, axis, keepdims)


def _reducing(name: str, result: str, **traits: Any) -> Op:
    doc = f"{result} over one axis, several, or the whole sample."
    return op_called(name, doc, _reduction, **traits)


softmax = op_called(
    "softmax", "exp(x), scaled to sum to 1 along the axis.", _normaliser, bounds=(0, 1)
)
log_softmax = op_called(
    "log_softmax", "log(softmax(x)), without overflow.", _normaliser, bounds=(-math.inf, 0)
)
hardmax = op_called(
    "hardmax",
    "1 at the first largest element along the axis, else 0.",
    _normaliser,
    bounds=(0, 1),
    differentiable=False,
)
cumsum = op_called("cumsum", "The running sum along an axis of the sample.", _normaliser)

reduce_sum = _reducing("reduce_sum", "The sum", elements="summed")
reduce_mean = _reducing("reduce_mean", "The mean", elements="averaged")
reduce_max = _reducing("reduce_max", "The largest element", elements="averaged")
reduce_min = _reducing("reduce_min", "The smallest element", elements="averaged")
reduce_prod = _reducing("reduce_prod", "The product")
reduce_log_sum_exp = _reducing("reduce_log_sum_exp", "log(sum(exp(x)))")

argmax = op_called(
    "argmax", "The index of the first largest element.", _position, differentiable=False
)
argmin = op_called(
    "argmin", "The index of the first smallest element.", _position, differentiable=False
)


@op(internal=True, guess=lambda shapes: shapes[0] and shapes[0][-1:])
def group_mean(_net: Scope, x: Symbol, groups: PositiveInt) -> Symbol:
    """For each channel, the mean over the whole sample of its group of adjacent channels."""
    if not x.shape or x.channels % groups:
        raise Misuse(f"{x.operand}, whose channels {groups} groups cannot share")
    # Places first: a sum over the leading axes is much faster than one around an axis.
    means = x.apply("reshape", (-1, x.channels)).apply("reduce_mean", axis=0)
    means = means.apply("reshape", (groups, -1)).apply("reduce_mean", axis=-1, keepdims=True)
    return (means * ([1] * (x.channels // groups))).apply("flatten")
