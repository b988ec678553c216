"""What scoring asks a backend for in each minibatch, and what it gets."""

from dataclasses import dataclass

from expctl.core.streams import Array
from expctl.data.columns import Column


@dataclass(frozen=True)
class Wanted:
    """The nodes for each field of `Measures`."""

    totals: tuple[str, ...]
    terms: tuple[str, ...] = ()
    values: tuple[str, ...] = ()

    @property
    def roots(self) -> list[str]:
        return list(dict.fromkeys((*self.totals, *self.terms, *self.values)))


@dataclass(frozen=True)
class Measures:
    totals: Array
    """[node, (sum, count)], as a training step has them."""
    terms: dict[str, Column]
    """What each row of a node adds to that sum and that count."""
    values: dict[str, Column]
