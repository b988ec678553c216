"""Criteria that compare one sample with another."""

from math import prod

import numpy as np

from expctl.backends.onnx.site import Site, Tensor, translates
from expctl.core.streams import Shape

_TINY = float(np.finfo(np.float32).tiny)


def _paired(site: Site, a: Tensor, b: Tensor) -> tuple[str, str, Shape]:
    """Two tensors brought to one shape, and that shape."""
    if prod(a.shape) == prod(b.shape):
        rank = len(b.shape)
        return site.aligned(site.shaped(a, b.shape), rank), site.aligned(b, rank), b.shape
    shape = np.broadcast_shapes(a.shape, b.shape)
    first, second = (site.write("Expand", site.aligned(x, len(shape)), shape) for x in (a, b))
    return first, second, shape


def _summed(site: Site, x: str, rank: int) -> str:
    return site.reduced("ReduceSum", x, range(-rank, 0))


@translates()
def cross_entropy_with_softmax(site: Site, labels: Tensor, z: Tensor) -> str:
    w, (wanted, scores, shape) = site.write, _paired(site, labels, z)
    return w("Neg", _summed(site, w("Mul", wanted, w("LogSoftmax", scores, axis=-1)), len(shape)))


@translates()
def classification_error(site: Site, labels: Tensor, z: Tensor, top_n: int) -> str:
    w, (wanted, scores, shape) = site.write, _paired(site, labels, z)
    own = site.reduced("ReduceSum", w("Mul", w("Hardmax", wanted, axis=-1), scores), [-1], True)
    earlier = w("Less", w("Range", 0, shape[-1], 1), w("ArgMax", wanted, axis=-1))
    ahead = w("Or", w("Greater", scores, own), w("And", w("Equal", scores, own), earlier))
    wrong = w("GreaterOrEqual", _summed(site, w.to_float(ahead), 1), float(top_n))
    return site.reduced("ReduceMean", w.to_float(wrong), range(1 - len(shape), 0))


@translates()
def squared_error(site: Site, a: Tensor, b: Tensor) -> str:
    first, second, shape = _paired(site, a, b)
    difference = site.write("Sub", first, second)
    return _summed(site, site.write("Mul", difference, difference), len(shape))


@translates()
def binary_cross_entropy(site: Site, labels: Tensor, p: Tensor) -> str:
    w, (wanted, given, shape) = site.write, _paired(site, labels, p)
    cases = (wanted, given), (w("Sub", 1.0, wanted), w("Sub", 1.0, given))
    terms = [w("Mul", share, w("Log", w("Max", chance, _TINY))) for share, chance in cases]
    return w("Neg", _summed(site, w("Add", *terms), len(shape)))


@translates()
def cosine_similarity(site: Site, a: Tensor, b: Tensor) -> str:
    w, (first, second, shape) = site.write, _paired(site, a, b)
    result = _summed(site, w("Mul", first, second), len(shape))
    for x in (first, second):
        result = w(
            "Div", result, w("Sqrt", w("Max", _summed(site, w("Mul", x, x), len(shape)), _TINY))
        )
    return result
