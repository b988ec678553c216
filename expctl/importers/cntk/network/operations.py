"""How CNTK's arithmetic, reshaping and criteria are written here."""

from dataclasses import replace
from math import prod

from expctl.core.streams import Shape
from expctl.importers.cntk.network.tensors import (
    Tensor,
    aligned,
    along,
    as_image,
    broadcast,
    operation,
    plain,
    reshaped,
    resized,
    transposed,
    vector,
    weights,
)
from expctl.importers.cntk.network.terms import (
    Const,
    Term,
    Unsupported,
    apply,
    infix,
    negated,
    show,
    suffix,
    trimmed,
    unless,
)


def combined(function: str, *xs: Tensor) -> Tensor:
    """An operator or function of ours that works on each element."""
    operands = aligned(xs)
    terms = [x.term for x in operands]
    if function == "negative":
        term = negated(terms[0])
    elif function.isidentifier():
        term = apply(function, *terms)
    else:
        term = infix(terms[0], function, terms[1])
    shape = broadcast([x.shape[::-1] for x in operands])[::-1]
    return Tensor(term, shape, any(x.image for x in operands))


@operation
def elementwise(*xs: Tensor, function: str) -> Tensor:
    return combined(function, *xs)


@operation
def same(x: Tensor) -> Tensor:
    return replace(x, parameter=None)


def product(w: Tensor, x: Tensor, output_rank: int = 1, map_rank: int = -1) -> Tensor:
    """W·x. The first axes of W are the result's, and the rest meet the first axes of x."""
    declared = w.parameter.dims if w.parameter else tuple(map(Const, w.dims))
    outputs, inputs = (*declared, Const(1))[:output_rank], declared[output_rank:]
    out, needed = (tuple(n.integer() for n in part) for part in (outputs, inputs))
    if prod(out) * prod(needed) == 1:
        return combined("*", w, x)
    if output_rank < 1 or 0 in out:
        raise Unsupported(f"a product with outputRank={output_rank} of {show((*out, *needed))}")
    columns = outputs[0] if output_rank == 1 else Const(prod(out))
    met = _met_axes(x, needed, map_rank)
    if prod(met) == x.size:
        met, flat = x.dims, reshaped(x, (x.size,))
        rows = inputs[0] if needed == (x.size,) else x.dim if 0 in needed else Const(x.size)
        order = (1, 0, 2) if x.image else tuple(range(len(met)))[::-1]
    else:
        flat = reshaped(plain(x), (*x.dims[len(met) :][::-1], prod(met)))
        rows, order = Const(prod(met)), tuple(range(len(met)))[::-1]
    matrix = weights(w, (prod(out), *met), (*(axis + 1 for axis in order), 0), [rows, columns])
    result = Tensor(infix(flat.term, "@", matrix.term), (*flat.shape[:-1], prod(out)))
    return reshaped(result, (*flat.shape[:-1], *out[::-1]))


def _met_axes(x: Tensor, needed: Shape, map_rank: int) -> Shape:
    """The axes of x that a product sums over.

    If the last size that W needs is left open, a `map_rank` says how many axes of x remain.
    """
    if prod(needed) == x.size:
        return x.dims
    if map_rank >= 0 and needed[-1:] == (0,):
        return x.dims[: max(len(needed), len(x.dims) - map_rank)]
    return x.dims[: max(len(needed), 1)]


@operation
def times(w: Tensor, x: Tensor, *, output_rank: int = 1, map_rank: int = -1) -> Tensor:
    if x.constant is not None and w.parameter is None:
        return combined("*", w, x)
    return product(w, x, output_rank, map_rank)


@operation
def transpose_times(w: Tensor, x: Tensor) -> Tensor:
    w, x = plain(w), along(plain(x), 1)[0]
    if len(trimmed(w.dims)) <= 1:
        dot = Tensor(infix(x.term, "@", vector(w).term), x.shape[:-1])
        return reshaped(dot, (*dot.shape, 1)) if dot.shape else dot
    return Tensor(infix(x.term, "@", apply("transpose", w.term)), (*x.shape[:-1], w.shape[0]))


@operation
def reduction(x: Tensor, *, function: str, axis: int) -> Tensor:
    if axis == 0 or trimmed(x.dims) == (*(1,) * (axis - 1), x.size):
        return Tensor(apply(function, x.term), ())
    x, at = along(x, axis)
    term = apply(function, x.term, axis=at, keepdims=True)
    return Tensor(term, resized(x.shape, at, 1), x.image)


@operation
def normaliser(x: Tensor, *, function: str, axis: int = 0) -> Tensor:
    """Softmax and its like, over one axis or over the whole sample."""
    if axis:
        x, at = along(x, axis)
        return x.like(apply(function, x.term, axis=None if at == -1 else at))
    flat = reshaped(x, (x.size,))
    return reshaped(flat.like(apply(function, flat.term)), x.shape, image=x.image)


