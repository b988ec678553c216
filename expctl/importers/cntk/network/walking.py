"""The nodes of a CNTK graph in the order in which CNTK evaluates them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from expctl.graph.symbols import MAX_NODES
from expctl.importers.cntk.network import operations
from expctl.importers.cntk.network.tensors import made_by
from expctl.importers.cntk.network.terms import Node, Unsupported


def walk(roots: Iterable[Node]) -> Iterator[tuple[Node, bool]]:
    """Each node as it is entered (true) and left.

    What a delay reads comes last, so that every other input is left before its user.
    """
    seen: set[Node] = set()
    queue = list(roots)
    for root in queue:
        path = [(root, True)]
        while path:
            node, entering = path.pop()
            if entering and node in seen:
                continue
            seen.add(node)
            if len(seen) > MAX_NODES:
                raise Unsupported(f"the network has more than {MAX_NODES:,} nodes")
            yield node, entering
            if entering:
                for x in node.inputs:
                    x.place, x.construct = x.place or node.place, x.construct or node.construct
                now = inputs_now(node)
                queue += node.inputs[: len(node.inputs) - len(now)]
                path += [(node, False), *((x, True) for x in reversed(now))]


def ordered(roots: Iterable[Node]) -> list[Node]:
    return [node for node, entering in walk(roots) if not entering]


def close_loops(roots: Iterable[Node]) -> None:
    for node, entering in walk(roots):
        if entering and node.pending:
            read, node.pending = node.pending, None
            with reporting(node):
                node.inputs.insert(0, read())


def is_delay(node: Node) -> bool:
    return made_by(node, operations.delay)


def inputs_now(node: Node) -> list[Node]:
    """All but what a delay reads, which is its first input once that is no longer pending."""
    return node.inputs[1:] if is_delay(node) and not node.pending else node.inputs


@contextmanager
def reporting(node: Node) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        if node.place is None:
            raise
        raise node.place.error(f"{node.construct}: {error}") from None
