"""`write`: the values of nodes for each record of a data set."""

import logging
from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from pydantic import NonNegativeInt, PositiveInt

from expctl.actions.base import Action, Command
from expctl.actions.context.job import Job
from expctl.actions.context.outputs import default_path
from expctl.actions.context.preview import Preview
from expctl.actions.context.tracing import TraceNodes, trace
from expctl.actions.write.checks import check_keys, check_nodes
from expctl.actions.write.outputs import GRADIENT, describe_output, differentiated, input_rows
from expctl.core.options import FilePath, OneOrMore
from expctl.core.progress import bar
from expctl.data.dataset import DataSet
from expctl.data.labels import read_labels
from expctl.data.writers import WRITERS
from expctl.data.writers.base import STANDARD_OUTPUT, Minibatch, Output
from expctl.data.writers.options import FormatOptions
from expctl.data.writers.sinks import writing
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.runs.monitor import Result

log = logging.getLogger(__name__)


class Write(Action):
    """Write the values of nodes for each record of a data set, in file order."""

    computes: ClassVar[bool] = True

    data: str = "test"
    """The data set to read."""
    output_nodes: OneOrMore[str] = ()
    """The nodes to write. Default: the network's `outputs`."""
    output_path: FilePath | None = None
    """Default: `${run_dir}/<command>`; `-` is standard output.

    The text writer makes `<output_path>.<node>`; the others one file, with their suffix.
    """
    writer: Literal["text", "csv", "npz", "parquet", "ctf"] = "text"
    """The kind of file."""
    format: FormatOptions = FormatOptions()
    """How values are written."""
    input_columns: OneOrMore[int | str] = ()
    """csv and parquet: columns of the input table to copy, by name or position."""
    sequence_keys: bool = False
    """Also write what the data calls each record: as `%k`, a `key` column or a CTF id."""
    gradients: bool = False
    """Also write the gradient of the one output node's sum, to `<output_path>.<name>.grad`."""
    minibatch_size: PositiveInt = 2048
    """Samples to compute at a time."""
    epoch_size: NonNegativeInt = 0
    """Stop after this many samples; 0 is all."""
    trace_nodes: TraceNodes = {}
    """Nodes whose values are logged, each as `real`, `category` or `sparse`."""

    def check(self, preview: Preview) -> None:
        check_keys(self, preview)
        self._declare(preview, self.output_nodes)
        model = preview.model(self.data, self._roots)
        if not self._nodes(model.graph):
            raise preview.refusal("output_nodes", "name the nodes here or in network.outputs")
        nodes = preview.nodes("output_nodes", model, self._nodes(model.graph))
        traced = preview.nodes("trace_nodes", model, self.trace_nodes)
        check_nodes(self, preview, model.graph, nodes)
        self._declare(preview, [*nodes, *(n + GRADIENT for n in self._gradients(model, nodes))])
        preview.data(self.data, model, model.graph.inputs([*nodes, *traced]))

    def run(self, job: Job) -> Result:
        model = job.model(self.data, self._roots)
        model, data = job.data(self.data, model, model.graph.inputs(self._roots(model.graph)))
        outputs = self._outputs(model, job.source.reader.encoding)
        path = self._path(job.command)
        samples = 0
        with writing() as stack:
            writer = WRITERS[self.writer].open(path, outputs, self.format, stack)
            for minibatch, count in self._minibatches(job, model, data):
                writer.write(minibatch)
                samples += count
            writer.finish()
        files = self._files(job.command, [output.name for output in outputs])
        if files:
            log.info("Written to %s", f"{path}*" if self.writer == "text" else files[0])
        log.info("Total Samples Evaluated = %d", samples)
        return {"model": job.model_path, "samples": samples, "files": files}

    def _nodes(self, graph: Graph) -> list[str]:
        return list(dict.fromkeys(self.output_nodes or graph.outputs))

    def _roots(self, graph: Graph) -> list[str]:
        return list(dict.fromkeys([*self._nodes(graph), *self.trace_nodes]))

    def _gradients(self, model: Model, nodes: Sequence[str]) -> list[str]:
        return differentiated(model, nodes) if self.gradients else []

    def _path(self, command: Command) -> str:
        return self.output_path or default_path(command)

    def _files(self, command: Command, names: Sequence[str]) -> list[str]:
        path = self._path(command)
        return [] if path == STANDARD_OUTPUT else WRITERS[self.writer].files(path, names)

    def _declare(self, preview: Preview, names: Sequence[str]) -> None:
        files = self._files(preview.command, names)
        for index, file in enumerate(files):
            key = f"output_path.{names[index]}" if self.writer == "text" else "output_path"
            preview.writes(key, file)

    def _outputs(self, model: Model, encoding: str) -> list[Output]:
        file, nodes = self.format.label_mapping_file, self._nodes(model.graph)
        mapping = read_labels(file, encoding) if file else None
        learned = WRITERS[self.writer].is_table
        gradients = self._gradients(model, nodes)
        return [
            describe_output(model, node, suffix, self.format.kind(node), mapping, learned=learned)
            for names, suffix in ((nodes, ""), (gradients, GRADIENT))
            for node in names
        ]

    def _minibatches(
        self, job: Job, model: Model, data: DataSet | None
    ) -> Iterator[tuple[Minibatch, int]]:
        """Each with its number of samples."""
        graph, nodes = model.graph, self._nodes(model.graph)
        cells = data.cells(self.input_columns) if data and self.input_columns else {}
        axes = {graph[name].axis for name in nodes if graph[name].is_sequence}
        rows = input_rows(data, axes, self.epoch_size) if data else None
        gradients = self._gradients(model, nodes)
        predictions = job.evaluation.predict(
            model,
            data,
            self._roots(graph),
            minibatch_size=self.minibatch_size,
            epoch_size=self.epoch_size,
            gradients=self.gradients,
        )
        with bar(f"writing {', '.join(nodes)}", len(data) if data else 1) as advance:
            for number, found in enumerate(predictions):
                for name, kind in self.trace_nodes.items():
                    trace(name, kind, found.values[name])
                values = {n: found.values[n] for n in nodes if graph[n].axis or number == 0}
                values |= {name + GRADIENT: found.gradients[name] for name in gradients}
                keys = data.keys(found.records) if data and self.sequence_keys else None
                copied = {name: column.take(found.records) for name, column in cells.items()}
                log.debug("Minibatch[%d]: ActualMBSize = %d", number, found.samples)
                origins = None if rows is None else rows.take(found.records)
                yield Minibatch(number, values, keys, copied, origins), found.samples
                advance(len(found.records))
