"""Other programs' weights, as safetensors or npz. Neither format can hold code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import safe_open

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Shape

PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl", ".pickle")
NO_PICKLES = "pickled weights are not opened, since that can run code; save them as safetensors"
ONLY_VALUES = (
    "it holds tensors but no graph; start a `network` from them with init_from, "
    "or give `expctl import` their folder with its config.json"
)
_ONLY_WRITTEN = "expctl writes ONNX but does not read it; run it with ONNX Runtime"


def foreign_kind(path: str | Path) -> str | None:
    """What to say of a file whose name tells another program's format that is not safetensors."""
    suffix = Path(path).suffix.lower()
    return {".onnx": _ONLY_WRITTEN, ".npz": ONLY_VALUES}.get(suffix) or (
        NO_PICKLES if suffix in PICKLES else None
    )


def is_npz(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".npz"


def foreign_shapes(path: str | Path) -> dict[str, Shape]:
    """The shape of each tensor in a file."""
    if is_npz(path):
        return {name: value.shape for name, value in foreign_tensors(path)}
    with _errors(path), safe_open(path, "numpy") as file:
        names = file.keys()
        return {name: tuple(file.get_slice(name).get_shape()) for name in names}


def foreign_tensors(path: str | Path) -> Iterator[tuple[str, Array]]:
    """Each tensor of a file in turn, in the type that it is stored in. Texts are left out."""
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, and takes long to load)

    with _errors(path):
        for name, value in _members(path):
            if np.can_cast(value.dtype, np.float64, "same_kind"):
                yield name, value
            elif value.dtype.kind not in "SU":
                raise ValueError(f"{name} holds {value.dtype} values")


def _members(path: str | Path) -> Iterator[tuple[str, Array]]:
    if is_npz(path):
        with np.load(path, allow_pickle=False) as archive:
            # NumPy gives the bytes of a member that is no array.
            yield from ((name, np.asarray(value)) for name, value in archive.items())
    else:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            yield from ((name, file.get_tensor(name)) for name in names)


def from_torch(value: Array) -> Array:
    """A matrix or a kernel `[out, in, window...]` as ours, `[window..., in, out]`."""
    return value.transpose(torch_axes(value.ndim))


def torch_axes(rank: int) -> tuple[int, ...]:
    return (*range(2, rank), 1, 0) if rank > 1 else tuple(range(rank))


@contextmanager
def _errors(path: str | Path) -> Iterator[None]:
    if Path(path).suffix.lower() in PICKLES:
        raise ExpctlError(f"{path}: {NO_PICKLES}")
    try:
        yield
    except OSError as error:
        raise ExpctlError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # zipfile and NumPy's header parser raise a dozen unrelated types.
        kind = "npz" if is_npz(path) else "safetensors"
        raise ExpctlError(f"{path} cannot be read as {kind} of plain numbers: {error}") from error
