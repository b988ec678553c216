"""Pooling and unpooling."""

from collections.abc import Sequence
from math import prod

from expctl.importers.cntk.geometry import Slide
from expctl.importers.cntk.model.assembly import Unsupported, Value
from expctl.importers.cntk.model.ops.registry import Call, converts
from expctl.importers.cntk.model.ops.windows import framed, windows


def _windows(call: Call, x: Value, sizes: Sequence[int]) -> list[Slide]:
    """A size that is not stated is the whole axis, and so is each but the first if none is."""
    listed = x.shape[1:] if tuple(sizes) == (-2,) else sizes
    every = ((1,) * x.rank + tuple(listed))[-x.rank :]
    return windows(call, [size if size > 0 else n for size, n in zip(every, x.shape, strict=True)])


@converts("Pooling")
def _pooling(call: Call, x: Value) -> Value:
    net, along = call.net, _windows(call, x, call["poolingWindowShape"])
    shape = [window.count(n) for window, n in zip(along, x.shape, strict=True)]
    if x.rank == 3 and along[0].is_idle:
        return net.first(_pool(call, net.last(x), along[1:]))
    # A maximum or mean over a box is one along each of its axes in turn.
    for axis, window in enumerate(along):
        if not window.is_idle:
            rows = net.reshape(x, (prod(shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])))
            pooled = _pool(call, rows, [Slide(), window])
            x = net.reshape(pooled, (*shape[: axis + 1], *x.shape[axis + 1 :]))
    return x


def _pool(call: Call, image: Value, both: Sequence[Slide]) -> Value:
    net, op = call.net, ("max_pool", "avg_pool")[call["poolingType"]]
    image, padding = framed(net, image, both)
    if op == "avg_pool" and call.get("includePad") and any(map(any, padding)):
        image, padding = net.op("pad", image, widths=[*padding, [0, 0]]), [[0, 0], [0, 0]]
    sizes, strides = [window.size for window in both], [window.stride for window in both]
    return net.op(op, image, window=sizes, stride=strides, pad=padding)


@converts("Unpooling")
def _unpooling(call: Call, pooled: Value, x: Value) -> Value:
    """Each pooled value goes to where its window of x has its first maximum."""
    net, along = call.net, _windows(call, x, call["unpoolingWindowShape"])
    margins = [window.margins(n) for window, n in zip(along, x.shape, strict=True)]
    tiled = all(w.size == w.stride for w in along) and all(a == 0 >= b for a, b in margins)
    if x.rank != 3 or not along[0].is_idle or not tiled:
        raise Unsupported("its windows overlap, leave gaps or are padded, or x is not an image")
    (channels, rows, columns), (_, high, wide) = pooled.shape, (w.size for w in along)
    covered = net.slice(net.slice(x, 1, 0, rows * high), 2, 0, columns * wide)
    swap = (0, 1, 3, 2, 4)
    tiles = net.op(
        "transpose", net.reshape(covered, (channels, rows, high, columns, wide)), perm=swap
    )
    places = net.op("hardmax", net.reshape(tiles, (*pooled.shape, high * wide)))
    spread = net.op("multiply", places, net.reshape(pooled, (*pooled.shape, 1)))
    image = net.reshape(
        net.op("transpose", net.reshape(spread, tiles.shape), perm=swap), covered.shape
    )
    return net.op("pad", image, widths=[(0, -after) for _, after in margins])
