"""Ops that depend on the training data, or that behave differently in training."""

from collections.abc import Sequence

from pydantic import PositiveFloat, PositiveInt

from expctl.core.options import Fraction
from expctl.core.streams import Shape
from expctl.graph.functions import Misuse, Operand, common_axis, op
from expctl.graph.symbols import Scope, Symbol
from expctl.graph.traits import NOT_NEGATIVE

_NARROWEST_BIN = 1e-30


def _of_data(inputs: Sequence[Operand], _attrs: object) -> None:
    if inputs[0].axis is None:
        raise Misuse(f"{inputs[0].label} does not depend on any stream, so it has no statistics")


def _of_minibatch(inputs: Sequence[Operand], attrs: object) -> str | None:
    if any(x.source != "buffer" for x in inputs[3:]):
        raise Misuse("the running statistics of batch_norm must be its own")
    _of_data(inputs, attrs)
    return common_axis(inputs)


@op(axis=_of_data, source="statistic", elements="averaged")
def mean(x: Operand) -> Shape:
    """The mean of x over the training data, computed before training and stored.

    So x must not depend on a parameter that learns. Within a sample, use `reduce_mean`.
    """
    return x.shape


@op(axis=_of_data, source="statistic", bounds=NOT_NEGATIVE)
def inv_std(x: Operand) -> Shape:
    """1 / the deviation of x over the training data. For an element that is constant, 1."""
    return x.shape


@op(axis=_of_data, source="statistic")
def quantiles(x: Operand, bins: PositiveInt = 32) -> Shape:
    """A new last axis with the edges of bins that hold equal shares of the training data.

    They go from each element's least value to its largest. Beyond 131,072 samples, the inner
    edges are those of so many random ones.
    """
    return (*x.shape, bins + 1)


@op(internal=True, bounds=(0, 1))
def bin_fills(_net: Scope, x: Symbol, edges: Symbol) -> Symbol:
    """How far each number reaches into each bin between its edges."""
    low, high = edges.along(-1, None, -1), edges.along(-1, 1, None)
    width = high - low
    slope = (width > _NARROWEST_BIN) / width.apply("maximum", _NARROWEST_BIN)
    return ((x.apply("expand_dims", -1) - low) * slope).apply("clip", 0, 1)


@op(random=True, training_only=True)
def dropout(_net: Scope, x: Symbol, rate: Fraction | None = None) -> Symbol:
    """In training, zero a share of the elements and scale up the rest. Default: `dropout_rate`."""
    return x * x.apply(dropout_mask.name, rate)


@op(internal=True, random=True, axis_input="x")
def dropout_mask(x: Operand, rate: Fraction | None = None) -> Shape:
    """The factors of `dropout`. They need no value of x, so a loop has them before it starts."""
    return x.shape


@op(internal=True, training_only=True, bounds=NOT_NEGATIVE)
def one_more_in_training(_net: Scope, x: Symbol) -> Symbol:
    """x + 1 in a training step. Of 0, it is `training()`."""
    return x + 1


@op(internal=True, whole_minibatch=True, axis=_of_minibatch)
def batch_normalize(
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    count: Operand,
    time_constant: float = 5000,
    epsilon: PositiveFloat = 1e-5,
) -> Shape:
    """Normalise over the minibatch and over the leading axes that the stored `mean` lacks.

    `mean`, `variance` and the scalar `count` of samples are buffers that training keeps up.
    """
    for part in (scale, bias, mean, variance):
        if part.shape != mean.shape or x.shape[len(x.shape) - len(mean.shape) :] != part.shape:
            raise Misuse(f"{x} but {part}")
    if count.shape:
        raise Misuse(f"{count}, not a scalar")
    return x.shape
