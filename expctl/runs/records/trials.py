"""What a sweep's files say of its trials, for the layers below the sweeps."""

import json
from contextlib import suppress
from pathlib import Path

SWEEP = "sweep.json"
SUMMARY = "summary.json"
JOURNAL = "trials.jsonl"
"""In a sweep's folder: a line for each change of a trial's state."""


def is_sweep(folder: str | Path) -> bool:
    return Path(folder, SWEEP).is_file()


def sweep_of(folder: Path) -> Path | None:
    """The sweep of which a folder is a trial."""
    real = folder.resolve()
    return real.parent if real.name.isdecimal() and is_sweep(real.parent) else None


def trial_statuses(sweep: Path) -> dict[str, str]:
    """The latest status of each trial, by the name of its folder."""
    statuses = {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        for line in (sweep / JOURNAL).read_bytes().splitlines():
            trial = json.loads(line)
            statuses[str(trial["number"])] = trial["status"]
    return statuses


def is_completed_trial(folder: Path) -> bool:
    return trial_statuses(folder.parent).get(folder.name) == "completed"
