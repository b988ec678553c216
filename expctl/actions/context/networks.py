"""From a command's `network` and `reader` to a model's graph and streams."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from expctl.actions.context.command import Roots, no_nodes
from expctl.actions.context.inherited_streams import inherited
from expctl.actions.context.saved_network import with_network
from expctl.core.errors import ExpctlError, Refusal
from expctl.core.streams import Stream
from expctl.data.source import Source
from expctl.graph.analysis.roles import stream_roles
from expctl.graph.language.builder import build_graph
from expctl.graph.model import Model
from expctl.graph.options import NetworkOptions


def declared_outline(
    network: NetworkOptions, source: Source, known: Mapping[str, Stream] | None = None
) -> Model:
    """The network as far as the config and the `known` streams tell, with no file opened."""
    if not network.nodes:
        raise Refusal.of("network.nodes", "there is no network; name its nodes here")
    streams = {**source.declared(), **(known or {})}
    graph = build_graph(network, streams)
    return Model(graph, {}, {name: streams[name] for name in streams if name in graph}, "network")


def unsized(model: Model) -> list[str]:
    return [name for name, stream in model.streams.items() if stream.shape is None]


def source_for(source: Source, model: Model) -> Source:
    return source.for_model(stream_roles(model.graph), model.trained_on)


def learned_outline(
    network: NetworkOptions,
    source: Source,
    data_set: str,
    roots: Roots,
    start: Model | None = None,
    known: Mapping[str, Stream] | None = None,
) -> Model:
    """The network with the shapes, classes and encodings that the data gives its streams.

    They follow those of the model to `start` from where they can. `known` ones are not learned.
    """
    outline = declared_outline(network, source, known)
    outline = replace(outline, trained_on=start.trained_on if start else ())
    graph, declared, source = outline.graph, source.declared(), source_for(source, outline)
    wanted = [name for name in roots(graph) if name in graph]
    used = graph.inputs(wanted, precomputed=False) or graph.records_from(wanted)
    needed = [name for name in dict.fromkeys(used + unsized(outline)) if name not in (known or ())]
    streams = source.describe(data_set, needed) if needed else {}
    # The data need not hold a stream that only other nodes use.
    for name in outline.streams.keys() - {*needed, *(known or ())} if needed else ():
        with suppress(ExpctlError):
            streams |= source.describe(data_set, [name])
    if start:
        streams = inherited(streams, start.streams, stream_roles(graph), declared)
    if any(stream.shape != declared[name].shape for name, stream in streams.items()):
        graph = build_graph(network, {**declared, **(known or {}), **streams})
    return replace(outline, graph=graph, streams={**outline.streams, **streams})


def under_network(saved: Model, path: str, network: NetworkOptions, source: Source) -> Model:
    """A saved model as the command's `network` has it. One with a graph of its own keeps that."""
    if not network.nodes or saved.origin in ("svd", "other"):
        return saved
    outline = declared_outline(network, source, saved.streams)
    if unsized(outline) and source.data_sets:
        where = default_data_set(source)
        outline = learned_outline(network, source, where, no_nodes, saved, saved.streams)
    return with_network(saved, outline, path)


def default_data_set(source: Source) -> str:
    """Where shapes come from for an action that reads no data itself."""
    return "train" if "train" in source.data_sets else next(iter(source.data_sets), "train")
