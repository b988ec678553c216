"""A graph in Graphviz's DOT language, with a box for each node that has a name."""

import html
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from expctl.graph.analysis.repetition import folded
from expctl.graph.graph import Graph
from expctl.graph.loops import is_loop, node_stages
from expctl.graph.node import Node
from expctl.graph.transforms.surgery import owners

_STYLES = {
    "input": 'shape=ellipse, margin=0.03, fillcolor="#dbeafe", color="#2563eb"',
    "parameter": 'fillcolor="#e5e7eb"',
    "precomputed": 'style="rounded,filled,dashed", fillcolor="#dcfce7", color="#16a34a"',
    "criterion": 'peripheries=2, fillcolor="#fee2e2", color="#dc2626"',
    "metric": 'fillcolor="#ffedd5", color="#ea580c"',
    "output": 'penwidth=2, fillcolor="#fef9c3", color="#ca8a04"',
}
_DELAYED = 'style=dashed, color="#7c3aed", fontcolor="#7c3aed"'
_WIDTH = 42
_MOST_PARAMETERS = 8


def dot(graph: Graph) -> str:
    """Data flows upwards. A dashed arrow carries a value from another step of the sequence.

    Of a `repeat`, only the first copy is drawn, with the number of copies.
    """
    shown = folded(graph)
    graph = shown.graph
    box_of = _boxes(graph)
    members: dict[str, dict[str, Node]] = defaultdict(dict)
    for node in graph:
        members[box_of[node.name]][node.name] = node
    ids = {name: f"n{number}" for number, name in enumerate(members)}
    loop_of = {n.name: i for i, stage in enumerate(node_stages(graph.nodes)) for n in stage}
    lines = [
        "rankdir=BT; nodesep=0.35; ranksep=0.4; pad=0.2;",
        'node [shape=box, style="rounded,filled", fillcolor=white, color="#6b7280", '
        "fontname=Helvetica, fontsize=12];",
        'edge [color="#6b7280", fontname=Helvetica, fontsize=10, arrowsize=0.8];',
    ]
    for name, parts in members.items():
        style = _STYLES.get(_role(graph, graph[name]))
        label = (
            f"label=<{_label(graph, graph[name], list(parts.values()), shown.copies.get(name))}>"
        )
        lines.append(f"{ids[name]} [{', '.join(filter(None, (label, style)))}];")
    for name, parts in members.items():
        arrows = ((box_of[x], step, loop_of[x] == loop_of[name]) for x, step in _reads(name, parts))
        for source, step, closes_loop in dict.fromkeys(arrows):
            style = f' [label=" {step} ", {_DELAYED}]' if step else ""
            if step and closes_loop and source != name:  # Ranked by the way forward.
                lines.append(f"{ids[name]} -> {ids[source]}{style[:-1]}, dir=back];")
            else:
                lines.append(f"{ids[source]} -> {ids[name]}{style};")
    return "digraph model {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _boxes(graph: Graph) -> dict[str, str]:
    """The node in whose box each is drawn: parts and a layer's parameters go into their owner's."""

    def box(node: Node) -> str:
        if node.is_named and not node.is_stored:
            return node.name
        outer = (name for name in owners(node.name) if name != node.name and name in graph)
        return next((n for n in outer if graph[n].is_named and not graph[n].is_stored), node.name)

    return {node.name: box(node) for node in graph}


def _reads(name: str, parts: Mapping[str, Node]) -> Iterator[tuple[str, str]]:
    """What a box reads, itself too if it holds a loop, and at which step if not the same one."""
    for stage in filter(is_loop, node_stages(parts)):
        yield from ((name, _step(node)) for node in stage if node.is_delay)
    used = {x for node in parts.values() for x in node.inputs}
    pending = [(part, "") for part in parts if part == name or part not in used]
    seen = {part for part, _ in pending}
    while pending:
        part, step = pending.pop()
        for position, x in enumerate(parts[part].inputs):
            at = _step(parts[part]) if parts[part].is_delay and position == 0 else step
            if x not in parts:
                yield x, at
            elif x not in seen:
                seen.add(x)
                pending.insert(0 if at else len(pending), (x, at))


def _step(delay: Node) -> str:
    return f"t{'−' if delay.definition.delay == 'past' else '+'}{delay.attrs['steps']}"


def _role(graph: Graph, node: Node) -> str:
    if node.name == graph.criterion:
        return "criterion"
    if node.name in graph.metrics:
        return "metric"
    if node.name in graph.outputs:
        return "output"
    if node.is_precomputed:
        return "precomputed"
    return "parameter" if node.is_stored else "input" if node.is_input else ""


def _label(graph: Graph, node: Node, parts: Sequence[Node], copies: int | None) -> str:
    role = _role(graph, node)
    title = f"<b>{_text(node.name)}</b>  {_text(_shape(node))}"
    title += f"  <b>× {copies:,}</b>" if copies else ""
    rows = [title + (f"  <i>{role}</i>" if role in ("criterion", "metric", "output") else "")]
    if node.inputs or node.is_constant:
        wrapped = textwrap.wrap(node.source or node.op, _WIDTH, max_lines=4, placeholder=" …")
        rows += map(_text, wrapped)
    owned = [part for part in parts if part.is_parameter and part is not node]
    notes = [
        f"{part.name.removeprefix(f'{node.name}.')} {_shape(part)} {_rate(part)}".strip()
        for part in owned[:_MOST_PARAMETERS]
    ]
    if len(owned) > _MOST_PARAMETERS:
        notes.append("…")
    if rate := _rate(node):
        notes.append(rate)
    rows += [f'<font point-size="10" color="#4b5563">{_text(note)}</font>' for note in notes]
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'


def _shape(node: Node) -> str:
    steps = [str(node.axis)] if node.is_sequence else []
    return f"[{' × '.join([*steps, *map(str, node.known_shape)])}]" if steps or node.shape else ""


def _rate(node: Node) -> str:
    multiplier = node.attrs.get("learning_rate_multiplier", 1)
    return {0: "frozen", 1: ""}.get(multiplier, f"rate × {multiplier:g}")


def _text(text: str) -> str:
    """Users' text, which Graphviz must not take for markup or for its `\\N`."""
    printable = "".join(char if char.isprintable() else "\ufffd" for char in text)
    return html.escape(printable, quote=False).replace("\\", "\\\\")
