"""`write`: the values of nodes for each record of a data set."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import WrittenFiles
from expctl.actions.context.tracing import trace
from expctl.actions.write.checks import check_keys, check_nodes, check_pictures
from expctl.actions.write.keys import WriteKeys
from expctl.actions.write.outputs import (
    GRADIENT,
    describe_output,
    differentiated,
    input_rows,
    record_numbers,
)
from expctl.core.progress import bar
from expctl.data.dataset import DataSet
from expctl.data.labels import read_labels
from expctl.data.writers import WRITERS
from expctl.data.writers.base import STANDARD_OUTPUT, Minibatch, Output
from expctl.data.writers.sinks import writing
from expctl.evaluation.scoring import samples_at_once
from expctl.graph.graph import Graph
from expctl.graph.model import Model

log = logging.getLogger(__name__)

_USUAL_MINIBATCH = 2048


@dataclass(frozen=True)
class WrittenValues(WrittenFiles):
    """The files with a model's values, and for how many samples they are."""

    samples: int
    details: dict[str, Any] | None = None
    """For reports. The run stores them apart, in details.json."""


class Write(WriteKeys, Action):
    """Write the values of nodes for each record of a data set, in file order."""

    computes: ClassVar[bool] = True

    def declare(self, command: CommandSpec) -> Declaration:
        writes = self._files(command, self.output_nodes)
        folders = WRITERS[self.writer].makes_folders
        return Declaration(nodes=self._roots, data=self.data, writes=writes, writes_folders=folders)

    def check(self, preview: Preview) -> None:
        check_keys(self, preview)
        model = preview.model()
        if not self._nodes(model.graph):
            raise preview.refusal("output_nodes", "name the nodes here or in network.outputs")
        nodes = preview.nodes("output_nodes", model, self._nodes(model.graph))
        preview.nodes("trace_nodes", model, self.trace_nodes)
        check_nodes(self, preview, model.graph, nodes)
        names = [*nodes, *(name + GRADIENT for name in self._gradients(model, nodes))]
        files = self._files(preview.command, names)
        for key, file in files.items():
            preview.writes(key, file, folder=preview.declared.writes_folders)
        if self.writer == "png":
            folders = dict(zip(nodes, files.values(), strict=False))
            check_pictures(self, preview, model.graph, folders)

    def run(self, job: Job) -> WrittenValues:
        model, data = job.data(job.model())
        outputs = self._outputs(model, job.source.reader.encoding)
        path = self._path(job.command)
        samples = 0
        with writing() as stack:
            writer = WRITERS[self.writer].open(path, outputs, self.format, stack)
            for minibatch, count in self._minibatches(job, model, data):
                writer.write(minibatch)
                samples += count
            writer.finish()
        files = list(self._files(job.command, [output.name for output in outputs]).values())
        if files:
            log.info("Written to %s", f"{path}*" if self.writer == "text" else ", ".join(files))
        log.info("Total Samples Evaluated = %d", samples)
        return WrittenValues(job.model_path, files, samples, self._details(outputs, files))

    def _details(self, outputs: Sequence[Output], files: Sequence[str]) -> dict[str, Any] | None:
        if self.writer != "png":
            return None
        from expctl.actions.write.thumbnails import thumbnails

        return {"pictures": {o.name: thumbnails(f) for o, f in zip(outputs, files, strict=True)}}

    def _nodes(self, graph: Graph) -> list[str]:
        return list(dict.fromkeys(self.output_nodes or graph.outputs))

    def _roots(self, graph: Graph) -> list[str]:
        return list(dict.fromkeys([*self._nodes(graph), *self.trace_nodes]))

    def _gradients(self, model: Model, nodes: Sequence[str]) -> list[str]:
        return differentiated(model, nodes) if self.gradients else []

    def _path(self, command: CommandSpec) -> str:
        return self.output_path or command.default_path()

    def _files(self, command: CommandSpec, names: Sequence[str]) -> dict[str, str]:
        """By key, the files for these outputs. A writer with no suffix has one for each."""
        path, writer = self._path(command), WRITERS[self.writer]
        files = [] if path == STANDARD_OUTPUT else writer.files(path, names)
        keys = ["output_path"] if writer.suffix else [f"output_path.{name}" for name in names]
        return dict(zip(keys, files, strict=False))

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
        """The minibatches to write, each with its number of samples."""
        graph, nodes = model.graph, self._nodes(model.graph)
        cells = data.cells(self.input_columns) if data and self.input_columns else {}
        axes = {graph[name].axis for name in nodes if graph[name].is_sequence}
        rows = input_rows(data, axes, self.epoch_size) if data else None
        if data and rows is None and self.writer == "png":
            rows = record_numbers(data)
        gradients = self._gradients(model, nodes)
        size = self.minibatch_size
        if data and not size:
            size = samples_at_once(model, data, self._roots(graph), _USUAL_MINIBATCH)
        predictions = job.evaluation.predict(
            model,
            data,
            self._roots(graph),
            minibatch_size=size,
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
