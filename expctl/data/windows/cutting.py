"""Where a table's windows lie, and what a split needs to know of each."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from expctl.core.errors import ExpctlError, Problem, Refusal
from expctl.core.streams import Array
from expctl.data.columns import offsets_of, spans
from expctl.data.formats.table.base import Table
from expctl.data.formats.table.layout import WindowOptions
from expctl.data.options import ReaderOptions
from expctl.data.parsing.contents import hash_of
from expctl.data.splits.columns.reading import SplitColumns
from expctl.data.splits.facts import Facts, Labels
from expctl.data.splits.naming import named_data_sets
from expctl.data.splits.options import SplitOptions

_SERIES = "reader.window.series"
_MOST_KEPT = 4
_recent: OrderedDict[str, "Windows"] = OrderedDict()
"""A run asks for the same windows many times."""


@dataclass(frozen=True)
class Windows:
    """Rows are the records of the parsed table, and a place is a position in `order`."""

    key: str
    """Tells them from all other windows."""
    length: int
    horizon: int
    """0 if they end with their past."""
    order: Array
    """The rows, series by series, and within each in order of time."""
    borders: Array
    """The place at which each series begins, and where the last ends."""
    starts: Array
    """The place at which each window begins."""
    doubts: tuple[str, ...]
    """What to warn of."""

    def __len__(self) -> int:
        return len(self.starts)

    def steps(self, part: str | None) -> range:
        """Where a stream's rows lie within a window."""
        if part == "future":
            return range(self.length, self.length + self.horizon)
        return range(self.length)

    def rows(self, windows: Array, steps: range) -> Array:
        """[windows, steps]"""
        rows: Array = self.order[self.starts[windows, None] + np.asarray(steps)]
        return rows

    @cached_property
    def present(self) -> Array:
        """The last row of each window's past, which stands for it in what is written."""
        rows: Array = self.order[self.starts + self.length - 1]
        return rows

    def holding(self, marked: Array, steps: range | None = None) -> Array:
        """For each window, whether it has a marked row, at all or among these steps."""
        return self._any(marked[self.order], steps or range(self.length + self.horizon))

    def _any(self, places: Array, steps: range) -> Array:
        before = offsets_of(places)
        found: Array = before[self.starts + steps.stop] > before[self.starts + steps.start]
        return found

    def covered(self, windows: Array) -> Array:
        """The rows of these windows, each once, in file order."""
        changes = np.zeros(len(self.order) + 1, np.int64)
        changes[self.starts[windows]] += 1
        changes[self.starts[windows] + self.length + self.horizon] -= 1
        return np.sort(self.order[np.cumsum(changes[:-1]) > 0])

    def facts(self, of_rows: Facts, keys: SplitOptions) -> Facts:
        """A window goes by what it predicts: its future, or without one all of it.

        With no key that says otherwise, each series gives its latest windows to later data sets.
        """
        whole = range(self.length + self.horizon)
        target = self.steps("future") or whole
        at = (np.cumsum(of_rows.usable) - 1)[self.order]  # Each place among the usable rows.
        first, last = at[self.starts + target[0]], at[self.starts + target[-1]]
        usable = ~self.holding(~of_rows.usable)
        if of_rows.groups:
            usable &= ~self._changes(of_rows.groups.codes[at], whole)
        if of_rows.named:
            usable &= ~self._changes(of_rows.named.codes[at], whole if keys.folds else target)
        if keys.names_data_sets:  # No window's past may lie in a later data set than its own.
            names, parts = named_data_sets(of_rows)
            for part in range(len(names) - 1):
                usable &= (parts[first] != part) | ~self._any(parts[at] > part, whole)
        if not usable.any():
            raise Refusal.of("reader.split", f"leaves no window of {of_rows.path} whole")
        times = None
        if of_rows.times:
            times = of_rows.times[0][first[usable]], of_rows.times[1][last[usable]]
        elif keys.group is None and keys.column is None:
            sizes = np.diff(self.borders)
            progress = (spans(np.zeros_like(sizes), sizes)[0] + 1) / np.repeat(sizes, sizes)
            starts = self.starts[usable]
            times = progress[starts + target[0]], progress[starts + target[-1]]
        classes, groups, named = (
            _of(labels, first[usable])
            for labels in (of_rows.classes, of_rows.groups, of_rows.named)
        )
        return Facts(of_rows.path, usable, classes, groups, named, times, of_rows.skipped)

    def _changes(self, codes: Array, steps: range) -> Array:
        return self._any(np.diff(codes, prepend=0) != 0, range(steps.start + 1, steps.stop))


