"""Changes to a graph that keep its meaning, each a small pass from nodes to nodes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from expctl.backends.tf.frame import has_lowering
from expctl.backends.tf.ops import fused
from expctl.graph.analysis.statistics import norm_learns
from expctl.graph.decomposition import decomposed, passed_through
from expctl.graph.functions import RECORD, Op
from expctl.graph.graph import Graph
from expctl.graph.loops import node_stages
from expctl.graph.node import Node
from expctl.graph.ops import elementwise as ops
from expctl.graph.ops import shapes
from expctl.graph.ops.attention import attend
from expctl.graph.ops.criteria import binary_cross_entropy
from expctl.graph.ops.images import max_pool
from expctl.graph.ops.sequences import sequence_position
from expctl.graph.ops.stateful import batch_normalize
from expctl.graph.transforms.lora import thin_products

Nodes = dict[str, Node]
Pass = Callable[[Nodes, Collection[str]], Nodes]
"""The second argument is the nodes whose values are asked for."""

_RISING = (ops.relu, ops.elu, ops.selu, ops.tanh, ops.sigmoid, ops.softplus)


def prepare(
    graph: Graph, roots: Sequence[str], *, training: bool, passes: Sequence[Pass] | None = None
) -> list[list[Node]]:
    """What to compute for the roots, in order: single nodes and whole loops."""
    needed = (replace(n, inputs=()) if n.is_precomputed else n for n in graph.needed(roots))
    thin = thin_products({node.name: node for node in needed})
    nodes = decomposed(thin, training=training, is_native=has_lowering)
    nodes = free_loops(learning_norms(nodes) if training else nodes)
    for rewrite in OPTIMISATIONS if passes is None else passes:
        nodes = rewrite(nodes, roots)
    return node_stages({node.name: node for node in Graph(nodes).needed(roots)})


def learning_norms(nodes: Nodes) -> Nodes:
    """In training, batch norm goes by the minibatch's statistics, unless it is frozen."""
    changed = {}
    for name, node in nodes.items():
        if node.is_a(batch_normalize):
            learning = norm_learns(node, nodes)
            changed[name] = replace(node, attrs={**node.attrs, "learning": learning})
    return nodes | changed


def through_stops(nodes: Nodes, _roots: Collection[str]) -> Nodes:
    """`stop_gradient` lets gradients through, as it does finite differences."""
    return {
        name: passed_through(n) if n.is_a(ops.stop_gradient) else n for name, n in nodes.items()
    }


def free_loops(nodes: Nodes) -> Nodes:
    """Take out of loops what needs only a sequence's axis, and what attention looks at."""
    origins: dict[str | None, str] = {}
    for node in nodes.values():
        origins.setdefault(node.axis, node.name)
    changed = {}

    def add(owner: Node, part: str, op: Op, source: str, axis: str | None, **attrs: int) -> str:
        name = f"{owner.name}~{part}"
        changed[name] = Node(name, op.name, (source,), attrs, shape=(), axis=axis)
        return name

    for name, node in nodes.items():
        if (argument := node.definition.axis_input) and node.is_sequence:
            (at,) = node.definition.positions(argument)
            inputs = [*node.inputs[:at], origins[node.axis], *node.inputs[at + 1 :]]
            changed[name] = replace(node, inputs=tuple(inputs))
        elif node.is_a(attend):
            query, keys, values = node.inputs
            heads = node.attrs["kv_heads"] or node.attrs["heads"]
            inputs = [query, add(node, "keys", fused.memory, keys, RECORD, heads=heads)]
            inputs.append(add(node, "values", fused.memory, values, RECORD, heads=heads))
            inputs.append(add(node, "length", fused.memory_length, keys, RECORD))
            if node.attrs["causal"]:
                inputs.append(add(node, "step", sequence_position, origins[node.axis], node.axis))
            op = fused.attend_dropping if node.attrs["dropout"] else attend
            attrs = {**node.attrs, "own_axis": nodes[keys].axis == node.axis}
            changed[name] = replace(node, op=op.name, inputs=tuple(inputs), attrs=attrs)
    return nodes | changed


