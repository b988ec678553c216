"""Finding, renaming and cutting out nodes, each together with the parts that it owns."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from expctl.core.errors import ExpctlError, suggestion
from expctl.graph.graph import Graph
from expctl.graph.node import Node

_NAME_IN_SOURCE = re.compile(r"(?<![\w.])[^\W\d][\w.]*(?![\w.(]|=[^=])")


def owners(name: str) -> Iterator[str]:
    """A name, then each that it may be part of: `h.a~2`, `h.a`, `h`."""
    yield name
    for cut in reversed([found.start() for found in re.finditer("[.~]", name)]):
        yield name[:cut]


def with_parts(graph: Graph, names: Iterable[str]) -> list[Node]:
    """These nodes, the anonymous parts of their expressions, and what their layers own."""
    wanted = set(names)
    return [node for node in graph if not wanted.isdisjoint(owners(node.name))]


def outermost(names: Collection[str]) -> list[str]:
    """The names of the nodes that are not part of another of these."""
    given = set(names)
    return [name for name in names if given.isdisjoint(islice(owners(name), 1, None))]


def selection(
    graph: Graph, names: Iterable[str], subtree: bool, stops: Collection[str] = ()
) -> list[Node]:
    """Nodes with their parts or, for a subtree, with all that they need; `stops` end it."""
    nodes = with_parts(graph, names)
    if subtree:
        cut = Graph({**graph.nodes, **{name: replace(graph[name], inputs=()) for name in stops}})
        nodes = cut.needed((node.name for node in nodes), precomputed=False)
    return [node for node in nodes if node.name not in stops]


def require(graph: Graph, *names: str) -> None:
    for name in names:
        if name not in graph:
            raise _no_node(graph, name)


def _no_node(graph: Graph, name: str) -> ExpctlError:
    return ExpctlError(f"there is no node {name}{suggestion(name, graph.names)}")


def matches(graph: Graph, pattern: str) -> dict[str, tuple[str, ...]]:
    """The named nodes that a pattern matches, each with the text that its `*`s stand for."""
    regex = re.compile("(.*)".join(map(re.escape, re.split(r"\*+", pattern))))
    found = {name: match.groups() for name in graph.names if (match := regex.fullmatch(name))}
    if not found:
        raise _no_node(graph, pattern)
    return found


def matching(graph: Graph, patterns: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for pattern in patterns for name in matches(graph, pattern)))


def renames(graph: Graph, patterns: Mapping[str, str]) -> dict[str, str]:
    """Each `*` of a new name stands for what the same `*` of the pattern matched."""
    found: dict[str, str] = {}
    for pattern, target in patterns.items():
        matched = matches(graph, pattern)
        found |= {name: spelled(target, matched[name]) for name in outermost(matched)}
    return found


def spelled(target: str, texts: Sequence[str]) -> str:
    """A new name, with its `*`s filled in."""
    if not target or set(target) & set("~/"):
        raise ExpctlError(f"a node's name cannot hold ~ or /, or be empty, as {target!r} does")
    if target.count("*") > len(texts):
        raise ExpctlError(f"{target} has a * that stands for nothing")
    remaining = iter(texts)
    return re.sub(r"\*", lambda _star: next(remaining), target)


def new_names(nodes: Iterable[Node], renames: Mapping[str, str]) -> dict[str, str]:
    """Old name to new for each node that is renamed, or is part of one that is."""
    names = {}
    for node in nodes:
        if owner := next((name for name in owners(node.name) if name in renames), None):
            names[node.name] = renames[owner] + node.name.removeprefix(owner)
    return names


def mentioned(expressions: Iterable[str]) -> set[str]:
    """The words of expressions that may be names of nodes."""
    return {name for text in expressions for name in _NAME_IN_SOURCE.findall(text)}


def reading(node: Node, names: Mapping[str, str]) -> Node:
    """The node with other inputs, which its displayed expression then shows too."""
    source = _NAME_IN_SOURCE.sub(lambda found: names.get(found[0], found[0]), node.source)
    return replace(node, inputs=tuple(names.get(x, x) for x in node.inputs), source=source)


def renamed(nodes: Iterable[Node], names: Mapping[str, str]) -> list[Node]:
    return [replace(reading(node, names), name=names.get(node.name, node.name)) for node in nodes]


def without_unused(nodes: Iterable[Node], spare: Collection[str]) -> list[Node]:
    """The nodes, less those of `spare` that no other one needs."""
    graph = Graph({node.name: node for node in nodes})
    return graph.needed(graph.nodes.keys() - set(spare), precomputed=False)


def rewired(graph: Graph, pattern: str, inputs: Mapping[str, str]) -> dict[str, Node]:
    """The nodes that change when the matched ones read other inputs, by name or by position."""
    chosen, changed = matches(graph, pattern), {}
    by_name = {old: new for old, new in inputs.items() if old in graph or not old.isdecimal()}
    require(graph, *inputs.values())
    unread = dict(by_name)
    for node in with_parts(graph, chosen):
        # With a pattern, a node that was put in after another must go on reading that one.
        within = set(owners(node.name)) if "*" in pattern else set()
        names = {old: new for old, new in by_name.items() if not within & {old, new}}
        changed[node.name] = reading(node, names)
        for old in names.keys() & node.inputs:
            unread.pop(old, None)
    if unread:
        raise ExpctlError(f"{pattern} does not read {', '.join(unread)}")
    for position in inputs.keys() - by_name.keys():
        changed |= {
            name: _with_input(changed[name], int(position), inputs[position]) for name in chosen
        }
    return changed


def _with_input(node: Node, position: int, new: str) -> Node:
    if position >= len(node.inputs):
        raise ExpctlError(f"{node.name} has {len(node.inputs)} inputs, counted from 0")
    inputs = (*node.inputs[:position], new, *node.inputs[position + 1 :])
    return replace(node, inputs=inputs, source="")
