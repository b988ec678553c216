"""Convolutions. CNTK's operand is [channels, ...], with any number of axes; ours is an image."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from expctl.importers.cntk.geometry import Slide
from expctl.importers.cntk.model.assembly import Assembly, Unsupported, Value
from expctl.importers.cntk.model.ops.registry import Call, converts
from expctl.importers.cntk.model.ops.windows import framed, windows


@converts("Convolution")
def _convolution(call: Call, kernel: Value, x: Value) -> Value:
    if not all(call["sharing"]):
        raise Unsupported("its weights are not shared between positions")
    net = call.net
    sizes = ((1,) * x.rank + kernel.shape)[-x.rank :]
    kernel = net.reshape(kernel, (kernel.size // prod(sizes), *sizes))
    across, *along = windows(call, sizes)
    if call["transpose"]:
        return _transposed(call, kernel, x, along)
    groups = call.get("groups", 1)
    whole = replace(across, size=across.size * groups)
    if whole.size == x.shape[0] and whole.margins(x.shape[0]) == (0, 0):
        return _convolve(net, kernel, x, along, groups)
    # The kernel slides along the channels too, so they are one more axis of a single channel.
    kernel = net.reshape(kernel, (kernel.shape[0], 1, *sizes))
    y = _convolve(net, kernel, net.reshape(x, (1, *x.shape)), [across, *along], groups)
    return net.reshape(y, (y.shape[0] * y.shape[1], *y.shape[2:]))


def _convolve(net: Assembly, kernel: Value, x: Value, along: Sequence[Slide], groups: int) -> Value:
    """The kernel is [out, in, ...], and `along` has a window for each axis after the channels."""
    counts = [window.count(n) for window, n in zip(along, x.shape[1:], strict=True)]
    lengths, along = list(x.shape[1:]), list(along)
    while len(along) > 2 and along[-1].is_idle and along[-2].is_idle:
        lengths[-2:], along[-2:] = [prod(lengths[-2:])], [Slide()]
    while len(along) < 2:
        lengths, along = [1, *lengths], [Slide(), *along]
    x = net.reshape(x, (x.shape[0], *lengths))
    kernel = net.reshape(kernel, (*kernel.shape[:2], *(window.size for window in along)))
    y = (_flat if len(along) == 2 else _by_layers)(net, kernel, x, along, groups)
    return net.reshape(y, (kernel.shape[0], *counts))


def _flat(net: Assembly, kernel: Value, x: Value, along: Sequence[Slide], groups: int) -> Value:
    image, padding = framed(net, net.last(x), along)
    y = net.op(
        "convolution",
        image,
        net.op("transpose", kernel, perm=(2, 3, 1, 0)),
        stride=[window.stride for window in along],
        pad=padding,
        dilation=[window.dilation for window in along],
        groups=groups,
    )
    return net.first(y)


def _by_layers(
    net: Assembly, kernel: Value, x: Value, along: Sequence[Slide], groups: int
) -> Value:
    """A volume, one layer of the result at a time: the layers under the kernel act as channels."""
    window, depth = along[0], x.shape[1]
    if window.dilation > 1:
        raise Unsupported("it is dilated along a third axis")
    layers = []
    for i in range(window.count(depth)):
        start = i * window.stride - window.margins(depth)[0]
        low, high = max(start, 0), min(start + window.size, depth)
        slab, part = net.slice(x, 1, low, high), net.slice(kernel, 2, low - start, high - start)
        slab = net.reshape(slab, (prod(slab.shape[:2]), *slab.shape[2:]))
        part = net.reshape(part, (part.shape[0], prod(part.shape[1:3]), *part.shape[3:]))
        y = _convolve(net, part, slab, along[1:], groups)
        layers.append(net.reshape(y, (y.shape[0], 1, *y.shape[1:])))
    return net.concat(layers, 1)


def _transposed(call: Call, kernel: Value, x: Value, along: Sequence[Slide]) -> Value:
    """The kernel is [in, out, ...], and the windows lie on the result."""
    if len(along) > 2 or any(window.dilation > 1 for window in along):
        raise Unsupported("it is transposed, and is dilated or has more than two axes")
    net, stated = call.net, call.get("outputShape", ())
    sizes = [window.transposed_length(n) for n, window in zip(x.shape[1:], along, strict=True)]
    sizes = list(stated[1:]) if len(stated) == x.rank and min(stated) > 0 else sizes
    extra = 2 - len(along)
    both, lengths = [*[Slide()] * extra, *along], [*[1] * extra, *sizes]
    margins = [window.margins(n) for window, n in zip(both, lengths, strict=True)]
    kernel = net.reshape(kernel, (*kernel.shape[:2], *(window.size for window in both)))
    y = net.op(
        "convolution_transpose",
        net.last(net.reshape(x, (x.shape[0], *[1] * extra, *x.shape[1:]))),
        net.op("transpose", kernel, perm=(2, 3, 1, 0)),
        stride=[window.stride for window in both],
        pad=[[max(n, 0) for n in sides] for sides in margins],
    )
    unreached = [[max(-n, 0) for n in sides] for sides in margins]
    if any(map(any, unreached)):
        y = net.op("pad", y, widths=[*unreached, [0, 0]])
    return net.reshape(net.first(y), (y.shape[-1], *sizes))


@converts("SequentialConvolution")
def _sequential(call: Call, kernel: Value, x: Value) -> Value:
    """The kernel is [out, in, steps, ...]. Each step is stacked with its neighbours."""
    net = call.net
    _, steps, *along = windows(call, kernel.shape[1:])
    if steps.centred and steps.stride > 1:
        raise Unsupported("with padding and a stride, its result depends on the minibatch")
    before = (steps.span - 1) // 2 if steps.centred else 0
    taps = []
    for tap in range(steps.size):
        ahead = tap * steps.dilation - before
        delay = "future_value" if ahead > 0 else "past_value"
        shifted = net.op(delay, x, 0, steps=abs(ahead)) if ahead else x
        taps.append(net.reshape(shifted, (x.shape[0], 1, *x.shape[1:])))
    stacked = net.concat(taps, 1)
    if not steps.centred and steps.span > 1:
        stacked = net.op("sequence_slice", stacked, begin=0, end=1 - steps.span)
    if steps.stride > 1:
        turns = net.op("divide", net.op("sequence_position", stacked), steps.stride)
        stacked = net.op("sequence_gather", stacked, net.op("equal", turns, net.op("floor", turns)))
    y = _convolve(net, kernel, stacked, [Slide(steps.size), *along], call.get("groups", 1))
    return net.reshape(y, (y.shape[0], *y.shape[2:]))
