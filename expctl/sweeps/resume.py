"""Continuing a sweep from its folder alone."""

from contextlib import chdir, suppress
from dataclasses import asdict
from pathlib import Path

from expctl.config.hydra.keys import hydra_problems
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.plugins import plugin_files
from expctl.replay.origin import near
from expctl.replay.plugins import require_plugins
from expctl.runs.records.folder import is_live, locked, read_record, write_record
from expctl.runs.records.stored import origins
from expctl.runs.records.trials import SWEEP
from expctl.sweeps.checks import fresh_plan
from expctl.sweeps.folder import read_sweep, read_trials
from expctl.sweeps.run import make_workers, run_trials
from expctl.sweeps.space import Values
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Trial


def resume_sweep(folder: str | Path) -> None:
    """Skip the trials that finished, and continue the others from their checkpoints.

    Raises `ExpctlError` unless all finish.
    """
    folder, home = Path(folder).expanduser().resolve(), Path.cwd()
    try:
        sweep = read_sweep(folder)
    except ExpctlError as error:
        raise Refusal.of("run", str(error)) from error
    if sweep.launcher and (
        unsafe := next(hydra_problems({"launcher": sweep.launcher.keys}, typed=False), None)
    ):
        advice = f"give the sweep's own command again, with run_dir={folder}"
        raise Refusal.of(unsafe.key, f"could run code, and is not taken from a file; {advice}")
    with locked(folder):
        trials = read_trials(folder, sweep)
        _check_plugins(folder, sweep, trials)
        if live := [trial.number for trial in trials if is_live(folder / str(trial.number))]:
            raise Refusal.of(str(folder), f"trial {live[0]} is still running; wait for it to end")
        working_dir, config_dir = _origin(
            sweep, folder, trials[-1].values if trials else sweep.first_values
        )
        sweep = sweep.model_copy(update={"config_dir": str(config_dir)})
        with chdir(working_dir):
            run_trials(sweep, near(folder, home), make_workers(sweep, folder))


def _check_plugins(folder: Path, sweep: Sweep, trials: list[Trial]) -> None:
    """Refuse other plugins than the sweep's, unless no trial has finished with those."""
    require_plugins(sweep.plugins)
    before, now = (
        {plugin.sha256: plugin for plugin in each} for each in (sweep.plugins, plugin_files())
    )
    if (other := now.keys() - before.keys()) and any(t.was_compared for t in trials):
        change = f"{now[min(other)].name} is not what the finished trials ran with"
        advice = "restore it, or start the sweep afresh with make_mode=false"
        raise Refusal.of("--plugin", f"{change}, so scores would not compare; {advice}")
    if other:
        record = read_record(folder / SWEEP) | {"plugins": [asdict(p) for p in now.values()]}
        write_record(folder / SWEEP, record)


def _origin(sweep: Sweep, folder: Path, values: Values) -> tuple[Path, Path]:
    """The working folder and `${config_dir}`, which may have moved along with the sweep."""
    places = origins(folder, *map(Path, (sweep.working_dir, sweep.config_dir, sweep.run_dir)))
    for working_dir, config_dir in places:
        with chdir(working_dir), suppress(Refusal):
            fresh_plan(sweep.model_copy(update={"config_dir": str(config_dir)}), values, folder)
            return working_dir, config_dir
    return places[0]  # Each trial will say what it misses.
