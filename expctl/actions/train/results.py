"""The result of `train` and `adapt`: where the first values came from, and how training went."""

import logging
import re
from collections import Counter
from dataclasses import dataclass

from expctl.actions.context.results import ResultFields
from expctl.core.tensor_files import is_foreign
from expctl.runs.monitor import Result
from expctl.runs.training_results import TrainingResult

log = logging.getLogger(__name__)

_MOST_IN_FULL = 20
_COPY = re.compile(r"(?<=\.)\d+(?=\.)")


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
    misfits: dict[str, str]
    """For each node that the model has in another shape, both shapes."""

    def announce(self) -> None:
        log.info("Loaded from %s: %s", self.path, _listed(self.loaded))
        if self.not_loaded:
            names = _listed(self.not_loaded)
            log.info("Not loaded, since it has none of that name and shape: %s", names)
        for name, shapes in self.misfits.items():
            log.info("%s is %s.", name, shapes)
        if self.unused:
            log.warning(
                "%s also holds %s, which the network does not use; %s.",
                self.path,
                _listed(self.unused),
                "init_from.rename matches other names"
                if is_foreign(self.path)
                else "init_graph: true trains its own graph",
            )
        if self.relabelled:
            log.warning(
                "The classes or words of %s differ from those in %s; "
                "where there are as many, those that both have keep their places.",
                ", ".join(self.relabelled),
                self.path,
            )


def _listed(names: list[str]) -> str:
    """Of many names, those that differ only in a number are given once, with their count.

    If those are still many, so are all that begin with the same node.
    """
    counts = Counter(_COPY.sub("*", name) if len(names) > _MOST_IN_FULL else name for name in names)
    if len(counts) > 2 * _MOST_IN_FULL:
        counts = Counter(re.sub(r"\..*", ".*", name) for name in names)
    return ", ".join(name + f" ({count})" * ("*" in name) for name, count in counts.items())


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
