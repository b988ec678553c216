"""What MLflow is told of a run or a sweep. No file is sent, and no value of `oc.env`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from expctl.core.errors import ExpctlError
from expctl.data.parsing.contents import hash_of
from expctl.runs.display.summary import setting
from expctl.runs.records.events import step_of, tagged_values
from expctl.runs.records.folder import is_live, read_record, to_json
from expctl.runs.records.notes import shown_notes
from expctl.runs.records.results import flatten, scored_rows, scores, titles
from expctl.runs.records.spans import read_spans
from expctl.runs.records.stored import StoredRun
from expctl.runs.records.trials import SUMMARY, SWEEP, sweep_of

FOLDER, NOTE = "expctl.folder", "expctl.note"
_STATUSES = {
    "running": "RUNNING",
    "completed": "FINISHED",
    "failed": "FAILED",
    "paused": "SCHEDULED",
}
_LONGEST_KEY, _LONGEST_VALUE = 250, 5000


class Point(NamedTuple):
    """One value of a metric."""

    key: str
    step: int
    value: float


@dataclass(frozen=True)
class Snapshot:
    """A run or a sweep as it is now, in MLflow's terms. Times are in milliseconds."""

    identity: str
    """What stays the same when it is resumed or moved."""
    experiment: str
    name: str
    status: str
    started: int
    ended: int | None
    params: Mapping[str, str]
    tags: Mapping[str, str]
    points: Mapping[Point, int]
    """Each with its time."""


def run_snapshot(run: StoredRun, trial_status: str | None = None) -> Snapshot:
    """`trial_status` is the sweep's word for how it ended, such as `pruned`."""
    facts, config = run.provenance, run.provenance["config"]
    status = trial_status if trial_status and run.status == "interrupted" else run.status
    started = _milliseconds(facts["started"])
    ended = _milliseconds(facts["ended"]) if "ended" in facts else None
    place, is_trial = run.folder.resolve(), sweep_of(run.folder) is not None
    tags = _tags(place, config, status) | {
        "expctl.version": facts["versions"].get("expctl", ""),
        "expctl.host": facts["hardware"].get("host", ""),
        "mlflow.source.git.commit": (facts.get("git") or {}).get("commit", ""),
    }
    if not _reads_environment(config):  # A message may quote any value.
        tags["expctl.error"] = str(run.record.get("error", ""))
    return Snapshot(
        identity=facts.get("id") or hash_of([facts["started"], facts["run_dir"]])[:16],
        experiment=setting(config.get("name") or run.name),
        name=f"trial {place.name}" if is_trial else place.name if tags[FOLDER] else "run",
        status=_STATUSES.get(status, "KILLED"),
        started=started,
        ended=None if status == "running" else ended or started,
        params=_params(run.keys),
        tags={key: _fitted(value) for key, value in tags.items()},
        points=dict(_points(run, started)),
    )


def sweep_snapshot(folder: Path) -> Snapshot:
    """The parent of the trials. Once the sweep has ended, it has the leader's keys and scores."""
    place, summary = folder.resolve(), {}
    sweep = read_record(place / SWEEP)
    with suppress(ExpctlError):
        summary = read_record(place / SUMMARY)
    status = summary.get("status", "running")
    status = "died" if status == "running" and not is_live(place) else status
    try:
        config = {"name": sweep["name"], "run_dir": sweep.get("named_run_dir")}
        keys = {"objective": sweep["objective"], "sweep.method": sweep["options"]["method"]}
        keys["sweep.keys"] = [axis["key"] for axis in sweep["axes"]]
        identity = [sweep["run_dir"], sweep["drafts"], sweep["axes"]]
        best = (summary.get("ranking") or [{}])[0]
        means = {name: spread["mean"] for name, spread in best.get("scores", {}).items()}
    except (LookupError, TypeError, AttributeError) as error:
        raise ExpctlError(f"the records of the sweep in {folder} are damaged") from error
    tags = _tags(place, config, status) | {"expctl.best": to_json(best.get("values", {}))}
    started = int((place / SWEEP).stat().st_mtime * 1000)
    ended = int((place / SUMMARY).stat().st_mtime * 1000) if summary else started
    known = {name: x for name, x in means.items() if x is not None and status == "completed"}
    return Snapshot(
        identity=hash_of([identity, len(list(place.glob("earlier/*")))])[:16],
        experiment=setting(config["name"]),
        name=f"sweep {place.name}" if tags[FOLDER] else "sweep",
        status=_STATUSES.get(status, "KILLED"),
        started=started,
        ended=None if status == "running" else ended,
        params=_params(keys),
        tags={key: _fitted(value) for key, value in tags.items()},
        points={Point(_key(f"best/{name}"), 0, x): ended for name, x in known.items()},
    )


def _tags(folder: Path, config: Mapping[str, Any], status: str) -> dict[str, str]:
    notes = shown_notes(folder)
    named_by = [config.get("name"), config.get("run_dir")]
    return {
        FOLDER: "" if _reads_environment(named_by) else str(folder),
        NOTE: notes.note or "",
        "expctl.tags": ",".join(notes.tags),
        "expctl.status": status,
    }


def _reads_environment(config: Any) -> bool:
    return "oc.env" in to_json(config)


def _points(run: StoredRun, started: int) -> Iterator[tuple[Point, int]]:
    """The curves, named as for TensorBoard, and the scores, named as for `objective`."""
    results, began = run.results, float(started)
    all_spans = read_spans(run.folder, results)
    for title, entry, spans in zip(titles(results), results, all_spans, strict=True):
        clock, starts = began, {}
        timed: list[tuple[Any, float]] = []
        for row in scored_rows(entry):
            starts[row.get("epoch")] = clock
            clock += 1000 * (row.get("seconds") or 0)
            timed.append((row, clock))
        timed += [(span, starts.get(span.epoch, clock)) for span in spans]
        for source, time in timed:
            for tag, value in tagged_values(title, source):
                yield Point(_key(tag), step_of(source), float(value)), int(time)
        began = max(clock, began + 1000 * (entry.get("seconds") or 0))
    if run.status == "completed":
        for name, value in scores(results).items():
            yield Point(_key(name), 0, float(value)), int(began)


def _params(keys: Mapping[str, Any]) -> dict[str, str]:
    return {_key(key): _fitted(setting(value)) for key, value in flatten(keys).items()}


def _key(name: str) -> str:
    """A name that MLflow takes. One that has to change gets a hash, so that no two become one."""
    safe = re.sub(r"[^\w./ -]|(?<![^/])[./]|/$", "_", name)
    if safe == name and len(name) <= _LONGEST_KEY:
        return name
    return f"{safe[: _LONGEST_KEY - 7]}-{hash_of(name)[:6]}"


def _fitted(value: str) -> str:
    return value.encode(errors="replace").decode().replace("\0", "")[:_LONGEST_VALUE]


def _milliseconds(moment: str) -> int:
    return int(datetime.fromisoformat(moment).timestamp() * 1000)
