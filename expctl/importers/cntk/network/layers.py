"""How CNTK's layers are written here: as ours, unless their weights need lines of their own."""

from typing import Any

from expctl.core.streams import Shape
from expctl.importers.cntk.network.operations import combined, product
from expctl.importers.cntk.network.tensors import (
    Tensor,
    as_image,
    operation,
    plain,
    reshaped,
    weights,
)
from expctl.importers.cntk.network.terms import (
    Const,
    Term,
    Unsupported,
    apply,
    infix,
    trimmed,
    unless,
)
from expctl.importers.cntk.network.windows import Window


def _layer(
    function: str, arguments: list[Term], w: Tensor, b: Tensor | None, **keywords: Term | None
) -> Term | None:
    """A call of a layer that owns w and b, or None if it cannot own w."""
    drawn = w.parameter.layer_keywords() if w.parameter else None
    if drawn is None:
        return None
    owned = b and b.parameter and b.parameter.sole and _starts_at(b).value == 0
    bias = None if owned else False
    term = apply(function, *arguments, **keywords, bias=bias, **drawn, stem=function)
    return infix(term, "+", b.term) if b and not owned else term


def _starts_at(x: Tensor) -> Const:
    if not (x.parameter and x.parameter.value and x.parameter.multiplier.value == 1):
        raise Unsupported("its scale and bias must be trained parameters that start at a number")
    return x.parameter.value


@operation
def dense(
    w: Tensor, x: Tensor, b: Tensor | None = None, *, output_rank: int = 1, map_rank: int = 0
) -> Tensor:
    y = product(w, x, output_rank, map_rank)
    fits = len(y.shape) == 1
    owning = fits and w.parameter and _layer("dense", [x.term, w.parameter.dims[0]], w, b)
    return y.like(owning) if owning else _with_bias(y, b)


@operation
def embedding(w: Tensor, x: Tensor) -> Tensor:
    y = product(w, x)
    drawn = w.parameter.layer_keywords() if w.parameter else None
    if w.parameter and drawn is not None and not x.image and x.size > 1:
        return y.like(apply("embedding", x.term, w.parameter.dims[0], **drawn, stem="embedding"))
    return y


def _image(x: Tensor, window: Window) -> Tensor:
    if window.planar:
        return as_image(x)
    return reshaped(plain(x), (*x.dims, 1, 1, 1)[:3][::-1])


def _with_bias(y: Tensor, b: Tensor | None) -> Tensor:
    return combined("+", y, b) if b else y


def _kernel(w: Tensor, window: Window, third: Const, fourth: Const) -> Tensor:
    height, width = window.size
    fresh = w.parameter and w.parameter.sole and w.parameter.array is None
    if not (window.planar or fresh):
        raise Unsupported('only freshly drawn, unshared weights can have imageLayout="HWC"')
    dims = (width, height, third.integer(), fourth.integer())
    size = window.kernel.items()
    return weights(w, dims, (1, 0, 2, 3), [size[1], size[0], third, fourth])


