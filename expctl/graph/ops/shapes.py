"""Products, and ops that rearrange a sample."""

import builtins
from collections.abc import Sequence
from math import prod

from pydantic import NonNegativeInt, PositiveInt

from expctl.core.options import OneOrMore
from expctl.core.streams import Shape
from expctl.graph.functions import Misuse, Operand, op
from expctl.graph.ops.axes import axis_in
from expctl.graph.traits import NOT_NEGATIVE, product_cost

Bounds = int | tuple[int | None, int | None, int | None]
"""An index, or a slice's start, stop and step."""


def _by_weights(shapes: Sequence[Shape | None]) -> Shape | None:
    return shapes[1][1:] if shapes[1] else None


@op(internal=True, cost=product_cost, looks_up=True, guess=_by_weights)
def matmul(a: Operand, b: Operand) -> Shape:
    """a @ b: the last axis of a with the first of b."""
    if not a.shape or not b.shape or a.shape[-1] != b.shape[0]:
        raise Misuse(f"{a} but {b}")
    return (*a.shape[:-1], *b.shape[1:])


@op(internal=True, elements="moved")
def slice(x: Operand, bounds: tuple[Bounds, ...]) -> Shape:
    """x[bounds], as in NumPy."""
    if len(bounds) > len(x.shape):
        raise Misuse(f"{x}, which has fewer than {len(bounds)} axes")
    kept = []
    for size, bound in zip(x.shape, bounds, strict=False):
        if isinstance(bound, int):
            if not -size <= bound < size:
                raise Misuse(f"{x}, which has no index {bound}")
        elif bound[2] == 0 or not (picked := range(size)[builtins.slice(*bound)]):
            raise Misuse(f"{x}, so the slice is empty")
        else:
            kept.append(len(picked))
    return (*kept, *x.shape[len(bounds) :])


@op(internal=True, elements="moved")
def pick(x: Operand, indices: tuple[NonNegativeInt, ...], axis: int) -> Shape:
    """Fixed places of one axis, in any order and any number of times."""
    at = axis_in(x, axis)
    if not indices or max(indices) >= x.shape[at]:
        raise Misuse(f"{x}, which lacks some of the places to pick")
    return (*x.shape[:at], len(indices), *x.shape[at + 1 :])


@op(elements="moved")
def reshape(x: Operand, shape: OneOrMore[int]) -> Shape:
    """The same elements, row-major, in another shape. One size may be −1."""
    given = prod(n for n in shape if n != -1)
    filled = tuple(x.dim // max(given, 1) if n == -1 else n for n in shape)
    if shape.count(-1) > 1 or min(filled, default=1) < 1 or prod(filled) != x.dim:
        raise Misuse(f"{x}, whose {x.dim} elements do not fill {list(shape)}")
    return filled


@op(elements="moved")
def flatten(x: Operand) -> Shape:
    """The sample as a vector."""
    return (x.dim,)


@op(elements="moved")
def transpose(x: Operand, perm: tuple[int, ...] | None = None) -> Shape:
    """Axis i of the result is axis perm[i] of x. Default: the axes reversed."""
    order = range(len(x.shape))[::-1] if perm is None else [axis_in(x, axis) for axis in perm]
    if sorted(order) != list(range(len(x.shape))):
        raise Misuse(f"{x}, so perm must name each of its {len(x.shape)} axes once")
    return tuple(x.shape[axis] for axis in order)


@op(elements="moved")
def concat(xs: list[Operand], axis: int = -1) -> Shape:
    """Join along an axis."""
    first, at = xs[0], axis_in(xs[0], axis)
    before, after = first.shape[:at], first.shape[at + 1 :]
    for x in xs:
        if len(x.shape) != len(first.shape) or (x.shape[:at], x.shape[at + 1 :]) != (before, after):
            raise Misuse(f"{first} but {x}")
    return (*before, sum(x.shape[at] for x in xs), *after)


@op(elements="moved")
def squeeze(x: Operand, axis: int | None = None) -> Shape:
    """Drop one axis of size 1, or all of them."""
    if axis is None:
        return tuple(n for n in x.shape if n != 1)
    at = axis_in(x, axis)
    if x.shape[at] != 1:
        raise Misuse(f"{x}, whose axis {axis} is not of size 1")
    return (*x.shape[:at], *x.shape[at + 1 :])


@op(elements="moved")
def expand_dims(x: Operand, axis: int) -> Shape:
    """Insert an axis of size 1."""
    at = axis_in(x, axis, extra=1)
    return (*x.shape[:at], 1, *x.shape[at:])


@op
def pad(x: Operand, widths: tuple[tuple[NonNegativeInt, NonNegativeInt], ...]) -> Shape:
    """Add zeros: `[before, after]` for each axis."""
    if len(widths) != len(x.shape):
        raise Misuse(f"{x}, so widths needs {len(x.shape)} pairs")
    return tuple(n + sum(width) for n, width in zip(x.shape, widths, strict=True))


@op(bounds=NOT_NEGATIVE, differentiable=False)
def one_hot(x: Operand, n: PositiveInt) -> Shape:
    """A new last axis of size n, with 1 at each element's value, from 0 to n − 1."""
    return (*x.shape, n)


@op
def gather(table: Operand, indices: Operand) -> Shape:
    """The rows of the table that the indices name, from 0. One out of range fails the run."""
    axis_in(table, 0)
    return (*indices.shape, *table.shape[1:])
