"""From the `sgd` keys to each parameter's rule, and to the numbers of each update."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from expctl.core.errors import Problem, Refusal
from expctl.core.schedules import Moment
from expctl.core.streams import Array
from expctl.core.updates import Coefficients, Rule, UpdateOptions
from expctl.graph.graph import Graph
from expctl.training.options import LearnerOptions, SgdOptions


@dataclass(frozen=True)
class Learners:
    options: tuple[UpdateOptions, ...]
    """The section's own, and then each of `learners` with what it inherits."""
    learner_of: dict[str, int]
    """For each parameter that the criterion depends on and that is not frozen."""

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
        trained = [
            node.name
            for node in graph.needed(graph.reported[:1])
            if node.op == "parameter" and node.attrs.get("learning_rate_multiplier")
        ]
        options = (sgd, *(_inheriting(sgd, learner) for learner in sgd.learners))
        return cls(options, {name: chosen.get(name, 0) for name in trained})

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(
            Rule(
                each.optimizer,
                momentum=(each.momentum or each.momentum_time_constant) is not None,
                clip_by=each.clip_by if each.clip_threshold else None,
                l1=each.l1 > 0,
                l2=each.l2 > 0,
                weight_decay=each.weight_decay > 0,
                noise=each.noise_std > 0,
                normalize=each.normalize_multiplier,
                rate_on_mean=each.learning_rate is not None,
            )
            for each in self.options
        )

    def coefficients(
        self, moment: Moment, samples: Array, sizes: Array, rate: float | None
    ) -> Array:
        """[update, learner, coefficient], for the real and configured samples of each update.

        `rate` replaces the section's rate per sample; other learners' change in proportion.
        """
        rates = [scheduled_rate(each, moment, sizes) for each in self.options]
        if rate is not None:
            base = np.where(rates[0] > 0, rates[0], np.nan)
            rates = [
                np.where(r == rates[0], rate, np.where(rates[0] > 0, r * rate / base, r))
                for r in rates
            ]
        table = np.empty((len(samples), len(self.options), len(Coefficients._fields)))
        for number, each in enumerate(self.options):
            for column, value in enumerate(
                _coefficients(each, moment, samples, sizes, rates[number])
            ):
                table[:, number, column] = value
        return table


def _inheriting(sgd: SgdOptions, learner: LearnerOptions) -> UpdateOptions:
    own = learner.model_fields_set - {"parameters"}
    values = {
        name: getattr(learner if name in own else sgd, name) for name in UpdateOptions.model_fields
    }
    for pair in UpdateOptions.alternatives:
        if own & set(pair):
            values |= dict.fromkeys(set(pair) - own)
    return UpdateOptions.model_construct(**values)


def scheduled_rate(options: UpdateOptions, moment: Moment, sizes: Array) -> Array:
    """Per sample; 0 where the options give none."""
    if options.learning_rate is not None:
        return np.asarray(options.learning_rate.at(moment) / sizes)
    if options.learning_rate_per_sample is not None:
        return options.learning_rate_per_sample.at(moment)
    return np.zeros(len(sizes))


def _momentum(options: UpdateOptions, moment: Moment, samples: Array, sizes: Array) -> Array:
    if options.momentum is not None:
        return np.asarray(options.momentum.at(moment) ** (samples / sizes))
    if options.momentum_time_constant is not None:
        return np.asarray(
            np.exp(-samples / np.maximum(options.momentum_time_constant.at(moment), 1e-30))
        )
    return np.zeros(len(sizes))


def _coefficients(
    options: UpdateOptions, moment: Moment, samples: Array, sizes: Array, rate: Array
) -> Coefficients:
    momentum = _momentum(options, moment, samples, sizes)
    derived = {
        "samples": samples,
        "terms": samples,
        "rate": rate,
        "step_size": rate * sizes,
        "momentum": momentum,
        "gain": 1 - momentum if options.unit_gain else 1,
        "clip": (options.clip_threshold or 0) * samples,
        "l1": options.l1 * samples,
        "l2": options.l2 * samples,
        "variance_share": -np.expm1(-samples / options.variance_time_constant),
        "epsilon": options.epsilon or (1e-6 if options.optimizer == "adadelta" else 1e-8),
    }
    plain = {name: getattr(options, name) for name in Coefficients._fields if name not in derived}
    return Coefficients(**derived, **plain)
