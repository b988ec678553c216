"""Carries out the steps of an `edit` command."""

from collections.abc import Mapping, Sequence

from expctl.actions.context.base import CommandContext
from expctl.actions.context.preview import Preview
from expctl.actions.edit.steps import Copy, Lora, Step
from expctl.core.errors import ExpctlError, Problem, Refusal
from expctl.core.settings import stored_type
from expctl.graph.graph import Graph
from expctl.graph.initializers import read_array
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.options import NetworkOptions
from expctl.graph.transforms import lora, surgery
from expctl.graph.transforms.editing import Editor, Streams


class EditSession:
    """Applies steps to a command's model or, in a check, to its outline."""

    def __init__(self, context: CommandContext, streams: Streams) -> None:
        self.context = context
        self.command = context.command
        self.streams = streams
        self.editor = Editor(context.model())

    def apply(self, steps: Sequence[Step]) -> Model:
        for number, step in enumerate(steps):
            key = ".".join(filter(None, ("steps", str(number), step.change)))
            try:
                self._change(key, step)
                key = f"steps.{number}"
                self.editor.set_roles(step.criterion, step.metrics, step.outputs)
            except Refusal as refusal:
                raise Refusal(self._at(key, problem) for problem in refusal.problems) from refusal
            except ExpctlError as error:
                raise Refusal.of(f"{self.command.name}.{key}", str(error)) from error
        return self.editor.model()

    def _at(self, key: str, problem: Problem) -> Problem:
        """A problem of the graph, whose key is under `network`, as one of this step."""
        section, _, rest = problem.key.partition(".")
        if section != "network" or rest.startswith(("vars", "macros")):
            return problem
        return Problem(
            f"{self.command.name}.{key}", f"{rest.removeprefix('nodes.')}: {problem.message}"
        )

    def _change(self, key: str, step: Step) -> None:
        editor = self.editor
        if step.add:
            self._initialise(key, editor.add(self._network(step.add), self.streams))
        if step.replace:
            self._initialise(key, editor.replace(self._network(step.replace), self.streams))
        if step.remove:
            editor.remove(step.remove)
        if step.rename:
            editor.rename(step.rename)
        if step.rewire:
            editor.rewire(step.rewire)
        if step.copy_nodes:
            editor.copy(*self._selection(key, step.copy_nodes, step.subtree))
        if step.copy_values:
            self._copy_values(*self._selection(key, step.copy_values, step.subtree))
        for name, file in (step.load or {}).items():
            self._load(f"{key}.{name}", editor.stored(name), file)
        if step.lora:
            weights, rank = _adaptable(editor.graph, step.lora), step.lora.rank
            self._initialise(key, editor.add_lora(weights, rank, step.lora.alpha or rank))
        if step.merge_lora:
            editor.merge_lora()
        multipliers = step.learning_rate_multiplier or dict.fromkeys(step.freeze or (), 0.0)
        for pattern, multiplier in multipliers.items():
            editor.set_multiplier(_parameters(editor.graph, pattern, step.subtree), multiplier)

    def _network(self, nodes: dict[str, str]) -> NetworkOptions:
        network = self.command.network
        return NetworkOptions(nodes=nodes, vars=network.vars, macros=network.macros)

    def _initialise(self, key: str, nodes: Sequence[Node]) -> None:
        settings = self.command.settings
        for node in nodes:
            assert node.initial is not None
            if not isinstance(self.context, Preview):
                value = node.initial.make(node.name, node.known_shape, settings.seed)
                self.editor.tensors[node.name] = value.astype(stored_type(settings.precision))
            elif node.initial.file:
                self._load(f"{key}.{node.name}", node, node.initial.file)

    def _load(self, key: str, node: Node, file: str) -> None:
        if not isinstance(self.context, Preview):
            dtype = stored_type(self.command.settings.precision)
            self.editor.tensors[node.name] = read_array(file, node.shape).astype(dtype)
        elif self.context.reads(key, file):
            read_array(file, node.shape)

    def _selection(
        self, key: str, copy: Copy, subtree: bool
    ) -> tuple[Model, list[Node], dict[str, str]]:
        """The model to copy from, the nodes to copy, and the names here of those there."""
        path = copy.model_path
        stored = path and self.context.stored_model(path, f"{key}.model_path")
        other = stored or self.editor.model()
        self.editor.takes_values_of(other)
        chosen = surgery.matching(other.graph, copy.nodes)
        surgery.require(other.graph, *copy.inputs)
        surgery.require(self.editor.graph, *copy.inputs.values())
        nodes = surgery.selection(other.graph, chosen, subtree, stops=copy.inputs)
        named = [node.name for node in nodes if node.is_named] if "*" in copy.to else chosen
        wanted = [name for name in named if not other.graph[name].is_input]
        renames = {name: surgery.spelled(copy.to, [name]) for name in surgery.outermost(wanted)}
        return other, nodes, surgery.new_names(nodes, renames) | copy.inputs

    def _copy_values(self, other: Model, nodes: Sequence[Node], names: Mapping[str, str]) -> None:
        if not (stored := [node for node in nodes if node.is_stored]):
            raise ExpctlError("these nodes hold no values")
        for node in stored:
            target = self.editor.stored(names.get(node.name, node.name))
            if node.shape and target.shape and node.shape != target.shape:
                shapes = f"{list(target.shape)} here but {list(node.shape)} there"
                raise ExpctlError(f"{target.name} is {shapes}")
            if node.name in other.tensors:
                self.editor.tensors[target.name] = other.tensors[node.name]


def _adaptable(graph: Graph, step: Lora) -> list[Node]:
    chosen: dict[str, Node] = {}
    factors = lora.factors(graph)
    for pattern in step.parameters:
        own = (node for node in _parameters(graph, pattern, False) if node.name not in factors)
        if not (weights := {n.name: n for n in own if n.shape is None or len(n.shape) > 1}):
            raise ExpctlError(f"{pattern} has no matrix or kernel")
        chosen |= weights
    return list(chosen.values())


def _parameters(graph: Graph, pattern: str, subtree: bool) -> list[Node]:
    nodes = surgery.selection(graph, surgery.matches(graph, pattern), subtree)
    if parameters := [node for node in nodes if node.is_parameter]:
        return parameters
    hint = "" if subtree else " of its own; subtree: true takes all that it depends on"
    raise ExpctlError(f"{pattern} has no parameters{hint}")
