"""Convolution along a sequence."""

from pydantic import PositiveInt

from expctl.graph.functions import Misuse, layer
from expctl.graph.initializers import Init, Initializer
from expctl.graph.layers.feedforward import Activation, as_vector, finished
from expctl.graph.ops.sequences import StepPadding, Steps
from expctl.graph.symbols import UNKNOWN, Scope, Symbol

_MOST_DELAYS = 64
"""A causal kernel up to this size is written in `past_value`, so it also runs step by step."""


@layer(owns=False)
def convolution1d(
    net: Scope,
    x: Symbol,
    kernel: Symbol,
    stride: Steps = 1,
    dilation: Steps = 1,
    pad: StepPadding = False,
) -> Symbol:
    """Slide a [size, in, out] kernel along a sequence of vectors.

    `pad` is `true` as for images, `causal` for (size − 1) · dilation zeros before, or a number of
    zeros at both ends. At stride 1 the first two keep the axis. Too short a sequence gives an empty
    one.
    """
    if kernel.shape is not None and len(kernel.shape) != 3:
        raise Misuse(f"{kernel.operand}, not [size, in, out]")
    if x.shape is not None and kernel.shape is not None and x.dim != kernel.shape[1]:
        raise Misuse(f"{x.operand} but {kernel.operand}")
    size = UNKNOWN if kernel.shape is None else kernel.shape[0]
    return _convolved(x, kernel, size, stride, dilation, pad)


@layer()
def conv1d(
    net: Scope,
    x: Symbol,
    filters: PositiveInt,
    size: Steps,
    stride: Steps = 1,
    dilation: Steps = 1,
    pad: StepPadding = False,
    activation: Activation | None = None,
    bias: bool = True,
    init: Init = "glorot_uniform",
    scale: float = 1,
) -> Symbol:
    """convolution1d(x, W) + b."""
    kernel = net.parameter("W", [size, x.dim, filters], Initializer(init, scale))
    y = _convolved(x, kernel, size, stride, dilation, pad)
    return finished(net, y, filters, bias, activation)


def _convolved(
    x: Symbol, kernel: Symbol, size: int, stride: int, dilation: int, pad: StepPadding
) -> Symbol:
    if not x.is_sequence:
        raise Misuse(f"{x} is not a sequence; does its stream say `sequence: true`?")
    x = as_vector(x)
    if pad == "causal" and stride == 1 and UNKNOWN not in (size, dilation) and size <= _MOST_DELAYS:
        earlier = [x.apply("past_value", tap * dilation) for tap in range(size - 1, 0, -1)]
        seen = x.scope.op("concat", [*earlier, x])
    else:
        seen = x.apply("sequence_windows", size, stride, dilation, pad).apply("flatten")
    return seen @ kernel.apply("reshape", (-1, kernel.channels))
