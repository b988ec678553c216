"""Inputs and parameters, whose layout follows the use that is made of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isclose, prod

from expctl.core.streams import Array, Shape
from expctl.graph.initializers import fans, spread
from expctl.importers.cntk.network.terms import (
    ONE,
    Const,
    Term,
    Unsupported,
    Word,
    apply,
    formula,
    show,
    trimmed,
    unless,
)

INITIALIZERS = {
    "uniform": "uniform",
    "gaussian": "gaussian",
    "normal": "normal",
    "xavier": "xavier",
    "glorotuniform": "glorot_uniform",
    "glorotnormal": "glorot_normal",
    "heuniform": "he_uniform",
    "henormal": "he_normal",
}


@dataclass(frozen=True)
class Layout:
    """Our array is CNTK's, seen as `dims`, with its axes in `order`, reshaped to `sizes`."""

    dims: Shape
    order: Shape
    sizes: tuple[Const, ...] = field(compare=False)

    @property
    def shape(self) -> Shape:
        return tuple(size.integer() for size in self.sizes)

    def arrange(self, column_major: Array) -> Array:
        return column_major.reshape(self.dims, order="F").transpose(self.order).reshape(self.shape)


@dataclass(eq=False)
class Parameter:
    """A parameter of CNTK's. One of `init`, `value` and `array` gives its first value."""

    dims: tuple[Const, ...]
    """0 stands for a size that its use decides."""
    init: str | None = None
    scale: Const = ONE
    value: Const | None = None
    array: Array | None = None
    """The first value, in CNTK's column-major order."""
    multiplier: Const = ONE
    seed: int | None = None
    filter_rank: int = 0
    output_rank: int = 1
    stem: str = "W"

    layout: Layout | None = None
    """Set by the translation, as are the following."""
    misfit: str | None = None
    """What is wrong with its use, which counts only once the shapes in loops are known."""
    gates: Shape = (0,)
    """The order in which we keep the equal parts of its last axis."""
    users: int = 0
    sole: bool = False
    """Whether its one user may become a layer that owns it."""
    file: str | None = None

    @property
    def declared(self) -> Shape:
        return tuple(size.integer() for size in self.dims)

    @property
    def chosen(self) -> Layout:
        sizes = self.dims[: len(trimmed(self.declared))]
        natural = Layout(self.declared[: len(sizes)], tuple(range(len(sizes)))[::-1], sizes[::-1])
        return self.layout or natural

    def lay_out(self, dims: Shape, order: Shape, sizes: Sequence[Const]) -> Shape:
        """Take the layout that a use needs, and give the shape in it."""
        layout = Layout(dims, order, tuple(sizes))
        if 0 not in self.declared and prod(self.declared) != prod(dims):
            self.misfit = f"is {show(self.declared)}, but its use needs {show(dims)}"
        elif self.layout not in (None, layout):
            self.misfit = "is shared by nodes that need it in different shapes"
        self.layout = self.layout or layout
        return layout.shape

    def fill(self, dims: Shape) -> Shape | None:
        """Take any open sizes from a value that it is combined with, and give the new shape."""
        if 0 not in self.declared:
            return None
        sizes = [
            own if own.value else Const(other)
            for own, other in zip(self.dims, (*dims, *(1,) * len(self.dims)), strict=False)
        ]
        full = trimmed([size.integer() for size in sizes])
        return self.lay_out(full, tuple(range(len(full)))[::-1], sizes[: len(full)][::-1])

    def spread(self) -> float:
        """The spread of the draw, as CNTK works it out from the declared axes, before `scale`."""
        size, dims = prod(self.chosen.dims), list(self.declared)
        for axis in range(len(dims)):
            dims[axis] = dims[axis] or max(size // prod(filter(None, dims)), 1)
        window, rank = prod(dims[: self.filter_rank]), self.output_rank
        inputs = dims[self.filter_rank + rank :] if rank >= 0 else dims[self.filter_rank : rank]
        fan_in = max(window * prod(inputs), 1)
        return spread(self.init or "normal", fan_in, max(size * window // fan_in, 1))

    def drawn(self) -> dict[str, Term | None]:
        """The keywords under which our initialiser draws from CNTK's distribution."""
        assert self.init
        ours = spread(self.init, *(max(fan, 1) for fan in fans(self.chosen.shape)))
        ratio, scale = self.spread() / ours, self.scale
        if not isclose(ratio, 1):
            factor = Const(float(f"{ratio:.6g}"))
            value = float(f"{scale.number() * ratio:.6g}")
            scale = formula(value, scale, "*", factor)
        return {"init": Word(self.init), "scale": unless(scale, 1)}

    def layer_keywords(self) -> dict[str, Term | None] | None:
        """The keywords with which a layer draws this parameter itself, or None if none can."""
        if not (self.sole and self.init and self.multiplier.value == 1):
            return None
        keywords = self.drawn()
        if self.init == "glorot_uniform":
            keywords["init"] = None
        return keywords

    def check_size(self) -> None:
        if self.misfit:
            raise Unsupported(self.misfit)
        if 0 in self.chosen.shape:
            raise Unsupported(
                f"the size of this {show(self.declared)} parameter cannot be inferred"
            )

    def term(self) -> Term:
        start = {"file": self.file} if self.file else self.drawn() if self.init else {}
        return apply(
            "parameter",
            list(self.chosen.sizes),
            **start,
            value=self.value,
            learning_rate_multiplier=unless(self.multiplier, 1),
        )


@dataclass(eq=False)
class Input:
    dims: tuple[Const, ...]
    axis: object = None
    """What `DynamicAxis` gave, or None for the default one."""
    pixels: bool = False
    """Whether its reader gives [height, width, channels] where CNTK's gave planes."""
    name: str = ""
    spelling: str = ""
    """The input's name in the config, by which the reader knows it."""

    @property
    def is_image(self) -> bool:
        return len(self.dims) == 3 and (self.pixels or self.dims[2].value == 1)

    @property
    def sizes(self) -> list[Const]:
        """Our shape."""
        if self.is_image:
            return [self.dims[1], self.dims[0], self.dims[2]]
        return list(self.dims[: len(trimmed([size.integer() for size in self.dims]))][::-1])
