"""Layers for the rows of a table, after Gorishniy and others (2022 and 2025)."""

from pydantic import PositiveInt

from expctl.core.options import Fraction
from expctl.graph.functions import Misuse, layer
from expctl.graph.initializers import Initializer
from expctl.graph.layers.feedforward import as_vector
from expctl.graph.layers.normalization import normalize, piecewise_linear
from expctl.graph.symbols import UNKNOWN, Scope, Symbol

_MOST_DEVIATIONS = 5
_BEND = 8
"""Over √bins, the factor of the bends, so that one rate suits any number of bins."""


@layer()
def number_embedding(net: Scope, x: Symbol, dim: PositiveInt = 8, bins: PositiveInt = 32) -> Symbol:
    """`dim` learned curves of each of x's numbers, as `[x.dim, dim]`.

    A curve starts as a line through the normalised number, with the slope `slope`, and learns a
    bend for each bin of `piecewise_linear`, in `W`. Beyond five deviations the line is flat.
    """
    x = as_vector(x)
    fills = net.call(piecewise_linear, [x], {"bins": bins})
    steps = net.parameter("W", [x.dim, bins, dim], Initializer("zeros"))
    bends = net.op("einsum", [fills - fills.apply("mean"), steps], "fb,fbd->fd")
    slope = net.parameter("slope", [x.dim, dim], Initializer("normal", _inverse_root(dim)))
    near = net.call(normalize, [x], {}).apply("clip", -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    return near.apply("expand_dims", -1) * slope + bends * (_BEND * _inverse_root(bins))


@layer()
def tabm(
    net: Scope,
    x: Symbol,
    dim: PositiveInt,
    members: PositiveInt = 8,
    depth: PositiveInt = 2,
    rate: Fraction = 0.1,
) -> Symbol:
    """The hidden layers of several networks at once, as `[members, dim]`.

    Each member multiplies x by its own `scale`. All then share `depth` layers, `W1`, `b1` and so
    on, with relu and dropout at `rate`. `member_dense` gives each its own answer.
    """
    h = as_vector(x) * net.parameter("scale", [members, x.dim], Initializer("normal"))
    for number in range(1, 2 if depth is UNKNOWN else depth + 1):
        weights = net.parameter(f"W{number}", [h.channels, dim], Initializer("glorot_uniform"))
        h = h @ weights + net.parameter(f"b{number}", [dim], Initializer("zeros"))
        h = h.apply("relu").apply("dropout", rate)
    return h


@layer()
def member_dense(net: Scope, x: Symbol, dim: PositiveInt) -> Symbol:
    """x[m] @ W[m] + b[m] for each member m of x, which is `[members, size]`."""
    if x.shape is not None and len(x.shape) != 2:
        raise Misuse(f"{x}, not [members, size]")
    members = UNKNOWN if x.shape is None else x.shape[0]
    initial = Initializer("normal", _inverse_root(x.channels) / 2)
    weights = net.parameter("W", [members, x.channels, dim], initial)
    bias = net.parameter("b", [members, dim], Initializer("zeros"))
    return net.op("einsum", [x, weights], "mi,mio->mo") + bias


@layer(owns=False)
def copies(net: Scope, x: Symbol, n: PositiveInt) -> Symbol:
    """x, n times along a new first axis: for instance the labels, once for each member."""
    return net.op("concat", [x.apply("expand_dims", 0)] * (1 if n is UNKNOWN else n), axis=0)


def _inverse_root(size: int) -> float:
    return 1.0 if size is UNKNOWN else float(size**-0.5)
