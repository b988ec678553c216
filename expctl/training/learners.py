"""From the `sgd` keys to each parameter's chain, and to the numbers of each update."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from math import prod

import numpy as np
from pydantic import ValidationError

from expctl.backends.step import Objective
from expctl.core.errors import Problem, Refusal, suggestion
from expctl.core.streams import Array
from expctl.graph.graph import Graph
from expctl.optim.base import Addition, UpdateSizes
from expctl.optim.chain import Chain
from expctl.optim.options import RATE_KEYS, UpdateOptions, transforms_of
from expctl.training.options import SgdOptions


@dataclass(frozen=True)
class Learners:
    """Sets of update keys, each for some parameters. The section's own is number 0."""

    options: tuple[UpdateOptions, ...]
    """The section's keys, and then those of each of `learners` with what it inherits."""
    chains: tuple[Chain, ...]
    """The chain of each of those."""
    learner_of: dict[str, int]
    """The learner of each parameter that its criterion depends on and that is not frozen."""
    objectives: tuple[Objective, ...]
    every: dict[int, int]
    """For each learner that does not move in every update, in how many it moves once."""
    average: float

    @classmethod
    def of(cls, sgd: SgdOptions, graph: Graph) -> "Learners":
        problems = []
        chosen: dict[str, int] = {}
        names = [node.name for node in graph.parameters]
        for number, learner in enumerate(sgd.learners):
            key = f"sgd.learners.{number}.parameters"
            matches = {
                glob: [n for n in names if fnmatchcase(n, glob)] for glob in learner.parameters
            }
            for glob in (glob for glob, found in matches.items() if not found):
                problems.append(Problem(key, f"{glob} matches none of {', '.join(names):.300}"))
            for name in dict.fromkeys(name for found in matches.values() for name in found):
                if chosen.setdefault(name, number + 1) != number + 1:
                    problems.append(Problem(key, f"{name} is also in learner {chosen[name] - 1}"))
        if problems:
            raise Refusal(problems)
        own = {n: each.criterion for n, each in enumerate(sgd.learners, 1) if each.criterion}

        def objective(criterion: str, learner: int | None) -> Objective:
            """That of one learner, or with None that of all who have no criterion of their own."""
            chain_of = {name: chosen.get(name, 0) for name in _learning(graph, criterion)}
            moved = {k: n for k, n in chain_of.items() if (n if n in own else None) == learner}
            return Objective(criterion, moved)

        objectives = [objective(criterion, number) for number, criterion in own.items()]
        objectives.append(objective(graph.reported[0], None))
        learner_of = {name: n for each in objectives for name, n in each.chain_of.items()}
        options = sgd.update_options
        chains = tuple(_chain(each, number) for number, each in enumerate(options))
        every = {n: each.every for n, each in enumerate(sgd.learners, 1) if each.every > 1}
        return cls(options, chains, learner_of, tuple(objectives), every, sgd.average)

    def rates(self, sizes: UpdateSizes, adjusted: Array | float | None) -> list[Array]:
        """Each learner's rate per sample at some updates.

        `adjusted` replaces the section's; other learners' change in proportion.
        """
        rates = [each.rate_per_sample(sizes.moment, sizes.configured) for each in self.options]
        if adjusted is None:
            return rates
        base = np.where(rates[0] > 0, rates[0], np.nan)
        return [
            np.where(r == rates[0], adjusted, np.where(rates[0] > 0, r * adjusted / base, r))
            for r in rates
        ]

    def numbers(self, sizes: UpdateSizes, adjusted: Array | float | None) -> Array:
        """[update, number], as `StepSpec.width` lays them out."""
        assert sizes.moment.updates is not None
        pairs = zip(self.chains, self.rates(sizes, adjusted), strict=True)
        columns, done = (
            [chain.numbers(sizes, rate) for chain, rate in pairs],
            sizes.moment.updates.done,
        )
        columns += [(done + 1) % every == 0 for every in self.every.values()]
        columns += [np.full(len(done), 1 - self.average)] if self.average else []
        return np.column_stack(columns)

    def idle_keys(self) -> Iterator[tuple[str, str]]:
        """Each key that is set but in no chain that trains a parameter, and why it is not."""
        used = sorted(set(self.learner_of.values()))
        for key, field in UpdateOptions.model_fields.items():
            having = [n for n in used if getattr(self.options[n], key) != field.default]
            kinds = (type(each) for n in having for each in self.chains[n].transforms)
            if not having or key in RATE_KEYS or any(key in kind.model_fields for kind in kinds):
                continue
            optimizer = self.options[having[0]].optimizer
            reason = f"on {optimizer}"
            for kind in transforms_of(optimizer):
                if issubclass(kind, Addition) and key in kind.model_fields:
                    reason = "" if key == kind.switch else f"without {kind.switch}"
            if reason:
                yield key, reason


def _learning(graph: Graph, criterion: str) -> list[str]:
    """The parameters that a node depends on and that are not frozen."""
    parameters = (node for node in graph.needed([criterion]) if node.is_parameter)
    return [node.name for node in parameters if not node.is_frozen]


def with_criteria(graph: Graph, sgd: SgdOptions) -> Graph:
    """The graph with the learners' criteria among its metrics."""
    metrics = dict.fromkeys(graph.metrics)
    for number, learner in enumerate(sgd.learners):
        if (name := learner.criterion) is None:
            continue
        key = f"sgd.learners.{number}.criterion"
        if name not in graph:
            raise Refusal.of(key, f"there is no node {name}{suggestion(name, graph.names)}")
        node = graph[name]
        if graph.is_whole_set(name) or node.axis is None or prod(node.shape or ()) != 1:
            raise Refusal.of(key, f"{name} is not one number for each sample of the data")
        metrics |= {} if name == graph.criterion else {name: None}
    return replace(graph, metrics=tuple(metrics))


def _chain(options: UpdateOptions, learner: int) -> Chain:
    """An optimiser may ask more of a key than the section does, or need one that is not set."""
    try:
        return Chain.of(options)
    except ValidationError as error:
        section = f"sgd.learners.{learner - 1}" if learner else "sgd"
        problems = []
        for fault in error.errors():
            key = ".".join([section, *map(str, fault["loc"][:1])])
            said = "needs it" if fault["type"] == "missing" else f"refuses it: {fault['msg']}"
            problems.append(Problem(key, f"{options.optimizer} {said}"))
        raise Refusal(problems) from error
