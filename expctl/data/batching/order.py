"""Which records go into which minibatch. It depends on the seed and the epoch alone.

The data is read in endless passes, each in its own order. An epoch is a stretch of them, and a
minibatch ends where an epoch or a pass does.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from expctl.core.randomness import generator
from expctl.core.schedules import Moment, Steps
from expctl.core.streams import Array
from expctl.data.columns import offsets_of, spans
from expctl.data.dataset import DataSet


@dataclass(frozen=True)
class Minibatches:
    """Minibatch k holds entries bounds[k] to bounds[k + 1] of `records`, `places` and `windows`."""

    records: Array
    places: Array
    """Each record's number in the whole line of passes."""
    bounds: Array
    samples: Array
    """Each minibatch's real samples over all ranks: those of its longest stream."""
    sizes: Array
    """Each minibatch's configured size, in samples or in records."""
    starts: Array
    """The samples seen before each minibatch, since training began."""
    windows: Array | None = None
    """Under truncation, for each entry: first step, end, whether it goes on, and its slot."""

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, chosen: slice | Array) -> "Minibatches":
        if isinstance(chosen, slice):
            first, stop, _ = chosen.indices(len(self))
            bounds = self.bounds[first : stop + 1]
            entries: slice | Array = slice(bounds[0], bounds[-1])
            bounds = bounds - bounds[0]
        else:
            entries, bounds = spans(self.bounds[chosen], self.bounds[chosen + 1])
        picked = self._entries(entries, bounds)
        return replace(
            picked,
            samples=self.samples[chosen],
            sizes=self.sizes[chosen],
            starts=self.starts[chosen],
        )

    def owners(self, ranks: int) -> Array:
        """The rank of each entry: records, or under truncation slots, are dealt in turn."""
        return (self.places if self.windows is None else self.windows[:, 3]) % ranks

    def share(self, rank: int, ranks: int) -> "Minibatches":
        """One rank's records of each minibatch. Some minibatches may be empty."""
        mine = self.owners(ranks) == rank
        return self._entries(mine, offsets_of(mine)[self.bounds])

    def _entries(self, entries: slice | Array, bounds: Array) -> "Minibatches":
        windows = None if self.windows is None else self.windows[entries]
        records, places = self.records[entries], self.places[entries]
        return replace(self, records=records, places=places, bounds=bounds, windows=windows)


SizeAt = Callable[[int, int], int]
"""A minibatch's size, by the samples before it in training and the minibatches in its pass."""


