"""Whether a run's folder is a trial that its sweep has ranked."""

import json
from contextlib import suppress
from pathlib import Path

JOURNAL = "trials.jsonl"
"""In a sweep's folder: a line for each change of a trial's state."""


def is_completed_trial(folder: Path) -> bool:
    status = None
    with suppress(OSError, ValueError, LookupError, TypeError):
        for line in (folder.parent / JOURNAL).read_bytes().splitlines():
            if str((trial := json.loads(line))["number"]) == folder.name:
                status = trial["status"]
    return status == "completed"