def pool_first(nodes: Nodes, roots: Collection[str]) -> Nodes:
    """max_pool(relu(x + b)) becomes relu(max_pool(x) + b), which has fewer elements to work on."""
    uses, nodes = _uses(nodes, roots), dict(nodes)
    for pool in [node for node in nodes.values() if node.is_a(max_pool)]:
        while uses[(before := nodes[pool.inputs[0]]).name] == 1 and _commutes(before, nodes):
            # The two swap places and names, so that what used the pool sees no change.
            inputs = (before.name, *before.inputs[1:])
            nodes[pool.name] = replace(before, name=pool.name, inputs=inputs, shape=pool.shape)
            nodes[before.name] = pool = replace(pool, name=before.name, inputs=before.inputs[:1])
    return nodes


def _commutes(node: Node, nodes: Nodes) -> bool:
    if not node.is_a(ops.add):
        return node.is_a(*_RISING)
    image, bias = (nodes[name] for name in node.inputs)
    return image.shape == node.shape and len(bias.known_shape) <= 1 and bias.axis is None


def split_slices(nodes: Nodes, _roots: Collection[str]) -> Nodes:
    """Slices that share a vector between them become one split, whose gradient is one concat."""
    found: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for node in nodes.values():
        if node.is_a(shapes.slice) and len((x := nodes[node.inputs[0]]).known_shape) == 1:
            bounds = node.attrs["bounds"]
            if bounds and isinstance(bounds[0], tuple) and bounds[0][2] in (None, 1):
                found[x.name][node.name] = slice(*bounds[0]).indices(x.size)[:2]
    changed = {}
    for source, spans in found.items():
        cuts = sorted({0, nodes[source].size, *(cut for span in spans.values() for cut in span)})
        parts = list(pairwise(cuts))
        if len(spans) > 1 and all(span in parts for span in spans.values()):
            sizes = tuple(end - begin for begin, end in parts)
            for name, span in spans.items():
                attrs = {"sizes": sizes, "part": parts.index(span)}
                changed[name] = replace(nodes[name], op=fused.split.name, attrs=attrs)
    return nodes | changed


def project_distinct(nodes: Nodes, roots: Collection[str]) -> Nodes:
    """(words @ E) @ W multiplies each word of a minibatch once, however often it occurs."""
    uses, changed = _uses(nodes, roots), {}
    for name, node in nodes.items():
        if not node.is_sequence or not is_projection(node, nodes):
            continue
        inner = nodes[node.inputs[0]]
        if (
            uses[inner.name] == 1
            and is_projection(inner, nodes)
            and nodes[inner.inputs[0]].is_input
        ):
            changed[name] = replace(
                node, op=fused.two_products.name, inputs=(*inner.inputs, node.inputs[1])
            )
    return nodes | changed


def is_projection(node: Node, nodes: Mapping[str, Node]) -> bool:
    """Whether the node is a vector times a matrix that does not depend on the data."""
    if not node.is_a(shapes.matmul):
        return False
    x, weights = (nodes[name] for name in node.inputs)
    return weights.axis is None and (len(x.known_shape), len(weights.known_shape)) == (1, 2)


def _uses(nodes: Nodes, roots: Collection[str]) -> Counter[str]:
    return Counter([*roots, *(name for node in nodes.values() for name in node.inputs)])


def fuse_sigmoid_loss(nodes: Nodes, _roots: Collection[str]) -> Nodes:
    """binary_cross_entropy(y, sigmoid(z)) works on z, to keep its gradient when p rounds to 1."""
    changed = {
        name: replace(node, op=fused.sigmoid_loss.name, inputs=(node.inputs[0], *p.inputs))
        for name, node in nodes.items()
        if node.is_a(binary_cross_entropy) and (p := nodes[node.inputs[1]]).is_a(ops.sigmoid)
    }
    return nodes | changed


OPTIMISATIONS: tuple[Pass, ...] = (pool_first, split_slices, project_distinct, fuse_sigmoid_loss)
