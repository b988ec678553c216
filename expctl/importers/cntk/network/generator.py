"""The random numbers with which CNTK fills parameters on the CPU."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np

from expctl.core.streams import Array
from expctl.graph.initializers import UNIFORM
from expctl.importers.cntk.network.parameters import Parameter

_WORDS, _SHIFT = 312, 156
_TAIL, _AREA = 3.442619855896652, 0.009912563035336455


def twister(seed: int) -> Iterator[Array]:
    """The outputs of the 64-bit Mersenne Twister, 312 at a time."""
    words = [seed % 2**64]
    for i in range(1, _WORDS):
        words.append((6364136223846793005 * (words[-1] ^ words[-1] >> 62) + i) % 2**64)
    state = np.array(words, np.uint64)
    while True:
        for _ in range(2):  # Each half of the new state needs only the 312 words before it.
            joined = state[:_SHIFT] & 0xFFFFFFFF80000000 | state[1 : _SHIFT + 1] & 0x7FFFFFFF
            fresh = state[_SHIFT:] ^ joined >> 1 ^ (joined & 1) * 0xB5026F5AA96619E9
            state = np.concatenate([state[_SHIFT:], fresh])
        x = state ^ state >> 29 & 0x5555555555555555
        x ^= x << 17 & 0x71D67FFFEDA60000
        x ^= x << 37 & 0xFFF7EEE000000000
        yield x ^ x >> 43


def uniform(seed: int, count: int) -> Array:
    """CNTK's first `count` numbers in [−1, 1) for this seed."""
    outputs = np.concatenate(list(islice(twister(seed), count // _WORDS + 1)))[:count]
    return np.asarray(2 * (outputs / 2.0**64) - 1)


def _density(t: float) -> float:
    return math.exp(-t * t / 2)


@cache
def _edges() -> list[float]:
    edges = [_AREA / _density(_TAIL), _TAIL]
    while len(edges) < 128:
        edges.append(math.sqrt(-2 * math.log(_density(edges[-1]) + _AREA / edges[-1])))
    return [*edges, 0.0]


def _normal(outputs: Iterator[int]) -> float:
    """One draw from a ziggurat of 128 layers."""
    edges = _edges()
    while True:
        x = next(outputs)
        sign, layer = 1 if x & 1 else -1, (x & 255) >> 1
        t = edges[layer] * (x >> 11) / 2**53
        if t < edges[layer + 1]:
            return sign * t
        while layer == 0:
            a, b = (-math.log(1 - next(outputs) / 2**64) for _ in range(2))
            if 2 * b > (a / _TAIL) ** 2:
                return sign * (_TAIL + a / _TAIL)
        low, high = _density(edges[layer]), _density(edges[layer + 1])
        if low + next(outputs) / 2**64 * (high - low) < _density(t):
            return sign * t


def normal(seed: int, count: int) -> Array:
    outputs = (x for block in twister(seed) for x in block.tolist())
    return np.fromiter((_normal(outputs) for _ in range(count)), np.float64, count)


def first_value(own: Parameter) -> Array:
    """What CNTK starts a parameter with, in our layout."""
    values = own.array
    if values is None:
        assert own.init and own.seed is not None
        spread = float(np.float32(0.05)) if own.init == "uniform" else own.spread()
        draw = uniform if own.init in UNIFORM else normal
        scale = float(np.float32(own.scale.number()))
        values = draw(own.seed, math.prod(own.chosen.dims)) * spread * scale
    parts = np.split(own.chosen.arrange(values), len(own.gates), axis=-1)
    return np.concatenate([parts[gate] for gate in own.gates], axis=-1)