@dataclass
class Order:
    data: DataSet
    epoch_size: int = 0
    seed: int | None = None
    """The seed of the shuffles. None keeps the file's order."""
    bucket: bool = False
    truncation: int | None = None
    by_records: bool = False
    """Whether sizes count records, and not samples."""

    def __post_init__(self) -> None:
        by_axis = {s.axis: self.data.lengths(name) for name, s in self.data.streams.items()}
        self._axes = [lengths for lengths in by_axis.values() if lengths is not None]
        if self._axes and None in by_axis:
            self._axes.append(np.ones(len(self.data), np.int64))
        self._shuffled: tuple[int, Array, Array | None] | None = None

    @cached_property
    def lengths(self) -> Array | None:
        """Each record's samples, by its longest stream; None if there are no sequences."""
        return np.maximum.reduce([*self._axes, np.ones_like(self._axes[0])]) if self._axes else None

    @cached_property
    def pass_samples(self) -> int:
        return len(self.data) if self.lengths is None else int(self.lengths.sum())

    @property
    def epoch_samples(self) -> int:
        return self.epoch_size or self.pass_samples

    @property
    def cuts_alike(self) -> bool:
        """Whether all epochs have as many minibatches as each other, at one size."""
        even = self.lengths is None or self.by_records or self.seed is None
        return not self.epoch_size and (even or not np.ptp(self._axes, axis=1).any())

    def samples_in(self, size: float) -> int:
        """The samples of a minibatch of this size; if it counts records, on average."""
        return int(size * self.pass_samples // len(self.data) if self.by_records else size)

    def epoch(
        self, epoch: int, sizes: Steps, epoch_of: Callable[[int], int] | None = None
    ) -> Minibatches:
        """The minibatches of an epoch, counted from 0. A sequence belongs where it starts.

        `epoch_of` gives the epoch at which each minibatch reads `sizes`, if it is not this one.
        """
        begin, end = epoch * self.epoch_samples, (epoch + 1) * self.epoch_samples
        passes = range(begin // self.pass_samples, (end - 1) // self.pass_samples + 1)
        pieces = [self._piece(each, begin, end) for each in passes]
        records = np.concatenate([piece[0] for piece in pieces])
        _, first_place, first_sample = pieces[0]
        fixed = len(sizes.values) == 1 or not (sizes.every or epoch_of)

        def size_at(sample: int, minibatch: int) -> int:
            number = epoch_of(minibatch) if epoch_of else epoch
            return int(sizes.at(Moment(number, np.array([sample]), np.zeros(1), 0))[0])

        size = size_at(first_sample, 0)
        if self.truncation:
            sizing: SizeAt = (lambda *_: size) if fixed else size_at
            return self._windows(records, first_place, first_sample, sizing)
        return joined([self._cut(*piece, size if fixed else size_at) for piece in pieces])

    def _piece(self, pass_number: int, begin: int, end: int) -> tuple[Array, int, int]:
        """The records of a pass that start in [begin, end), and the first's place and sample."""
        if self._shuffled is None or self._shuffled[0] != pass_number:
            count = len(self.data)
            shuffled = self.seed is not None
            order = (
                generator(self.seed or 0, "shuffle", pass_number).permutation(count)
                if shuffled
                else np.arange(count)
            )
            self._shuffled = (
                pass_number,
                order,
                None if self.lengths is None else offsets_of(self.lengths[order]),
            )
        _, order, offsets = self._shuffled
        origin = pass_number * self.pass_samples
        span = np.clip([begin - origin, end - origin], 0, self.pass_samples)
        first, stop = map(int, span if offsets is None else np.searchsorted(offsets, span))
        sample = first if offsets is None else int(offsets[first])
        return order[first:stop], pass_number * len(order) + first, origin + sample

    def _cut(self, records: Array, place: int, sample: int, size: int | SizeAt) -> Minibatches:
        """Whole records are added while every stream stays within the size; at least one is."""
        places = place + np.arange(len(records))
        if self.lengths is None and isinstance(size, int):
            bounds = np.append(np.arange(0, len(records), size), len(records))
            sizes = np.full(len(bounds) - 1, size)
            return Minibatches(
                records, places, bounds, np.diff(bounds), sizes, sample + bounds[:-1]
            )
        bucketed = self.bucket and self.seed is not None and self.lengths is not None
        lengths = np.ones(len(records), np.int64) if self.lengths is None else self.lengths[records]
        if bucketed:
            by_length = np.argsort(lengths, kind="stable")
            records, lengths = records[by_length], lengths[by_length]
        seen = offsets_of(lengths)
        filled = [offsets_of(axis[records]) for axis in self._axes] or [seen]
        limited = [np.arange(len(records) + 1)] if self.by_records else filled
        cuts: list[int] = [0]
        configured: list[int] = []
        while (first := cuts[-1]) < len(records):
            at = sample + int(seen[first]), len(configured)
            configured.append(size if isinstance(size, int) else size(*at))
            fitting = min(int(f.searchsorted(f[first] + configured[-1], "right")) for f in limited)
            cuts.append(max(fitting - 1, first + 1))
        bounds = np.array(cuts)
        samples = np.maximum(np.maximum.reduce([np.diff(f[bounds]) for f in filled]), 1)
        cut = Minibatches(
            records,
            places,
            bounds,
            samples,
            np.array(configured, np.int64),
            sample + seen[bounds[:-1]],
        )
        if not bucketed:
            return cut
        mixed = generator(self.seed or 0, "buckets", place).permutation(len(cut))
        starts = sample + offsets_of(np.diff(seen[bounds])[mixed])[:-1]
        return replace(cut[mixed], places=places, starts=starts)

    def _windows(self, records: Array, place: int, sample: int, size_at: SizeAt) -> Minibatches:
        """Each slot is a queue of sequences laid end to end; a minibatch takes a window of each."""
        assert self.truncation is not None
        lengths = self._axes[0][records].tolist()
        running: dict[int, tuple[int, int]] = {}
        entries: list[tuple[int, int, int, bool, int]] = []
        sizes: list[int] = []
        bounds, samples, waiting = [0], [], 0
        while running or waiting < len(records):
            sizes.append(size_at(sample, len(sizes)))
            slots, steps = max(1, sizes[-1] // self.truncation), 0
            for slot in sorted({*range(min(slots, len(records))), *running}):
                room = self.truncation
                while room and (slot in running or (slot < slots and waiting < len(records))):
                    if slot not in running:
                        running[slot], waiting = (waiting, 0), waiting + 1
                    number, begin = running.pop(slot)
                    end = min(begin + room, lengths[number])
                    entries.append((number, begin, end, end < lengths[number], slot))
                    if end < lengths[number]:
                        running[slot] = number, end
                    room -= end - begin
                steps += self.truncation - room
            bounds.append(len(entries))
            samples.append(max(steps, 1))
            sample += steps
        table, counts = np.array(entries, np.int64).reshape(-1, 5), np.array(samples, np.int64)
        starts = sample - counts.sum() + offsets_of(counts)[:-1]
        numbers, configured = table[:, 0], np.array(sizes, np.int64)
        return Minibatches(
            records[numbers],
            place + numbers,
            np.array(bounds),
            counts,
            configured,
            starts,
            table[:, 1:],
        )


def joined(parts: list[Minibatches]) -> Minibatches:
    """These minibatches end to end."""
    if len(parts) == 1:
        return parts[0]
    names = ["records", "places", "samples", "sizes", "starts"]
    names += [] if parts[0].windows is None else ["windows"]
    fields = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    counts = np.concatenate([np.diff(part.bounds) for part in parts])
    return Minibatches(bounds=offsets_of(counts), **fields)
