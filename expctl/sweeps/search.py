"""Choosing trials with Optuna.

A draw follows from the seed, the trial's number and the trials that it may see, so a search
repeats and resumes with no storage of Optuna's.
"""

import importlib.util
import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from expctl.core.errors import Refusal
from expctl.core.randomness import key
from expctl.sweeps.space import Axis, Values
from expctl.sweeps.sweep import FOLD, Sweep
from expctl.sweeps.trials import Trial, canonical

_RANDOM_FIRST = 10
"""At most so many trials are random before TPE begins to learn."""
_TPE_ATTEMPTS = 3
_RANDOM_ATTEMPTS = 20


def require_optuna() -> None:
    if importlib.util.find_spec("optuna") is None:
        raise Refusal.of("sweep.method", "a search needs Optuna: install expctl's extra `search`")


class Search:
    """Draws the values of each new trial, at random or from the scores of earlier ones."""

    def __init__(self, sweep: Sweep) -> None:
        require_optuna()
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._sweep = sweep
        self._space = {axis.key: _distribution(axis) for axis in sweep.searched}
        self._study = optuna.create_study(direction="maximize" if sweep.maximize else "minimize")
        self._seen = self._counted = 0
        self._tried: set[str] = set()

    def draw(self, number: int, earlier: Sequence[Trial], tried: Sequence[Trial]) -> Values:
        """Values that none of `tried` has. `earlier` have ended, and are no fewer than before.

        With folds, one draw is as many trials in a row, and counts by their mean.
        """
        each = self._sweep.folds or 1
        while self._seen + each <= len(earlier):
            self._learn(earlier[self._seen : self._seen + each])
            self._seen += each
        fold = {FOLD: self._sweep.axes[-1].choices[number % each]} if self._sweep.folds else {}
        if number % each:
            return tried[number - 1].values | fold
        self._tried.update(canonical(trial.values) for trial in tried[self._counted :])
        self._counted = len(tried)
        for values in self._candidates(number // each):
            if canonical(values | fold) not in self._tried:
                break
        return values | fold

    def learn_order(self, trials: Sequence[Trial]) -> None:
        """Know only that these are in order, best first. TPE goes by nothing but the order."""
        import optuna

        self._study = optuna.create_study(direction="minimize")
        for place, trial in sorted(enumerate(trials), key=lambda pair: pair[1].number):
            self._study.add_trial(
                optuna.trial.create_trial(
                    value=place, params=self._params(trial), distributions=self._space
                )
            )

    def _params(self, trial: Trial) -> Values:
        """A trial's values as Optuna has them: a choice by its position."""
        return {
            a.key: a.choices.index(trial.values[a.key]) if a.choices else trial.values[a.key]
            for a in self._sweep.searched
        }

    def _candidates(self, number: int) -> Iterator[Values]:
        """The sampler's choices, then random ones, and last each combination in turn."""
        import optuna

        options, axes = self._sweep.options, self._sweep.searched
        for attempt in range(_RANDOM_ATTEMPTS):
            seed = (key(options.seed, "search", number) + attempt) % 2**32
            self._study.sampler = (
                optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_FIRST)
                if options.method == "tpe" and attempt < _TPE_ATTEMPTS
                else optuna.samplers.RandomSampler(seed)
            )
            asked = self._study.ask(self._space)
            # `_learn` brings its result.
            self._study.tell(asked, state=optuna.trial.TrialState.FAIL)
            yield {axis.key: _value(axis, asked.params[axis.key]) for axis in axes}
        for combination in itertools.product(*((a.countable or ())[: number + 1] for a in axes)):
            yield dict(zip(self._space, combination, strict=True))

    def _learn(self, folds: Sequence[Trial]) -> None:
        """Tell Optuna of a trial. A failed one counts as the worst, for the search to avoid it."""
        from optuna.trial import TrialState, create_trial

        trial = folds[0]
        objectives = [each.objective for each in folds if each.objective is not None]
        completed = len(objectives) == len(folds) and all(t.status == "completed" for t in folds)
        self._study.add_trial(
            create_trial(
                state=TrialState.COMPLETE if completed else TrialState.PRUNED,
                value=statistics.fmean(objectives) if completed else None,
                params=self._params(trial),
                distributions=self._space,
                intermediate_values=dict(enumerate(trial.curve)),
            )
        )


def _distribution(axis: Axis) -> Any:
    from optuna import distributions

    if (bounds := axis.range) is None:
        return distributions.CategoricalDistribution(range(len(axis.choices)))
    if isinstance(bounds.low, int) and isinstance(bounds.high, int):
        return distributions.IntDistribution(bounds.low, bounds.high, log=bounds.log)
    return distributions.FloatDistribution(bounds.low, bounds.high, log=bounds.log)


def _value(axis: Axis, drawn: Any) -> Any:
    """A drawn value, rounded to four digits, which are easier to read and type."""
    if axis.range is None:
        return axis.choices[drawn]
    rounded = float(f"{drawn:.4g}") if isinstance(drawn, float) else drawn
    narrow = axis.range.high - axis.range.low < abs(drawn) / 10
    return rounded if axis.range.low <= rounded <= axis.range.high and not narrow else drawn
