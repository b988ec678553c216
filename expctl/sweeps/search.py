"""Choosing trials with Optuna, and the values past which a trial is pruned.

A draw follows from the seed, the trial's number and the trials that it may see, so a search
repeats and resumes with no storage of Optuna's.
"""

import importlib.util
import itertools
import statistics
from collections.abc import Sequence
from typing import Any

from expctl.core.errors import Refusal
from expctl.core.randomness import key
from expctl.sweeps.space import Axis, Values
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Trial

_RANDOM_FIRST = 10
"""At most so many trials are random before TPE begins to learn."""
_FEWEST_TO_COMPARE = 3


def require_optuna() -> None:
    if importlib.util.find_spec("optuna") is None:
        raise Refusal.of("sweep.method", "a search needs Optuna: install expctl's extra `search`")


class Search:
    def __init__(self, sweep: Sweep) -> None:
        require_optuna()
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._sweep = sweep
        self._space = {axis.key: _distribution(axis) for axis in sweep.axes}
        self._study = optuna.create_study(
            direction="maximize" if sweep.options.maximize else "minimize"
        )
        self._seen = 0

    def draw(self, number: int, earlier: Sequence[Trial]) -> Values:
        """`earlier` have all ended, and are no fewer than at the last draw."""
        import optuna

        for trial in earlier[self._seen :]:
            self._learn(trial)
        self._seen = len(earlier)
        seed = key(self._sweep.options.seed, "search", number) % 2**32
        if self._sweep.options.method == "tpe":
            self._study.sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=_RANDOM_FIRST
            )
        else:
            self._study.sampler = optuna.samplers.RandomSampler(seed)
        asked = self._study.ask(self._space)
        self._study.tell(asked, state=optuna.trial.TrialState.FAIL)  # `_learn` brings its result
        return {axis.key: _value(axis, asked.params[axis.key]) for axis in self._sweep.axes}

    def _learn(self, trial: Trial) -> None:
        """A trial that failed counts as the worst, so that the search keeps away from it."""
        from optuna.trial import TrialState, create_trial

        values = {axis.key: trial.values[axis.key] for axis in self._sweep.axes}
        params = values | {
            a.key: a.choices.index(values[a.key]) for a in self._sweep.axes if a.choices
        }
        completed = trial.status == "completed"
        self._study.add_trial(
            create_trial(
                state=TrialState.COMPLETE if completed else TrialState.PRUNED,
                value=trial.objective if completed else None,
                params=params,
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
    """Four digits are all that matter, and are easier to read and type."""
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
