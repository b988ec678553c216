"""Products, and ops that rearrange a sample or work along one of its axes."""

from math import prod
from typing import Any

from expctl.backends.onnx.site import Site, Tensor, translates
from expctl.backends.onnx.writer import INT64
from expctl.core.streams import Shape
from expctl.graph.ops import axes as ops
from expctl.graph.ops.axes import Axes
from expctl.graph.ops.contraction import LEADING, spelled_out
from expctl.graph.ops.shapes import Bounds

_NORMALISERS = {ops.softmax: "Softmax", ops.log_softmax: "LogSoftmax", ops.hardmax: "Hardmax"}
_REDUCTIONS = {
    ops.reduce_sum: "ReduceSum",
    ops.reduce_mean: "ReduceMean",
    ops.reduce_max: "ReduceMax",
    ops.reduce_min: "ReduceMin",
    ops.reduce_prod: "ReduceProd",
    ops.reduce_log_sum_exp: "ReduceLogSumExp",
}
_BEFORE_THE_START = -(2**62)


def _result(site: Site, name: str, shape: Shape) -> str:
    """A tensor of this node's elements, in this node's shape."""
    return site.shaped(Tensor(name, shape, site.lead), site.node.known_shape).name


@translates()
def matmul(site: Site, a: Tensor, b: Tensor) -> str:
    rows, inner, columns = prod(a.shape[:-1]), b.shape[0], prod(b.shape[1:])
    right = site.shaped(b, (inner, columns))
    if not b.lead:
        return _result(site, site.write("MatMul", a.name, right.name), (*a.shape[:-1], columns))
    sides = (site.aligned(x, 2) for x in (site.shaped(a, (rows, inner)), right))
    return _result(site, site.write("MatMul", *sides), (rows, columns))


@translates()
def einsum(site: Site, *xs: Tensor, equation: str) -> str:
    terms, result = spelled_out(equation, [x.operand for x in site.inputs])
    lead = LEADING[: site.lead]
    left = ",".join(lead[: x.lead] + term for x, term in zip(xs, terms, strict=True))
    return site.write("Einsum", *(x.name for x in xs), equation=f"{left}->{lead}{result}")


@translates("reshape", "flatten", "squeeze", "expand_dims")
def reshape(site: Site, x: Tensor, **_attrs: Any) -> str:
    return _result(site, x.name, x.shape)


@translates("slice")
def part(site: Site, x: Tensor, bounds: tuple[Bounds, ...]) -> str:
    picked = [
        range(n)[bound:][:1] if isinstance(bound, int) else range(n)[slice(*bound)]
        for n, bound in zip(x.shape, bounds, strict=False)
    ]
    starts, steps = [each.start for each in picked], [each.step for each in picked]
    stops = [each.stop if each.stop >= 0 else _BEFORE_THE_START for each in picked]
    cut = site.write("Slice", x.name, starts, stops, x.axes[: len(picked)], steps)
    return _result(site, cut if picked else x.name, (*map(len, picked), *x.shape[len(picked) :]))


@translates()
def pick(site: Site, x: Tensor, indices: Shape, axis: int) -> str:
    return site.write("Gather", x.name, list(indices), axis=x.axes[axis])


@translates()
def transpose(site: Site, x: Tensor, perm: Shape | None) -> str:
    order = x.axes[::-1] if perm is None else [x.axes[axis] for axis in perm]
    return site.write("Transpose", x.name, perm=[*range(x.lead), *order]) if order else x.name


@translates()
def concat(site: Site, *xs: Tensor, axis: int) -> str:
    return site.write("Concat", *map(site.filled, xs), axis=site.lead + axis % len(xs[0].shape))


@translates()
def pad(site: Site, x: Tensor, widths: tuple[tuple[int, int], ...]) -> str:
    every = [*[(0, 0)] * x.lead, *widths]
    sizes = [sides[end] for end in (0, 1) for sides in every]
    return site.write("Pad", x.name, sizes) if widths else x.name


def _index(site: Site, x: Tensor, size: int) -> str:
    """Whole numbers. One that is not from 0 to below `size` fails the run, unless it is padding.

    ONNX has no assertion, but an index out of range is an error of its Gather.
    """
    w, given = site.write, x.name
    if site.node.is_sequence and x.lead == site.lead:
        given = w("Where", site.aligned(site.timeline.real, len(x.shape)), given, 0.0)
    wanted = w("Cast", w("Round", given), to=INT64)
    return w("Gather", w("Range", 0, size, 1), w("Where", w("Less", wanted, 0), size, wanted))


def _hot(site: Site, x: Tensor, n: int) -> Tensor:
    w = site.write
    found = w("Equal", w("Unsqueeze", _index(site, x, n), [-1]), w("Range", 0, n, 1))
    return Tensor(w.to_float(found), (*x.shape, n), x.lead)


@translates()
def one_hot(site: Site, x: Tensor, n: int) -> str:
    return _hot(site, x, n).name


@translates()
def gather(site: Site, table: Tensor, indices: Tensor) -> str:
    if table.lead:
        return matmul(site, _hot(site, indices, table.shape[0]), table)
    return site.write("Gather", table.name, _index(site, indices, table.shape[0]))


@translates(*_NORMALISERS)
def normaliser(site: Site, x: Tensor, axis: int) -> str:
    return site.write(_NORMALISERS[site.node.definition], x.name, axis=x.axes[axis])


@translates()
def cumsum(site: Site, x: Tensor, axis: int) -> str:
    return site.write("CumSum", x.name, x.axes[axis])


@translates(*_REDUCTIONS)
def reduction(site: Site, x: Tensor, axis: Axes, keepdims: bool) -> str:
    listed = range(len(x.shape)) if axis is None else [axis] if isinstance(axis, int) else axis
    return site.reduced(
        _REDUCTIONS[site.node.definition], x.name, [x.axes[i] for i in listed], keepdims
    )


@translates(ops.argmax, ops.argmin)
def position(site: Site, x: Tensor, axis: int | None, **_attrs: Any) -> str:
    if axis is None:
        x, axis = site.shaped(x, (prod(x.shape),)), 0
    op = "ArgMax" if site.node.is_a(ops.argmax) else "ArgMin"
    found = site.write.to_float(site.write(op, x.name, axis=x.axes[axis], keepdims=1))
    return _result(
        site, found, tuple(1 if i == axis % len(x.shape) else n for i, n in enumerate(x.shape))
    )
