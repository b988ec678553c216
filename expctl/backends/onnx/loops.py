"""A loop as a Scan, whose states are the delays."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from onnx import TensorProto, ValueInfoProto, helper

from expctl.backends.onnx.site import Site, Tensor, translate
from expctl.backends.onnx.writer import FLOAT, INT64, Writer
from expctl.graph.loops import Loop, state_shape
from expctl.graph.node import Node


def scan(
    loop: Loop, values: Mapping[str, Tensor], site_of: Callable[[Node], Site]
) -> dict[str, Tensor]:
    """The loop's nodes that are wanted outside it."""
    delays = loop.delays
    outer = site_of(delays[0])
    timeline, body = outer.timeline, outer.write.inner()
    scanned = {x: values[x] for x in loop.stepped if values[x].lead == 2}
    now = {x: Tensor(body.fresh("Step"), whole.shape, 1) for x, whole in scanned.items()}
    position, real = (Tensor(body.fresh("Step"), (), 1) for _ in range(2))
    states = {node.name: Tensor(body.fresh("State"), state_shape(node), 1) for node in delays}
    inputs = [_declared(x) for x in (*states.values(), *now.values())]
    inputs += [_declared(position, INT64), _declared(real, TensorProto.BOOL)]

    step = replace(timeline, position=position, real=real)
    sites = {node.name: replace(site_of(node), write=body, step=step) for node in loop.nodes}
    now |= {node.name: _oldest(body, node, states[node.name]) for node in delays}
    for node in loop.body:
        whole = node.definition.positions(*node.definition.whole_inputs)
        operands = [
            values[x] if at in whole else now.get(x) or values[x]
            for at, x in enumerate(node.inputs)
        ]
        now[node.name] = translate(sites[node.name], operands)
    results = {node.name: now[node.name] for node in loop.results}
    outputs = [_next_state(sites[n.name], states[n.name], now[n.inputs[0]]) for n in delays]
    outputs += [replace(x, name=body("Identity", x.name)) for x in results.values()]

    sequences = [x.name for x in (*scanned.values(), timeline.position, timeline.real)]
    backward = int(loop.backwards)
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


def _declared(x: Tensor, kind: int = FLOAT) -> ValueInfoProto:
    return helper.make_tensor_value_info(x.name, kind, [None, *x.shape])


def _first_state(site: Site, initial: Tensor) -> str:
    shape = state_shape(site.node)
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
