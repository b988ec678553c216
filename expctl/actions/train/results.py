"""The result of `train` and `adapt`: where the first values came from, and how training went."""

import logging
from dataclasses import dataclass

from expctl.actions.context.results import ResultFields
from expctl.runs.monitor import Result
from expctl.runs.training_results import TrainingResult

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedValues:
    """Which values of the model of `init_from` a training began with."""

    path: str
    loaded: list[str]
    not_loaded: list[str]
    """The network's stored nodes for which that model has nothing of the same name and shape."""
    unused: list[str]
    """That model's values for which the network has no place."""
    relabelled: list[str]
    """The streams whose classes or words differ from that model's."""

    def announce(self) -> None:
        log.info("Loaded from %s: %s", self.path, ", ".join(self.loaded))
        if self.not_loaded:
            names = ", ".join(self.not_loaded)
            log.info("Not loaded, since it has none of that name and shape: %s", names)
        if self.unused:
            log.warning(
                "%s also holds %s, which the network does not use; "
                "init_graph: true trains its own graph.",
                self.path,
                ", ".join(self.unused),
            )
        if self.relabelled:
            log.warning(
                "The classes or words of %s differ from those in %s; "
                "where there are as many, those that both have keep their places.",
                ", ".join(self.relabelled),
                self.path,
            )


@dataclass(frozen=True)
class FirstValues(ResultFields):
    """Where a training's first values came from. With neither field, the initialisers gave them."""

    init_from: LoadedValues | None = None
    original_model: str | None = None


@dataclass(frozen=True)
class TrainedModel:
    """The result of a command that trains."""

    origin: FirstValues
    training: TrainingResult

    def as_json(self) -> Result:
        return self.origin.as_json() | self.training.as_json()
