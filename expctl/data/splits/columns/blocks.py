"""From the cells of a split's column to what the cache keeps of each record."""

import numpy as np
import pyarrow as pa

from expctl.core.randomness import key as hashed
from expctl.core.streams import Array
from expctl.data.blocks import Block
from expctl.data.columns import Column, owners
from expctl.data.labels import plain
from expctl.data.splits.columns.cells import Cells
from expctl.data.splits.columns.moments import readings


def _firsts(cells: Cells) -> Array:
    """Each record's first cell; for one that has none, any other."""
    return np.minimum(cells.offsets[:-1], len(cells.values) - 1)


def add_labels(block: Block, cells: Cells, key: str, name: str | int) -> None:
    """A record of several rows has its value on the first, and may repeat it."""
    encoded = cells.values.cast(pa.string()).fill_null("").dictionary_encode()
    labels = [plain(label) for label in encoded.dictionary.to_pylist()]
    alike = labels if key == "stratify" else map(str.casefold, labels)
    codes, firsts = encoded.indices.to_numpy(), _firsts(cells)
    values = np.array([hashed(label) for label in alike], np.uint64)[codes]
    empty = values == np.uint64(hashed(""))
    if key != "stratify":  # There, no value is a class of its own.
        for record in np.flatnonzero(empty[firsts]).tolist():
            block.fault(record, f"{name} has no value")
    changes = (values != np.repeat(values[firsts], np.diff(cells.offsets))) & ~empty
    for record in np.unique(owners(cells.offsets, np.flatnonzero(changes))).tolist():
        block.fault(record, f"{name} changes within one sequence")
    block.columns["value"] = Column(values[firsts])
    block.keys = [labels[code] for code in codes[firsts].tolist()]


def add_times(block: Block, cells: Cells, name: str | int) -> None:
    """A record of several rows lasts from the earliest to the latest that has a time."""
    values, firsts = readings(cells.values, cells.numbers), _firsts(cells)
    texts = cells.values.cast(pa.string()).fill_null("")
    unread = np.isnan(values).all(axis=1)
    for row in np.flatnonzero(unread).tolist():
        record, text = int(owners(cells.offsets, np.asarray(row))), texts[row].as_py().strip()
        if text or row == firsts[record]:
            found = f"is {text[:40]!r}, which is no date or number" if text else "has no value"
            block.fault(record, f"{name} {found}")
    if cells.is_sequence:
        values[unread] = np.repeat(values[firsts], np.diff(cells.offsets), axis=0)[unread]
        block.columns["end"] = Column(np.maximum.reduceat(values, firsts))
        values = np.minimum.reduceat(values, firsts)
    block.columns["start"] = Column(values)
    block.keys = texts.take(firsts).to_pylist()
