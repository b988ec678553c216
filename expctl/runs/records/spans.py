"""Reading the lines of metrics.jsonl that `log_every` adds."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from expctl.runs.monitor import Result
from expctl.runs.records.folder import METRICS
from expctl.runs.training_results import SpanResult


def read_spans(folder: Path, results: Sequence[Result]) -> list[list[SpanResult]]:
    """The spans of each entry of a run's results. A value that was not finite is None."""
    found: dict[tuple[str, str], list[SpanResult]] = defaultdict(list)
    if (folder / METRICS).is_file():
        for line in (folder / METRICS).read_bytes().splitlines():
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                row = json.loads(line)
                found[row.pop("command"), row.pop("action")].append(SpanResult(**row))
    return [found.pop((entry["command"], entry["action"]), []) for entry in results]
