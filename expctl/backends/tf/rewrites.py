"""Changes to a graph that keep its meaning, each a small pass from nodes to nodes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from expctl.graph.graph import Graph
from expctl.graph.inference import node_stages
from expctl.graph.node import PRECOMPUTED, RECORD, Node

Nodes = dict[str, Node]
Pass = Callable[[Nodes, Collection[str]], Nodes]
"""The second argument is the nodes whose values are asked for."""

_AXIS_ONLY = ("is_first", "is_last", "sequence_position", "broadcast_as")
_RISING = ("relu", "elu", "selu", "tanh", "sigmoid", "softplus")


def prepare(
    graph: Graph, roots: Sequence[str], *, training: bool, passes: Sequence[Pass] | None = None
) -> list[list[Node]]:
    """What to compute for the roots, in order: single nodes and whole loops."""
    nodes = {
        node.name: replace(node, inputs=()) if node.op in PRECOMPUTED else node
        for node in graph.needed(roots)
    }
    nodes = free_loops(for_training(nodes) if training else for_inference(nodes))
    for rewrite in OPTIMISATIONS if passes is None else passes:
        nodes = rewrite(nodes, roots)
    return node_stages({node.name: node for node in Graph(nodes).needed(roots)})


def for_inference(nodes: Nodes) -> Nodes:
    return {
        name: replace(node, op="identity", attrs={}) if node.op == "dropout" else node
        for name, node in nodes.items()
    }


def for_training(nodes: Nodes) -> Nodes:
    """Dropout becomes a product with a mask. Batch norm learns, unless it is frozen."""
    changed = {}
    for name, node in nodes.items():
        if node.op == "dropout":
            attrs = {**node.attrs, "of": name}
            mask = replace(node, name=f"{name}~mask", op="dropout_mask", attrs=attrs)
            changed[mask.name] = mask if node.is_sequence else replace(mask, inputs=())
            changed[name] = replace(node, op="multiply", inputs=(*node.inputs, mask.name), attrs={})
        elif node.op == "batch_normalize":
            rates = [nodes[x].attrs.get("learning_rate_multiplier", 1) for x in node.inputs[1:3]]
            changed[name] = replace(node, attrs={**node.attrs, "learning": any(rates)})
    return nodes | changed


def free_loops(nodes: Nodes) -> Nodes:
    """Take out of loops what needs only a sequence's axis, and what attention looks at."""
    origins: dict[str | None, str] = {}
    for node in nodes.values():
        origins.setdefault(node.axis, node.name)
    changed = {}

    def add(owner: Node, part: str, op: str, source: str, axis: str | None) -> str:
        name = f"{owner.name}~{part}"
        changed[name] = Node(name, op, (source,), shape=(), axis=axis)
        return name

    for name, node in nodes.items():
        if node.op in (*_AXIS_ONLY, "dropout_mask") and node.is_sequence:
            changed[name] = replace(node, inputs=(*node.inputs[:-1], origins[node.axis]))
        elif node.op == "attend":
            query, keys, values = node.inputs
            inputs = [query, add(node, "keys", "memory", keys, RECORD)]
            inputs.append(add(node, "values", "memory", values, RECORD))
            inputs.append(add(node, "length", "memory_length", keys, RECORD))
            if node.attrs["causal"]:
                inputs.append(add(node, "step", "sequence_position", origins[node.axis], node.axis))
            changed[name] = replace(node, inputs=tuple(inputs))
    return nodes | changed


def pool_first(nodes: Nodes, roots: Collection[str]) -> Nodes:
    """max_pool(relu(x + b)) becomes relu(max_pool(x) + b), which has fewer elements to work on."""
    uses, nodes = _uses(nodes, roots), dict(nodes)
    for pool in [node for node in nodes.values() if node.op == "max_pool"]:
        while uses[(before := nodes[pool.inputs[0]]).name] == 1 and _commutes(before, nodes):
            # The two swap places and names, so that what used the pool sees no change.
            inputs = (before.name, *before.inputs[1:])
            nodes[pool.name] = replace(before, name=pool.name, inputs=inputs, shape=pool.shape)
            nodes[before.name] = pool = replace(pool, name=before.name, inputs=before.inputs[:1])
    return nodes


def _commutes(node: Node, nodes: Nodes) -> bool:
    if node.op != "add":
        return node.op in _RISING
    image, bias = (nodes[name] for name in node.inputs)
    return image.shape == node.shape and len(bias.known_shape) <= 1 and bias.axis is None


def split_slices(nodes: Nodes, _roots: Collection[str]) -> Nodes:
    """Slices that share a vector between them become one split, whose gradient is one concat."""
    found: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for node in nodes.values():
        if node.op == "slice" and len((x := nodes[node.inputs[0]]).known_shape) == 1:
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
                changed[name] = replace(nodes[name], op="split", attrs=attrs)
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
            and nodes[inner.inputs[0]].op == "input"
        ):
            changed[name] = replace(node, op="two_products", inputs=(*inner.inputs, node.inputs[1]))
    return nodes | changed


def is_projection(node: Node, nodes: Mapping[str, Node]) -> bool:
    """Whether it is a vector times a matrix that does not depend on the data."""
    if node.op != "matmul":
        return False
    x, weights = (nodes[name] for name in node.inputs)
    return weights.axis is None and (len(x.known_shape), len(weights.known_shape)) == (1, 2)


def _uses(nodes: Nodes, roots: Collection[str]) -> Counter[str]:
    return Counter([*roots, *(name for node in nodes.values() for name in node.inputs)])


def fuse_sigmoid_loss(nodes: Nodes, _roots: Collection[str]) -> Nodes:
    """binary_cross_entropy(y, sigmoid(z)) works on z, to keep its gradient when p rounds to 1."""
    changed = {
        name: replace(node, op=f"{node.op}_with_sigmoid", inputs=(node.inputs[0], *p.inputs))
        for name, node in nodes.items()
        if node.op == "binary_cross_entropy" and (p := nodes[node.inputs[1]]).op == "sigmoid"
    }
    return nodes | changed


OPTIMISATIONS: tuple[Pass, ...] = (pool_first, split_slices, project_distinct, fuse_sigmoid_loss)
