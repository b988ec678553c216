"""The `sgd` section."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from expctl.core.options import Fraction, OneOrMore, Options
from expctl.core.schedules import FractionSchedule, SizeSchedule, Steps, constant
from expctl.optim.options import UpdateOptions
from expctl.parallel.options import ParallelOptions

MAX_EPOCHS = 1_000_000
_AFTER_EPOCH = (
    "interval",
    "metric",
    "use_validation",
    "rollback",
    "reduce_below",
    "increase_above",
    "decrease_factor",
    "increase_factor",
    "continue_reduce",
)


class LearnerOptions(UpdateOptions):
    """Another update rule for some parameters. It inherits the keys that it does not set."""

    parameters: OneOrMore[str]
    """Globs over parameter names, such as `*.b`."""
    criterion: str | None = None
    """The node that these parameters minimise, in a turn of their own before the others'."""
    every: PositiveInt = 1
    """Move these parameters only in every so many updates."""


class EarlyStopping(Options):
    """Stop when the validation set no longer improves."""

    metric: str | None = None
    """The node to watch. Default: the criterion."""
    patience: PositiveInt = 3
    """Stop after this many epochs in a row without an improvement."""
    min_delta: NonNegativeFloat = 0
    """The smallest change that counts as an improvement."""
    maximize: bool | None = None
    """Whether larger is better. Default: by the node's own direction."""
    restore_best: bool = True
    """Make the best epoch the final model, not the last."""


class AutoAdjust(Options):
    """Rates and minibatch sizes that steer themselves once their schedules are used up."""

    rate: Literal["none", "after_epoch", "before_epoch"] = "none"
    """Judge the rate by each epoch's result, or search for it before each epoch."""
    min_learning_rate_per_sample: NonNegativeFloat = 1e-9
    """Training ends when the rate falls below this."""
    interval: PositiveInt = 1
    """after_epoch: epochs between judgements."""
    metric: str | None = None
    """after_epoch: the node to judge by. Default: the criterion."""
    use_validation: bool = True
    """after_epoch: judge by the validation set if there is one."""
    rollback: bool = True
    """after_epoch: repeat epochs that made things worse, from the model before them."""
    reduce_below: float = 0
    """after_epoch: reduce the rate when the relative improvement is at most this."""
    increase_above: float | None = None
    """after_epoch: increase the rate when the relative improvement exceeds this."""
    decrease_factor: float = Field(default=0.618, gt=0, lt=1)
    """after_epoch: the factor of a reduction."""
    increase_factor: float = Field(default=1.382, ge=1)
    """after_epoch: the factor of an increase."""
    continue_reduce: bool = False
    """after_epoch: once reduced, reduce at every judgement, and end at the next poor one."""
    search_samples: PositiveInt | None = None
    """Samples that each probe of a search trains on. Default: 500 minibatches."""
    previous_rates: PositiveInt = 5
    """before_epoch: a search starts above the largest of this many earlier rates."""
    best_search_epochs: NonNegativeInt = 1
    """before_epoch: in this many first epochs, look for the best rate, not the first good one."""
    minibatch: bool = False
    """Search for the largest minibatch that learns as well."""
    minibatch_frequency: PositiveInt = 1
    """minibatch: epochs between searches."""
    minibatch_max: PositiveInt = 1_048_576
    """minibatch: the largest size to try."""
    minibatch_margin: PositiveFloat = 1
    """minibatch: percent by which a larger size may score worse."""

    def idle_keys(self) -> dict[str, str]:
        """Each key that is set to no effect, and the setting that it needs."""
        modes = {
            "rate: after_epoch": (self.rate == "after_epoch", _AFTER_EPOCH),
            "rate: before_epoch": (
                self.rate == "before_epoch",
                ("previous_rates", "best_search_epochs"),
            ),
            "rate": (self.rate != "none", ("min_learning_rate_per_sample",)),
            "minibatch: true": (
                self.minibatch,
                ("minibatch_frequency", "minibatch_max", "minibatch_margin"),
            ),
            "a search": (self.minibatch or self.rate == "before_epoch", ("search_samples",)),
        }
        return {
            key: mode
            for mode, (on, keys) in modes.items()
            for key in keys
            if not on and getattr(self, key) != AutoAdjust.model_fields[key].default
        }


class SgdOptions(UpdateOptions):
    """How to train."""

    alternatives = (
        *UpdateOptions.alternatives,
        ("max_epochs", "max_steps"),
        ("epoch_size", "validate_every"),
        ("minibatch_size", "minibatch_records"),
    )

    max_epochs: int | None = Field(default=None, ge=1, le=MAX_EPOCHS)
    """How many epochs to train. Training needs it, or `max_steps`."""
    max_steps: int | None = Field(default=None, ge=1, le=10**9)
    """How many updates to train, across passes."""
    validate_every: PositiveInt | None = None
    """Updates per epoch, across passes. Default: those of one pass."""
    epoch_size: int = Field(default=0, ge=0, le=10**9)
    """Samples per epoch; 0 is one pass over the data."""
    minibatch_size: SizeSchedule = constant(256)
    """Samples per minibatch, over all ranks together. A schedule."""
    minibatch_records: SizeSchedule | None = None
    """Records per minibatch, whatever their lengths. A schedule."""
    accumulate: PositiveInt = 1
    """Sum this many minibatches into one update."""
    learners: tuple[LearnerOptions, ...] = ()
    """Other update rules for some of the parameters."""
    average: Fraction = 0
    """Validate and save a moving average of the weights, of which each update keeps this share."""
    dropout_rate: FractionSchedule | None = None
    """The rate of every `dropout` that has none of its own. A schedule."""
    truncation_length: PositiveInt | None = None
    """Cut sequences into windows of this many steps, and carry their state from one to the next."""
    auto_adjust: AutoAdjust | None = None
    """Automatic rates and minibatch sizes."""
    early_stopping: EarlyStopping | None = None
    """Stop when the validation set no longer improves."""
    keep_checkpoints: Literal["all"] | PositiveInt = "all"
    """How many of the latest epochs' models to keep. The best by validation are always kept."""
    checkpoint_every: PositiveInt | None = None
    """Also write a checkpoint within an epoch, after every so many minibatches."""
    log_every: NonNegativeInt | None = None
    """Log and record every so many minibatches. Default: log every 10 if `trace_level` is set."""
    log_first: NonNegativeInt = 0
    """Log a line for each of an epoch's first so many minibatches."""
    parallel: ParallelOptions = ParallelOptions()
    """How ranks train together."""

    @property
    def sizes(self) -> Steps:
        """The sizes of minibatches, in records or in samples."""
        return self.minibatch_records or self.minibatch_size

    @property
    def known_epochs(self) -> int | None:
        """The most epochs that are trained, unless that depends on the data."""
        if self.max_steps and self.validate_every:
            return -(-self.max_steps // self.validate_every)
        return self.max_epochs

    @property
    def criteria(self) -> list[str]:
        """The nodes that learners minimise."""
        return [learner.criterion for learner in self.learners if learner.criterion]

    @property
    def update_options(self) -> tuple[UpdateOptions, ...]:
        """The section's own, and then each learner's with the keys that it inherits."""
        return (self, *(self._inherited_by(learner) for learner in self.learners))

    def _inherited_by(self, learner: LearnerOptions) -> UpdateOptions:
        own = learner.model_fields_set
        values = {
            name: getattr(learner if name in own else self, name)
            for name in UpdateOptions.model_fields
        }
        for pair in UpdateOptions.alternatives:
            if own & set(pair):
                values |= dict.fromkeys(set(pair) - own)
        return UpdateOptions.model_construct(**values)
