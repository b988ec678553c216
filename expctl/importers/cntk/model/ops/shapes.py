"""Functions that rearrange or reduce a sample."""

from math import prod
from typing import Any

import numpy as np

from expctl.importers.cntk.model.assembly import Unsupported, Value
from expctl.importers.cntk.model.ops.registry import ALL_AXES, END_AXIS, Call, converts, position
from expctl.importers.cntk.model.wire import Axis

_REDUCTIONS = {
    "Sum": "reduce_sum",
    "Mean": "reduce_mean",
    "Max": "reduce_max",
    "Min": "reduce_min",
    "Prod": "reduce_prod",
    "LogSum": "reduce_log_sum_exp",
    "Argmax": "argmax",
    "Argmin": "argmin",
}
_NORMALISERS = {"Softmax": "softmax", "LogSoftmax": "log_softmax", "Hardmax": "hardmax"}
_CONSTANT, _REFLECT = 0, 1


def _is_all(axis: Any) -> bool:
    return isinstance(axis, Axis) and axis.index == ALL_AXES


def _with_rank(call: Call, x: Value, rank: int) -> Value:
    if rank > 64:
        raise ValueError(rank)
    return call.net.reshape(x, (1,) * (rank - x.rank) + x.shape)


@converts("Reshape")
def _reshape(call: Call, x: Value) -> Value:
    """The new shape replaces the axes between two boundaries, which count from the last axis."""

    def boundary(axis: Any, default: int) -> int:
        if axis is None:
            return default
        if isinstance(axis, Axis) and axis.index == END_AXIS:
            return 0
        return max(position(axis, x.rank) + 1, 0)

    start, stop = boundary(call.get("endAxis"), 0), boundary(call.get("beginAxis"), x.rank)
    left = prod(x.shape[start:stop]) // prod(n for n in call["newShape"] if n > 0)
    middle = [n if n > 0 else left for n in call["newShape"]]
    return call.net.reshape(x, (*x.shape[:start], *middle, *x.shape[stop:]))


@converts("Squeeze")
def _squeeze(call: Call, x: Value) -> Value:
    axes = call.each("axis")
    gone = range(x.rank) if axes == [None] else [position(axis, x.rank) for axis in axes]
    return call.net.reshape(x, [n for i, n in enumerate(x.shape) if n > 1 or i not in gone])


@converts("TransposeAxes")
def _transpose(call: Call, x: Value) -> Value:
    if call.get("axisVec"):
        order = [position(axis, x.rank) for axis in reversed(call["axisVec"])]
    else:
        axes = call["axis1"], call["axis2"]
        x = _with_rank(call, x, x.rank - min(0, *(position(axis, x.rank) for axis in axes)))
        a, b = (position(axis, x.rank) for axis in axes)
        order = [{a: b, b: a}.get(i, i) for i in range(x.rank)]
    return call.net.op("transpose", x, perm=order)


@converts("Slice")
def _slice(call: Call, x: Value) -> Value:
    """An end of 0 is the axis' end, and a negative stride reverses the range."""
    bounds: list[tuple[int | None, ...]] = [(None, None, None)] * x.rank
    axes = call.each("axis")
    strides = call.get("sliceStridesVec") or [call.get("sliceStrides", 1)] * len(axes)
    ranges = zip(axes, call.each("beginIndex"), call.each("endIndex"), strides, strict=True)
    for axis, begin, end, stride in ranges:
        at = position(axis, x.rank)
        picked = range(x.shape[at])[begin : end or None][::stride]
        stop = picked[-1] + (1 if stride > 0 else -1)
        bounds[at] = (picked[0], stop if stop >= 0 else None, stride if stride != 1 else None)
    if x.channels_last:
        moved = [*bounds[1:], bounds[0]]
        return call.net.first(call.net.direct("slice", call.net.last(x), bounds=moved))
    return call.net.op("slice", x, bounds=bounds)


@converts("Splice")
def _splice(call: Call, *parts: Value) -> Value:
    """The parts broadcast along the other axes, and the axis may be a new one."""
    net, rank = call.net, max(x.rank for x in parts)
    rank -= min(position(call["axis"], rank), 0)
    at = position(call["axis"], rank)
    ranked = [_with_rank(call, x, rank) for x in parts]
    common = np.broadcast_shapes(*((*x.shape[:at], 1, *x.shape[at + 1 :]) for x in ranked))
    for i, x in enumerate(ranked):
        if np.broadcast_shapes(x.shape, common) != x.shape:
            zeros = net.op("pad", net.reshape(net.value(0), [1] * rank), widths=_ends(common))
            ranked[i] = net.op("add", x, zeros)
    return net.concat(ranked, at)


def _ends(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    return [(0, n - 1) for n in shape]


@converts("Pad")
def _pad(call: Call, x: Value) -> Value:
    net, mode = call.net, call["paddingMode"]
    widths = list(zip(call["paddingHead"], call["paddingFoot"], strict=True))[::-1]
    if mode == _CONSTANT:
        padded, number = net.op("pad", x, widths=widths), call["paddingConstantValue"]
        if not number:
            return padded
        return net.op("where", net.op("pad", net.op("equal", x, x), widths=widths), padded, number)
    skip = int(mode == _REFLECT)
    for axis, (before, after) in enumerate(widths):
        size, whole = x.shape[axis], [(None, None, None)] * axis
        spans = (skip, skip + before), (size - skip - after, size - skip)
        head, foot = (
            [net.op("slice", net.slice(x, axis, a, b), bounds=[*whole, (None, None, -1)])]
            if b > a
            else []
            for a, b in spans
        )
        x = net.concat([*head, x, *foot], axis)
    return x


@converts("Crop")
def _crop(call: Call, x: Value, like: Value, *_ancestors: Value) -> Value:
    if not call.get("offset"):
        raise Unsupported("its offsets are left for CNTK to work out")
    for back, offset in enumerate(call["offset"], 1):
        x = call.net.slice(x, x.rank - back, offset, offset + like.shape[-back])
    return x


@converts("ReduceElements")
def _reduce(call: Call, x: Value) -> Value:
    net, op, listed = call.net, _REDUCTIONS[call["reductionOpName"]], call.each("axis")
    whole = any(map(_is_all, listed))
    places = range(x.rank) if whole else {position(axis, x.rank) for axis in listed}
    axes = sorted(at for at in places if at >= 0)
    keep = call.get("reductionKeepDimensions", True)
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keep or i not in axes]
    if len(axes) == x.rank:
        return net.reshape(net.op(op, x), shape)
    if not axes:
        return x
    return net.reshape(net.op(op, x, axis=axes[0] if len(axes) == 1 else axes), shape)


@converts(*_NORMALISERS)
def _normalise(call: Call, x: Value) -> Value:
    """These work on the whole sample."""
    result = call.net.op(_NORMALISERS[call.function.op], call.net.reshape(x, [x.size]))
    return call.net.reshape(result, x.shape)


@converts("OneHot")
def _one_hot(call: Call, x: Value) -> Value:
    hot = call.net.op("one_hot", x, n=call["numClass"])
    at = position(call["onehotAxis"], hot.rank)
    order = [*range(at), x.rank, *range(at, x.rank)]
    return hot if at == x.rank else call.net.op("transpose", hot, perm=order)


@converts("Gather")
def _gather(call: Call, indices: Value, table: Value) -> Value:
    return call.net.op("gather", table, indices)
