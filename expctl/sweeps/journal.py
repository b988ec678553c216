"""The trials of a sweep that is running. Every change of one is written down at once."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from expctl.runs.records.folder import to_json
from expctl.runs.records.provenance import without_variables
from expctl.sweeps.folder import record_trial, rewrite_trials
from expctl.sweeps.inputs import InputVersions
from expctl.sweeps.space import Values
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import SCORED, Outcome, Trial, run_stamp


@dataclass(frozen=True)
class Turn:
    """A trial that is to run or continue, and what may stop it before its end."""

    number: int
    medians: list[float] = field(default_factory=list)
    pause_at: int | None = None


class Journal:
    """The state of each trial. A `Trial` in it is changed in place, so it is never out of date."""

    def __init__(self, sweep: Sweep, folder: Path, trials: list[Trial]) -> None:
        self.trials = trials
        self.explored = [trial for trial in trials if not trial.confirms]
        """The trials of the grid or the search itself."""
        self.running: set[int] = set()
        self.halted = False
        """Whether an input has changed, so that no further trial would compare with the rest."""
        self._folder = folder
        self._config_text = to_json(sweep.model_dump())
        self._inputs = InputVersions(sweep, folder)
        self._inputs.resume(trials)
        for trial in trials:
            if trial.status == "running":
                trial.status = "interrupted"
        rewrite_trials(folder, trials)

    def add(self, values: Values, *, confirms: bool = False) -> Trial:
        number = len(self.trials)
        leftover = run_stamp(self._folder / str(number))
        self.trials.append(trial := Trial(number, values, leftover=leftover, confirms=confirms))
        if not confirms:
            self.explored.append(trial)
        return self._record(trial)

    def begin(self, number: int) -> Trial:
        self.running.add(number)
        return self._record(replace(self.trials[number], status="running", error=None))

    def end(self, number: int, outcome: Outcome) -> Trial:
        """Record how a trial ended. It has failed if it read other data than the rest did."""
        self.running.discard(number)
        trial = self.trials[number]
        if outcome.status in SCORED and (error := self._inputs.mismatch(trial)):
            self.halted = True
            outcome = Outcome("failed", error=error, seconds=outcome.seconds)
        error = outcome.error and without_variables(outcome.error, self._config_text)
        return self._record(trial.after(replace(outcome, error=error)))

    def prune(self, trial: Trial, reason: str) -> None:
        self._record(replace(trial, status="pruned", error=reason))

    def _record(self, changed: Trial) -> Trial:
        vars(trial := self.trials[changed.number]).update(vars(changed))
        record_trial(self._folder, trial)
        return trial
