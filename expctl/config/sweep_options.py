"""The `sweep` section."""

from typing import Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from expctl.core.options import Options

MAX_TRIALS = 10_000


class Range(Options):
    """Numbers that a search draws from. Whole bounds give whole numbers."""

    low: int | float
    """The smallest value."""
    high: int | float
    """The largest value."""
    log: bool = False
    """Draw evenly on a logarithmic scale."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and self.low <= 0:
            raise ValueError("a logarithmic range must begin above 0")
        return self


class SweepOptions(Options):
    """Many trials of one experiment."""

    params: dict[str, JsonValue] = {}
    """Dotted keys or groups to a list of choices, `{low, high, log}`, or Hydra's sweep grammar."""
    method: Literal["grid", "random", "tpe"] = "grid"
    """Try every combination, or search with Optuna."""
    trials: int | None = Field(default=None, ge=1, le=MAX_TRIALS)
    """The budget of a search, which tries no values twice. Default: 20."""
    seed: int = Field(default=1, ge=0, lt=2**32)
    """Decides what a search draws, and the order of `shuffle(...)` and of a grid under halving."""
    maximize: bool | None = None
    """Whether a larger `objective` is better. Default: by its node's own direction."""
    prune: Literal[False, True, "halving"] = False
    """Stop trials that lag on validation: `halving` lets only the best third go on, again and
    again, and `true` stops those that are worse than the median of earlier trials."""
    prune_after: NonNegativeInt | None = None
    """Epochs that every trial trains before it can be pruned. Default: 1, and for halving a ninth
    of the epochs, from 1 to 3."""
    confirm: int = Field(default=0, ge=0, le=100)
    """Train the three leaders again with so many new seeds, and name the winner by those alone."""
    workers: PositiveInt | None = None
    """Trials that run at once. Default: one for each GPU, or else for each core."""
    fail_fast: bool = False
    """Stop at the first trial that fails."""

    @model_validator(mode="after")
    def _every_key_has_an_effect(self) -> Self:
        if self.trials and self.method == "grid":
            raise ValueError("trials is the budget of a search; set method to random or tpe")
        if self.prune_after is not None and "prune" not in self.model_fields_set:
            raise ValueError("prune_after does nothing alone; set prune to halving or true")
        return self
