"""What an op declares about itself. Other code asks for these traits, and never for its name."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from expctl.core.streams import Shape
from expctl.metrics.base import Direction, Metric

Bounds = tuple[float, float]
"""The least and the most that a value can be."""
UNBOUNDED: Bounds = (-math.inf, math.inf)
NOT_NEGATIVE: Bounds = (0, math.inf)

Source = Literal["stream", "constant", "parameter", "buffer", "statistic"]
"""Where a value comes from that no minibatch computes. A model's file holds the last three."""

Cost = Callable[[Sequence[Shape], Shape], int]
"""The multiplications for each element of a result, given the inputs' shapes and its own."""


def product_cost(inputs: Sequence[Shape], result: Shape) -> int:
    """The cost of a product whose weights are its second input, shared among the last axis."""
    return max(math.prod(inputs[1]) // math.prod(result[-1:]), 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Traits:
    """The keywords of `@op`. The defaults describe a plain function of one sample."""

    internal: bool = False
    """The op is made by operators and layers, and is not called by name."""
    source: Source | None = None

    # What the op needs.

    random: bool = False
    """The op draws random numbers. Its lowering gets `key` and `training` as keywords."""
    training_only: bool = False
    """Outside a training step, the op is its first input."""
    training_rates: tuple[str, ...] = ()
    """The attributes that are 0 outside a training step, as attention's `dropout` is."""
    whole_sequence: bool = False
    """The op needs all steps of a sequence: it fits neither a loop nor a truncated window."""
    whole_minibatch: bool = False
    """The op looks across the samples of a minibatch, so it fits no loop."""
    fixed_shape: bool = True
    """The shapes within the op follow from those of its inputs, as XLA and loops need."""
    delay: Literal["past", "future"] | None = None
    """The op gives its first input at another step, so it may close a loop."""
    whole_inputs: tuple[str, ...] = ()
    """The arguments whose whole sequence each step sees. In a loop they come from outside it."""
    causal: Callable[[Mapping[str, Any]], bool] = lambda _attrs: False
    """Whether with these attributes step t sees no later step of what the op needs whole."""
    axis_input: str | None = None
    """The argument of which the op uses only the axis and the shape, and not the values."""

    # What the op costs.

    cost: Cost = lambda _inputs, _result: 1
    looks_up: bool = False
    """The op uses a sparse input's entries as indices, and never makes it dense."""
    pairs_steps: bool = False
    """The op's memory grows with the square of a sequence's length."""
    slides: bool = False
    """The op slides a window over an image."""

    # What the op's values mean.

    direction: Direction | None = None
    """The op is a score, of which these values are the better ones."""
    bounds: Bounds = UNBOUNDED
    differentiable: bool = True
    """The op's gradient is not 0 everywhere."""
    classifies: bool = False
    """The op's first two inputs are labels and the scores of their classes."""
    compares: Literal["numbers", "logits", "probabilities"] | None = None
    """The op's first two inputs are targets and, element for element, predictions of this kind."""
    log_loss: bool = False
    """The op is −log of a label's probability, so its mean has a perplexity."""
    metric: type[Metric[Any]] | None = None
    """The op has no value for a sample, only this score of a whole data set."""
    rising: Callable[..., Any] | None = None
    """The op in NumPy, if it works on each element and rises with each of its inputs."""
    elements: Literal["moved", "averaged", "summed"] | None = None
    """What becomes of the inputs' elements. An average lies between the least and the largest."""

    # How a loop's shape is guessed while one input's is unknown. A later pass checks the guess.

    broadcasts: bool = False
    """The result has the shape to which the inputs broadcast."""
    guess: Callable[[Sequence[Shape | None]], Shape | None] | None = None
    """The result's likeliest shape, from those of the inputs that are known."""

    @property
    def stored(self) -> bool:
        """Whether a model's file holds the op's value."""
        return self.source in ("parameter", "buffer", "statistic")

    @property
    def stepwise(self) -> bool:
        """Whether the op can be computed one step at a time, and so be part of a loop."""
        whole = self.whole_sequence or self.whole_minibatch or self.stored or self.metric
        return self.fixed_shape and not whole

    @property
    def fits_windows(self) -> bool:
        """Whether a window of a sequence, with what earlier windows carry on, is enough for it."""
        return not (self.whole_sequence or self.whole_inputs or self.delay == "future")
