"""The keys that decide how a gradient changes a parameter."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from expctl.core.options import Options
from expctl.core.schedules import FractionSchedule, RateSchedule

Optimizer = Literal["sgd", "nesterov", "adagrad", "rmsprop", "fsadagrad", "adam", "adadelta"]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class UpdateOptions(Options):
    """An update rule with its rates."""

    alternatives = (
        ("learning_rate", "learning_rate_per_sample"),
        ("momentum", "momentum_time_constant"),
    )

    optimizer: Optimizer = "sgd"
    """The update rule."""
    learning_rate: RateSchedule | None = None
    """The rate on the mean gradient of a full minibatch. A schedule."""
    learning_rate_per_sample: RateSchedule | None = None
    """The rate on the summed gradient. A schedule."""
    momentum: FractionSchedule | None = None
    """The share of the velocity that a full minibatch keeps. A schedule."""
    momentum_time_constant: RateSchedule | None = None
    """Samples after which the velocity has fallen to 1/e. A schedule."""
    unit_gain: bool = True
    """Scale the gradient by 1 − momentum, so that momentum does not change the step size."""
    l1: NonNegativeFloat = 0
    """L1 regularisation, per sample."""
    l2: NonNegativeFloat = 0
    """L2 regularisation, per sample."""
    weight_decay: NonNegativeFloat = 0
    """Each update multiplies a weight by 1 − learning_rate · weight_decay."""
    clip_threshold: PositiveFloat | None = None
    """Limit the gradient to this much per sample."""
    clip_by: Literal["value", "norm"] = "value"
    """Limit each element, or each tensor's norm."""
    noise_std: NonNegativeFloat = 0
    """The deviation of Gaussian noise added to the weights after each update."""
    beta1: Fraction = 0.9
    """adam: decay of the gradient's mean."""
    beta2: Fraction = 0.999
    """adam: decay of the squared gradient's mean."""
    rho: Fraction = 0.95
    """adadelta: decay of both running means."""
    epsilon: PositiveFloat | None = None
    """adam (default 1e-8) and adadelta (default 1e-6): keeps the denominator above 0."""
    normalize_multiplier: bool = True
    """adagrad and rmsprop: divide the step by the tensor's mean multiplier, as CNTK does."""
    rms_gamma: Fraction = 0.99
    """rmsprop: decay of the squared gradient's mean."""
    rms_increase: PositiveFloat = 1.2
    """rmsprop: factor on an element's step while its gradient keeps its sign."""
    rms_decrease: PositiveFloat = 0.75
    """rmsprop: factor on an element's step otherwise."""
    rms_max: PositiveFloat = 10
    """rmsprop: the largest step factor."""
    rms_min: PositiveFloat = 0.1
    """rmsprop: the smallest step factor."""
    variance_time_constant: PositiveFloat = 720_000
    """fsadagrad: samples over which squared gradients are averaged."""
    target_denominator: PositiveFloat = 1
    """fsadagrad: the size to which gradients are scaled."""
