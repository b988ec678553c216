"""A network as a diagram, top to bottom, with a box for each node that the user named."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.runs.display.summary import Grid
from expctl.runs.report.markup import Content, Html, folded, table, tag

MOST_BOXES = 80
MOST_ROWS = 1000
LONGEST_TEXT = 64
BOX_HEIGHT, ROW_HEIGHT, GAP, LETTER = 46, 74, 20, 7.3


@dataclass(eq=False)
class _Box:
    node: Node | None = None
    """The node that the box shows; None where an edge only passes through a row."""
    parameters: int = 0
    sources: dict[str, None] = field(default_factory=dict)
    row: int = 0
    x: float = 0

    @property
    def lines(self) -> tuple[str, str, str]:
        assert self.node is not None
        shape = str(list(self.node.known_shape) or "scalar")
        shape += " per step" if self.node.is_sequence else ""
        return self.node.name, shape, self.node.source or self.node.op

    @property
    def width(self) -> float:
        if self.node is None:
            return 0
        name, shape, source = map(_cut, self.lines)
        return 24 + LETTER * max(len(name) + len(shape) + 3, len(source))

    @property
    def top(self) -> int:
        return 4 + self.row * ROW_HEIGHT


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 1]}…"


def network(graph: Graph) -> Content:
    boxes = _boxes(graph)
    rows = [
        [name, source, shape, f"{box.parameters:,}" if box.parameters else ""]
        for box in list(boxes.values())[:MOST_ROWS]
        for name, shape, source in [box.lines]
    ]
    listing = table(Grid(["node", "definition", "shape", "parameters"], rows, text_columns=3))
    total = sum(node.size for node in graph.parameters)
    counts = tag("p.note", f"{total:,} parameters in {len(boxes):,} nodes")
    title = "Table of nodes" if len(boxes) <= MOST_ROWS else f"The first {MOST_ROWS:,} nodes"
    diagram = _diagram(graph, boxes) if 0 < len(boxes) <= MOST_BOXES else None
    return counts, diagram, folded(title, listing)


def _boxes(graph: Graph) -> dict[str, _Box]:
    """A box for each named node. What a layer or macro owns, such as `h.W`, is inside its box."""

    def home(name: str) -> str:
        owner = graph[name].owner
        return next((n for n in (owner.partition(".")[0], owner) if n in graph), name)

    boxes = {node.name: _Box(node) for node in graph if home(node.name) == node.name}
    for node in graph:
        box = boxes[home(node.name)]
        box.parameters += node.size if node.is_parameter else 0
        box.sources |= dict.fromkeys(map(home, node.inputs))
        box.sources.pop(home(node.name), None)
    return boxes


def _diagram(graph: Graph, boxes: dict[str, _Box]) -> Html:
    order = {box: index for index, box in enumerate(boxes.values())}
    edges = [(boxes[source], box) for box in boxes.values() for source in box.sources]
    forward = [(a, b) for a, b in edges if order[a] < order[b]]
    for source, target in forward:
        target.row = max(target.row, source.row + 1)
    for box in boxes.values():
        if not box.sources:
            box.row = min((b.row - 1 for a, b in forward if a is box), default=0)
    routes = [[a, *(_Box(row=row) for row in range(a.row + 1, b.row)), b] for a, b in forward]
    _spread(list(dict.fromkeys([*boxes.values(), *(b for route in routes for b in route)])), routes)
    everything = [*boxes.values(), *(box for route in routes for box in route)]
    left = min(box.x - box.width / 2 for box in everything) - 4
    width = max(box.x + box.width / 2 for box in everything) + 60 - left
    height = max(box.top for box in everything) + BOX_HEIGHT + 4
    head = tag("path", d="M0 0L7 3.5L0 7z")
    size = {"markerWidth": 7, "markerHeight": 7, "markerUnits": "userSpaceOnUse"}
    picture = tag(
        "svg.network",
        tag("marker", head, id="arrow", refX=7, refY=3.5, orient="auto", **size),
        map(_edge, routes),
        (_loop(a, b) for a, b in edges if order[a] > order[b]),
        (_drawn(graph, box) for box in boxes.values()),
        viewBox=f"{left:.0f} 0 {width:.0f} {height}",
        width=round(width),
    )
    return tag("div.wide", picture)


def _spread(boxes: list[_Box], routes: list[list[_Box]]) -> None:
    """Move each box towards its neighbours in the rows above and below, and keep boxes apart."""
    above, below, rows = (defaultdict[object, list[_Box]](list) for _ in range(3))
    for box in boxes:
        rows[box.row].append(box)
    for upper, lower in (pair for route in routes for pair in pairwise(route)):
        above[lower].append(upper)
        below[upper].append(lower)
    downward = [rows[number] for number in range(max(box.row for box in boxes) + 1)]
    for ordered, neighbours in 3 * [(downward, above), (downward[::-1], below)]:
        for row in filter(None, ordered):
            wish = {box: fmean(b.x for b in neighbours[box] or [box]) for box in row}
            row.sort(key=wish.__getitem__)
            row[0].x = wish[row[0]]
            for before, box in pairwise(row):
                box.x = max(wish[box], before.x + (before.width + box.width) / 2 + GAP)
            shift = fmean(wish[box] - box.x for box in row)
            for box in row:
                box.x += shift


def _edge(route: list[_Box]) -> Html:
    steps = []
    for upper, lower in pairwise(route):
        start, end = _port(upper, lower), _port(lower, upper)
        middle = (upper.top + BOX_HEIGHT + lower.top) / 2 - 3
        steps.append(f"{start:.0f} {upper.top + BOX_HEIGHT}")
        steps[-1] += f"C{start:.0f} {middle} {end:.0f} {middle} {end:.0f} {lower.top - 6}v6"
    return tag("path.edge", d="M" + "L".join(steps))


def _port(box: _Box, other: _Box) -> float:
    """Where on its side a box meets the edge to another."""
    reach = box.width * 0.35
    return box.x + min(max((other.x - box.x) / 2, -reach), reach)


def _loop(source: _Box, target: _Box) -> Html:
    (x1, y1), (x2, y2) = ((b.x + b.width / 2, b.top + BOX_HEIGHT // 2) for b in (source, target))
    out = max(x1, x2) + 70
    return tag("path.edge.loop", d=f"M{x1:.0f} {y1}C{out:.0f} {y1} {out:.0f} {y2} {x2:.0f} {y2}")


def _drawn(graph: Graph, box: _Box) -> Html:
    assert box.node is not None
    kinds = {
        "input": box.node.is_input,
        "score": box.node.name in graph.reported,
        "learned": box.parameters or box.node.is_stored,
    }
    kind = next((name for name, holds in kinds.items() if holds), "plain")
    return tag(f"g.{kind}", tag("title", " ".join(box.lines)), _parts(box))


def _parts(box: _Box) -> Iterator[Html]:
    name, shape, source = map(_cut, box.lines)
    left = box.x - box.width / 2
    yield tag("rect", x=left, y=box.top, width=box.width, height=BOX_HEIGHT, rx=7)
    yield tag("text.name", name, x=left + 12, y=box.top + 19)
    yield tag("text.end", shape, x=left + box.width - 12, y=box.top + 19)
    yield tag("text", source, x=left + 12, y=box.top + 36)
