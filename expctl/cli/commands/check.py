"""`expctl check`: validate an experiment and print its plan. Runs nothing and writes nothing."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from expctl.actions.context.networks import source_for
from expctl.cli.arguments import CheckArguments
from expctl.cli.request import read_request
from expctl.core.errors import ExpctlError
from expctl.core.wording import counted
from expctl.data.options import ReaderOptions
from expctl.graph.analysis.repetition import folded
from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.plan.outlines import Outline
from expctl.plan.plan import Plan, make_plan
from expctl.runs.display.summary import Grid
from expctl.training.description import update_lines

_CLASSES_SHOWN = 12


def main(arguments: CheckArguments) -> int:
    request = read_request(arguments)
    if request.is_sweep:
        from expctl.sweeps.prepare import prepare
        from expctl.sweeps.results.view import outline

        sweep, plan, _ = prepare(request.composer, request.overrides, every_trial=True)
        print(f"{outline(sweep)}\n\nThe first trial:\n")
    else:
        config = request.composer.compose(request.overrides).config
        plan = make_plan(config, request.composer.config_dir)
    print(describe(plan))
    return 0


def describe(plan: Plan) -> str:
    heading = f"{plan.settings.name}: {counted(len(plan.commands), 'command')}"
    if all(command.sgd.known_epochs for command in plan.commands if command.trains):
        heading += f", {counted(plan.total_epochs, 'epoch')} in all"
    parts = [heading, _commands(plan), _data_sets(plan), *_networks(plan), *_updates(plan)]
    parts += [f"Warning: {warning.key}: {warning.message}" for warning in plan.warnings]
    warned = f"It can run, but see the {counted(len(plan.warnings), 'warning')} above."
    return "\n\n".join([*filter(None, parts), warned if plan.warnings else "No problems found."])


def _table(title: str, grid: Grid) -> str:
    return f"{title}\n{textwrap.indent(grid.plain(), '  ')}" if grid.rows else ""


def _commands(plan: Plan) -> str:
    def row(outline: Outline) -> list[str]:
        command = outline.command
        model = (command.model_path or "built from network") if outline.model else ""
        if model.startswith(f"{plan.run_dir}/"):
            model = "${run_dir}" + model.removeprefix(str(plan.run_dir))
        sgd = command.sgd
        epochs = str(sgd.known_epochs or f"{sgd.max_steps:,} updates") if command.trains else ""
        data = ", ".join(dict.fromkeys(outline.data_sets))
        return [command.name, command.action_name, data, model, epochs]

    header = ["command", "action", "data", "model", "epochs"]
    return _table("Commands", Grid(header, [row(outline) for outline in plan.outlines], 4))


def _data_sets(plan: Plan) -> str:
    rows: dict[tuple[str, str], list[str]] = {}
    for outline in plan.outlines:
        for name in outline.data_sets:
            if not rows.get(key := (name, _origin(outline.command.reader, name))):
                rows[key] = _contents(outline, name)
    cells = [[*key, *(contents or ["", ""])] for key, contents in rows.items()]
    return _table("Data sets", Grid(["name", "from", "records", "classes"], cells, 4))


def _origin(reader: ReaderOptions, name: str) -> str:
    split = reader.split
    if reader.origin(name) == name:
        files = reader.files[name]
        return ", ".join(files.values()) if isinstance(files, dict) else files
    if name in reader.fractions:
        return f"{100 * reader.fractions[name]:g}% held out of train"
    return f"fold {split.fold} of {split.folds}" if split.folds else f"the column {split.column}"


def _contents(outline: Outline, name: str) -> list[str]:
    """A data set's size and classes, unless its file is yet to be made or cannot be read."""
    if (model := outline.model) is None:
        return []
    source = source_for(outline.command.new_source(), model).quiet()
    names = outline.command.declare().streams(model).get(name) or model.streams
    try:
        census = source.census(name, {stream: model.streams[stream] for stream in names})
    except ExpctlError:
        return []
    groups = f" in {counted(census.groups, 'group')}" if census.groups else ""
    classes = [f"{label} {count:,}" for label, count in (census.classes or {}).items()]
    if len(classes) > _CLASSES_SHOWN:
        classes[_CLASSES_SHOWN - 1 :] = [f"and {len(classes) - _CLASSES_SHOWN + 1:,} more"]
    return [f"{census.records:,}{groups}", ", ".join(classes)]


def _updates(plan: Plan) -> Iterator[str]:
    for outline in plan.outlines:
        if (command := outline.command).trains and outline.model and outline.model.graph.criterion:
            lines = "\n".join(update_lines(command.sgd, outline.model.graph))
            yield f"Update of {command.name}\n{textwrap.indent(lines, '  ')}"


def _networks(plan: Plan) -> Iterator[str]:
    """Each network once, with the commands that use it."""
    users: dict[str, dict[str, None]] = {}
    for outline in plan.outlines:
        if outline.model:
            users.setdefault(_network(outline.model.graph), {})[outline.command.name] = None
    for table, names in users.items():
        yield f"Network of {', '.join(names)}: {table}"


def _network(graph: Graph) -> str:
    owned = Counter[str]()
    for node in graph.parameters:
        owned[_row_of(node, graph)] += node.size if node.shape is not None else 0
    counts = {name: f"{count:,}" for name, count in owned.items() if count}
    copies = folded(graph).copies
    rows = [
        [node.name, _shape(node), _role(node, graph, copies), counts.get(node.name, "")]
        for node in graph
        if _row_of(node, graph) == node.name
    ]
    known = all(node.shape is not None for node in graph.parameters)
    total = counted(owned.total(), "parameter") if known else "sizes wait for an earlier command"
    return _table(total, Grid(["node", "shape", "", "parameters"], rows, 3))


def _row_of(node: Node, graph: Graph) -> str:
    """A layer's parameters and the parts of an expression are counted with their node."""
    outermost = node.owner.partition(".")[0]
    return outermost if outermost in graph else node.owner


def _shape(node: Node) -> str:
    shape = "?" if node.shape is None else str(list(node.shape))
    return f"{shape} along {node.axis}" if node.is_sequence else shape


def _role(node: Node, graph: Graph, copies: dict[str, int]) -> str:
    count = copies.get(f"{node.name}.0") or copies.get(f"{node.name}.repeat.0")
    roles = {
        f"{count} copies": count,
        "input": node.is_input,
        "criterion": node.name == graph.criterion,
        "metric": node.name in graph.metrics,
        "output": node.name in graph.outputs,
    }
    return ", ".join(role for role, holds in roles.items() if holds)
