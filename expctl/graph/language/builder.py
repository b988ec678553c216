"""From the `network` section to a checked graph."""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

from expctl.core.errors import Problem, Refusal, suggestion
from expctl.core.streams import Shape, Stream
from expctl.graph.analysis.directions import declared
from expctl.graph.functions import RECORD, Misuse
from expctl.graph.graph import Graph
from expctl.graph.language.expansion import Expansion, Macro
from expctl.graph.language.naming import Binding
from expctl.graph.language.syntax import calls_in, parse, parse_header
from expctl.graph.node import Node
from expctl.graph.options import NetworkOptions
from expctl.graph.ordering import components
from expctl.graph.symbols import MAX_NODES, Scope, Symbol, TooLarge

MAX_PASSES = 20
T = TypeVar("T")


def build_graph(
    network: NetworkOptions, streams: Mapping[str, Stream], base: Graph | None = None
) -> Graph:
    """Expand a network over the streams that it names. Raises `Refusal` with all its problems.

    The expressions can also use the nodes of `base`, which the result keeps, with its criterion,
    metrics and outputs unless the network has its own. A name that is no identifier is written
    `node("name")`.
    """
    base = base or Graph()
    problems = _name_clashes(network, streams, base)
    nodes, macros = _parsed(network, problems)
    if problems:
        raise Refusal(problems)
    if _macro_calls(nodes, macros) > MAX_NODES:
        raise Refusal.of("network.macros", f"they would be expanded more than {MAX_NODES:,} times")

    # The shape of a loop is guessed from the ops around it, until a pass confirms every guess.
    loop_shapes: dict[str, Shape] = {}
    for _ in range(MAX_PASSES):
        expansion = Expansion(macros, network.vars, loop_shapes)
        _expand(expansion, nodes, network, streams, base)
        found = {name: shape for name, shape in expansion.found_shapes.items() if shape is not None}
        if loop_shapes | found == loop_shapes:
            break
        loop_shapes = loop_shapes | found
    problems = expansion.problems
    if not problems and expansion.may_guess:
        for name in sorted(expansion.found_shapes.keys() - found.keys()):
            node = expansion.draft.nodes[name]
            message = f"the shape of this loop cannot be inferred; write {node.op}(..., shape=[n])"
            problems.append(Problem(f"network.nodes.{node.owner}", message))

    def final(name: str) -> str:
        return expansion.final_names.get(name, name)

    renamed = [
        replace(node, name=final(node.name), inputs=tuple(map(final, node.inputs)))
        for node in expansion.draft.nodes.values()
    ]
    roles = (network.metrics or base.metrics, network.outputs or base.outputs)
    try:
        graph = Graph.of(renamed, network.criterion or base.criterion, *roles)
    except Refusal as refusal:
        # What is wrong with the nodes after a first mistake only follows from it.
        later = [
            p for p in refusal.problems if not (problems and p.key.startswith("network.nodes"))
        ]
        raise Refusal(problems + later) from refusal
    if problems := problems or list(_direction_problems(network, graph)):
        raise Refusal(problems)
    return declared(graph, network)


def _direction_problems(network: NetworkOptions, graph: Graph) -> Iterator[Problem]:
    for key, names in (("maximize", network.maximize), ("minimize", network.minimize)):
        for name in names:
            if name not in graph:
                hint = suggestion(name, graph.names)
                yield Problem(f"network.{key}", f"there is no node {name}{hint}")
    for name in network.maximize:
        if name in network.minimize:
            yield Problem("network.maximize", f"{name} is in network.minimize too")
        elif name == graph.criterion:
            advice = f"to raise it, make a node -{name} the criterion"
            yield Problem("network.maximize", f"training minimises the criterion {name}; {advice}")


