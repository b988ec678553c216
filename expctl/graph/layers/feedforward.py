"""Dense, embedding and convolutional layers."""

from typing import Literal

from pydantic import PositiveInt

from expctl.graph.functions import Misuse, layer
from expctl.graph.initializers import Init, Initializer
from expctl.graph.ops.images import Padding, Pair
from expctl.graph.symbols import UNKNOWN, Scope, Symbol

Activation = Literal[
    "identity", "relu", "leaky_relu", "elu", "selu", "gelu", "swish", "softplus", "sigmoid", "tanh",
    "softmax",
]  # fmt: skip


def as_vector(x: Symbol) -> Symbol:
    return x if x.shape is None or len(x.shape) == 1 else x.apply("flatten")


def finished(net: Scope, y: Symbol, dim: int, bias: bool, activation: Activation | None) -> Symbol:
    if bias:
        y += net.parameter("b", [dim], Initializer("zeros"))
    return y.apply(activation) if activation else y


@layer()
def dense(
    net: Scope,
    x: Symbol,
    dim: PositiveInt,
    activation: Activation | None = None,
    bias: bool = True,
    init: Init = "glorot_uniform",
    scale: float = 1,
) -> Symbol:
    """flatten(x) @ W + b."""
    weights = net.parameter("W", [x.dim, dim], Initializer(init, scale))
    return finished(net, as_vector(x) @ weights, dim, bias, activation)


@layer()
def linear(
    net: Scope,
    x: Symbol,
    dim: PositiveInt,
    bias: bool = True,
    activation: Activation | None = None,
    init: Init = "glorot_uniform",
    scale: float = 1,
) -> Symbol:
    """x @ W + b on the last axis alone, so each token or pixel gets the same weights."""
    weights = net.parameter("W", [x.channels, dim], Initializer(init, scale))
    return finished(net, x @ weights, dim, bias, activation)


@layer(owns=False)
def einsum(net: Scope, equation: str, a: Symbol, b: Symbol | None = None) -> Symbol:
    """NumPy's `einsum` within a sample, as in `einsum('hqd,hkd->hqk', a, b)`."""
    return net.op("einsum", [a] if b is None else [a, b], equation)


@layer()
def embedding(
    net: Scope, x: Symbol, dim: PositiveInt, init: Init = "glorot_uniform", scale: float = 1
) -> Symbol:
    """x @ W for one-hot or sparse x, which only looks rows up. For indices, use `one_hot` first."""
    if x.channels == 1:
        raise Misuse(f"{x} has one element; turn an index into a one-hot vector with one_hot")
    return x @ net.parameter("W", [x.channels, dim], Initializer(init, scale))


@layer()
def conv(
    net: Scope,
    x: Symbol,
    filters: PositiveInt,
    size: Pair,
    stride: Pair = (1, 1),
    pad: Padding = False,
    dilation: Pair = (1, 1),
    groups: PositiveInt = 1,
    activation: Activation | None = None,
    bias: bool = True,
    init: Init = "glorot_uniform",
    scale: float = 1,
) -> Symbol:
    """convolution(x, W) + b."""
    known = UNKNOWN not in (x.channels, size, groups)
    shape = [*size, max(x.channels // groups, 1), filters] if known else UNKNOWN
    kernel = net.parameter("W", shape, Initializer(init, scale))
    y = x.apply("convolution", kernel, stride=stride, pad=pad, dilation=dilation, groups=groups)
    return finished(net, y, filters, bias, activation)


@layer()
def conv_transpose(
    net: Scope,
    x: Symbol,
    filters: PositiveInt,
    size: Pair,
    stride: Pair = (1, 1),
    pad: Padding = False,
    activation: Activation | None = None,
    bias: bool = True,
    init: Init = "glorot_uniform",
    scale: float = 1,
) -> Symbol:
    """convolution_transpose(x, W) + b."""
    shape = UNKNOWN if size is UNKNOWN else [*size, filters, x.channels]
    kernel = net.parameter("W", shape, Initializer(init, scale))
    y = x.apply("convolution_transpose", kernel, stride=stride, pad=pad)
    return finished(net, y, filters, bias, activation)
