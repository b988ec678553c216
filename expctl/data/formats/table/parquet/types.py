"""Brings Arrow's many types down to the few that a table's cells have."""

import numpy as np
import pyarrow as pa


def stored_type(kind: pa.DataType) -> pa.DataType:
    """What an extension type, such as a tensor, is made of."""
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def ordinary(cells: pa.Array) -> pa.Array:
    """The same values as numbers, text, times that Python can hold, or lists of them."""
    if isinstance(cells.type, pa.FixedShapeTensorType):
        return _as_lists(cells)
    if isinstance(cells, pa.ExtensionArray):
        return ordinary(cells.storage)
    if pa.types.is_dictionary(cells.type):
        return ordinary(cells.dictionary_decode())
    if pa.types.is_string_view(cells.type) or pa.types.is_null(cells.type):
        return cells.cast(pa.large_string())
    if pa.types.is_binary_view(cells.type):
        return cells.cast(pa.large_binary())
    if getattr(cells.type, "unit", None) == "ns":
        return _as_text(cells)
    return cells


def _as_lists(tensors: pa.Array) -> pa.Array:
    """Tensors as lists, nested as their axes are, in their logical order."""
    shape, order = tensors.type.shape, tensors.type.permutation
    storage = tensors.storage
    size = storage.type.list_size
    cells = storage.values[storage.offset * size : (storage.offset + len(storage)) * size]
    if order:
        places = np.arange(len(cells)).reshape(-1, *shape).transpose(0, *(at + 1 for at in order))
        cells, shape = cells.take(places.ravel()), places.shape[1:]
    for length in reversed(shape[1:]):
        cells = pa.FixedSizeListArray.from_arrays(cells, length)
    return pa.FixedSizeListArray.from_arrays(
        cells, shape[0] if shape else 1, mask=storage.is_null()
    )


def _as_text(times: pa.Array) -> pa.Array:
    """Times spelled as those of a coarser unit are, and then any nanoseconds that are left."""
    kind = times.type
    if pa.types.is_timestamp(kind):
        coarser = pa.timestamp("us", kind.tz)
    else:
        coarser = pa.time64("us") if pa.types.is_time(kind) else pa.duration("us")
    encoded = times.view(pa.int64()).dictionary_encode()
    whole, rest = np.divmod(encoded.dictionary.to_numpy(), 1000)
    spelled = zip(pa.array(whole).view(coarser).to_pylist(), rest.tolist(), strict=True)
    texts = [f"{time} +{left}ns" if left else str(time) for time, left in spelled]
    return pa.array(texts, pa.string()).take(encoded.indices)
