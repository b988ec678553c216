"""First values of parameters: drawn from the seed and the name, given, or read from a file."""

import warnings
from dataclasses import dataclass
from math import prod, sqrt
from pathlib import Path
from typing import Any, Literal

import numpy as np

from expctl.core.errors import ExpctlError
from expctl.core.randomness import generator
from expctl.core.streams import Array, Shape

Init = Literal[
    "glorot_uniform",
    "glorot_normal",
    "he_uniform",
    "he_normal",
    "xavier",
    "uniform",
    "gaussian",
    "normal",
    "orthogonal",
    "zeros",
    "ones",
]
UNIFORM = ("uniform", "xavier", "glorot_uniform", "he_uniform")


@dataclass(frozen=True)
class Initializer:
    """Where a stored node's first value comes from. One of `init`, `value` and `file` is set."""

    init: Init | None = None
    scale: float = 1
    value: Any = None
    file: str | None = None

    def make(self, name: str, shape: Shape, seed: int) -> Array:
        """The value in double precision. A draw depends on no other node."""
        if self.file is not None:
            unscaled = read_array(self.file, shape)
        elif self.init is not None:
            unscaled = _draw(self.init, shape, generator(seed, "initial value", name))
        else:
            unscaled = np.broadcast_to(np.array(self.value, np.float64), shape)
        return np.asarray(unscaled * self.scale)


def fans(shape: Shape) -> tuple[int, int]:
    """How many inputs and outputs a [window..., in, out] tensor connects."""
    window, (inputs, outputs) = prod(shape[:-2]), (1, 1, *shape)[-2:]
    return window * inputs, window * outputs


def spread(init: str, inputs: int, outputs: int) -> float:
    """The bound of an initialiser in `UNIFORM`, or the deviation of a normal one."""
    return {
        "uniform": 0.05,
        "xavier": sqrt(3 / inputs),
        "glorot_uniform": sqrt(6 / (inputs + outputs)),
        "he_uniform": sqrt(6 / inputs),
        "normal": 1.0,
        "gaussian": 0.2 / sqrt(inputs),
        "glorot_normal": sqrt(2 / (inputs + outputs)),
        "he_normal": sqrt(2 / inputs),
    }[init]


def _draw(init: Init, shape: Shape, random: np.random.Generator) -> Array:
    if init in ("zeros", "ones"):
        return np.full(shape, float(init == "ones"))
    if init == "orthogonal":
        return _orthogonal(shape, random)
    size = spread(init, *fans(shape))
    return random.uniform(-size, size, shape) if init in UNIFORM else random.normal(0, size, shape)


def _orthogonal(shape: Shape, random: np.random.Generator) -> Array:
    rows, columns = prod(shape[:-1]), prod(shape[-1:])
    q, r = np.linalg.qr(random.normal(size=(max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diag(r))
    return np.reshape(q if rows >= columns else q.T, shape)


def read_array(path: str, shape: Shape | None = None) -> Array:
    """A `.npy` file, or text with one row per line, checked against the shape that it must have."""
    try:
        array = _load(Path(path)).astype(np.float64)
    except OSError as error:
        raise ExpctlError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, TypeError, EOFError) as error:
        raise ExpctlError(f"{path} is not an array of numbers: {error}") from error
    if not array.size or not np.isfinite(array).all():
        raise ExpctlError(f"{path} must hold finite numbers, and at least one")
    if shape is None:
        return array
    as_rows = [(prod(shape[:-1]), *shape[-1:]), (*shape[:1], prod(shape[1:])), (prod(shape),)]
    if _squeezed(array.shape) not in map(_squeezed, [shape, *as_rows]):
        raise ExpctlError(f"{path} holds {list(array.shape)} values, not {list(shape)}")
    return array.reshape(shape)


def _load(path: Path) -> Array:
    if path.suffix.lower() == ".npy":
        return np.array(np.load(path, mmap_mode="r", allow_pickle=False))
    with warnings.catch_warnings(action="ignore"):  # An empty file gets our own message.
        return np.loadtxt(path, ndmin=1, encoding="utf-8-sig")


def _squeezed(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)
