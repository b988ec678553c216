"""A model's answers for raw records, which need no experiment and no training data."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from expctl import backends
from expctl.actions.context.stored_models import with_reader_keys
from expctl.actions.write.outputs import describe_output, input_rows
from expctl.backends.advice import explained_errors
from expctl.core.errors import ExpctlError, Refusal, suggestion
from expctl.core.files import replacing
from expctl.core.settings import Settings
from expctl.core.streams import Array
from expctl.data.columns import Column
from expctl.data.trained_reader import TrainedReader
from expctl.data.writers import WRITERS
from expctl.data.writers.base import STANDARD_OUTPUT, Minibatch, Output, Request, Writer
from expctl.data.writers.columns import ColumnCollector
from expctl.data.writers.options import FormatOptions
from expctl.data.writers.samples import flat
from expctl.data.writers.sinks import writing
from expctl.evaluation.scoring import Evaluation
from expctl.graph.analysis.directions import node_bounds
from expctl.graph.analysis.roles import stream_roles
from expctl.graph.graph import Graph
from expctl.graph.inference import only_reported
from expctl.graph.model import Model, load_model
from expctl.parallel.communicator import Communicator

FILE_SUFFIXES = (".csv", ".parquet", ".npz")
_PROBABILITIES = "/probabilities"


def load_for_predicting(
    path: Path, device: Literal["auto", "cpu"] | int = "auto"
) -> tuple[Model, Settings]:
    """A model file, and the settings under which it computes as in training."""
    model = with_reader_keys(load_model(path), path)
    double = any(value.dtype == np.float64 for value in model.tensors.values())
    return model, Settings(device=device, precision="double" if double else "float")


def requested_nodes(graph: Graph, nodes: Sequence[str]) -> list[str]:
    """These nodes, or else the graph's outputs, if all have a value for each record."""
    names = [nodes] if isinstance(nodes, str) else list(dict.fromkeys(nodes or graph.outputs))
    if not names:
        raise ExpctlError("the model has no outputs; name the nodes")
    for name in names:
        if name not in graph:
            raise ExpctlError(f"there is no node {name}{suggestion(name, graph.names)}")
        if graph.is_whole_set(name):
            raise ExpctlError(only_reported(graph[name]))
    return names


class Predictions:
    """Each node as a column of numbers or of classes, and one more for each class's probability."""

    def __init__(
        self,
        model: Model,
        nodes: Sequence[str],
        settings: Settings,
        data: Any,
        reader_changes: Mapping[str, Any] | None = None,
        kept: Sequence[str] = (),
    ) -> None:
        """Reads `data`, a path or records in memory. Nothing is computed yet.

        `kept` are columns of a table to copy beside the answers.
        """
        graph = model.graph
        streams = {name: model.streams[name] for name in graph.records_from(nodes)}
        if not streams:
            raise ExpctlError(f"{', '.join(nodes)} does not depend on any data")
        self._axes = {graph[name].axis for name in nodes if graph[name].is_sequence}
        if len(self._axes) > 1:
            raise ExpctlError(f"the steps of {', '.join(nodes)} differ; ask for one at a time")
        roles = stream_roles(graph)
        reader = TrainedReader(streams, roles, settings.precision, data, reader_changes)
        self._data = reader.records()
        self._kept = self._data.cells(kept) if kept else {}
        self._model = replace(model, graph=graph.reading(self._data.streams))
        self._nodes, self._settings = nodes, settings
        self._outputs = [output for name in nodes for output in _outputs_of(self._model, name)]

    def table(self) -> pa.Table:
        collector = ColumnCollector(Request((), self._outputs, FormatOptions()), ExitStack())
        self._compute(collector)
        return collector.table()

    def save(self, path: str) -> None:
        """Write a file of one of `FILE_SUFFIXES`, or CSV to `STANDARD_OUTPUT`."""
        suffix = Path(path).suffix.lower()
        if path == STANDARD_OUTPUT or suffix == ".csv":
            with writing() as stack:
                self._compute(WRITERS["csv"].open(path, self._outputs, FormatOptions(), stack))
            return
        table = self.table()
        with replacing(path) as scratch, scratch.open("wb") as file:
            (_write_npz if suffix == ".npz" else _write_parquet)(table, file)

    def _compute(self, writer: Writer) -> None:
        backends.start(self._settings, Communicator())
        with explained_errors():
            for minibatch in self._minibatches():
                writer.write(minibatch)
        writer.finish()

    def _minibatches(self) -> Iterator[Minibatch]:
        model, data, nodes = self._model, self._data, self._nodes
        rows, bounds = input_rows(data, self._axes, 0), node_bounds(model.graph)
        # A table's own rows need no names; pictures and sequences do.
        is_table = data.table_rows() is not None
        named = data.record_keys is not None and (bool(self._axes) or not is_table)
        classified = [output.name for output in self._outputs if output.kind == "category"]
        predict = Evaluation(self._settings.precision, seed=self._settings.seed).predict
        for number, found in enumerate(predict(model, data, nodes)):
            values = {name: found.values[name] for name in nodes}
            for name in classified:
                scores, (least, most) = flat(values[name].rows), bounds[name]
                shares = scores if least >= 0 and most <= 1 + 1e-6 else _softmax(scores)
                values[name + _PROBABILITIES] = Column(shares, values[name].offsets)
            keys = data.keys(found.records) if named else None
            origins = None if rows is None else rows.take(found.records)
            copied = {name: column.take(found.records) for name, column in self._kept.items()}
            yield Minibatch(number, values, keys, copied, origins)


def check_output_file(path: str, inputs: Sequence[str | Path]) -> None:
    """Refuse a file that `save` cannot write, or that is one of the inputs."""
    if path == STANDARD_OUTPUT:
        return
    target = Path(path)
    if target.suffix.lower() not in FILE_SUFFIXES:
        raise Refusal.of(path, f"end the file's name in one of {', '.join(FILE_SUFFIXES)}")
    if target.exists() and any(Path(each).exists() and target.samefile(each) for each in inputs):
        raise Refusal.of(path, "is read by this command, which would overwrite it")


def _outputs_of(model: Model, name: str) -> list[Output]:
    output = describe_output(model, name, "", "real", None, learned=True)
    if output.size == 1 or len(output.labels or ()) != output.size:
        return [output]
    probabilities = replace(output, name=name + _PROBABILITIES, title=name)
    return [replace(output, kind="category"), probabilities]


def _softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Array = powers / powers.sum(axis=1, keepdims=True)
    return shares


def _write_parquet(table: pa.Table, file: Any) -> None:
    import pyarrow.parquet

    pyarrow.parquet.write_table(table, file)


def _write_npz(table: pa.Table, file: Any) -> None:
    """An array for each column."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, column in zip(table.column_names, table.columns, strict=True):
            values = column.to_numpy()
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values.astype(str) if values.dtype.hasobject else values)
