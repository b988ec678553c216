"""A chain: the transforms that one set of `sgd` keys asks for, and the numbers that they take.

`Chain.numbers` lays the numbers out before the step, and `Chain.update` reads them within it.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.schedules import Curve, Moment, Steps
from expctl.core.streams import Array
from expctl.optim.base import (
    Addition,
    Maths,
    Optimizer,
    State,
    Tensor,
    Transform,
    Update,
    UpdateSizes,
)
from expctl.optim.options import UpdateOptions, transforms_of

_NO_UPDATES = UpdateSizes(Moment(0, np.zeros(0, np.int64), np.zeros(0), 1), np.ones(0), np.ones(0))
_OF_THE_CHAIN = 3
"""The numbers that come before those of the transforms: n, η and α."""


class _Link(NamedTuple):
    """A transform, with the names of the numbers that it takes."""

    transform: Transform
    fields: tuple[str, ...]
    derived: tuple[str, ...]


@dataclass(frozen=True)
class Chain:
    """The transforms that update a parameter, in order."""

    transforms: tuple[Transform, ...]
    rate_on_mean: bool
    """Whether the rate is `learning_rate`, and so is for the criterion's mean and not its sum."""

    @classmethod
    def of(cls, options: UpdateOptions) -> "Chain":
        given = {key: value for key, value in options if value is not None}
        transforms = (
            kind.model_validate({key: given[key] for key in kind.model_fields if key in given})
            for kind in transforms_of(options.optimizer)
            if not issubclass(kind, Addition) or given.get(kind.switch)
        )
        return cls(tuple(transforms), options.learning_rate is not None)

    @property
    def optimizer(self) -> Optimizer:
        return next(each for each in self.transforms if isinstance(each, Optimizer))

    @cached_property
    def _links(self) -> list[_Link]:
        return [
            _Link(each, tuple(_numeric_fields(each, _NO_UPDATES)), tuple(each.derive(_NO_UPDATES)))
            for each in self.transforms
        ]

    @property
    def structure(self) -> Hashable:
        """All of the chain but its numbers. Chains that are equal in it share a compiled step."""
        return self.rate_on_mean, *(
            (type(each), fields, derived, repr([pair for pair in each if pair[0] not in fields]))
            for each, fields, derived in self._links
        )

    @property
    def width(self) -> int:
        """How many numbers an update takes."""
        return _OF_THE_CHAIN + sum(len(link.fields) + len(link.derived) for link in self._links)

    def first_state(self, weight: Array) -> dict[str, Array]:
        states = (each.first_state(weight) for each in self.transforms)
        return {name: np.asarray(x, weight.dtype) for state in states for name, x in state.items()}

    def numbers(self, sizes: UpdateSizes, rate: Array) -> Array:
        """[update, number], for these rates per sample."""
        columns: list[Array | float] = [sizes.samples, rate, rate * sizes.configured]
        for each in self.transforms:
            columns += [*_numeric_fields(each, sizes).values(), *each.derive(sizes).values()]
        return np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.float64)

    def update(
        self,
        weight: Tensor,
        gradient: Tensor,
        state: State,
        numbers: Sequence[Tensor],
        xp: Maths,
        *,
        global_norm: Callable[[], Tensor],
        terms: Tensor | None = None,
        multiplier: float = 1,
    ) -> tuple[Tensor, State]:
        """A parameter's next weight and state, by one row of `numbers`.

        `terms` is the criterion's count, where that may not be n. `multiplier` scales the rate.
        """
        samples, rate, step_size = numbers[:_OF_THE_CHAIN]
        if terms is not None:
            apart = (terms > 0) & (terms != samples)  # Without terms there is no gradient either.
            rate = xp.where(apart, rate * samples / terms, rate) if self.rate_on_mean else rate
            terms = xp.where(apart, terms, samples)
        if multiplier != 1:
            rate, step_size = rate * multiplier, step_size * multiplier
        terms = samples if terms is None else terms
        update = Update(weight, gradient, state, samples, terms, rate, step_size, {}, global_norm)
        rest = iter(numbers[_OF_THE_CHAIN:])
        for transform, fields, derived in self._links:
            given = transform.model_copy(update={name: next(rest) for name in fields})
            update = given.apply(replace(update, derived={n: next(rest) for n in derived}), xp)
            if unknown := sorted(update.state.keys() - state.keys()):
                name = type(transform).__name__
                raise ExpctlError(f"{name} gives the state {unknown[0]}, which `keeps` lacks")
        return update.weight, update.state


def _numeric_fields(transform: Transform, sizes: UpdateSizes) -> dict[str, Array | float]:
    """The values of a transform's floats and schedules at some updates."""
    return {
        name: value if isinstance(value, float) else value.at(sizes.moment)
        for name, value in transform
        if isinstance(value, float | Steps | Curve)
    }
