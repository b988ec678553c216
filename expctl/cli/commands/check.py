"""`expctl check`: validate an experiment and print its plan. Runs nothing and writes nothing."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from expctl.cli.arguments import CheckArguments
from expctl.cli.request import read_request
from expctl.graph.graph import Graph
from expctl.graph.node import Node
from expctl.plan.outlines import Outline
from expctl.plan.plan import Plan, make_plan
from expctl.runs.display.summary import Grid


def main(arguments: CheckArguments) -> int:
    request = read_request(arguments)
    if request.is_sweep:
        from expctl.sweeps.prepare import prepare
        from expctl.sweeps.results.view import outline

        sweep, plan, _ = prepare(request.composer, request.overrides)
        print(f"{outline(sweep)}\n\nThe first trial:\n")
    else:
        config = request.composer.compose(request.overrides).config
        plan = make_plan(config, request.composer.config_dir)
    print(describe(plan))
    return 0


def describe(plan: Plan) -> str:
    heading = (
        f"{plan.settings.name}: {_counted(len(plan.commands), 'command')}, "
        f"{_counted(plan.total_epochs, 'epoch')} in all"
    )
    parts = [heading, _commands(plan), _data_sets(plan), *_networks(plan)]
    parts += [f"Warning: {warning.key}: {warning.message}" for warning in plan.warnings]
    return "\n\n".join([*filter(None, parts), "No problems found."])


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _table(title: str, grid: Grid) -> str:
    return f"{title}\n{textwrap.indent(grid.plain(), '  ')}" if grid.rows else ""


def _commands(plan: Plan) -> str:
    def row(outline: Outline) -> list[str]:
        command = outline.command
        model = (command.model_path or "built from network") if outline.model else ""
        if model.startswith(f"{plan.run_dir}/"):
            model = "${run_dir}" + model.removeprefix(str(plan.run_dir))
        epochs = str(command.sgd.max_epochs) if command.action.trains else ""
        data = ", ".join(dict.fromkeys(outline.data_sets))
        return [command.name, command.action_name, data, model, epochs]

    header = ["command", "action", "data", "model", "epochs"]
    return _table("Commands", Grid(header, [row(outline) for outline in plan.outlines], 4))


def _data_sets(plan: Plan) -> str:
    rows: dict[tuple[str, str], None] = {}
    for outline in plan.outlines:
        reader = outline.command.reader
        carved = dict(reader.holdout)
        for name in outline.data_sets:
            if name in carved:
                origin = f"{100 * carved[name]:g}% held out of train"
            else:
                files = reader.model_dump(include={"files"}, exclude_none=True)["files"][name]
                origin = ", ".join(map(str, files.values())) if isinstance(files, dict) else files
            rows[name, str(origin)] = None
    return _table("Data sets", Grid(["name", "from"], list(rows), 2))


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
    rows = [
        [node.name, _shape(node), _role(node, graph), counts.get(node.name, "")]
        for node in graph
        if _row_of(node, graph) == node.name
    ]
    known = all(node.shape is not None for node in graph.parameters)
    total = _counted(owned.total(), "parameter") if known else "sizes wait for an earlier command"
    return _table(total, Grid(["node", "shape", "", "parameters"], rows, 3))


def _row_of(node: Node, graph: Graph) -> str:
    """A layer's parameters and the parts of an expression are counted with their node."""
    outermost = node.owner.partition(".")[0]
    return outermost if outermost in graph else node.owner


def _shape(node: Node) -> str:
    shape = "?" if node.shape is None else str(list(node.shape))
    return f"{shape} along {node.axis}" if node.is_sequence else shape


def _role(node: Node, graph: Graph) -> str:
    roles = {
        "input": node.is_input,
        "criterion": node.name == graph.criterion,
        "metric": node.name in graph.metrics,
        "output": node.name in graph.outputs,
    }
    return ", ".join(role for role, holds in roles.items() if holds)
