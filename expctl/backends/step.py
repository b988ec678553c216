"""What a backend's training step is given and gives back, in types that need no backend."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from expctl.core.settings import Precision
from expctl.optim.base import State, Tensor
from expctl.optim.chain import Chain


class StepState(NamedTuple):
    """All that a step changes. Values are NumPy's or on the device; `np.asarray` reads either."""

    weights: Mapping[str, Tensor]
    """The parameters and statistics that the step reads, by node."""
    optimizer: Mapping[str, State]
    """The state of each parameter whose chain keeps any."""
    carried: Mapping[str, Tensor]
    """Under truncation, for each delay: the last steps of the sequence in each slot."""

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "StepState":
        """The state with a function applied to each of its values."""

        def each(values: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {name: change(x) for name, x in values.items()}

        optimizer = {name: each(kept) for name, kept in self.optimizer.items()}
        return StepState(each(self.weights), optimizer, each(self.carried))


@dataclass(frozen=True)
class Objective:
    """A node to minimise, and the parameters that move to do so."""

    criterion: str
    chain_of: Mapping[str, int]
    """For each of those parameters, the number of its chain in the recipe."""


@dataclass(frozen=True)
class Recipe:
    """What shapes the step, beside the graph and the data."""

    objectives: tuple[Objective, ...]
    """Each is computed afresh on the weights that the one before it left.

    The last is the network's criterion. Reported sums, running statistics and carries are its.
    """
    chains: tuple[Chain, ...]
    precision: Precision = "float"
    accumulates: bool = False
    slots: int = 0
    """Under truncation, how many sequences can be in progress."""

    @property
    def structure(self) -> Hashable:
        """All of the recipe but the chains' numbers, which are arguments of the step."""
        objectives = tuple((o.criterion, *o.chain_of.items()) for o in self.objectives)
        chains = tuple(chain.structure for chain in self.chains)
        return objectives, chains, self.precision, self.accumulates, self.slots
