"""Making an MLflow server agree with snapshots, however often they are sent."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from expctl.core.errors import ExpctlError
from expctl.data.parsing.contents import hash_of
from expctl.runs.tracking.snapshot import FOLDER, NOTE, Point, Snapshot

_IDENTITY, _SENT, _PARENT = "expctl.id", "expctl.sent", "mlflow.parentRunId"
_MOST_POINTS, _MOST_TEXTS = 1000, 100
"""What MLflow takes in one request."""
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # A creation that is tried again may make two runs.
}
T = TypeVar("T")


class ServerError(ExpctlError):
    """MLflow cannot be reached, or has refused a request."""


@dataclass
class _Remote:
    """What the server holds of one run."""

    id: str
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    points: set[Point] = field(default_factory=set)


class Server:
    """An MLflow tracking server. `answered` is called after each request that succeeds."""

    def __init__(self, uri: str, answered: Callable[[], None] = lambda: None) -> None:
        for name, value in _DEFAULTS.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        self._uri, self._answered = uri, answered
        self._experiments: dict[str, str] = {}
        self._going: dict[tuple[str, str], _Remote] = {}
        self._sweeps: dict[str, Snapshot] = {}
        try:
            self._client = MlflowClient(uri)
        except Exception as error:
            raise self._failure(error) from error

    def send(self, snapshot: Snapshot, parent: str | None = None) -> tuple[str, bool]:
        """Gives the id of the run in MLflow, and whether anything had to be sent."""
        ours = {_IDENTITY: snapshot.identity}
        if parent:  # MLflow nests runs within one experiment, and a trial's name may vary.
            sweep = self._sweeps[parent]
            snapshot = replace(snapshot, experiment=sweep.experiment)
            ours |= {_PARENT: parent} | ({} if sweep.tags[FOLDER] else {FOLDER: ""})
        snapshot = replace(snapshot, tags={**snapshot.tags, **ours})
        content = [snapshot.status, snapshot.params, snapshot.tags, [*snapshot.points]]
        digest, key = hash_of(content)[:16], (snapshot.identity, snapshot.tags[FOLDER])
        # After a failure, what the server holds is asked again.
        known = self._going.pop(key, None)
        remote = known or self._find(snapshot, digest)
        is_behind = remote is None or remote.tags.get(_SENT) != digest
        if remote is None or _is_contradicted(remote, snapshot):
            remote = self._create(snapshot, remote)
        if is_behind:
            self._update(remote, snapshot, digest)
        if snapshot.status == "RUNNING" and (known or is_behind):
            self._going[key] = remote
        if not parent:
            self._sweeps[remote.id] = replace(snapshot, points={})
        return remote.id, is_behind

    def _find(self, snapshot: Snapshot, digest: str) -> _Remote | None:
        """The folder's run, or that of a folder that has gone: it was moved here, not copied."""
        condition = f"tags.`{_IDENTITY}` = '{re.sub(r'[^0-9a-f]', '', snapshot.identity)}'"
        runs = self._ask(self._client.search_runs, [self._experiment(snapshot)], condition)
        places = {run.data.tags.get(FOLDER, ""): run for run in runs}
        moved = (run for place, run in places.items() if not place or not Path(place).exists())
        if (run := places.get(snapshot.tags[FOLDER]) or next(moved, None)) is None:
            return None
        remote = _Remote(run.info.run_id, dict(run.data.params), dict(run.data.tags))
        for key in run.data.metrics if remote.tags.get(_SENT) != digest else ():
            history = self._ask(self._client.get_metric_history, remote.id, key)
            remote.points |= {Point(key, each.step, each.value) for each in history}
        return remote

    def _experiment(self, snapshot: Snapshot) -> str:
        if number := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return number
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or snapshot.experiment
        if name not in self._experiments:
            if (found := self._ask(self._client.get_experiment_by_name, name)) is None:
                refusal = ServerError(f"MLflow did not make the experiment {name}")
                try:
                    self._ask(self._client.create_experiment, name)
                except ServerError as error:  # Another run may have been first.
                    refusal = error
                if (found := self._ask(self._client.get_experiment_by_name, name)) is None:
                    raise refusal
            if found.lifecycle_stage != "active":
                advice = "restore it, or set MLFLOW_EXPERIMENT_NAME"
                raise ServerError(f"the experiment {name} is deleted in MLflow; {advice}")
            self._experiments[name] = found.experiment_id
        return self._experiments[name]

    def _create(self, snapshot: Snapshot, replaced: _Remote | None) -> _Remote:
        """A new run, which takes over the tags of the one that it replaces."""
        tags = {key: snapshot.tags[key] for key in (_IDENTITY, FOLDER)}
        if replaced:
            tags = {key: x for key, x in replaced.tags.items() if key != _SENT} | tags
            self._ask(self._client.delete_run, replaced.id)
        name, experiment = tags.get("mlflow.runName", snapshot.name), self._experiment(snapshot)
        run = self._ask(self._client.create_run, experiment, snapshot.started, tags, name)
        return _Remote(run.info.run_id, tags=tags)

    def _update(self, remote: _Remote, snapshot: Snapshot, digest: str) -> None:
        from mlflow.entities import Metric, Param, RunTag

        tags = {key: x for key, x in snapshot.tags.items() if remote.tags.get(key, "") != x}
        if NOTE in tags:  # Otherwise a description that was written in MLflow stays.
            tags["mlflow.note.content"] = tags[NOTE]
        params = [Param(key, x) for key, x in snapshot.params.items() if key not in remote.params]
        new = [(p, time) for p, time in snapshot.points.items() if p not in remote.points]
        for kind, items, most in (
            ("tags", [RunTag(key, value) for key, value in tags.items()], _MOST_TEXTS),
            ("params", params, _MOST_TEXTS),
            ("metrics", [Metric(p.key, p.value, time, p.step) for p, time in new], _MOST_POINTS),
        ):
            for batch in _batches(items, most):
                self._ask(self._client.log_batch, remote.id, synchronous=True, **{kind: batch})
        if snapshot.ended is None:
            self._ask(self._client.update_run, remote.id, snapshot.status)
        else:
            self._ask(self._client.set_terminated, remote.id, snapshot.status, snapshot.ended)
        self._ask(self._client.set_tag, remote.id, _SENT, digest, synchronous=True)
        remote.tags |= tags | {_SENT: digest}
        remote.params |= snapshot.params
        remote.points |= snapshot.points.keys()

    def _ask(self, request: Callable[..., Any], *arguments: Any, **keys: Any) -> Any:
        try:
            answer = request(*arguments, **keys)
        except Exception as error:  # Each kind of store has errors of its own.
            raise self._failure(error) from error
        self._answered()
        return answer

    def _failure(self, error: Exception) -> ServerError:
        text = " ".join(str(error).split())
        if "timeout" in text.lower() or "timed out" in text:
            text = "it does not answer"
        elif causes := re.findall(r"\[Errno -?\d+\] ([\w ]+)", text):
            text = causes[-1].strip()
        message = re.sub(r"(?<=://)\S*@", "", f"MLflow at {self._uri}: {text}")
        return ServerError(message[:400])


def _is_contradicted(remote: _Remote, snapshot: Snapshot) -> bool:
    """Whether the run must be replaced, since MLflow cannot change a parameter or drop a value.

    Epochs that were rolled back stay until the run has ended.
    """
    if not remote.params.items() <= snapshot.params.items():
        return True
    return snapshot.status != "RUNNING" and not remote.points <= snapshot.points.keys()


def _batches(items: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    return (items[start : start + most] for start in range(0, len(items), most))
