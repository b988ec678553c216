"""Normalisation by the training data, by the minibatch and by the sample."""

from pydantic import PositiveFloat, PositiveInt

from expctl.graph.functions import layer
from expctl.graph.initializers import Initializer
from expctl.graph.symbols import UNKNOWN, Scope, Symbol

_SMALLEST_PRIOR = 1e-37


@layer(owns=False)
def normalize(net: Scope, x: Symbol) -> Symbol:
    """(x − mean(x)) · inv_std(x), by the training data."""
    return (x - x.apply("mean")) * x.apply("inv_std")


@layer(owns=False)
def log_prior(net: Scope, labels: Symbol) -> Symbol:
    """The logarithm of each class's share of the training data."""
    return labels.apply("mean").apply("maximum", _SMALLEST_PRIOR).apply("log")


@layer(owns=False)
def piecewise_linear(net: Scope, x: Symbol, bins: PositiveInt = 32) -> Symbol:
    """Each number as its fill, from 0 to 1, of each bin between the training data's `quantiles`.

    The bins are a new last axis. One of no width, as few-valued features have, is always 0.
    """
    return x.apply("bin_fills", x.apply("quantiles", bins=bins))


@layer()
def batch_norm(
    net: Scope,
    x: Symbol,
    time_constant: float = 5000,
    epsilon: PositiveFloat = 1e-5,
    spatial: bool = True,
    scale: float = 1,
    bias: float = 0,
    frozen: bool = False,
) -> Symbol:
    """Normalise by the minibatch in training and by running statistics otherwise, then rescale.

    With `spatial`, statistics are per channel (the last axis), else per element. They are averaged
    over about `time_constant` samples, or over all if it is negative. `scale` and `bias` are the
    first values of the parameters of those names. With `frozen`, training changes neither those
    nor the statistics, and goes by the running ones too.
    """
    rate = {"learning_rate_multiplier": 0} if frozen else {}
    shape = UNKNOWN if x.shape is None else x.shape[-1:] if spatial else x.shape
    return x.apply(
        "batch_normalize",
        net.parameter("scale", shape, Initializer(value=scale), **rate),
        net.parameter("bias", shape, Initializer(value=bias), **rate),
        net.stored("buffer", "running_mean", Initializer("zeros"), shape=shape),
        net.stored("buffer", "running_variance", Initializer("ones"), shape=shape),
        net.stored("buffer", "running_count", Initializer("zeros"), shape=()),
        time_constant=time_constant,
        epsilon=epsilon,
    )


@layer()
def layer_norm(net: Scope, x: Symbol, epsilon: PositiveFloat = 1e-5, bias: bool = True) -> Symbol:
    """Normalise each sample along its last axis, then rescale by `scale` and `bias`."""
    centred = x - x.apply("reduce_mean", axis=-1, keepdims=True)
    variance = centred.apply("square").apply("reduce_mean", axis=-1, keepdims=True)
    scale = net.parameter("scale", [x.channels], Initializer("ones"))
    shift = net.parameter("bias", [x.channels], Initializer("zeros")) if bias else None
    scaled = centred / (variance + epsilon).apply("sqrt") * scale
    return scaled + shift if shift else scaled


@layer()
def rms_norm(net: Scope, x: Symbol, epsilon: PositiveFloat = 1e-6) -> Symbol:
    """x / √(mean(x²) + epsilon) along the last axis, times `scale`."""
    power = x.apply("square").apply("reduce_mean", axis=-1, keepdims=True)
    scale = net.parameter("scale", [x.channels], Initializer("ones"))
    return x * (power + epsilon).apply("sqrt").apply("reciprocal") * scale


@layer()
def group_norm(net: Scope, x: Symbol, groups: PositiveInt, epsilon: PositiveFloat = 1e-5) -> Symbol:
    """Normalise a whole sample in groups of adjacent channels, then rescale each channel."""
    centred = x - x.apply("group_mean", groups)
    variance = centred.apply("square").apply("group_mean", groups)
    scale = net.parameter("scale", [x.channels], Initializer("ones"))
    bias = net.parameter("bias", [x.channels], Initializer("zeros"))
    return centred * (scale / (variance + epsilon).apply("sqrt")) + bias
