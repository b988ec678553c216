"""What an encoder is given: a stream's samples as they were parsed, as numbers or as text.

Parsing does not depend on what training learned, so one parse serves fitting and every model.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from math import prod
from typing import Any, Generic, Self, TypeVar

import numpy as np

from expctl.core.streams import Array, Shape
from expctl.data.columns import Column, owners
from expctl.data.parsing import cache
from expctl.data.parsing.parsed import Notes, Origin, Parsed, Sink

_VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Texts:
    """The different texts that codes stand for. It hashes by identity, so it can key a cache."""

    by_code: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Samples:
    """One stream of some records. An encoder that needs to know more defines a subclass."""

    column: Column
    """Numbers, or for text a code for each sample."""
    texts: Texts = Texts()
    origin: str = "the data"
    """What messages call the place that they come from."""
    widest: int | None = None
    """The most entries in one sample, if they are sparse."""
    malformed: Sequence[int] = ()
    """The records whose values mean nothing."""
    cached: Origin | None = None
    """What the cache knows them by, if they are a stream of a whole file."""

    @property
    def sample_shape(self) -> Shape:
        return self.column.rows.shape[1:]

    def strings(self) -> list[str]:
        """The text of each sample."""
        return [self.texts.by_code[code] for code in self.column.dense().tolist()]

    def holding(self, column: Column) -> Self:
        """Other samples of the same kind and origin."""
        return replace(self, column=column, malformed=(), cached=None)

    def derived(self, recipe: Any, make: Callable[[Sink], Notes]) -> Parsed:
        """What `make` computes from them and a JSON `recipe` alone, through the cache."""
        return cache.derived(self.cached, recipe, make)

    def pieces(self, records: Array | None = None) -> Iterator[tuple[Array, Self]]:
        """Some records (default: all sound ones) and their samples, a bounded number at a time."""
        column = self.column
        if records is None and self.malformed:
            records = np.delete(np.arange(len(column)), self.malformed)
        count = len(column) if records is None else len(records)
        step = max(1, _VALUES_AT_ONCE * len(column) // (prod(column.rows.shape) + len(column)))
        for start in range(0, count, step):
            some = np.arange(start, min(count, start + step))
            some = some if records is None else records[some]
            yield some, self.holding(column.take(some))

    def where(self, test: Callable[[Array], Array]) -> Iterator[tuple[int, Array]]:
        """Each sample that a test of dense rows marks, after the number of its record."""
        for records, piece in self.pieces():
            rows, offsets = piece.column.dense(), piece.column.offsets
            marked = np.flatnonzero(test(rows))
            at = records[marked if offsets is None else owners(offsets, marked)]
            yield from zip(at.tolist(), rows[marked], strict=True)


T = TypeVar("T", bound=Samples)


class TrainingData(Generic[T]):
    """The samples that an encoder is fitted on. Nothing is parsed until they are asked for."""

    def __init__(
        self,
        origin: str,
        read: Callable[[], tuple[T, Array | None]],
        change: Callable[[T], T] = lambda samples: samples,
    ) -> None:
        """`read` gives all samples of a file, and the records that are `train` (None: all)."""
        self.origin = origin
        self._read, self._change = read, change

    def mapped(self, change: Callable[[T], T]) -> "TrainingData[T]":
        """The same records, with each piece changed as it is asked for."""
        return TrainingData(self.origin, lambda: self._split, change)

    @cached_property
    def _split(self) -> tuple[T, Array | None]:
        return self._read()

    def __len__(self) -> int:
        samples, records = self._split
        return len(samples.column) - len(samples.malformed) if records is None else len(records)

    @property
    def layout(self) -> T:
        """Samples of no record, which tell the shape and kind of all."""
        samples, _ = self._split
        return self._change(samples.holding(samples.column.take(np.zeros(0, np.int64))))

    def pieces(self, *, held_out_too: bool = False) -> Iterator[T]:
        """The records, a bounded number at a time.

        Only the classes of a label that is predicted may be learned from held-out records.
        """
        samples, records = self._split
        pieces = samples.pieces(None if held_out_too else records)
        return (self._change(piece) for _, piece in pieces)

    def derived(self, recipe: Any, make: Callable[[Sink], Notes]) -> Parsed:
        """`Samples.derived`, for what is learned from these records."""
        samples, records = self._split
        which = None if records is None else sha256(records.astype("<i8").data).hexdigest()
        return samples.derived([which, recipe], make)

    def counts(self, *, held_out_too: bool = False) -> Counter[str]:
        """How often each text occurs."""
        texts = self.layout.texts.by_code
        totals = np.zeros(len(texts), np.int64)
        for piece in self.pieces(held_out_too=held_out_too):
            totals += np.bincount(piece.column.dense(), minlength=len(texts))
        return Counter({text: n for text, n in zip(texts, totals.tolist(), strict=True) if n})
