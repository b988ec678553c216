"""safetensors files with a versioned JSON description and checksums: models and checkpoints."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from expctl.core.errors import ExpctlError
from expctl.core.files import write_file
from expctl.core.foreign_tensors import ONLY_VALUES, foreign_kind, is_npz
from expctl.core.streams import Array, Shape

# One key only: safetensors writes several in an order that changes from run to run.
_KEY = "expctl"


class UnusableFile(ExpctlError):
    """A file that is there, and does not hold what was asked for."""


class OtherKindOfFile(UnusableFile):
    pass


class DamagedFile(UnusableFile):
    def __init__(self, path: str | Path, kind: str, reason: object) -> None:
        super().__init__(f"{path} is damaged, or is not an expctl {kind}: {reason}")


def write_tensors(
    path: str | Path, kind: str, version: int, content: Any, tensors: Mapping[str, Array]
) -> None:
    arrays = {name: np.asarray(value, order="C") for name, value in tensors.items()}
    header = {"kind": kind, "format": version, "crc32": checksum_of(arrays), "content": content}
    header["content_crc32"] = _checksum_of_content(content)
    write_file(path, save(arrays, {_KEY: json.dumps(header, separators=(",", ":"))}))


def is_foreign(path: str | Path) -> bool:
    """Whether a file holds another program's tensors, as far as its name and its header tell."""
    if is_npz(path):
        return Path(path).is_file()
    with suppress(OSError, SafetensorError), safe_open(path, "numpy") as file:
        return _KEY not in (file.metadata() or {})
    return False


def read_header(path: str | Path, kind: str, version: int) -> tuple[Any, dict[str, Shape]]:
    """The description, and each tensor's shape. safetensors limits a header to 100 MB."""
    with _opened(path, kind) as (file, header):
        if header["format"] > version:
            raise ExpctlError(
                f"{path} has {kind} format {header['format']}, from a newer expctl; "
                f"this one reads up to format {version}"
            )
        stored = header.get("content_crc32")  # Format 1 has none.
        if stored is not None and stored != _checksum_of_content(header["content"]):
            raise DamagedFile(path, kind, "its description does not match its checksum")
        names = file.keys()
        return header["content"], {name: tuple(file.get_slice(name).get_shape()) for name in names}


def read_tensors(path: str | Path, kind: str) -> dict[str, Array]:
    with _opened(path, kind) as (file, header):
        names = file.keys()
        tensors = {name: file.get_tensor(name) for name in names}
        if header["crc32"] != checksum_of(tensors):
            raise DamagedFile(path, kind, "its values do not match their checksum")
        return tensors


def checksum_of(tensors: Mapping[str, Array]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(np.uint8).data, checksum)
    return checksum


def _checksum_of_content(content: Any) -> int:
    return zlib.crc32(json.dumps(content).encode())


@contextmanager
def _opened(path: str | Path, kind: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    if not Path(path).is_file():
        raise ExpctlError(f"there is no {kind} file {path}")
    try:
        with safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise OtherKindOfFile(f"{path} is no expctl {kind}: {ONLY_VALUES}")
            header = json.loads(file.metadata()[_KEY])
            if header["kind"] != kind:
                raise OtherKindOfFile(f"{path} is a {header['kind']}, not a {kind}")
            yield file, header
    except OSError as error:
        raise ExpctlError(f"cannot read {path}: {error.strerror or error}") from error
    except (SafetensorError, ValueError, LookupError, TypeError, RecursionError) as error:
        if found := foreign_kind(path):
            raise OtherKindOfFile(f"{path} is no expctl {kind}: {found}") from error
        hint = (
            "; convert a CNTK model with `expctl import`"
            if Path(path).suffix != ".safetensors"
            else ""
        )
        raise DamagedFile(path, kind, f"{error}{hint}") from error
