"""TensorBoard's event files, written with its own protocol buffers and no TensorFlow."""

import io
import os
import socket
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from expctl.core.errors import ExpctlError
from expctl.runs.monitor import Result
from expctl.runs.records.results import scored_rows, scores, titles
from expctl.runs.training_results import SpanResult


class Events:
    """Follows a run's results. Tags are `<command>/<node>` and `<command>/validation/<node>`.

    Those go by epoch. The spans of `log_every` go by update, under `<command>/steps/`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: dict[int, tuple[int, Result | SpanResult]] = {}
        """For each entry's scores and its spans, how many are written, and the last of them."""
        self._path: Path | None = None
        self._results: Sequence[Result] = ()

    def catch_up(
        self, results: Sequence[Result], spans: Sequence[Sequence[SpanResult]] = ()
    ) -> None:
        """Write the scalars that are new. After a rollback, write them all again."""
        self._results = results
        rows: list[Sequence[Result | SpanResult]] = []
        for entry, own in zip_longest(results, spans):
            rows += [scored_rows(entry), own or []]
        if any(rows[i][n - 1 : n] != [last] for i, (n, last) in self._written.items()):
            self._written, self._path = {}, None
        events = []
        for index, title in enumerate(name for name in titles(results) for _ in range(2)):
            start, _ = self._written.get(index, (0, None))
            events += [_scalars(title, row) for row in rows[index][start:]]
            if rows[index]:
                self._written[index] = len(rows[index]), rows[index][-1]
        if events:
            self._append(events)

    def add_hyperparameters(self, values: Mapping[str, Any]) -> None:
        """Write the config's keys, and the kept model's scores as `scores/<name>`."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb

        simple = {
            key: value if isinstance(value, bool | int | float | str) else str(value)
            for key, value in values.items()
        }
        kept = Event()
        for name, value in scores(self._results).items():
            kept.summary.value.add(tag=f"scores/{name}", simple_value=value)
        self._append([Event(summary=hparams_pb(simple)), kept])

    def add_graph(self, nodes: Iterable[tuple[str, str, Sequence[str]]]) -> None:
        """Write a network, given as each node's name, op and inputs."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.graph_pb2 import GraphDef

        graph = GraphDef()
        for name, op, inputs in nodes:
            graph.node.add(name=_scoped(name), op=op, input=map(_scoped, inputs))
        self._append([Event(graph_def=graph.SerializeToString())])

    def _append(self, events: list[Any]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        now, buffer = time.time(), io.BytesIO()
        opening = [] if self._path else [Event(file_version="brain.Event:2")]
        for event in opening + events:
            event.wall_time = now
            RecordWriter(buffer).write(event.SerializeToString())
        try:
            self._path = self._path or self._begin_file()
            with self._path.open("ab") as file:
                file.write(buffer.getvalue())
        except OSError as error:
            raise ExpctlError(f"cannot write in {self._folder}: {error.strerror}") from error

    def _begin_file(self) -> Path:
        """A new file holds the whole run, so it replaces those of earlier starts."""
        self._folder.mkdir(exist_ok=True)
        for old in self._folder.glob("events.out.tfevents.*.expctl"):
            old.unlink()
        name = f"{time.time():.6f}.{socket.gethostname()}.{os.getpid()}"
        return self._folder / f"events.out.tfevents.{name}.expctl"


def _scoped(name: str) -> str:
    """A node's name for TensorBoard, which folds `h/W` into `h` and reads a colon as a port."""
    return name.replace(".", "/").replace(":", "_")


def _scalars(title: str, row: Result | SpanResult) -> Any:
    from tensorboard.compat.proto.event_pb2 import Event

    event = Event(step=step_of(row))
    for tag, value in tagged_values(title, row):
        event.summary.value.add(tag=tag, simple_value=value)
    return event


def step_of(row: Result | SpanResult) -> int:
    return row.step if isinstance(row, SpanResult) else row.get("epoch") or 0


def tagged_values(title: str, row: Result | SpanResult) -> Iterator[tuple[str, float]]:
    """The numbers of an epoch, a span or a test, by the names of their curves."""
    for prefix, values in _groups(title, row):
        for name, value in (values or {}).items():
            if value is not None:
                yield f"{prefix}/{name}", value


def _groups(title: str, row: Result | SpanResult) -> Iterator[tuple[str, Mapping[str, Any] | None]]:
    if isinstance(row, SpanResult):
        yield f"{title}/steps", row.metrics | row.rate
        yield f"{title}/steps/gradient_norm", row.gradient_norm
    else:
        yield title, row.get("metrics")
        yield f"{title}/validation", row.get("validation")
