"""Keeps results.json, metrics.jsonl and the TensorBoard events up to date during a run."""

import time
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from expctl.core.files import append_file, write_file
from expctl.core.timing import spending
from expctl.runs.monitor import Monitor, Result
from expctl.runs.records.events import Events
from expctl.runs.records.folder import METRICS, RESULTS, to_json, write_record
from expctl.runs.records.results import scored_rows
from expctl.runs.records.spans import read_spans
from expctl.runs.training_results import EpochResult, SpanResult, add_spans

LEAST_PAUSE = 1.0
"""Seconds between rewrites of results.json while training."""
PAUSE_PER_COST = 100
"""A rewrite grows with the epochs, so the pause grows with it: rewriting takes 1% at most."""


class Recorder(Monitor):
    """Writes a run's results as they come: a line for each epoch, and the rest now and then."""

    def __init__(self, folder: Path, kept: Sequence[Result], began: float) -> None:
        """`kept` are the results from before a resume. The run's time counts from `began`."""
        self.results = list(kept)
        self._spans = read_spans(folder, kept) if kept else []
        """Those of each entry."""
        self.events = Events(folder / "tensorboard")
        self._folder = folder
        self._began = began
        self._due = 0.0
        self._epochs_written = 0
        self._rewrite_metrics()
        self.save()

    def command_began(self, command: str, action: str) -> None:
        # Training that is resumed keeps its epochs on record until it has read its checkpoint.
        begun = self.results.pop() if self._unfinished() else {}
        self.results.append(begun | {"command": command, "action": action, "status": "running"})
        self._spans += [] if begun else [[]]
        self.save()

    def training_began(self, max_epochs: int, epochs: Sequence[EpochResult]) -> None:
        self.results[-1]["epochs"] = [epoch.as_json() for epoch in epochs]
        self._spans[-1] = []
        self._rewrite_metrics()
        self.save()

    def logged(self, spans: Sequence[SpanResult]) -> None:
        entry, own = self.results[-1], self._spans[-1]
        with spending("saving"):
            if add_spans(own, spans) or spans[0].epoch <= self._epochs_written:
                self._rewrite_metrics()
            else:
                self._append_metrics(_line(entry, span.as_json()) for span in spans)
        if time.monotonic() >= self._due:
            self.save()

    def epoch_ended(self, epochs: Sequence[EpochResult]) -> None:
        entry = self.results[-1]
        with spending("saving"):
            if len(epochs) == self._epochs_written + 1:
                entry["epochs"].append(epochs[-1].as_json())
                self._append_metrics([_line(entry, entry["epochs"][-1])])
                self._epochs_written += 1
            else:
                entry["epochs"] = [epoch.as_json() for epoch in epochs]
                self._rewrite_metrics()
        if time.monotonic() >= self._due:
            self.save()

    def training_ended(self, epochs: Sequence[EpochResult]) -> None:
        own = self._spans[-1]
        self._spans[-1] = [span for span in own if epochs and span.epoch <= epochs[-1].epoch]
        if len(self._spans[-1]) < len(own):  # The last epochs were rolled back.
            self._rewrite_metrics()

    def command_ended(self, result: Result) -> None:
        self.results[-1] = result
        if "epochs" not in result:
            self._append_metrics(_lines(result))
        elif len(result["epochs"]) != self._epochs_written:
            self._rewrite_metrics()
        self.save()

    def save(self, status: str = "running", **more: Any) -> dict[str, Any]:
        """Write results.json. A command that is still running takes the run's `status`."""
        start = time.monotonic()
        if self._unfinished():
            self.results[-1]["status"] = status
        record = {"status": status, "seconds": start - self._began, **more, "results": self.results}
        with spending("saving"):
            write_record(self._folder / RESULTS, record, None if status == "running" else 1)
            cost = time.monotonic() - start
            self.events.catch_up(self.results, self._spans)
        self._due = time.monotonic() + max(LEAST_PAUSE, PAUSE_PER_COST * cost)
        return record

    def _unfinished(self) -> bool:
        return bool(self.results) and self.results[-1]["status"] != "completed"

    def _rewrite_metrics(self) -> None:
        lines = (
            line for each in zip(self.results, self._spans, strict=True) for line in _lines(*each)
        )
        write_file(self._folder / METRICS, "".join(lines))
        self._epochs_written = len(self.results[-1].get("epochs", ())) if self.results else 0

    def _append_metrics(self, lines: Iterable[str]) -> None:
        append_file(self._folder / METRICS, "".join(lines))


def _lines(entry: Result, spans: Sequence[SpanResult] = ()) -> list[str]:
    """An entry's lines of metrics.jsonl: one for each span, epoch, model of `cv`, or score."""
    rows = scored_rows(entry)
    if spans:
        rows = sorted([*(span.as_json() for span in spans), *rows], key=itemgetter("epoch"))
    return [_line(entry, row) for row in rows]


def _line(entry: Result, row: Mapping[str, Any]) -> str:
    return to_json({"command": entry["command"], "action": entry["action"], **row}) + "\n"
