"""A model: a graph, its stored values and its streams, as one safetensors file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from expctl.core.errors import ExpctlError, Refusal
from expctl.core.lineage import Origin, TrainedOn
from expctl.core.plugins import provider
from expctl.core.streams import Array, Shape, Stream
from expctl.core.tensor_files import (
    DamagedFile,
    checksum_of,
    read_header,
    read_tensors,
    write_tensors,
)
from expctl.graph.functions import Misuse, find_op
from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.metrics.base import Direction

FORMAT = 2
_KIND, _SHARED_KIND = "model", "file of frozen weights"


@dataclass(frozen=True)
class Model:
    graph: Graph
    tensors: Mapping[str, Array] = field(default_factory=dict)
    """The value of each stored node. A statistic that is not computed yet has none."""
    streams: Mapping[str, Stream] = field(default_factory=dict)
    """Each input of the graph, and other streams whose labels were learned with it."""
    origin: Origin = "other"
    """What made its graph."""
    trained_on: tuple[TrainedOn, ...] = ()
    """The records of each training that the model's values went through, in order."""
    pretrained: str | None = None
    """The imported model that its values began as: `hf:NAME@REVISION`, or a folder's name."""

    @classmethod
    def initial(cls, graph: Graph, streams: Mapping[str, Stream], seed: int, dtype: str) -> "Model":
        """A model of a graph that was just built, with the first values of its parameters."""
        tensors = {
            node.name: node.initial.make(node.name, node.known_shape, seed).astype(dtype)
            for node in graph
            if node.initial
        }
        return cls(graph, tensors, streams)


@dataclass(frozen=True)
class SharedValues:
    """Values that some models in one folder have in common, and so keep in a file of their own."""

    file: str
    """The name of that file."""
    crc32: int
    names: tuple[str, ...]

    @classmethod
    def saved(cls, path: Path, tensors: Mapping[str, Array]) -> "SharedValues":
        crc32 = checksum_of(tensors)
        write_tensors(path, _SHARED_KIND, FORMAT, crc32, tensors)
        return cls(path.name, crc32, tuple(tensors))

    def beside(self, model: str | Path) -> Path:
        return Path(model).resolve().parent / Path(self.file).name

    def shapes(self, model: str | Path) -> dict[str, Shape]:
        """Refuses a file that is gone, or is not the one that the model was saved with."""
        if (path := self.beside(model)).is_file():
            crc32, shapes = read_header(path, _SHARED_KIND, FORMAT)
            if crc32 == self.crc32:
                return shapes
        found = "is that of another training" if path.is_file() else "is not beside it"
        raise ExpctlError(f"{model} keeps its frozen weights in {path.name}, which {found}")


class _StoredNode(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str
    op: str
    inputs: tuple[str, ...] = ()
    attrs: dict[str, Any] = {}
    source: str = ""
    direction: Direction | None = None


class _Description(BaseModel):
    model_config = ConfigDict(defer_build=True)

    nodes: list[_StoredNode]
    criterion: str | None
    metrics: tuple[str, ...]
    outputs: tuple[str, ...]
    streams: dict[str, Stream]
    # Format 1 has neither.
    origin: Origin = "unknown"
    trained_on: tuple[TrainedOn, ...] = (TrainedOn(None),)
    pretrained: str | None = None
    plugins: dict[str, str] = {}
    """For each op that is not built in, the plugin that defined it."""
    shared: SharedValues | None = None


def describe(model: Model) -> dict[str, Any]:
    """All of a model but its values, ready for JSON."""
    graph = model.graph
    plugins = {op: name for op in sorted({n.op for n in graph}) if (name := _plugin_of(op))}
    optional = {"plugins": plugins, "pretrained": model.pretrained}
    return {
        "nodes": [
            {"name": n.name, "op": n.op, "inputs": n.inputs, "attrs": n.attrs, "source": n.source}
            | ({"direction": n.direction} if n.direction else {})
            for n in graph
        ],
        "criterion": graph.criterion,
        "metrics": graph.metrics,
        "outputs": graph.outputs,
        "streams": {name: vars(model.streams[name]) for name in sorted(model.streams)},
        "origin": model.origin,
        "trained_on": [vars(training) for training in model.trained_on],
    } | {key: value for key, value in optional.items() if value}


def _plugin_of(op: str) -> str | None:
    try:
        return provider(find_op(op).body.__module__)
    except Misuse:
        return None


def _require_plugins(path: str | Path, plugins: Mapping[str, str]) -> None:
    """Refuse a model whose op is missing, even if a built-in one has the same name."""
    for op, name in plugins.items():
        if _plugin_of(op) is None:
            advice = f"add --plugin {name}" if name.endswith(".py") else "install or import that"
            raise ExpctlError(f"{path} needs the op {op} of the plugin {name}; {advice}")


def save_model(path: str | Path, model: Model, shared: SharedValues | None = None) -> None:
    """Replace the file atomically. Equal models give equal bytes."""
    elsewhere = set(shared.names if shared else ())
    own = {name: value for name, value in model.tensors.items() if name not in elsewhere}
    content = describe(model) | ({"shared": vars(shared)} if shared else {})
    write_tensors(path, _KIND, FORMAT, content, own)


def read_outline(path: str | Path) -> Model:
    """A model without its tensors, read from the file's header alone."""
    return _outline(path)[0]


def _outline(path: str | Path) -> tuple[Model, SharedValues | None]:
    content, shapes = read_header(path, _KIND, FORMAT)
    try:
        stored = _Description.model_validate(content)
        _require_plugins(path, stored.plugins)
        if any("pending" in node.attrs for node in stored.nodes):
            raise DamagedFile(path, _KIND, "a node has no shape")
        nodes = [Node(**vars(node)) for node in stored.nodes]
        graph = Graph.of(nodes, stored.criterion, stored.metrics, stored.outputs)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise DamagedFile(path, _KIND, f"{place}: {first['msg']}") from error
    except Refusal as error:
        raise ExpctlError(f"{path} holds a graph that cannot be used: {error}") from error
    streams = dict(stored.streams)
    shapes |= stored.shared.shapes(path) if stored.shared else {}
    for node in graph:
        if node.shape is None:
            raise DamagedFile(path, _KIND, f"{node.name} has no shape")
        if node.is_input:
            streams.setdefault(node.name, Stream(node.shape, axis=node.attrs["axis"]))
    for node in graph.stored:
        optional = bool(node.inputs)
        if shapes.get(node.name, node.shape if optional else None) != node.shape:
            raise DamagedFile(path, _KIND, f"{node.name} is missing or has another shape")
    lineage = stored.origin, stored.trained_on, stored.pretrained
    return Model(graph, {}, streams, *lineage), stored.shared


def load_model(path: str | Path) -> Model:
    outline, shared = _outline(path)
    tensors = read_tensors(path, _KIND)
    tensors |= read_tensors(shared.beside(path), _SHARED_KIND) if shared else {}
    kept = {n.name: np.asarray(tensors[n.name]) for n in outline.graph.stored if n.name in tensors}
    return replace(outline, tensors=kept)
