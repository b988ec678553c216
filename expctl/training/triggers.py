"""When the loop logs, saves, validates and ends. Minibatches are counted within their epoch."""

from dataclasses import dataclass

from expctl.core.settings import Settings
from expctl.evaluation.totals import Spans
from expctl.training.options import SgdOptions
from expctl.training.state import Progress


@dataclass(frozen=True)
class Triggers:
    """Answers from counts alone, so that all ranks get the same answers."""

    max_epochs: int | None
    max_steps: int | None
    log_every: int
    log_first: int
    save_every: int | None

    @classmethod
    def of(cls, sgd: SgdOptions, settings: Settings) -> "Triggers":
        log_every = 10 * (settings.trace_level > 0) if sgd.log_every is None else sgd.log_every
        return cls(sgd.max_epochs, sgd.max_steps, log_every, sgd.log_first, sgd.checkpoint_every)

    def logs(self, done: int) -> Spans:
        """The spans that get a line of the log, after so many minibatches."""
        return Spans(self.log_every, self.log_first, done)

    def saves(self, before: int, done: int) -> bool:
        """Whether a checkpoint fell due between two counts of minibatches."""
        return self.save_every is not None and done // self.save_every > before // self.save_every

    def save_points(self, stop: int) -> range:
        """The counts below `stop` at which a checkpoint falls due."""
        return range(self.save_every, stop, self.save_every) if self.save_every else range(0)

    def validates(self, done: int, minibatches: int) -> bool:
        """Whether it is time to validate, which ends the epoch and saves it."""
        return done == minibatches

    def finishes(self, progress: Progress) -> bool:
        if progress.stopped is not None:
            return True
        if self.max_steps:
            return progress.position.updates >= self.max_steps
        return progress.epoch >= (self.max_epochs or 0)
