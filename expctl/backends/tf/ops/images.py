"""Convolution and pooling."""

from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any

import tensorflow as tf

from expctl.backends.tf.frame import Site, lowering
from expctl.backends.tf.strategy import work_of
from expctl.backends.tf.values import pad_rows, row_count
from expctl.core.streams import Shape
from expctl.graph.ops.images import Padding, dilated, margins

_LIGHT_WORK = 2**22
"""Multiplications that take a twentieth of a second at worst. A layer of no more is left as it is,
so that TensorFlow can fuse it with its bias."""


def _padded(
    x: tf.Tensor, window: Shape, stride: Shape, pad: Padding, fill: float = 0
) -> tuple[tf.Tensor, str]:
    """The image and TensorFlow's padding mode; the image is padded here only if no mode fits."""
    image = tuple(x.shape[1:])
    sides = margins(image, window, stride, pad)
    if not any(map(any, sides)):
        return x, "VALID"
    if sides == margins(image, window, stride, True):
        return x, "SAME"
    return tf.pad(x, [(0, 0), *sides, (0, 0)], constant_values=fill), "VALID"


def _on_some_rows(body: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """Adds blank images where oneDNN needs more.

    Its kernels fail without an image, as when all of a minibatch's sequences are empty. And for
    just one, TensorFlow asks it for a convolution that is some hundred times slower.
    """

    @wraps(body)
    def guarded(site: Site, x: tf.Tensor, *others: tf.Tensor, **attrs: Any) -> tf.Tensor:
        heavy = work_of(site.node, {node.name: node for node in site.inputs}) > _LIGHT_WORK
        fewest = 2 if heavy else int(site.inputs[0].is_sequence and not site.frame.stepping)
        if site.frame.compiled or not fewest:
            return body(site, x, *others, **attrs)
        rows, shape = row_count(x), site.node.known_shape
        some = tf.ensure_shape(pad_rows(x, 0, tf.maximum(fewest - rows, 0)), [None, *x.shape[1:]])
        # The gradient of this slice, unlike that of [:rows], copies nothing if it takes all.
        own = tf.slice(body(site, some, *others, **attrs), [0, 0, 0, 0], [rows, *shape])
        return tf.ensure_shape(own, [x.shape[0], *shape])

    return guarded


@lowering()
@_on_some_rows
def convolution(
    site: Site,
    x: tf.Tensor,
    kernel: tf.Tensor,
    stride: Shape,
    pad: Padding,
    dilation: Shape,
    groups: int,
) -> tf.Tensor:
    shape = site.inputs[1].known_shape
    x, mode = _padded(x, dilated(shape, dilation), stride, pad)
    kernel = tf.reshape(kernel, shape)
    if dilation != (1, 1):
        kernel = _spread(kernel, dilation)
    product = site.frame.numerics.product
    if groups > 1 and shape[2] == 1 and stride[0] == stride[1]:
        kernel = tf.reshape(kernel, [*kernel.shape[:2], groups, -1])
        return product(
            partial(tf.nn.depthwise_conv2d, strides=(1, *stride, 1), padding=mode), x, kernel
        )
    slide = partial(tf.nn.conv2d, strides=stride, padding=mode)
    if groups == 1:
        return product(slide, x, kernel)
    pairs = zip(tf.split(x, groups, -1), tf.split(kernel, groups, -1), strict=True)
    return tf.concat([product(slide, *pair) for pair in pairs], -1)


def _spread(kernel: tf.Tensor, dilation: Shape) -> tf.Tensor:
    """Zeros between a kernel's taps. TensorFlow's own dilation has no gradient on the CPU."""
    height, width, *channels = kernel.shape
    taps = tf.reshape(kernel, [height, 1, width, 1, -1])
    gaps = tf.pad(taps, [(0, 0), (0, dilation[0] - 1), (0, 0), (0, dilation[1] - 1), (0, 0)])
    rows, columns = dilated((height, width), dilation)
    return tf.reshape(gaps, [height * dilation[0], width * dilation[1], *channels])[:rows, :columns]


@lowering()
@_on_some_rows
def convolution_transpose(
    site: Site, x: tf.Tensor, kernel: tf.Tensor, stride: Shape, pad: Padding
) -> tf.Tensor:
    kernel = tf.reshape(kernel, site.inputs[1].known_shape)
    height, width, filters = site.node.known_shape
    (top, bottom), (left, right) = ((0, 0), (0, 0)) if isinstance(pad, bool) else pad
    whole = [row_count(x), top + height + bottom, left + width + right, filters]
    mode = "SAME" if pad is True else "VALID"
    spread = partial(tf.nn.conv2d_transpose, output_shape=whole, strides=stride, padding=mode)
    return site.frame.numerics.product(spread, x, kernel)[
        :, top : top + height, left : left + width
    ]


@lowering()
@_on_some_rows
def max_pool(
    site: Site, x: tf.Tensor, window: Shape, stride: Shape | None, pad: Padding
) -> tf.Tensor:
    stride = stride or window
    if not site.frame.compiled:
        x, mode = _padded(x, window, stride, pad, x.dtype.min)
        return tf.nn.max_pool2d(x, window, stride, mode)
    # XLA refuses its own gradient of pooling as not deterministic, so compare shifted slices.
    sides = margins(tuple(x.shape[1:]), window, stride, pad)
    x = tf.pad(x, [(0, 0), *sides, (0, 0)], constant_values=x.dtype.min)
    rows, columns, _ = site.node.known_shape
    x = reduce(tf.maximum, [x[:, :, at :: stride[1]][:, :, :columns] for at in range(window[1])])
    return reduce(tf.maximum, [x[:, at :: stride[0]][:, :rows] for at in range(window[0])])


@lowering()
@_on_some_rows
def avg_pool(
    _site: Site, x: tf.Tensor, window: Shape, stride: Shape | None, pad: Padding
) -> tf.Tensor:
    def pooled(image: tf.Tensor) -> tf.Tensor:
        image, mode = _padded(image, window, stride or window, pad)
        return tf.nn.avg_pool2d(image, window, stride or window, mode)

    if isinstance(pad, bool):
        return pooled(x)
    return pooled(x) / pooled(tf.ones([1, *x.shape[1:3], 1], x.dtype))


@lowering()
def global_avg_pool(_site: Site, x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(x, [1, 2])


@lowering()
def local_response_norm(
    _site: Site, x: tf.Tensor, radius: int, bias: float, alpha: float, beta: float
) -> tf.Tensor:
    channels = tf.range(x.shape[-1])
    near = tf.cast(tf.abs(channels[:, None] - channels) <= radius, x.dtype)
    sums = tf.tensordot(tf.square(x), near, 1)
    return x * (sums * (alpha / (2 * radius + 1)) + bias) ** -beta