def _of(labels: Labels | None, rows: Array) -> Labels | None:
    if labels is None:
        return None
    used, codes = np.unique(labels.codes[rows], return_inverse=True)
    return Labels(codes.astype(np.int32), lambda code: labels.name(int(used[code])))


def windows_of(reader: ReaderOptions, data_set: str, columns: SplitColumns) -> Windows | None:
    """A file of its own, if no future is read of it, has windows up to its very last row."""
    file = columns.data.file
    if not isinstance(file, Table) or (window := file.options.window) is None:
        return None
    names = file.streams if reader.is_part(data_set) else file.names
    ahead = any(file.streams[name].part == "future" for name in names)
    return _cut(columns, window, reader.window_time, window.horizon * ahead)


def _cut(
    columns: SplitColumns, window: WindowOptions, time: str | int | None, horizon: int
) -> Windows:
    """A row with no series or no time is in none. Equal times keep the order of the file."""
    file, count = columns.data.file, columns.data.parsed.notes.records
    assert isinstance(file, Table)
    if window.series is not None:
        file.header.position(window.series, _SERIES)
    keys = SplitOptions(group=window.series, time=time)
    how = [window.model_dump(), horizon, columns.max_errors, columns.recipe(keys)]
    if (key := hash_of([columns.data.content, count, how])) in _recent and file.inputs():
        return _recent[key]
    try:
        facts = columns.facts(keys, lambda: count)
    except Refusal as refusal:
        raise Refusal(map(_of_series, refusal.problems)) from None
    rows = np.flatnonzero(facts.usable)
    series = np.zeros_like(rows)
    if facts.groups:  # in the order in which they first appear
        series = np.unique(facts.groups.codes, return_index=True)[1][facts.groups.codes]
    order = rows[np.lexsort((facts.times[0] if facts.times else rows, series))]
    sizes = np.unique(series, return_counts=True)[1]
    counts = np.maximum(0, (sizes - window.length - horizon) // window.stride + 1)
    if not counts.any():
        has = f"its longest series has {sizes.max():,}" if facts.groups else f"it has {len(rows):,}"
        raise ExpctlError(
            f"{file.path} gives no record: reader.window takes {window.length + horizon:,} rows, "
            f"and {has}"
        )
    borders, steps = offsets_of(sizes), spans(np.zeros_like(counts), counts)[0]
    starts = np.repeat(borders[:-1], counts) + window.stride * steps
    doubts = tuple(_doubts(facts, order, borders, counts))
    windows = _recent[key] = Windows(key, window.length, horizon, order, borders, starts, doubts)
    if len(_recent) > _MOST_KEPT:
        _recent.popitem(last=False)
    return windows


def _doubts(facts: Facts, order: Array, borders: Array, counts: Array) -> Iterator[str]:
    """`counts` are the windows of each series."""
    at = (np.cumsum(facts.usable) - 1)[order]
    yield from (f"{fault}; the row is in no window" for fault in facts.skipped[:1])
    if facts.groups and len(short := np.flatnonzero(counts == 0)):
        example = facts.groups.name(int(facts.groups.codes[at[borders[short[0]]]]))
        yield f"{facts.path}: {len(short):,} short series, such as {example!r}, give no window"
    if facts.times:
        again = np.diff(facts.times[0][at]) == 0
        again[borders[1:-1] - 1] = False
        if again.any():
            yield (
                f"{facts.path}: {again.sum():,} rows have the time of another in their series; "
                f"if they are of several, name the column that tells them apart in {_SERIES}"
            )


def _of_series(problem: Problem) -> Problem:
    return replace(problem, key=_SERIES) if problem.key == "reader.split.group" else problem
