"""`dump_nodes`: a model's nodes and values as text."""

import logging
import re
from collections.abc import Iterator
from typing import Self

from pydantic import model_validator

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import WrittenFiles
from expctl.core.options import FilePath, OneOrMore
from expctl.core.streams import Array
from expctl.data.writers.base import STANDARD_OUTPUT
from expctl.data.writers.sinks import open_sink, write_in_pieces, writing
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.transforms.surgery import with_parts

log = logging.getLogger(__name__)


class DumpNodes(Action):
    """List a model's nodes, sorted by name, with the values of its parameters."""

    nodes: OneOrMore[str] = ()
    """Names or regular expressions; a layer comes with its parameters. Default: all nodes."""
    print_values: bool = True
    """Give the stored values, a row on each line."""
    print_metadata: bool = True
    """Give each node's op, inputs, shape and attributes."""
    output_path: FilePath | None = None
    """Default: `${run_dir}/<command>.txt`; `-` is standard output."""

    @model_validator(mode="after")
    def _prints_something(self) -> Self:
        if not (self.print_values or self.print_metadata):
            raise ValueError("print_values and print_metadata cannot both be false")
        return self

    def declare(self, command: CommandSpec) -> Declaration:
        path = self.output_path or command.default_path(".txt")
        return Declaration(writes={} if path == STANDARD_OUTPUT else {"output_path": path})

    def check(self, preview: Preview) -> None:
        model = preview.model()
        preview.nodes("nodes", model, [p for p in self.nodes if not _matching(model.graph, p)])

    def run(self, job: Job) -> WrittenFiles:
        model, path = job.model(), job.declared.writes.get("output_path", STANDARD_OUTPUT)
        graph = model.graph
        names = [name for pattern in self.nodes for name in _matching(graph, pattern)]
        nodes = sorted(with_parts(graph, names) if names else graph, key=lambda node: node.name)
        with writing() as stack:
            lines = (f"{line}\n" for node in nodes for line in self._lines(model, node))
            write_in_pieces(open_sink(path, stack), lines)
        log.info("Dumped %d nodes to %s", len(nodes), path)
        return WrittenFiles(job.model_path, list(job.declared.writes.values()))

    def _lines(self, model: Model, node: Node) -> Iterator[str]:
        value = model.tensors.get(node.name)
        if self.print_metadata:
            yield _heading(node, computed=value is not None)
        if self.print_values and value is not None:
            yield from _rows(value)
            if self.print_metadata:
                yield f" {'#' * 68}"


def _matching(graph: Graph, pattern: str) -> list[str]:
    if pattern in graph:
        return [pattern]
    try:
        return list(filter(re.compile(pattern).fullmatch, graph.names))
    except (re.error, OverflowError):
        return []


def _heading(node: Node, *, computed: bool) -> str:
    words = [f"{node.name}={node.op}"]
    if node.inputs:
        words.append(f"( {' , '.join(node.inputs)} )")
    words.append(f"[{','.join(map(str, node.known_shape))}]")
    attrs = {
        key: value for key, value in node.attrs.items() if key != "shape" and value is not None
    }
    if node.is_precomputed:
        attrs["computed"] = computed
    words += [f" {key}={value}" for key, value in attrs.items()]
    if node.is_named and node.inputs and node.source:
        words.append(f" # {node.source}")
    return " ".join(words)


def _rows(value: Array) -> Iterator[str]:
    """An array's rows, with all the digits that tell one number from the next."""
    rows = value.reshape(-1, *value.shape[-1:] or (1,))
    template = (" %.17g" if value.itemsize == 8 else " %.9g") * rows.shape[1]
    return (template % tuple(row.tolist()) for row in rows)
