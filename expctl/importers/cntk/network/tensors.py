"""Where CNTK's axes lie in a translated value.

CNTK lists a tensor's axes fastest first, so reversing them gives the row-major shape of the same
memory. Values are kept that way, except images: CNTK's [width, height, channels] is a stack of
planes, and our image ops want [height, width, channels].
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import prod
from typing import Any

from expctl.core.streams import Shape
from expctl.importers.cntk.network.parameters import Input, Parameter
from expctl.importers.cntk.network.terms import (
    Const,
    Node,
    Term,
    Unsupported,
    Word,
    apply,
    show,
    suffix,
    trimmed,
)


@dataclass(frozen=True)
class Tensor:
    term: Term
    shape: Shape
    image: bool = False
    """Whether the shape is the end of [height, width, channels]."""
    constant: Const | None = None
    """The tensor's value, if it is one fixed number."""
    parameter: Parameter | None = None
    """The parameter that the tensor is, if its users may choose its layout."""

    @property
    def dims(self) -> Shape:
        """The axes' sizes as CNTK lists them."""
        if not self.image:
            return self.shape[::-1]
        height, width, channels = (1, 1, 1, *self.shape)[-3:]
        return (width, height, channels)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def dim(self) -> Const:
        """The size, written so that it follows the node."""
        return Const(self.size, suffix(self.term, ".dim"))

    @property
    def is_vector(self) -> bool:
        return self.size == max(self.shape, default=1)

    def like(self, term: Term) -> Tensor:
        return Tensor(term, self.shape, self.image)


def operation(rule: Callable[..., Tensor]) -> Callable[..., Node]:
    """Make a translation rule the constructor of the nodes that it translates."""

    def make(*inputs: Node, **attributes: Any) -> Node:
        return Node(rule, list(inputs), attributes)

    make.rule = rule  # type: ignore[attr-defined]
    return make


def made_by(node: Node, constructor: Callable[..., Node]) -> bool:
    return node.rule is getattr(constructor, "rule", None)


def reshaped(x: Tensor, shape: Shape, *, image: bool = False) -> Tensor:
    """The same elements in the same order."""
    if shape == x.shape:
        return Tensor(x.term, shape, image)
    if shape == (x.size,):
        return Tensor(apply("flatten", x.term), shape, image)
    return Tensor(apply("reshape", x.term, list(shape)), shape, image)


def transposed(x: Tensor, perm: Sequence[int], *, image: bool = False) -> Tensor:
    shape = tuple(x.shape[axis] for axis in perm)
    moved = [axis for axis in perm if x.shape[axis] > 1]
    if moved == sorted(moved):
        return reshaped(x, shape, image=image)
    return Tensor(apply("transpose", x.term, list(perm)), shape, image)


def plain(x: Tensor) -> Tensor:
    """The tensor with its elements in CNTK's order."""
    return transposed(as_image(x), (2, 0, 1)) if x.image else x


def vector(x: Tensor) -> Tensor:
    return reshaped(x if x.is_vector else plain(x), (x.size,))


def as_image(x: Tensor) -> Tensor:
    if len(trimmed(x.dims)) > 3:
        raise Unsupported(f"a tensor of shape {show(x.dims)} cannot be used as an image")
    width, height, channels = (*x.dims, 1, 1, 1)[:3]
    if x.image or channels == 1 or width * height == 1:
        return reshaped(x, (height, width, channels), image=True)
    return transposed(reshaped(x, (channels, height, width)), (1, 2, 0), image=True)


def aligned(xs: Sequence[Tensor]) -> list[Tensor]:
    """The tensors in one layout, so that NumPy broadcasts them as CNTK does."""
    dims = broadcast([x.dims for x in xs])
    xs = [_filled(x, dims) for x in xs]
    if not any(x.image for x in xs):
        return list(xs)
    return [x if x.image or (x.size == 1 and len(x.shape) < 4) else _beside_image(x) for x in xs]


def _filled(x: Tensor, dims: Shape) -> Tensor:
    shape = x.parameter.fill(dims) if x.parameter else None
    return x if shape is None else Tensor(x.term, shape)


def _beside_image(x: Tensor) -> Tensor:
    if x.parameter and trimmed(x.dims) == (1, 1, x.size):
        size = x.parameter.dims[2]
        return Tensor(x.term, x.parameter.lay_out(x.dims[:3], (0, 1, 2), [size]), image=True)
    return as_image(x)


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """The dims that CNTK broadcasts these to. The check of the whole network finds mismatches."""
    return tuple(map(max, zip_longest(*shapes, fillvalue=1)))


def along(x: Tensor, axis: int) -> tuple[Tensor, int]:
    """x with CNTK's axis, counted from 1, and the negative index of that axis."""
    if not 1 <= axis <= 12:
        raise Unsupported(f"there is no axis {axis}")
    if x.image and axis <= 3:
        return as_image(x), (-2, -3, -1)[axis - 1]
    x = plain(x)
    return reshaped(x, (1,) * (axis - len(x.shape)) + x.shape), -axis


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return tuple(size if i == axis % len(shape) else n for i, n in enumerate(shape))


@operation
def parameter(*, of: Parameter) -> Tensor:
    """A parameter's tensor. Its term is made last, when its users have had their say."""
    return Tensor("", tuple(max(n, 1) for n in of.chosen.shape))


@operation
def constant(*, value: Const) -> Tensor:
    term = Const(int(value.value)) if isinstance(value.value, bool) else value
    return Tensor(term, (), constant=term)


def weights(w: Tensor, dims: Shape, order: Shape, sizes: Sequence[Const]) -> Tensor:
    """w in the layout that an op of ours needs; see `Layout`."""
    if w.parameter:
        return Tensor(w.term, w.parameter.lay_out(dims, order, sizes))
    stored = reshaped(plain(w), dims[::-1])
    moved = transposed(stored, [len(dims) - 1 - axis for axis in order])
    shape = tuple(size.integer() for size in sizes)
    return reshaped(plain(w) if moved.term is stored.term else moved, shape)


@operation
def stream(*, of: Input) -> Tensor:
    if of.pixels and not of.is_image:
        raise Unsupported("an input that reads images must have the shape width:height:channels")
    return Tensor(Word(of.name), tuple(size.integer() for size in of.sizes), of.is_image)
