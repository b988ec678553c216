"""Many numbers as text at once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from expctl.core.streams import Array


def texts(values: Array, precision: str | None = None) -> pa.Array:
    """The values as text: with no precision, the shortest that reads back as the same number."""
    flat = np.ravel(values + 0)  # −0 + 0 is 0
    if precision is None:
        return pa.array(flat).cast(pa.string())
    template = f"%{precision}f"
    return pa.array([template % value for value in flat.tolist()], pa.string())


def joined(items: pa.Array, offsets: Array, separator: str) -> pa.Array:
    """One text for each run of items."""
    return pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), items), separator)


def row_texts(rows: Array, precision: str | None, separator: str) -> pa.Array:
    """One text for each row of a matrix."""
    return joined(texts(rows, precision), np.arange(len(rows) + 1) * rows.shape[1], separator)
