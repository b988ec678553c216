"""A data set of arrays that a Python caller holds."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from expctl.core.errors import ExpctlError, suggestion
from expctl.core.streams import Array, Stream
from expctl.data.columns import Column, SparseRows, offsets_of
from expctl.data.dataset import DataSet


def data_set_of(values: Mapping[str, Any], streams: Mapping[str, Stream]) -> DataSet:
    """Each stream is `[records, *shape]`, or for sequences a list of `[steps, *shape]`."""
    if not isinstance(values, Mapping):
        raise ExpctlError(f"give the inputs by name, as in {{{next(iter(streams))!r}: array}}")
    columns = {}
    for name, stream in streams.items():
        if name not in values:
            raise ExpctlError(f"the input {name} is missing; given: {', '.join(values) or 'none'}")
        try:
            columns[name] = _column(values[name], stream)
        except (ValueError, TypeError) as error:
            raise ExpctlError(f"input {name}: {error}") from error
    _check_alike(columns, streams)
    sparse = {name: isinstance(column.rows, SparseRows) for name, column in columns.items()}
    return DataSet({n: replace(s, sparse=sparse[n]) for n, s in streams.items()}, columns)


def _column(value: Any, stream: Stream) -> Column:
    if not len(value):
        raise ValueError("holds no records")
    if stream.axis is None:
        return Column(_rows(np.asarray(value), stream))
    sequences = [np.asarray(sequence) for sequence in value]
    if any(not steps.ndim or not len(steps) for steps in sequences):
        raise ValueError("must be a list of sequences, each of one step or more")
    lengths = np.array([len(steps) for steps in sequences])
    return Column(_rows(np.concatenate(sequences), stream), offsets_of(lengths))


def _rows(samples: Array, stream: Stream) -> Array | SparseRows:
    shape = stream.shape or ()
    size, flat = prod(shape), samples.ndim == 1
    if flat and stream.labels and samples.dtype.kind in "OU":
        return SparseRows.one_hot(_indices(samples, stream.labels), size)
    if flat and size > 1 and samples.dtype.kind in "iu" and (stream.sparse or stream.labels):
        if not 0 <= samples.min() <= samples.max() < size:
            raise ValueError(f"indices must be from 0 to {size - 1}")
        return SparseRows.one_hot(samples.astype(np.int64), size)
    given = [length for length in samples.shape[1:] if length != 1]
    if given not in ([length for length in shape if length != 1], [size]):
        raise ValueError(
            f"a sample has shape {list(samples.shape[1:])}, but the model takes {list(shape)}; "
            f"the first axis counts {'steps' if stream.axis else 'records'}"
        )
    rows = samples.reshape(len(samples), *shape)
    rows = rows if rows.dtype.kind == "f" else rows.astype(np.float64)
    if len(wrong := np.argwhere(~np.isfinite(rows))):
        raise ValueError(
            f"sample {wrong[0, 0]} holds {rows[tuple(wrong[0])]}, and the network takes only "
            "finite numbers; predict_records fills empty cells as training did"
        )
    return rows


def _indices(samples: Array, labels: tuple[str, ...]) -> Array:
    places = {label: index for index, label in enumerate(labels)}
    words = [str(sample) for sample in samples]
    if (unknown := next((word for word in words if word not in places), None)) is not None:
        raise ValueError(f"{unknown} is not one of its labels{suggestion(unknown, labels)}")
    return np.array([places[word] for word in words])


def _check_alike(columns: Mapping[str, Column], streams: Mapping[str, Stream]) -> None:
    if len({len(column) for column in columns.values()}) > 1:
        counts = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise ExpctlError(f"the inputs differ in their number of records: {counts}")
    leaders: dict[str | None, str] = {}
    for name, column in columns.items():
        first = leaders.setdefault(streams[name].axis, name)
        if np.any(column.offsets != columns[first].offsets):
            raise ExpctlError(f"{first} and {name} share an axis, but their lengths differ")
