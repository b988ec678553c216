"""Parquet's nested columns: vectors, sparse samples, and sequences of either or of labels."""

from collections.abc import Callable
from math import prod

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.errors import ExpctlError
from expctl.core.streams import Array
from expctl.data.columns import Column, SparseRows, offsets_of, owners, spans
from expctl.data.formats.table.layout import TableLayout
from expctl.data.labels import Vocabulary

Fault = Callable[[int, str], None]


def codes(cells: pa.Array, vocabulary: Vocabulary) -> Array:
    encoded = cells.dictionary_encode(null_encoding="encode")
    found: Array = vocabulary.codes(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()]
    return found


def read_lists(
    table: TableLayout, name: str, cells: pa.Array, stepped: bool, fault: Fault
) -> Column:
    """`stepped`: whether the outermost list is the steps of a sequence."""
    keys, offsets = table.streams[name], None
    title = f"{table.path}: the column {table.layouts[name].names[0]}"
    if stepped and _is_list(cells.type):
        cells, offsets = _flattened(cells)

    def fault_sample(sample: int, message: str) -> None:
        fault(sample if offsets is None else int(owners(offsets, np.asarray(sample))), message)

    if keys.categorical:
        if pa.types.is_nested(cells.type):
            raise ExpctlError(f"{title} holds {cells.type} where {name} takes one label")
        return Column(codes(cells, table.vocabularies[name]), offsets)
    if pa.types.is_struct(cells.type):
        if (shape := keys.shape) is None:
            raise ExpctlError(f"{title} is sparse, so reader.streams.{name} needs a shape")
        return Column(_sparse(cells, prod(shape), title, fault_sample), offsets)
    rows = _dense(table, name, cells, title, fault_sample)
    return Column(SparseRows.of(rows) if keys.sparse else rows, offsets)


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _flattened(lists: pa.Array) -> tuple[pa.Array, Array]:
    return lists.flatten(), offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy())


def _values(cells: pa.Array, title: str) -> Array:
    kind = cells.type
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        raise ExpctlError(f"{title} holds {kind}; expected numbers, or labels with categorical")
    if cells.null_count and not pa.types.is_floating(kind):
        raise ExpctlError(f"{title} has a null among its whole numbers")
    values: Array = cells.to_numpy(zero_copy_only=False)
    return values


def _dense(table: TableLayout, name: str, cells: pa.Array, title: str, fault: Fault) -> Array:
    """Every sample has the declared shape, or else that of the file's first."""
    starts, first_shape = np.arange(len(cells) + 1), []
    while _is_list(cells.type):
        cells, offsets = _flattened(cells)
        starts = offsets[starts]
        first_shape.append(int(np.diff(offsets[:2]).sum()))
    declared = table.streams[name].shape
    shape = table.list_shapes.setdefault(name, declared or tuple(first_shape) or (1,))
    values, counts, size = _values(cells, title), np.diff(starts), prod(shape)
    if not size or (len(counts) and size > counts.max()):
        raise ExpctlError(f"{title} has samples of {counts[0]} values, but {name} takes {size}")
    if (sound := counts == size).all():
        return values.reshape(len(counts), *shape)
    for sample in np.flatnonzero(~sound).tolist():
        hint = "" if table.streams[name].axis else "; if the list is steps, set sequence"
        fault(sample, f"{name} has {counts[sample]} values, not {size}{hint}")
    rows = np.zeros((len(counts), *shape), values.dtype)
    rows[sound] = values[spans(starts[:-1][sound], starts[1:][sound])[0]].reshape(-1, *shape)
    return rows


def _sparse(cells: pa.Array, size: int, title: str, fault: Fault) -> SparseRows:
    fields = dict(zip((field.name for field in cells.type), cells.flatten(), strict=True))
    lists = all(part in fields and _is_list(fields[part].type) for part in ("indices", "values"))
    if not lists or not pa.types.is_integer(fields["indices"].type.value_type):
        raise ExpctlError(f"{title} holds {cells.type}; expected lists `indices` and `values`")
    (indices, starts), (values, others) = map(_flattened, (fields["indices"], fields["values"]))
    for sample in np.flatnonzero(np.diff(starts) != np.diff(others)).tolist():
        fault(sample, "a sparse sample's indices and values differ in number")
    kept = np.minimum(np.diff(starts), np.diff(others))
    entries, offsets = spans(starts[:-1], starts[:-1] + kept)
    paired = _values(values, title)[spans(others[:-1], others[:-1] + kept)[0]]
    return SparseRows(offsets, _values(indices, title)[entries].astype(np.int64), paired, (size,))
