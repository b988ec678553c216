"""Keeping the trials of one ranking on one version of each file that they read."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from expctl.core.errors import ExpctlError, Refusal
from expctl.runs.records.inputs import Inputs
from expctl.runs.records.stored import StoredRun
from expctl.sweeps.checks import fresh_plan
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Trial, own_run, run_stamp

Version = tuple[str | None, str | None]
"""The hash of a file, and of the files that it lists."""
Files = dict[str, tuple[str, Version]]
"""By config key, a path and the version there."""


class InputVersions:
    """The version of each input that the sweep's finished trials have read."""

    def __init__(self, sweep: Sweep, folder: Path) -> None:
        self._sweep = sweep
        self._folder = folder
        self._known: dict[str, Version] = {}
        self._present: dict[tuple[str, ...], Files] = {}

    def resume(self, trials: Sequence[Trial]) -> None:
        """Refuse if an input has changed. Only a trial with nothing to lose begins again."""
        for trial in sorted(trials, key=lambda trial: not trial.was_compared):
            if (run := self._run(trial)) is None:
                continue
            then = _recorded(run)
            for key, (path, version) in self._now(trial, then).items():
                if key not in then or then[key][1] == version:
                    if trial.was_compared:
                        self._known[path] = version
                elif trial.was_compared or not (trial.status == "failed" or path in self._known):
                    advice = "restore it, or start the sweep afresh with make_mode=false"
                    change = f"{path} has changed since trial {trial.number} read it"
                    raise Refusal.of(key, f"{change}, so scores would not compare; {advice}")
                else:
                    trial.leftover = run_stamp(run.folder)

    def mismatch(self, trial: Trial) -> str | None:
        """Why a trial that has just finished cannot be ranked with the others."""
        run = self._run(trial)
        for path, version in _recorded(run).values() if run else ():
            if self._known.setdefault(path, version) != version:
                return f"{path} changed during the sweep, so its scores would not compare"
        return None

    def _run(self, trial: Trial) -> StoredRun | None:
        with suppress(ExpctlError):
            return own_run(self._folder / str(trial.number), trial.leftover)
        return None

    def _now(self, trial: Trial, then: Files) -> Files:
        """A trial's inputs as they are now, found by planning it, for they may have moved."""
        paths = tuple(f"{key}={path}" for key, (path, _) in then.items())
        if paths not in self._present:
            try:
                plan = fresh_plan(self._sweep, trial.values, self._folder)
            except Refusal:  # The trials that are left will say what they miss.
                return {}
            found = Inputs(plan.reads.values(), (), plan.listings)
            self._present[paths] = {
                key: (path, (found.hashes[path], found.listed_hashes.get(path)))
                for key, path in plan.reads.items()
            }
        return self._present[paths]


def _recorded(run: StoredRun) -> Files:
    return {
        key: (file["path"], (file["sha256"], file.get("listed_sha256")))
        for key, file in run.latest["inputs"].items()
        if not file["path"].startswith("${run_dir}")
    }
