"""What a backend's training step is given and gives back, in types that need no backend."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from expctl.core.settings import Precision
from expctl.core.streams import Array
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
    averages: Mapping[str, Tensor]
    """With `sgd.average`, the moving average of each parameter and statistic that changes."""

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "StepState":
        """The state with a function applied to each of its values."""

        def each(values: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {name: change(x) for name, x in values.items()}

        optimizer = {name: each(kept) for name, kept in self.optimizer.items()}
        return StepState(each(self.weights), optimizer, each(self.carried), each(self.averages))


class Sighting(NamedTuple):
    """What a node's value, or its gradient, was in one minibatch."""

    low: float
    high: float
    """The range of its finite numbers."""
    fault: float | None
    """NaN or an infinity, if it has any."""
    rows: Array
    """The rows that have such a number."""
    records: Array
    """Those rows' records, by their places in the minibatch."""


@dataclass(frozen=True)
class Objective:
    """A node to minimise, and the parameters that move to do so."""

    criterion: str
    chain_of: Mapping[str, int]
    """For each of those parameters, the number of its chain in the `StepSpec`."""


@dataclass(frozen=True)
class StepSpec:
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
    intermittent: tuple[int, ...] = ()
    """The chains that sit out some updates."""
    averages: bool = False
    gives_norms: bool = False
    """Whether the step reports the norms of its gradients."""

    @property
    def width(self) -> int:
        """How many numbers an update takes.

        The chains' come first, then 1 for each intermittent chain that is due and else 0, and last
        the share of the weights that enters their averages.
        """
        return sum(chain.width for chain in self.chains) + len(self.intermittent) + self.averages

    def due_at(self, chain: int) -> int | None:
        """The place of the number that says whether a chain is due; None if it always is."""
        if chain not in self.intermittent:
            return None
        return sum(each.width for each in self.chains) + self.intermittent.index(chain)

    @property
    def structure(self) -> Hashable:
        """All of the spec but the chains' numbers, which are arguments of the step."""
        objectives = tuple((o.criterion, *o.chain_of.items()) for o in self.objectives)
        chains = tuple(chain.structure for chain in self.chains)
        extras = self.intermittent, self.averages, self.gives_norms
        return objectives, chains, self.precision, self.accumulates, self.slots, extras
