"""Ops along the time axis."""

from math import sqrt
from typing import Any

import numpy as np

from expctl.backends.onnx.site import Site, Tensor, Timeline, translates
from expctl.backends.onnx.writer import INT64
from expctl.graph.ops import sequences as ops

_LOWEST = float(np.finfo(np.float32).min)


def _take(site: Site, x: Tensor, index: str, otherwise: Any = 0.0) -> str:
    """The first input at a step for each of this node's samples, if its sequence has that step."""
    w, source = site.write, site.timeline_of(0)
    within = w("Max", w("Min", index, w("Sub", source.steps, 1)), 0)
    found = w("GatherND", x.name, w("Unsqueeze", within, [-1]), batch_dims=1)
    lengths = site.aligned(source.lengths, 0)
    exists = w("And", w("GreaterOrEqual", index, 0), w("Less", index, lengths))
    return w("Where", site.aligned(Tensor(exists, (), site.lead)), found, otherwise)


def _last_step(site: Site, timeline: Timeline) -> str:
    return site.write("Sub", site.aligned(timeline.lengths, 0), 1)


@translates("past_value", "future_value")
def delay(site: Site, x: Tensor, initial: Tensor, steps: int, **_attrs: Any) -> str:
    shift = -steps if site.node.definition.delay == "past" else steps
    index = site.write("Add", site.timeline.position.name, shift)
    return _take(site, x, index, site.aligned(initial))


@translates(ops.is_first, ops.is_last)
def is_end(site: Site, _x: Tensor) -> str:
    end = 0 if site.node.is_a(ops.is_first) else _last_step(site, site.timeline)
    return site.write.to_float(site.write("Equal", site.timeline.position.name, end))


@translates()
def sequence_position(site: Site, _x: Tensor) -> str:
    return site.write.to_float(site.timeline.position.name)


@translates(ops.first, ops.last)
def end(site: Site, x: Tensor) -> str:
    index = _last_step(site, site.timeline_of(0))
    return _take(site, x, index if site.node.is_a(ops.last) else site.write("Min", index, 0))


@translates()
def sequence_sum(site: Site, x: Tensor) -> str:
    return site.reduced("ReduceSum", site.masked(x, site.timeline_of(0)), [1])


@translates()
def sequence_mean(site: Site, x: Tensor) -> str:
    w, lengths = site.write, site.aligned(site.timeline_of(0).lengths)
    return w("Div", sequence_sum(site, x), w.to_float(w("Max", lengths, 1)))


@translates()
def sequence_max(site: Site, x: Tensor) -> str:
    w, source = site.write, site.timeline_of(0)
    largest = site.reduced("ReduceMax", site.masked(x, source, _LOWEST), [1])
    return w("Where", w("Greater", site.aligned(source.lengths), 0), largest, 0.0)


@translates()
def sequence_softmax(site: Site, x: Tensor) -> str:
    return site.write("Softmax", site.masked(x, site.timeline, _LOWEST), axis=1)


@translates()
def sequence_reverse(site: Site, x: Tensor) -> str:
    timeline = site.timeline
    return _take(site, x, site.write("Sub", _last_step(site, timeline), timeline.position.name))


@translates()
def broadcast_as(site: Site, x: Tensor, _sequence: Tensor) -> str:
    return site.filled(x)


def _new_timeline(site: Site, lengths: str) -> Timeline:
    """It has one step of padding if all its sequences are empty."""
    if site.node.axis not in site.timelines:
        steps = site.write("Max", site.reduced("ReduceMax", lengths, [0], True), 1)
        site.timelines[site.node.axis] = Timeline.of(site.write, lengths, steps)
    return site.timeline


@translates()
def sequence_slice(site: Site, x: Tensor, begin: int, end: int | None) -> str:
    w, lengths = site.write, site.timeline_of(0).lengths.name

    def clipped(bound: int) -> str:
        return w("Max", w("Add", lengths, bound), 0) if bound < 0 else w("Min", lengths, bound)

    start, stop = clipped(begin), lengths if end is None else clipped(end)
    timeline = _new_timeline(site, w("Max", w("Sub", stop, start), 0))
    return _take(site, x, w("Add", timeline.position.name, w("Unsqueeze", start, [1])))


