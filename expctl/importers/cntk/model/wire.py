"""A CNTK v2 model file as plain Python values.

The file is one protobuf message: a dictionary of numbers, text, shapes, axes, arrays, lists and
further dictionaries. CNTK lists a shape's fastest axis first. Shapes are reversed here, as CNTK's
Python API shows them, which makes its arrays row-major.
"""

from dataclasses import dataclass
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array, Shape

_V1_MARK = "BCN".encode("utf-16-le")
_OVERSIZED_MARK = b"ktnc"

# Each message's fields, as (number, name, type). A type that ends in [] is repeated.
_MESSAGES = {
    "Shape": [(1, "sizes", "int64[]")],
    "Axis": [(1, "index", "int32"), (2, "name", "string"), (3, "ordered", "bool")],
    "Packed": [(1, "numbers", "bytes")],
    "Array": [
        (2, "sparse", "int32"),
        (3, "shape", "Shape"),
        (4, "floats", "Packed"),
        (5, "doubles", "Packed"),
    ],
    "List": [(1, "items", "Value[]")],
    "Entry": [(1, "key", "string"), (2, "value", "Value")],
    "Dictionary": [(2, "entries", "Entry[]")],
    "Value": [
        (3, "flag", "bool"),
        (4, "integer", "int32"),
        (5, "size", "uint64"),
        (6, "single", "float"),
        (7, "double", "double"),
        (8, "text", "string"),
        (9, "shape", "Shape"),
        (10, "axis", "Axis"),
        (11, "list", "List"),
        (12, "dictionary", "Dictionary"),
        (13, "array", "Array"),
    ],
}


class Damaged(Exception):
    """The file is not what CNTK writes. Whoever catches it names the file."""


@dataclass(frozen=True)
class Axis:
    index: int
    """A sample's axis, counted from the last as 0. The largest int32 values mark other axes."""
    name: str = ""
    ordered: bool = False
    """Whether it is a sequence axis."""


def read_dictionary(path: str | Path) -> dict[str, Any]:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise ExpctlError(f"cannot read {path}: {error.strerror or error}") from error
    if content.startswith(_V1_MARK):
        raise ExpctlError(
            f"{path} is in CNTK's v1 format, which the CNTK executable writes; only v2 can be "
            "imported. CNTK's Python package converts it: cntk.load_model(old).save(new)"
        )
    if content.startswith(_OVERSIZED_MARK):
        raise ExpctlError(f"{path} is in CNTK's format for models over 2 GB, which is not read")
    message = _dictionary_class()()
    try:
        message.ParseFromString(content)
    except DecodeError as error:
        raise Damaged("it is cut short, or is not a protobuf message") from error
    return _dictionary(message)


@cache
def _dictionary_class() -> Any:
    described = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="model", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field_name, listed in fields:
            kind = listed.removesuffix("[]")
            label = described.LABEL_OPTIONAL if kind == listed else described.LABEL_REPEATED
            field = message.field.add(name=field_name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = described.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(described, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Dictionary"))


def _dictionary(message: Any) -> dict[str, Any]:
    return {entry.key: _value(entry.value) for entry in message.entries}


def _value(message: Any) -> Any:
    for field, value in message.ListFields():
        match field.name:
            case "shape":
                return _shape(value)
            case "axis":
                return Axis(value.index, value.name, value.ordered)
            case "list":
                return [_value(item) for item in value.items]
            case "dictionary":
                return _dictionary(value)
            case "array":
                return _array(value)
        return value
    return None


def _shape(message: Any) -> Shape:
    """A size that is not fixed is negative."""
    return tuple(reversed(message.sizes))


def _array(message: Any) -> Array:
    double = message.HasField("doubles")
    numbers = (message.doubles if double else message.floats).numbers
    shape, dtype = _shape(message.shape), np.dtype("<f8" if double else "<f4")
    if message.sparse or min(shape, default=0) < 0 or prod(shape) * dtype.itemsize != len(numbers):
        raise Damaged(f"an array does not hold the {list(shape[:8])} numbers that it announces")
    return np.frombuffer(numbers, dtype).reshape(shape)
