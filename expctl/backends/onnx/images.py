"""Convolution and pooling. ONNX has one batch axis and the channels first."""

from typing import Any

from expctl.backends.onnx.site import Site, Tensor, translates
from expctl.core.streams import Shape
from expctl.graph.ops.images import Padding, avg_pool, dilated, margins, max_pool


def _on_images(site: Site, op: str, x: Tensor, *kernel: Tensor, **attrs: Any) -> str:
    w = site.write
    images = x.name if x.lead == 1 else w("Reshape", x.name, [-1, *x.shape])
    kernels = [w("Transpose", each.name, perm=[3, 2, 0, 1]) for each in kernel]
    result = w(op, w("Transpose", images, perm=[0, 3, 1, 2]), *kernels, **attrs)
    result = w("Transpose", result, perm=[0, 2, 3, 1])
    if x.lead == 1:
        return result
    sizes = w("Concat", w("Shape", x.name, end=-3), list(site.node.known_shape), axis=0)
    return w("Reshape", result, sizes)


def _pads(image: Shape, window: Shape, stride: Shape, pad: Padding) -> list[int]:
    (top, bottom), (left, right) = margins(image, window, stride, pad)
    return [top, left, bottom, right]


@translates()
def convolution(
    site: Site, x: Tensor, kernel: Tensor, stride: Shape, pad: Padding, dilation: Shape, groups: int
) -> str:
    pads = _pads(x.shape, dilated(kernel.shape, dilation), stride, pad)
    return _on_images(
        site, "Conv", x, kernel, strides=stride, pads=pads, dilations=dilation, group=groups
    )


@translates()
def convolution_transpose(
    site: Site, x: Tensor, kernel: Tensor, stride: Shape, pad: Padding
) -> str:
    shape = site.node.known_shape
    pads = _pads(shape, kernel.shape[:2], stride, pad)
    reached = [(x.shape[i] - 1) * stride[i] + kernel.shape[i] - sum(pads[i::2]) for i in (0, 1)]
    extra = [shape[i] - reached[i] for i in (0, 1)]
    return _on_images(
        site, "ConvTranspose", x, kernel, strides=stride, pads=pads, output_padding=extra
    )


@translates(max_pool, avg_pool)
def pool(site: Site, x: Tensor, window: Shape, stride: Shape | None, pad: Padding) -> str:
    op = "MaxPool" if site.node.is_a(max_pool) else "AveragePool"
    pads = _pads(x.shape, window, stride or window, pad)
    return _on_images(site, op, x, kernel_shape=window, strides=stride or window, pads=pads)


@translates()
def global_avg_pool(site: Site, x: Tensor) -> str:
    return site.reduced("ReduceMean", x.name, x.axes[:2])


@translates()
def local_response_norm(site: Site, x: Tensor, radius: int, **attrs: float) -> str:
    numbers = {key: float(value) for key, value in attrs.items()}
    return _on_images(site, "LRN", x, size=2 * radius + 1, **numbers)
