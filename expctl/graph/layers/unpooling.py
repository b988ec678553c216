"""The reverse of max pooling."""

from expctl.graph.functions import Misuse, layer
from expctl.graph.ops.images import Pair
from expctl.graph.symbols import Scope, Symbol, is_unknown


@layer(owns=False)
def max_unpool(net: Scope, x: Symbol, original: Symbol, window: Pair) -> Symbol:
    """Put each value of x where `max_pool(original, window)` found its maximum; zeros elsewhere.

    Of equal maxima, the first in row-major order counts.
    """
    if x.shape is None or original.shape is None or is_unknown(window):
        return original * x.apply("reduce_sum")
    if len(original.shape) != 3:
        raise Misuse(f"{original} is {list(original.shape)}, not [height, width, channels]")
    (height, width, channels), (down, across) = original.shape, window
    rows, columns = height // down, width // across
    if x.shape != (rows, columns, channels):
        raise Misuse(f"{x} is {list(x.shape)} but {original} pools to {[rows, columns, channels]}")
    covered = net.op("slice", original, [(0, rows * down, None), (0, columns * across, None)])
    swap = (0, 2, 1, 3, 4)
    tiles = covered.apply("reshape", shape=(rows, down, columns, across, channels))
    tiles = tiles.apply("transpose", perm=swap).apply(
        "reshape", shape=(rows, columns, -1, channels)
    )
    placed = tiles.apply("stop_gradient").apply("hardmax", axis=2) * x.apply("expand_dims", axis=2)
    placed = placed.apply("reshape", shape=(rows, columns, down, across, channels))
    image = placed.apply("transpose", perm=swap).apply("reshape", shape=(rows * down, -1, channels))
    return image.apply("pad", widths=((0, height % down), (0, width % across), (0, 0)))
