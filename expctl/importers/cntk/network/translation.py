"""Gives every node of a CNTK graph its shape and its expression."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from expctl.graph.ordering import stages
from expctl.importers.cntk.network import idioms, layers, operations
from expctl.importers.cntk.network.parameters import Parameter
from expctl.importers.cntk.network.tensors import Tensor, made_by, parameter, plain, stream
from expctl.importers.cntk.network.terms import Node, Unsupported, trimmed
from expctl.importers.cntk.network.walking import inputs_now, is_delay, ordered, reporting

MAX_PASSES = 30


@dataclass
class Translation:
    tensors: dict[Node, Tensor] = field(default_factory=dict)
    sequences: set[object] = field(default_factory=set)
    """The dynamic axes along which some node works."""


def translate(
    roots: list[Node],
    outputs: Iterable[Node] = (),
    *,
    layered: bool = True,
    tentative: bool = False,
) -> Translation:
    """`outputs` keep CNTK's order of elements. Unless `layered`, no layer owns random weights.

    A `tentative` translation, for the shapes of a network that is still growing, changes no node.
    """
    if not tentative:
        for node in ordered(roots):
            idioms.recognise(node)
    nodes = _scheduled(ordered(roots))
    windows = [node.attributes["window"] for node in nodes if "window" in node.attributes]
    all_square = all(window.is_square for window in windows)
    for window in windows:
        window.all_square = all_square
    free = _free_parameters(nodes, layered)

    # A loop's shape is guessed, until a pass confirms every guess.
    tensors: dict[Node, Tensor] = {}
    for _ in range(MAX_PASSES):
        earlier, tensors = tensors, _translated(nodes, free, set(outputs), tensors)
        read = [node.inputs[0] for node in nodes if node.attributes.get("loops")]
        if all(x in earlier and earlier[x].like("") == tensors[x].like("") for x in read):
            return Translation(tensors, _sequences(nodes))
    raise Unsupported("the shapes in a loop of the network do not settle")


def _scheduled(nodes: list[Node]) -> list[Node]:
    """Each node after its inputs, but for the delays that close loops, which are marked."""
    by_key = {str(node.serial): node for node in nodes}
    needs = {key: [str(x.serial) for x in node.inputs] for key, node in by_key.items()}
    now = {key: [str(x.serial) for x in inputs_now(node)] for key, node in by_key.items()}
    groups = [[by_key[key] for key in group] for group in stages(needs, now)]
    for group in groups:
        for node in filter(is_delay, group):
            node.attributes["loops"] = len(group) > 1
    return [node for group in groups for node in group]


def _free_parameters(nodes: list[Node], layered: bool) -> dict[Node, Parameter]:
    """The parameters whose users all do the same with them, and so can choose their layout."""
    uses = defaultdict(list)
    for node in nodes:
        for position, x in enumerate(node.inputs):
            uses[x].append((node.rule, position))
    free = {}
    for node in nodes:
        if made_by(node, parameter):
            own: Parameter = node.attributes["of"]
            own.users = len(uses[node])
            own.sole = own.users == 1 and node.name is None and (layered or not own.init)
            own.layout = own.misfit = None
            if len(set(uses[node])) == 1:
                free[node] = own
    return free


def _translated(
    nodes: list[Node], free: dict[Node, Parameter], outputs: set[Node], earlier: dict[Node, Tensor]
) -> dict[Node, Tensor]:
    tensors: dict[Node, Tensor] = {}
    for own in free.values():
        own.layout = own.misfit = None

    def seen(x: Node | None, delay: Node) -> Tensor:
        known = tensors.get(x) or earlier.get(x) if x else None
        if x and known:
            return replace(known, term=x, parameter=free.get(x))
        declared = trimmed([max(size.integer(), 1) for size in delay.attributes["dims"]])
        return Tensor(x or "", declared[::-1])

    for node in nodes:
        with reporting(node):
            inputs = [*([None] if node.pending else []), *node.inputs]
            tensor = node.rule(*(seen(x, node) for x in inputs), **node.attributes)
            tensors[node] = plain(tensor) if node in outputs and _is_interleaved(tensor) else tensor
    return tensors


def _is_interleaved(x: Tensor) -> bool:
    return x.image and 1 < x.dims[2] < x.size


def _sequences(nodes: list[Node]) -> set[object]:
    """The dynamic axes along which some node works. A second pass reaches round the loops."""
    stepping = (operations.delay, operations.over_steps, layers.lstm)
    axes: dict[Node, set[object]] = defaultdict(set)
    found: set[object] = set()
    for _ in range(2):
        for node in nodes:
            function = node.attributes.get("function")
            reads = {axis for x in node.inputs for axis in axes[x]}
            if function in ("broadcast_as", "sequence_scatter"):
                reads = axes[node.inputs[1]]
            if any(made_by(node, op) for op in stepping):
                found |= reads
            if made_by(node, stream):
                axes[node] = {node.attributes["of"].axis}
            elif function not in ("first", "last"):
                axes[node] = reads
    return found