@operation
def part(x: Tensor, *, begin: Const, end: Const, axis: int) -> Tensor:
    """A slice, whose end 0 is the end of the axis."""
    x, at = along(x, axis)
    size = len(range(x.shape[at])[begin.integer() : end.integer() or None])
    skipped = ":, " * (len(x.shape) + at)
    if end.value == 0:
        term = suffix(x.term, f"[{skipped}{{}}:]", begin)
    else:
        term = suffix(x.term, f"[{skipped}{{}}:{{}}]", begin, end)
    return Tensor(term, resized(x.shape, at, max(size, 1)), x.image)


@operation
def splice(*xs: Tensor, axis: int) -> Tensor:
    numbers: list[Term] = [x.constant for x in xs if x.constant is not None]
    if len(numbers) == len(xs) and axis in (1, 3):
        return Tensor(apply("constant", numbers), (len(xs),), image=axis == 3)
    zeros = xs[-1].parameter
    if zeros and zeros.value and (len(xs), zeros.value.value, zeros.multiplier.value) == (2, 0, 0):
        x, at = along(xs[0], axis)
        extra = (*zeros.dims, *(Const(1),) * axis)[axis - 1]
        widths: list[Term] = [[0, extra if i == at else 0] for i in range(-len(x.shape), 0)]
        shape = resized(x.shape, at, x.shape[at] + extra.integer())
        return Tensor(apply("pad", x.term, widths), shape, x.image)
    image = any(x.image for x in xs) and axis <= 3
    rank = max(axis, *(len(trimmed(x.dims)) for x in xs))
    parts = [along(as_image(x) if image else _of_rank(plain(x), rank), axis) for x in xs]
    first, at = parts[0]
    term = apply("concat", [x.term for x, _ in parts], axis=None if at == -1 else at)
    shape = broadcast([x.shape for x, _ in parts])
    return Tensor(term, resized(shape, at, sum(x.shape[at] for x, _ in parts)), first.image)


def _of_rank(x: Tensor, rank: int) -> Tensor:
    return reshaped(x, ((1,) * rank + x.shape)[-rank:])


@operation
def reshape(x: Tensor, *, dims: Const, begin: int = 0, end: int = 0) -> Tensor:
    """Replace the axes from `begin` to before `end`, counted from 1; 0 in dims is the rest."""
    old = x.dims + (1,) * (min(end, 12) - 1 - len(x.dims))
    first, last = max(begin, 1) - 1, end - 1 if end > 0 else len(old)
    rest = max(prod(old[first:last]) // prod(filter(None, dims.sizes())), 1)
    new = (*old[:first], *(n or rest for n in dims.sizes()), *old[last:])
    if trimmed(new) == trimmed(x.dims):
        return x.like(x.term)
    return reshaped(plain(x), trimmed(new)[::-1])


@operation
def swap_axes(x: Tensor, *, first: int, second: int) -> Tensor:
    x = along(along(plain(x), first)[0], second)[0]
    perm = list(range(len(x.shape)))
    perm[-first], perm[-second] = perm[-second], perm[-first]
    return transposed(x, perm)


@operation
def compare(a: Tensor, b: Tensor, *, function: str, top_n: Const | None = None) -> Tensor:
    """A criterion, which sees each sample as one vector."""
    if a.is_vector or b.is_vector:
        a, b = vector(a), vector(b)
    else:
        a, b = (reshaped(x, (x.size,)) for x in aligned([a, b]))
    return Tensor(apply(function, a.term, b.term, top_n=top_n and unless(top_n, 1)), ())


@operation
def class_based(labels: Tensor, h: Tensor, w: Tensor, scores: Tensor, *, classes: str) -> Tensor:
    known = apply("constant", file=classes)
    terms = (labels.term, h.term, w.term, scores.term, known)
    return Tensor(apply("class_based_cross_entropy", *terms), ())


@operation
def delay(
    x: Tensor,
    initial: Tensor,
    *,
    function: str,
    steps: Const,
    dims: tuple[Const, ...],
    loops: bool = False,
) -> Tensor:
    """A past or future value. One that `loops` states its shape."""
    declared = trimmed([size.integer() for size in dims])
    sizes: list[Term] = [dims[0]] if declared == x.shape == declared[:1] else [*x.shape]
    shape = sizes if loops and sizes else None
    start = initial.constant or aligned([x, initial])[1].term
    plain_zero = isinstance(start, Const) and unless(start, 0) is None
    keywords = {"steps": unless(steps, 1), "initial": None if plain_zero else start, "shape": shape}
    return x.like(apply(function, x.term, **keywords))


@operation
def over_steps(x: Tensor, *others: Tensor, function: str, bounds: tuple[int, ...] = ()) -> Tensor:
    """A function of ours along the sequence axis."""
    term = apply(function, x.term, *(other.term for other in others), *bounds)
    return Tensor(term, ()) if function.startswith("is_") else x.like(term)