def _name_clashes(
    network: NetworkOptions, streams: Mapping[str, Stream], base: Graph
) -> list[Problem]:
    taken = {"a stream": streams, "a var": network.vars, "a node of the model": base.nodes}
    problems = [
        Problem(f"network.nodes.{name}", f"{name} is already {kind}")
        for name in network.nodes
        for kind, names in taken.items()
        if name in names
    ]
    problems += [
        Problem(f"network.nodes.{name}", "a node's name cannot hold ~ or /, or be empty")
        for name in network.nodes
        if not name or set(name) & set("~/")
    ]
    return problems + [
        Problem(f"network.vars.{name}", f"{name} is already a stream")
        for name in network.vars
        if name in streams
    ]


def _parsed(
    network: NetworkOptions, problems: list[Problem]
) -> tuple[dict[str, ast.expr], dict[str, Macro]]:
    def attempt(key: str, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except Misuse as error:
            problems.append(Problem(f"network.{key}", str(error)))
            return None

    def read_macro(header: str) -> Macro:
        body = network.macros[header]
        if isinstance(body, str):
            return Macro(parse_header(header), {}, parse(body))
        inner = {name: parse(text) for name, text in body.nodes.items()}
        macro = Macro(parse_header(header), inner, parse(body.output), body.shared)
        if both := inner.keys() & macro.header.arguments:
            raise Misuse(f"{min(both)} is both an argument and a node")
        return macro

    nodes = {n: attempt(f"nodes.{n}", partial(parse, text)) for n, text in network.nodes.items()}
    macros: dict[str, Macro] = {}
    for header in network.macros:
        macro = attempt(f"macros.{header}", partial(read_macro, header))
        if macro and macros.setdefault(macro.header.name, macro) is not macro:
            problems.append(Problem(f"network.macros.{header}", "another macro has this name"))
    return {name: tree for name, tree in nodes.items() if tree}, macros


def _macro_calls(nodes: Mapping[str, ast.expr], macros: Mapping[str, Macro]) -> int:
    """Counted without expanding them, so that macros that multiply are refused at once."""
    calls = {name: list(calls_in(m.output, *m.nodes.values())) for name, m in macros.items()}
    counts: dict[str, int] = {}
    for group in components(calls):
        for name in group:
            counts[name] = 1 + sum(counts.get(other, 0) for other in calls[name])
    return sum(counts.get(name, 0) for name in calls_in(*nodes.values()))


def _expand(
    expansion: Expansion,
    nodes: Mapping[str, ast.expr],
    network: NetworkOptions,
    streams: Mapping[str, Stream],
    base: Graph,
) -> None:
    scope = Scope(expansion.draft, "")
    inputs = {name: _input(name, stream) for name, stream in streams.items()} | dict(base.nodes)
    names = {
        name: Binding(value=Symbol(name, node.shape, scope, name)) for name, node in inputs.items()
    }
    expansion.draft.nodes.update(inputs)
    expansion.may_guess = all(node.shape is not None for node in inputs.values())
    try:
        expansion.define(names, nodes, partial(Scope, expansion.draft))
        expansion.close_loops()
    except (TooLarge, RecursionError) as error:
        reason = str(error) if isinstance(error, TooLarge) else "expressions nest too deeply"
        raise Refusal.of("network.nodes", reason) from error
    nodes_so_far = expansion.draft.nodes.values()
    used = {name for node in nodes_so_far for name in node.inputs}
    used |= {*network.outputs, *network.metrics, *base.nodes}
    if used.isdisjoint(streams) and any(n.axis and not n.is_input for n in nodes_so_far):
        used.update(list(streams)[:1])  # Draws for each record need records.
    # A stream that is only measured, as in `labels.dim`, stays while its size is unknown.
    for name in streams.keys() - used:
        if streams[name].shape is not None or not names[name].used:
            del expansion.draft.nodes[name]


def _input(name: str, stream: Stream) -> Node:
    sized = {"pending": True} if stream.shape is None else {"shape": stream.shape}
    attrs = {**sized, "axis": stream.axis}
    return Node(name, "input", (), attrs, shape=stream.shape, axis=stream.axis or RECORD)
