"""The DBN file of CNTK's speech tools: a normalised input and a stack of dense layers."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array

OUTPUT_LAYER = "perceptron"
LINEAR_LAYER = "rbmisalinearbernoulli"


@dataclass(frozen=True)
class Layer:
    """One dense layer of a DBN file."""

    kind: str
    weights: Array
    """[inputs, outputs]."""
    bias: Array

    @property
    def is_linear(self) -> bool:
        return self.kind in (OUTPUT_LAYER, LINEAR_LAYER)


@dataclass(frozen=True)
class Dbn:
    """What a DBN file holds."""

    mean: Array
    """The mean of one frame; the input is a whole number of frames."""
    deviation: Array
    layers: Sequence[Layer]
    priors: Array | None
    """The classes' priors, if the last layer is an output layer."""


def read_dbn(path: str) -> Dbn:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise ExpctlError(f"cannot read {path}: {error.strerror}") from error
    return parse_dbn(content, path)


def parse_dbn(content: bytes, path: str) -> Dbn:
    if content[:4] not in (b"DBN\n", b"DBN\0"):
        raise ExpctlError(f"{path} is not a DBN file: it does not begin with DBN")
    reader = _Reader(content, path)
    reader.offset = 3  # The comment; CNTK's own export has none.
    reader.text()
    reader.tag("BDBN")
    if version := reader.number():
        raise reader.error(f"version 0, not {version}")
    if (count := reader.number()) < 1:
        raise reader.error("at least one layer")
    mean = reader.vector("gmean")
    deviation = reader.vector("gstddev", len(mean))
    if (deviation < np.finfo(np.float32).tiny).any():
        raise reader.error("deviations above 0")
    reader.tag("BNET")
    layers: list[Layer] = []
    for _ in range(count):
        layers.append(reader.layer(len(layers[-1].bias) if layers else None, len(mean)))
    reader.tag("ENET")
    last = layers[-1]
    priors = reader.vector("Pu", len(last.bias)) if reader.has_priors(last) else None
    reader.tag("EDBN")
    return Dbn(mean, deviation, layers, priors)


def dbn_bytes(dbn: Dbn) -> bytes:
    parts = [b"DBN\nwritten by expctl\0BDBN", struct.pack("<ii", 0, len(dbn.layers))]
    parts += [_matrix("gmean", dbn.mean), _matrix("gstddev", dbn.deviation), b"BNET"]
    for layer in dbn.layers:
        parts += [layer.kind.encode(), b"\0", _matrix("W", layer.weights)]
        parts += [_matrix("a", layer.bias), _matrix("b", np.zeros((0, 0)))]
    parts += [b"ENET", b"" if dbn.priors is None else _matrix("Pu", dbn.priors), b"EDBN"]
    return b"".join(parts)


def _matrix(name: str, values: Array) -> bytes:
    sizes = struct.pack("<ii", *(*values.shape, 1)[:2])
    return b"BMAT" + name.encode() + b"\0" + sizes + values.astype("<f4").tobytes("F") + b"EMAT"


class _Reader:
    """Reads a DBN file's parts in order, and says where it is damaged."""

    def __init__(self, content: bytes, path: str) -> None:
        self._content, self._path = content, path
        self.offset = 0

    def error(self, expected: str) -> ExpctlError:
        return ExpctlError(f"{self._path} is damaged near byte {self.offset}: expected {expected}")

    def take(self, count: int, what: str) -> bytes:
        if count > len(self._content) - self.offset:
            raise self.error(f"{what}, but the file ends")
        self.offset += count
        return self._content[self.offset - count : self.offset]

    def tag(self, tag: str) -> None:
        if self.take(4, tag) != tag.encode():
            raise self.error(tag)

    def number(self) -> int:
        return int.from_bytes(self.take(4, "a number"), "little", signed=True)

    def text(self) -> str:
        if (end := self._content.find(0, self.offset)) < 0:
            raise self.error("text, but the file ends")
        return self.take(end + 1 - self.offset, "text")[:-1].decode(errors="replace")

    def matrix(self, name: str) -> Array:
        self.tag("BMAT")
        if self.text() != name:
            raise self.error(f"the matrix {name}")
        rows, columns = self.number(), self.number()
        if min(rows, columns) < 0:
            raise self.error(f"the size of {name}, not {rows} × {columns}")
        values = self.take(4 * rows * columns, f"{rows} × {columns} values of {name}")
        self.tag("EMAT")
        matrix = np.frombuffer(values, "<f4").reshape((rows, columns), order="F")
        if name != "b" and not (matrix.size and np.isfinite(matrix).all()):
            raise self.error(f"finite numbers in {name}")
        return matrix

    def vector(self, name: str, size: int | None = None) -> Array:
        matrix = self.matrix(name)
        if 1 not in matrix.shape or size not in (None, matrix.size):
            raise self.error(f"{name} to be {size or 'n'} × 1, not {list(matrix.shape)}")
        return matrix.ravel()

    def layer(self, inputs: int | None, frame: int) -> Layer:
        """`inputs` is None for the first."""
        kind, weights = self.text(), self.matrix("W")
        if len(weights) % frame if inputs is None else len(weights) != inputs:
            wanted = inputs or f"a multiple of {frame}"
            raise self.error(f"a layer with {wanted} inputs, not {len(weights)}")
        layer = Layer(kind, weights, self.vector("a", weights.shape[1]))
        self.matrix("b")
        return layer

    def has_priors(self, last: Layer) -> bool:
        """CNTK's export leaves them out when they were precomputed."""
        return last.kind == OUTPUT_LAYER and not self._content.startswith(b"EDBN", self.offset)
