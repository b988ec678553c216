"""From samples as they were parsed to samples as the network takes them.

Parsing does not depend on what training learned, so one parse serves learning and every model.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from expctl.core.errors import suggestion
from expctl.core.streams import Array, Shape, Stream
from expctl.data.columns import Column, SparseRows, owners
from expctl.data.dataset import Variation
from expctl.data.labels import NO_LABEL, plain
from expctl.data.parsing.parsed import Parsed


def shape_of(stream: Stream) -> Shape:
    assert stream.shape is not None
    return stream.shape


class Decoder:
    """Gives numbers their stream's shape. Subclasses do more."""

    def __init__(self, name: str, stream: Stream, parsed: Parsed) -> None:
        self.name, self.stream, self.parsed = name, stream, parsed
        self.shape = shape_of(stream)
        self.width = parsed.notes.widths.get(name) if stream.sparse else None
        """The most entries in one sample if the result is sparse rows."""

    def __call__(self, column: Column, variation: Variation | None) -> Column:
        rows = column.rows
        if not isinstance(rows, SparseRows):
            return Column(rows.reshape(len(rows), *self.shape), column.offsets)
        rows = SparseRows(rows.offsets, rows.indices, rows.values, self.shape)
        return Column(rows if self.stream.sparse else rows.dense(), column.offsets)

    def faults(self) -> Iterator[tuple[int, str]]:
        """The records that do not fit what training learned, in order, and why."""
        return iter(())

    def warnings(self) -> Iterator[tuple[int, str]]:
        """Records that are worth a word, and that word."""
        return iter(())


class OneHot(Decoder):
    """Turns a file's own codes into the classes of the stream."""

    def __init__(
        self,
        name: str,
        stream: Stream,
        parsed: Parsed,
        unknown: str | None = None,
        spelling: Callable[[str], str] = plain,
        *,
        zeros_if_unseen: bool = False,
    ) -> None:
        """`unknown` is the label, if the stream has it, that stands for all it has not."""
        super().__init__(name, stream, parsed)
        self.width, self._zeros_if_unseen = 1, zeros_if_unseen
        self._labels = stream.labels or ()
        self._found = parsed.notes.vocabularies[name]
        self._classes = translation(self._found, [spelling(label) for label in self._labels])
        if unknown in self._labels:
            self._classes[self._classes == NO_LABEL] = self._labels.index(unknown)

    def __call__(self, column: Column, variation: Variation | None) -> Column:
        classes = self._classes[column.dense()]
        values = (classes != NO_LABEL).astype(np.float32)
        hot = SparseRows(np.arange(len(classes) + 1), classes.clip(0), values, self.shape)
        return Column(hot, column.offsets)

    def faults(self) -> Iterator[tuple[int, str]]:
        for record, label in () if self._zeros_if_unseen else self._unseen():
            yield record, self._never_seen(label)

    def warnings(self) -> Iterator[tuple[int, str]]:
        for record, label in islice(self._unseen(), self._zeros_if_unseen):
            yield record, f"training never saw {label!r} in {self.name}; such values are all zeros"

    def _unseen(self) -> Iterator[tuple[int, str]]:
        if NO_LABEL not in self._classes[:-1]:
            return
        for records, column in self.parsed.pieces(self.name):
            codes = column.dense()
            rows = np.flatnonzero((self._classes[codes] == NO_LABEL) & (codes != NO_LABEL))
            at = rows if column.offsets is None else owners(column.offsets, rows)
            for record, row in zip(records[at].tolist(), rows, strict=True):
                yield record, self._found[codes[row]]

    def _never_seen(self, label: str) -> str:
        known = ", ".join(self._labels[:12]) + (", ..." if len(self._labels) > 12 else "")
        hint = suggestion(label, self._labels[:1000])
        return (
            f"{self.name} has the label {label!r}, which training never saw "
            f"and no mapping file lists (the classes are {known}){hint}"
        )


def translation(found: Sequence[str], labels: Sequence[str]) -> Array:
    """The position among `labels` of each found label, or `NO_LABEL`, as also for that code."""
    positions = {label: position for position, label in enumerate(labels)}
    return np.array([*(positions.get(label, NO_LABEL) for label in found), NO_LABEL], np.int32)
