"""From a command's `network` and `reader` to a model's graph and streams."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from expctl.core.errors import ExpctlError, Refusal
from expctl.data.source import Source
from expctl.graph.builder import build_graph
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.options import NetworkOptions
from expctl.graph.roles import stream_roles

Roots = Callable[[Graph], Iterable[str]]
"""Picks the nodes that an action computes, once the graph is known."""


def no_nodes(_graph: Graph) -> tuple[str, ...]:
    return ()


def declared_outline(network: NetworkOptions, source: Source) -> Model:
    """The network as far as the config tells, with no file opened."""
    if not network.nodes:
        raise Refusal.of("network.nodes", "there is no network; name its nodes here")
    streams = source.declared()
    graph = build_graph(network, streams)
    return Model(graph, {}, {name: streams[name] for name in streams if name in graph})


def unsized(model: Model) -> list[str]:
    return [name for name, stream in model.streams.items() if stream.shape is None]


def learned_outline(network: NetworkOptions, source: Source, data_set: str, roots: Roots) -> Model:
    """The network with the shapes, classes and encodings that the data gives its streams."""
    outline = declared_outline(network, source)
    graph, declared = outline.graph, source.declared()
    source = source.for_roles(stream_roles(graph))
    known = [name for name in roots(graph) if name in graph]
    needed = list(dict.fromkeys(graph.inputs(known, precomputed=False) + unsized(outline)))
    streams = source.describe(data_set, needed) if needed else {}
    # The data need not hold a stream that only other nodes use.
    for name in outline.streams.keys() - needed if needed else ():
        with suppress(ExpctlError):
            streams |= source.describe(data_set, [name])
    if any(stream.shape != declared[name].shape for name, stream in streams.items()):
        graph = build_graph(network, declared | streams)
    return Model(graph, {}, {**outline.streams, **streams})


def default_data_set(source: Source) -> str:
    """Where shapes come from for an action that reads no data itself."""
    return "train" if "train" in source.data_sets else next(iter(source.data_sets), "train")
