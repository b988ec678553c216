"""A sweep's folder: sweep.json says what it is, and trials.jsonl what has happened so far."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import append_file, write_file
from expctl.runs.folder import read_record, to_json, write_record
from expctl.runs.stored import is_run
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Trial

SWEEP = "sweep.json"
JOURNAL = "trials.jsonl"
SUMMARY = "summary.json"
TABLE = "summary.csv"
BEST = "best.yaml"

_MAY_CHANGE = {
    **dict.fromkeys(("workers", "cpu_threads", "launcher", "run_dir"), True),
    "options": {"trials", "workers", "fail_fast"},
}


def is_sweep(folder: str | Path) -> bool:
    return Path(folder, SWEEP).is_file()


def read_sweep(folder: Path) -> Sweep:
    record = read_record(folder / SWEEP)
    del record["format"]
    try:
        return Sweep.model_validate(record)
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise ExpctlError(f"{folder / SWEEP} is damaged at {key}") from error


def begin_sweep(folder: Path, sweep: Sweep, *, afresh: bool) -> Sweep:
    """Store a sweep. The same sweep in the same folder goes on, with its trials' threads."""
    if is_run(folder):
        raise Refusal.of("run_dir", f"{folder} holds a single run; give the sweep another folder")
    if afresh:
        for name in (JOURNAL, SUMMARY, TABLE, BEST):
            (folder / name).unlink(missing_ok=True)
    elif is_sweep(folder):
        earlier = read_sweep(folder)
        if _identity(earlier) != _identity(sweep):
            advice = "give another folder, or make_mode=false to start afresh"
            raise Refusal.of("run_dir", f"{folder} holds another sweep; {advice}")
        sweep = sweep.model_copy(update={"cpu_threads": earlier.cpu_threads})
    write_record(folder / SWEEP, sweep.model_dump())
    return sweep


def _identity(sweep: Sweep) -> object:
    return json.loads(to_json(sweep.model_dump(exclude=_MAY_CHANGE)))  # type: ignore[arg-type]


def read_trials(folder: Path) -> list[Trial]:
    """The latest state of each trial that has begun, in order."""
    path = folder / JOURNAL
    content = path.read_bytes() if path.exists() else b""
    *lines, _cut_short = content.split(b"\n")
    trials, reader = {}, TypeAdapter(Trial)
    for number, line in enumerate(lines, 1):
        try:
            trial = reader.validate_json(line)
        except ValidationError as error:
            raise ExpctlError(f"{path} is damaged in line {number}") from error
        trials[trial.number] = trial
    if sorted(trials) != list(range(len(trials))):
        raise ExpctlError(f"{path} is damaged: some trials are missing")
    return [trials[number] for number in sorted(trials)]


def rewrite_trials(folder: Path, trials: Sequence[Trial]) -> None:
    """Begin the journal again, without a line that a crash may have cut short."""
    write_file(folder / JOURNAL, "".join(map(_line, trials)))


def _line(trial: Trial) -> str:
    return to_json(dataclasses.asdict(trial)) + "\n"


def record_trial(folder: Path, trial: Trial) -> None:
    append_file(folder / JOURNAL, _line(trial))
