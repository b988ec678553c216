"""A loop as a Scan, whose states are the delays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from onnx import TensorProto, ValueInfoProto, helper

from expctl.backends.onnx.site import Site, Tensor, translate
from expctl.backends.onnx.writer import FLOAT, INT64, Writer
from expctl.graph.node import DELAYS, Node


def scan(
    stage: Sequence[Node],
    wanted: Collection[str],
    values: Mapping[str, Tensor],
    site_of: Callable[[Node], Site],
) -> dict[str, Tensor]:
    """The loop's nodes that are wanted outside it."""
    delays = [node for node in stage if node.op in DELAYS]
    outer = site_of(delays[0])
    timeline, body = outer.timeline, outer.write.inner()
    used = [x for node in stage if node.op not in DELAYS for x in _stepped_inputs(node)]
    scanned = {x: values[x] for x in used if x in values and values[x].lead == 2}
    now = {x: Tensor(body.fresh("Step"), whole.shape, 1) for x, whole in scanned.items()}
    position, real = (Tensor(body.fresh("Step"), (), 1) for _ in range(2))
    states = {node.name: Tensor(body.fresh("State"), _state_shape(node), 1) for node in delays}
    inputs = [_declared(x) for x in (*states.values(), *now.values())]
    inputs += [_declared(position, INT64), _declared(real, TensorProto.BOOL)]

    step = replace(timeline, position=position, real=real)
    sites = {node.name: replace(site_of(node), write=body, step=step) for node in stage}
    now |= {node.name: _oldest(body, node, states[node.name]) for node in delays}
    for node in stage:
        if node.op not in DELAYS:
            count = len(_stepped_inputs(node))
            operands = [now.get(x) or values[x] for x in node.inputs[:count]]
            operands += [values[x] for x in node.inputs[count:]]
            now[node.name] = translate(sites[node.name], operands)
    results = {node.name: now[node.name] for node in stage if node.name in wanted}
    outputs = [_next_state(sites[n.name], states[n.name], now[n.inputs[0]]) for n in delays]
    outputs += [replace(x, name=body("Identity", x.name)) for x in results.values()]

    sequences = [x.name for x in (*scanned.values(), timeline.position, timeline.real)]
    backward = int(delays[0].op == "future_value")
    found = outer.write.several(
        len(outputs),
        "Scan",
        *(_first_state(site_of(node), values[node.inputs[1]]) for node in delays),
        *sequences,
        body=helper.make_graph(
            body.nodes, body.fresh("Body"), inputs, list(map(_declared, outputs))
        ),
        num_scan_inputs=len(sequences),
        scan_input_axes=[1] * len(sequences),
        scan_input_directions=[backward] * len(sequences),
        scan_output_axes=[1] * len(results),
        scan_output_directions=[backward] * len(results),
    )
    joined = zip(results.items(), found[len(delays) :], strict=True)
    return {name: Tensor(whole, x.shape, 2) for (name, x), whole in joined}


def _stepped_inputs(node: Node) -> Sequence[str]:
    """Attention sees its keys and values whole."""
    return node.inputs[:1] if node.op == "attend" else node.inputs


def _declared(x: Tensor, kind: int = FLOAT) -> ValueInfoProto:
    return helper.make_tensor_value_info(x.name, kind, [None, *x.shape])


def _state_shape(delay: Node) -> tuple[int, ...]:
    """A delay of several steps keeps them all, the oldest first."""
    steps = delay.attrs["steps"]
    return delay.known_shape if steps == 1 else (steps, *delay.known_shape)


def _first_state(site: Site, initial: Tensor) -> str:
    shape = _state_shape(site.node)
    sizes = site.write("Concat", site.batch, list(shape), axis=0)
    return site.write("Expand", site.aligned(initial, len(shape), 1), sizes)


def _oldest(write: Writer, delay: Node, state: Tensor) -> Tensor:
    if state.shape == delay.shape:
        return state
    return Tensor(write("Gather", state.name, 0, axis=1), delay.known_shape, 1)


def _next_state(site: Site, state: Tensor, latest: Tensor) -> Tensor:
    """Padding leaves the state as it is, so a backward loop starts at each sequence's own end."""
    w, moved = site.write, latest.name
    if state.shape != latest.shape:
        kept = w("Slice", state.name, [1], [state.shape[0]], [1])
        moved = w("Concat", kept, w("Unsqueeze", latest.name, [1]), axis=1)
    real = site.aligned(site.timeline.real, len(state.shape))
    return replace(state, name=w("Where", real, moved, state.name))
