"""What `test` notes of a model's predictions for the report, in the pass that scores them.

Its size has a bound, and it holds none of a record's inputs: only curves, a sample of targets with
their predictions, and the names of the worst records.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from expctl.backends.measures import Measures
from expctl.core.randomness import keys_for
from expctl.core.streams import Array
from expctl.data.columns import Column
from expctl.data.dataset import DataSet
from expctl.evaluation.curves import ClassCurves, Scale, probabilities
from expctl.graph.analysis.classes import labels_of
from expctl.graph.analysis.dependence import learned
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.ops import elementwise
from expctl.metrics.base import Metric
from expctl.metrics.classes import ClassMetric
from expctl.parallel.communicator import Communicator

MOST_CLASSES = 100
"""With a larger output, fetching it would slow the test, and only the worst records are noted."""
MOST_ELEMENTS = 4
MOST_POINTS = 1000
MOST_RECORDS = 10


@dataclass(frozen=True)
class Predicted:
    """The nodes that the scores compare."""

    target: str
    prediction: str
    scale: Scale | None


def predicted(graph: Graph, scored: Sequence[str]) -> Predicted | None:
    """A target with its prediction: the first pair whose target is a stream as it was read."""
    changing = learned(graph)
    nodes = [node for node in graph.needed(scored) if node.owner in scored and node.inputs[1:]]
    pairs = [pair for node in nodes if (pair := _compared(graph, node, changing))]
    return min(pairs, key=lambda p: (not graph[p.target].is_input, not p.scale), default=None)


def _compared(graph: Graph, node: Node, changing: set[str]) -> Predicted | None:
    op = node.definition
    if op.classifies or (op.metric and issubclass(op.metric, ClassMetric)):
        scale: Scale | None = "logits" if node.attrs.get("multilabel") else "softmax"
    elif op.compares:
        scale = None if op.compares == "numbers" else op.compares
    elif op is elementwise.subtract or (op.metric and op.metric.arguments == Metric.arguments):
        scale = None
    else:
        return None
    a, b = (graph[name] for name in node.inputs[:2])
    if not scale and a.name in changing:
        a, b = b, a
    if not scale and (a.name in changing or b.name not in changing):
        return None
    if not scale and a.size > 1 and {*graph.inputs([a.name])} & {*graph.inputs([b.name])}:
        return None  # As in an autoencoder, the targets are the records' inputs.
    is_vector = b.size == math.prod(b.known_shape[-1:])
    fits = a.axis and a.axis == b.axis and a.size == b.size <= MOST_CLASSES and is_vector
    return Predicted(a.name, b.name, scale) if fits else None


@dataclass
class _Least:
    """The rows that come first by their first two columns, in whatever order they were added."""

    most: int
    rows: Array | None = None

    @property
    def limit(self) -> float:
        """No row whose first column is above this can be among them."""
        return math.inf if self.rows is None or len(self.rows) < self.most else self.rows[-1, 0]

    def add(self, rows: Array | None) -> None:
        if rows is None:
            return
        if self.rows is not None:
            rows = np.concatenate([self.rows, rows[rows[:, 0] <= self.limit]])
        self.rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))[: self.most]]


@dataclass
class _Notes:
    """The part of a diagnosis that ranks send one another."""

    curves: ClassCurves | None
    points: _Least = field(default_factory=lambda: _Least(MOST_POINTS))
    """[random key, record, *targets, *predictions]"""
    worst: _Least = field(default_factory=lambda: _Least(MOST_RECORDS))
    """[goodness, record], and if a record is one sample [*targets, *predictions]."""
    samples: int = 0


class Diagnosis:
    """Is shown each minibatch of a scoring pass that resamples."""

    def __init__(self, model: Model, scored: Sequence[str], directions: Mapping[str, str]) -> None:
        graph = model.graph
        self._pair = pair = predicted(graph, scored)
        self.nodes = (pair.target, pair.prediction) if pair else ()
        """Those whose values it needs."""
        self._size = graph[pair.target].size if pair else 0
        curves = None
        if pair and pair.scale:
            names = labels_of(model, pair.target) or [str(n) for n in range(self._size)]
            curves = ClassCurves(
                pair.scale, names if self._size > 1 else [graph[pair.target].owner]
            )
        self._notes = _Notes(curves)
        judging = [
            n for n in scored if n in directions and graph[n].axis and not graph.is_whole_set(n)
        ]
        self._judge = min(judging, key=lambda name: name != graph.criterion, default=None)
        self._sign = 1 if directions.get(self._judge or "") == "higher" else -1

    def update(self, records: Array, measures: Measures) -> None:
        columns = [measures.values[name] for name in self.nodes]
        arrays = [column.dense().reshape(-1, self._size) for column in columns]
        with np.errstate(all="ignore"):
            if self._notes.curves:
                self._notes.curves.update(*arrays)
            elif arrays:
                self._sample(records, columns[0], arrays)
            if self._judge:
                goodness = self._sign * _by_record(measures.terms[self._judge])
                own = arrays if columns and columns[0].offsets is None else []
                order = np.flatnonzero(goodness <= self._notes.worst.limit)
                order = order[np.argsort(goodness[order], kind="stable")[:MOST_RECORDS]]
                self._notes.worst.add(
                    np.column_stack([x[order] for x in (goodness, records, *own)])
                )

    def _sample(self, records: Array, column: Column, arrays: Sequence[Array]) -> None:
        steps = np.zeros(len(records), np.int64)
        if column.offsets is not None:
            lengths = np.diff(column.offsets)
            records = records.repeat(lengths)
            steps = np.arange(len(records)) - column.offsets[:-1].repeat(lengths)
        keys = keys_for(1, "points", (records.astype(np.int64) << 24) + steps)
        self._notes.points.add(
            np.column_stack([keys, records, *(x[:, :MOST_ELEMENTS] for x in arrays)])
        )
        self._notes.samples += len(records)

    def result(self, data: DataSet, communicator: Communicator) -> dict[str, Any]:
        """What all ranks have seen. All call this."""
        notes, *others = communicator.gather_all(self._notes)
        for other in others:
            notes.points.add(other.points.rows)
            notes.worst.add(other.worst.rows)
            notes.samples += other.samples
            if notes.curves and other.curves:
                notes.curves.merge(other.curves)
        found: dict[str, Any] = {"classes": notes.curves.result()} if notes.curves else {}
        if self._pair and (rows := notes.points.rows) is not None:
            pairs = np.stack(np.split(rows[:, 2:].T, 2), -1).tolist()
            found["numbers"] = {
                "target": self._pair.target.partition("~")[0],
                "size": self._size,
                "samples": notes.samples,
                "points": [[[float(f"{x:.7g}") for x in pair] for pair in part] for part in pairs],
            }
        if notes.worst.rows is not None:
            found["worst"] = self._worst(notes.worst.rows, data)
        return found

    def _worst(self, rows: Array, data: DataSet) -> dict[str, Any]:
        records = rows[:, 1].astype(np.int64)
        named_by, names = "record", data.keys(records)
        if table := data.table_rows():
            own = table[0].take(records)
            firsts = own.dense() if own.offsets is None else own.dense()[own.offsets[:-1]]
            named_by, names = "data row", [str(int(row)) for row in firsts.ravel()]
        listed = [
            {"name": name, "score": self._sign * float(row[0]), **self._said(*np.split(row[2:], 2))}
            for name, row in zip(names, rows, strict=True)
        ]
        return {"node": self._judge, "named_by": named_by, "records": listed}

    def _said(self, target: Array, z: Array) -> dict[str, Any]:
        """One record's target and prediction, where each is one class or one number."""
        curves = self._notes.curves
        if not len(z) or (len(z) > 1 and not (curves and curves.scale == "softmax")):
            return {}
        with np.errstate(all="ignore"):
            p = probabilities(z[None], curves.scale)[0] if curves else z
        if curves and len(z) > 1:
            true, taken = (curves.names[int(x.argmax())] for x in (target, p))
            return {"target": true, "prediction": taken, "probability": float(p.max())}
        return {"target": float(target[0]), "prediction": float(p[0])}


def _by_record(terms: Column) -> Array:
    """Each record's mean, from what its rows add to a sum and a count."""
    sums = terms.dense()
    if terms.offsets is not None:
        owners = np.arange(len(terms)).repeat(np.diff(terms.offsets))
        sums = np.stack([np.bincount(owners, x, len(terms)) for x in sums.T], 1)
    return np.asarray(sums[:, 0] / sums[:, 1])