@operation
def convolution(
    w: Tensor, x: Tensor, b: Tensor | None = None, *, window: Window, filters: Const, layer: bool
) -> Tensor:
    x = _image(x, window)
    channels = x.shape[2]
    window.check_channels(channels, channels)
    if not filters.value:
        filters = Const(max(w.size // (window.size[0] * window.size[1] * channels), 1))
    kernel = _kernel(w, window, Const(channels), filters)
    keywords = {
        "stride": window.keyword(window.stride),
        "pad": window.padding(x.shape),
        "dilation": window.keyword(window.dilation),
    }
    seen = window.cropped(x.term, x.shape)
    term = apply("convolution", seen, kernel.term, **keywords, stem="conv")
    y = Tensor(term, (*window.margins(x.shape)[1], filters.integer()), window.planar)
    arguments: list[Term] = [seen, filters, window.written(window.kernel)]
    owning = layer and _layer("conv", arguments, w, b, **keywords)
    result = _with_bias(y, b)
    return y.like(owning) if owning else result


@operation
def convolution_transpose(
    w: Tensor,
    x: Tensor,
    b: Tensor | None = None,
    *,
    window: Window,
    filters: Const,
    output: Shape,
    layer: bool,
) -> Tensor:
    x = as_image(x)
    if set(window.dilation.sizes()) != {1}:
        raise Unsupported("a transposed convolution cannot be dilated")
    kernel = _kernel(w, window, filters, Const(x.shape[2]))
    full = [(x.shape[i] - 1) * window.steps[i] + window.size[i] for i in (0, 1)]
    size = tuple(window.slides[i].transposed_length(x.shape[i]) for i in (0, 1))
    if len(output) > 1:
        size = (output[1], output[0])
    before = [side[0] for side in window.margins(size)[0]]
    sides = [[before[i], full[i] - before[i] - size[i]] for i in (0, 1)]
    if min(sides[0] + sides[1]) < 0:
        raise Unsupported("its outputShape has pixels that no window reaches")
    pad: Term | None = [list(side) for side in sides] if any(map(any, sides)) else None
    halves = [[k // 2] * 2 for k in window.size]
    if pad and (window.steps, sides, size) == ((1, 1), halves, x.shape[:2]):
        pad = True
    keywords = {"stride": window.keyword(window.stride), "pad": pad}
    term = apply("convolution_transpose", x.term, kernel.term, **keywords, stem="conv_transpose")
    y = Tensor(term, (*size, filters.integer()), image=True)
    arguments: list[Term] = [x.term, filters, window.written(window.kernel)]
    owning = layer and _layer("conv_transpose", arguments, w, b, **keywords)
    result = _with_bias(y, b)
    return y.like(owning) if owning else result


@operation
def pooling(x: Tensor, *, window: Window, function: str, include_pad: bool = False) -> Tensor:
    x = _image(x, window)
    window.check_channels(x.shape[2], 1)
    sides, counts = window.margins(x.shape)
    term, pad = window.cropped(x.term, x.shape), window.padding(x.shape)
    if include_pad and any(map(any, sides)):
        widths: list[Term] = [[max(before, 0), after] for before, after in (*sides, (0, 0))]
        term, pad = apply("pad", term, widths), None
    size, stride = window.written(window.kernel), window.written(window.stride)
    tiles = counts == (1, 1) == (x.shape[0] // window.size[0], x.shape[1] // window.size[1])
    implied = size.origin is stride.origin is None and (window.size == window.steps or tiles)
    term = apply(function, term, size, stride=None if implied else stride, pad=pad, stem="pool")
    return Tensor(term, (*counts, x.shape[2]), window.planar)


@operation
def unpooling(x: Tensor, original: Tensor, *, window: Window) -> Tensor:
    x, original = as_image(x), as_image(original)
    if window.size != window.steps or any(map(any, window.margins(original.shape)[0])):
        raise Unsupported("only windows that tile the image, with no padding, can be unpooled")
    size = window.written(window.kernel)
    return original.like(apply("max_unpool", x.term, original.term, size, stem="unpool"))


@operation
def batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, *, spatial: bool, time_constant: Const, epsilon: Const
) -> Tensor:
    if any(not part.parameter or part.parameter.users > 1 for part in (scale, bias)):
        raise Unsupported("its scale and bias cannot be shared with other nodes")
    for part in (scale, bias):
        assert part.parameter
        part.parameter.fill(x.dims)
    if spatial and len(trimmed(x.dims)) == 3:
        x = as_image(x)
    if spatial and not x.image and not x.is_vector:
        raise Unsupported("spatial statistics need an image")
    term = apply(
        "batch_norm",
        x.term,
        time_constant=unless(time_constant, 5000),
        epsilon=unless(epsilon, 1e-5),
        spatial=None if spatial or len(x.shape) == 1 else False,
        scale=unless(_starts_at(scale), 1),
        bias=unless(_starts_at(bias), 0),
        stem="batch_norm",
    )
    return x.like(term)


@operation
def lstm(w: Tensor, x: Tensor, r: Tensor, b: Tensor, *, dim: Const, reverse: bool) -> Tensor:
    """CNTK's gates are input, cell, forget, output, and both states start at 0.1."""
    n = dim.integer()
    given: dict[str, Any] = {}
    x = reshaped(plain(x), (x.size,))
    for key, part, rows in (("W", w, x.dim), ("R", r, dim)):
        own = part.parameter
        assert own
        own.gates = (0, 2, 1, 3)
        own.lay_out((4 * n, rows.integer()), (1, 0), [rows, own.dims[0]])
        drawn = own.layer_keywords()
        if drawn and not drawn["scale"]:
            given["init"] = drawn["init"]
        else:
            given[key] = part.term
    if not (b.parameter and b.parameter.users == 1):
        given["b"] = b.term
    term = apply("lstm", x.term, dim, reverse=reverse or None, initial=0.1, **given, stem="lstm")
    return Tensor(term, (n,))


@operation
def response_norm(x: Tensor, *, radius: Const, bias: Const, alpha: Const, beta: Const) -> Tensor:
    x = as_image(x)
    keywords = {"radius": radius, "bias": bias, "alpha": alpha, "beta": beta}
    return x.like(apply("local_response_norm", x.term, **keywords, stem="lrn"))
