"""Choosing trials with Optuna, and the values past which a trial is pruned.

A draw follows from the seed, the trial's number and the trials that it may see, so a search
repeats and resumes with no storage of Optuna's.
"""

import importlib.util
import itertools
import json
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from expctl.core.errors import Refusal
from expctl.core.randomness import key
from expctl.sweeps.space import Axis, Values
from expctl.sweeps.sweep import FOLD, Sweep
from expctl.sweeps.trials import Trial

_RANDOM_FIRST = 10
"""At most so many trials are random before TPE begins to learn."""
_TPE_ATTEMPTS = 3
_RANDOM_ATTEMPTS = 20
_FEWEST_TO_COMPARE = 3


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
        self._tried.update(_spelt(trial.values) for trial in tried[self._counted :])
        self._counted = len(tried)
        for values in self._candidates(number // each):
            if _spelt(values | fold) not in self._tried:
                break
        return values | fold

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
        values = {axis.key: trial.values[axis.key] for axis in self._sweep.searched}
        params = values | {
            a.key: a.choices.index(values[a.key]) for a in self._sweep.searched if a.choices
        }
        objectives = [each.objective for each in folds if each.objective is not None]
        completed = len(objectives) == len(folds) and all(t.status == "completed" for t in folds)
        self._study.add_trial(
            create_trial(
                state=TrialState.COMPLETE if completed else TrialState.PRUNED,
                value=statistics.fmean(objectives) if completed else None,
                params=params,
                distributions=self._space,
                intermediate_values=dict(enumerate(trial.curve)),
            )
        )


def _spelt(values: Values) -> str:
    return json.dumps(values, sort_keys=True)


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


def medians(earlier: Sequence[Trial]) -> list[float]:
    """For each epoch that enough completed trials reached, the median of their best so far."""
    curves = [trial.curve for trial in earlier if trial.status == "completed"]
    epochs = ([v for v in values if v is not None] for values in itertools.zip_longest(*curves))
    return [statistics.median(values) for values in epochs if len(values) >= _FEWEST_TO_COMPARE]
