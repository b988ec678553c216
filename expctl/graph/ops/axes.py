"""Ops along an axis of the sample."""

from expctl.core.streams import Shape
from expctl.graph.functions import Misuse, Operand, op_called

Axes = int | tuple[int, ...] | None

NORMALISERS = {
    "softmax": "exp(x), scaled to sum to 1 along the axis.",
    "log_softmax": "log(softmax(x)), without overflow.",
    "hardmax": "1 at the first largest element along the axis, else 0.",
}
REDUCTIONS = {
    "reduce_sum": "The sum",
    "reduce_mean": "The mean",
    "reduce_max": "The largest element",
    "reduce_min": "The smallest element",
    "reduce_prod": "The product",
    "reduce_log_sum_exp": "log(sum(exp(x)))",
}
POSITIONS = {"argmax": "largest", "argmin": "smallest"}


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


for _name, _doc in NORMALISERS.items():
    op_called(_name, _doc, _normaliser)
for _name, _result in REDUCTIONS.items():
    op_called(_name, f"{_result} over one axis, several, or the whole sample.", _reduction)
for _name, _extreme in POSITIONS.items():
    op_called(_name, f"The index of the first {_extreme} element.", _position)
