"""A sweep's folder: sweep.json says what it is, and trials.jsonl what has happened so far."""

import dataclasses
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.files import append_file, write_file
from expctl.runs.records.folder import REPORT, read_record, to_json, write_record
from expctl.runs.records.history import archive
from expctl.runs.records.results import flatten
from expctl.runs.records.stored import is_run
from expctl.runs.records.trials import JOURNAL, SUMMARY, SWEEP, is_sweep
from expctl.sweeps.sweep import Sweep
from expctl.sweeps.trials import Trial, own_run, scored

TABLE = "summary.csv"
BEST = "best.yaml"
MARKDOWN = "summary.md"
LATEX = "summary.tex"
OUT_OF_FOLD = "out_of_fold.csv"
OWN_FILES = (SWEEP, JOURNAL, SUMMARY, TABLE, MARKDOWN, LATEX, BEST, OUT_OF_FOLD, REPORT)

_MAY_CHANGE = ("workers", "launcher", "run_dir", "new_seed")
_OPTIONS_THAT_MAY_CHANGE = ("trials", "workers", "fail_fast", "confirm")


def read_sweep(folder: Path) -> Sweep:
    record = read_record(folder / SWEEP)
    began_in = record.pop("format")
    if began_in == 1:
        record["shares_done_file"] = bool(record.pop("done_file", None))
    try:
        sweep = Sweep.model_validate({"config_format": began_in} | record)
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise ExpctlError(f"{folder / SWEEP} is damaged at {key}") from error
    # Format 1 minimised unless it was told otherwise, and says so in its options.
    return sweep.model_copy(update={"maximize": sweep.options.maximize}) if began_in == 1 else sweep


def check_folder(folder: Path, *, afresh: bool) -> None:
    """Refuse a folder in which a sweep would replace what no sweep has made."""
    if is_run(folder):
        raise Refusal.of("run_dir", f"{folder} holds a single run; give the sweep another folder")
    with suppress(ExpctlError):
        if "drafts" in read_record(folder / SWEEP):
            return
    taken = [name for name in OWN_FILES if os.path.lexists(folder / name)]
    if not afresh:
        taken += [f"run {p.name}" for p in folder.glob("*") if p.name.isdecimal() and is_run(p)]
    if taken:
        message = f"{folder} has a {taken[0]} of yours, which the sweep would replace"
        raise Refusal.of("run_dir", f"{message}; choose another")


def begin_sweep(folder: Path, sweep: Sweep, *, afresh: bool) -> Sweep:
    """Store a sweep. The same sweep in the same folder goes on as it began."""
    check_folder(folder, afresh=afresh)
    if afresh:
        present = (name for name in OWN_FILES if (folder / name).is_file())
        archive(folder, {name: (folder / name).read_bytes() for name in present})
        for name in OWN_FILES[1:]:
            (folder / name).unlink(missing_ok=True)
    elif is_sweep(folder):
        earlier = read_sweep(folder)
        before, now = _identity(earlier), _identity(sweep)
        if changed := [key for key in before | now if before.get(key) != now.get(key)]:
            advice = "give another folder, or make_mode=false to start afresh"
            message = f"{folder} holds another sweep, which differs in {changed[0]}; {advice}"
            raise Refusal.of("run_dir", message)
        options = earlier.options.model_copy(
            update={key: getattr(sweep.options, key) for key in _OPTIONS_THAT_MAY_CHANGE}
        )
        changes = {key: getattr(sweep, key) for key in _MAY_CHANGE}
        sweep = earlier.model_copy(update=changes | {"options": options})
    write_record(folder / SWEEP, sweep.model_dump())
    return sweep


def _identity(sweep: Sweep) -> dict[str, Any]:
    """All that decides the trials and their ranking, by names that a user knows."""
    facts = json.loads(to_json(sweep.model_dump()))
    facts["options"]["maximize"] = sweep.maximize
    identity = {key: facts[key] for key in ("objective", "config_dir", "working_dir")}
    identity["what is swept"] = facts["axes"]
    identity["--plugin"] = sorted(plugin.sha256 for plugin in sweep.plugins)
    for key, value in facts["options"].items():
        if key not in (*_OPTIONS_THAT_MAY_CHANGE, "params"):
            identity[f"sweep.{key}"] = value
    for number, draft in enumerate(facts["drafts"]):
        for key, value in flatten(draft["config"]).items():
            if key not in ("make_mode", "objective"):
                identity.setdefault(key, []).append((number, value))
    return identity


def read_trials(folder: Path, sweep: Sweep) -> list[Trial]:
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
    ordered = [trials[number] for number in sorted(trials)]
    return [_rescored(t, folder, sweep) for t in ordered] if sweep.config_format == 1 else ordered


def _rescored(trial: Trial, folder: Path, sweep: Sweep) -> Trial:
    """The trial with its kept model's scores, where a journal of format 1 has the best epoch's."""
    with suppress(ExpctlError):
        run = own_run(folder / str(trial.number), trial.leftover)
        if run and trial.status == run.status == "completed":
            outcome = scored(run.results, sweep.objective, sweep.maximize)
            return trial.after(
                dataclasses.replace(outcome, seconds=trial.seconds, curve=trial.curve)
            )
    return trial


def rewrite_trials(folder: Path, trials: Sequence[Trial]) -> None:
    """Begin the journal again, without a line that a crash may have cut short."""
    write_file(folder / JOURNAL, "".join(map(_line, trials)))


def _line(trial: Trial) -> str:
    return to_json(dataclasses.asdict(trial)) + "\n"


def record_trial(folder: Path, trial: Trial) -> None:
    append_file(folder / JOURNAL, _line(trial))