def _chosen(site: Site, condition: Tensor) -> str:
    """1 at the real steps at which the second input is not 0, else 0."""
    flat = site.masked(site.shaped(condition, ()), site.timeline_of(1))
    return site.write("Cast", site.write.holds(flat), to=INT64)


@translates()
def sequence_gather(site: Site, x: Tensor, condition: Tensor) -> str:
    chosen = _chosen(site, condition)
    timeline = _new_timeline(site, site.reduced("ReduceSum", chosen, [1]))
    if x.lead < 2:
        return site.filled(x)
    # Of equal elements, TopK gives the earlier first.
    _, index = site.write.several(2, "TopK", chosen, timeline.steps, axis=1)
    return _take(site, x, index)


@translates()
def sequence_scatter(site: Site, x: Tensor, condition: Tensor) -> str:
    w, chosen = site.write, _chosen(site, condition)
    return _take(site, x, w("Sub", w("Mul", w("CumSum", chosen, 1), chosen), 1))


@translates()
def sequence_windows(
    site: Site, x: Tensor, size: int, stride: int, dilation: int, pad: ops.StepPadding
) -> str:
    w, source, reach = site.write, site.timeline_of(0), (size - 1) * dilation
    places = w("Max", w("Add", source.lengths.name, ops.padded_by(size, dilation, pad)), 0)
    timeline = _new_timeline(site, w("Div", w("Add", places, stride - 1), stride))
    lengths = w("Unsqueeze", source.lengths.name, [1, 2])
    before: str | int = reach if pad == "causal" else int(pad)
    if pad is True:
        spare = w("Sub", reach, w("Mod", w("Sub", lengths, 1), stride))
        before = w("Div", w("Max", spare, 0), 2)
    starts = w("Sub", w("Mul", w("Unsqueeze", timeline.position.name, [2]), stride), before)
    index = w("Add", starts, [tap * dilation for tap in range(size)])
    within = w("Max", w("Min", index, w("Sub", source.steps, 1)), 0)
    found = w("GatherND", x.name, w("Unsqueeze", within, [-1]), batch_dims=1)
    exists = w("And", w("GreaterOrEqual", index, 0), w("Less", index, lengths))
    return w("Where", site.aligned(Tensor(exists, (), 3), len(x.shape), 3), found, 0.0)


@translates()
def attend(
    site: Site,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    heads: int,
    causal: bool,
    kv_heads: int | None,
    window: int | None,
    **_in_training: float,
) -> str:
    w, memory, shared = site.write, site.timeline_of(1), kv_heads or heads

    def by_head(x: str, size: int, count: int) -> str:
        x = w("Transpose", w("Reshape", x, [0, -1, count, size // count]), perm=[0, 2, 1, 3])
        used = [head * count // heads for head in range(heads)]
        return x if count == heads else w("Gather", x, used, axis=1)

    queries = by_head(site.filled(query), query.shape[0], heads)
    turned = w("Transpose", by_head(keys.name, keys.shape[0], shared), perm=[0, 1, 3, 2])
    scores = w("Div", w("MatMul", queries, turned), sqrt(query.shape[0] // heads))
    seen = w("Unsqueeze", memory.real.name, [1, 2])
    if causal:
        now = w("Reshape", site.timeline.position.name, [0, 1, -1, 1])
        back = w("Sub", now, w("Unsqueeze", memory.position.name, [1, 2]))
        seen = w("And", seen, w("GreaterOrEqual", back, 0))
        seen = w("And", seen, w("Less", back, window)) if window else seen
    weights = w("Softmax", w("Where", seen, scores, _LOWEST), axis=-1)
    # A window beyond the end of a shorter memory sees nothing.
    weights = w("Where", seen, weights, 0.0) if window else weights
    mixed = w("MatMul", weights, by_head(site.masked(values, memory), values.shape[0], shared))
    joined = w("Transpose", mixed, perm=[0, 2, 1, 3])
    return w("Reshape", joined, [*[0] * site.lead, *site.node.known_shape])
