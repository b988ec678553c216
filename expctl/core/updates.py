"""How a gradient changes a parameter: the keys, and what a backend is told of them."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import NonNegativeFloat, PositiveFloat

from expctl.core.options import Fraction, Options
from expctl.core.schedules import FractionSchedule, RateSchedule
from expctl.core.streams import Shape

Optimizer = Literal["sgd", "nesterov", "adagrad", "rmsprop", "fsadagrad", "adam", "adadelta"]


class UpdateOptions(Options):
    """An update rule with its rates."""

    alternatives = (
        ("learning_rate", "learning_rate_per_sample"),
        ("momentum", "momentum_time_constant"),
    )

    optimizer: Optimizer = "sgd"
    """The update rule."""
    learning_rate: RateSchedule | None = None
    """The rate on the gradient of the criterion's mean, for a full minibatch. A schedule."""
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


@dataclass(frozen=True)
class Rule:
    """The part of the options that decides which ops an update has."""

    optimizer: Optimizer = "sgd"
    momentum: bool = False
    clip_by: Literal["value", "norm"] | None = None
    l1: bool = False
    l2: bool = False
    weight_decay: bool = False
    noise: bool = False
    normalize: bool = True
    rate_on_mean: bool = False
    """Whether the rate is `learning_rate`, and so is for the criterion's mean and not its sum."""

    @property
    def uses_mean(self) -> bool:
        """Whether an update depends on the criterion's count."""
        return self.rate_on_mean or self.optimizer in ("adam", "adadelta")

    def slots(self, shape: Shape) -> dict[str, Shape]:
        """The state that the rule keeps for a parameter."""
        names = _SLOTS.get(self.optimizer, ("velocity",) if self.momentum else ())
        return {name: () if name == "count" else shape for name in names}


_SLOTS = {
    "adagrad": ("squares",),
    "rmsprop": ("squares", "factor", "sign", "count"),
    "fsadagrad": ("squares", "velocity", "count"),
    "adam": ("squares", "velocity", "count"),
    "adadelta": ("squares", "steps"),
}


class Coefficients(NamedTuple):
    """The numbers of one learner's update: arrays over updates, or scalars within a step."""

    samples: Any
    """n, the real samples of the update."""
    terms: Any
    """How many terms the criterion's mean has: n, unless the step counts otherwise."""
    rate: Any
    """η, per sample."""
    step_size: Any
    """η times the configured samples per update."""
    momentum: Any
    """m, for these n samples."""
    gain: Any
    """1 − m, or 1 without unit gain."""
    clip: Any
    """This and the next two are the options times n."""
    l1: Any
    l2: Any
    variance_share: Any
    """1 − exp(−n / variance_time_constant)."""
    epsilon: Any
    weight_decay: Any
    noise_std: Any
    beta1: Any
    beta2: Any
    rho: Any
    rms_gamma: Any
    rms_increase: Any
    rms_decrease: Any
    rms_max: Any
    rms_min: Any
    target_denominator: Any
