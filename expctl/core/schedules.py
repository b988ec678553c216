"""Values that change during training: by epoch, by samples seen, or along a curve."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
)

from expctl.core.options import Options
from expctl.core.streams import Array

MAX_ENTRIES = 100_000
MAX_REPEATS = 10**12


@dataclass(frozen=True)
class UpdateCount:
    """The points of a `Moment`, counted in updates."""

    done: Array
    """The updates since training began, at each point."""
    by: Callable[[float | None], float]
    """The updates in so many epochs, or with None in all of training."""
    rules: bool
    """Whether the training is laid out in updates, so that all curves go by them."""


@dataclass(frozen=True)
class Moment:
    """Points within one epoch of training at which schedules are read."""

    epoch: int
    """The epoch's number, counted from 0."""
    samples: Array
    """Samples seen since training began, at each point."""
    fraction: Array
    """The share of the epoch that is done, at each point."""
    max_epochs: int
    updates: UpdateCount | None = None


@dataclass(frozen=True)
class Steps:
    """Each value holds for its number of epochs, or of `every` samples; the last for ever."""

    values: tuple[float, ...]
    repeats: tuple[int, ...]
    every: int | None = None

    @property
    def typical(self) -> float:
        """The value to show where there is room for one: the first."""
        return self.values[0]

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        return np.cumsum(self.repeats[:-1]), np.array(self.values, np.float64)

    def at(self, moment: Moment) -> Array:
        if self.every is None:
            position = np.full(len(moment.samples), moment.epoch)
        else:
            position = moment.samples // min(self.every, np.iinfo(np.int64).max)
        ends, values = self._table
        return np.asarray(values[np.searchsorted(ends, position, side="right")])

    def written(self) -> Any:
        pairs = zip(self.values, self.repeats, strict=True)
        text = ":".join(f"{v!r}" + (f"*{n}" if n > 1 else "") for v, n in pairs)
        values = self.values[0] if self.repeats == (1,) else text
        return values if self.every is None else {"values": values, "every": self.every}


class Curve(Options):
    """A linear warm-up from `start` to `peak`, then a decay to `final`."""

    alternatives = (("warmup", "warmup_steps"),)

    peak: NonNegativeFloat
    """The value at the end of the warm-up."""
    warmup: NonNegativeFloat = 0
    """Epochs of warm-up; may be a fraction."""
    warmup_steps: NonNegativeInt | None = None
    """Updates of warm-up. The first has gone one step of the way, and the last is at `peak`."""
    start: NonNegativeFloat = 0
    """The value at which the warm-up starts."""
    decay: Literal["cosine", "linear", "exponential", "none"] = "cosine"
    """The shape of the decay."""
    final: NonNegativeFloat = 0
    """The value at the end of the decay; above 0 for an exponential one."""
    epochs: PositiveFloat | None = None
    """The epoch at whose end the decay ends. Default: the end of training."""

    @property
    def values(self) -> tuple[float, ...]:
        return (self.start, self.peak, self.final)

    @property
    def typical(self) -> float:
        return self.peak

    @property
    def ends_with_training(self) -> bool:
        return self.epochs is None and self.decay != "none"

    def _timing(self, moment: Moment) -> tuple[Array, float, float]:
        """Now, the warm-up's end and the decay's: all in epochs, or all in updates."""
        count = moment.updates
        if self.warmup_steps is None and not (count and count.rules):
            return moment.epoch + moment.fraction, self.warmup, self.epochs or moment.max_epochs
        assert count is not None
        warm = count.by(self.warmup) if self.warmup_steps is None else self.warmup_steps
        return count.done, warm, warm if self.decay == "none" else count.by(self.epochs)

    def at(self, moment: Moment) -> Array:
        now, warm, end = self._timing(moment)
        span = max(end - warm, 1e-12)
        done = np.clip(now - warm, 0, span) / span
        if self.decay == "exponential":
            decayed = self.peak ** (1 - done) * self.final**done
        else:
            fallen = {"cosine": (1 - np.cos(np.pi * done)) / 2, "linear": done, "none": 0 * done}
            decayed = self.peak + (self.final - self.peak) * fallen[self.decay]
        with np.errstate(over="ignore"):  # After the warm-up, where it is not used.
            risen = now if self.warmup_steps is None else now + 1
            rising = self.start + (self.peak - self.start) * risen / max(warm, 1e-12)
        return np.asarray(np.where(now < warm, rising, decayed))

    def written(self) -> Any:
        return self.model_dump(exclude={"warmup_steps" if self.warmup_steps is None else "warmup"})


class BySamples(Options):
    """Values that step by samples seen, counted across epochs."""

    values: float | str | list[float | str]
    """A schedule whose entries each last `every` samples."""
    every: PositiveInt
    """Samples per entry."""


Schedule = Steps | Curve


def constant(value: float) -> Steps:
    return Steps((value,), (1,))


def parse_schedule(written: Any) -> Schedule:
    """Read a number, a list, `0.1*5:0.01`, `{values, every}` or a curve."""
    if isinstance(written, Steps | Curve):
        return written
    if not isinstance(written, Mapping):
        return _steps(written, None)
    if "values" in written or "every" in written:
        by_samples = BySamples.model_validate(written)
        return _steps(by_samples.values, by_samples.every)
    curve = Curve.model_validate(written)
    if curve.decay == "exponential" and curve.final == 0:
        raise ValueError("an exponential decay needs a final value above 0")
    return curve


def _steps(written: Any, every: int | None) -> Steps:
    items = written if isinstance(written, list | tuple) else [written]
    entries = [entry for item in items for entry in str(item).split(":")]
    if not 0 < len(entries) <= MAX_ENTRIES:
        raise ValueError(f"a schedule has 1 to {MAX_ENTRIES:,} entries, not {len(entries):,}")
    values, repeats = zip(*map(_entry, entries), strict=True)
    return Steps(values, repeats, every)


def _entry(entry: str) -> tuple[float, int]:
    number, star, times = entry.partition("*")
    try:
        value, repeats = float(number), int(times) if star else 1
    except ValueError:
        value, repeats = math.nan, 0
    if not math.isfinite(value) or not 0 < repeats <= MAX_REPEATS:
        comma = "write numbers with no comma, as in 0.5 or 1024; " * ("," in entry)
        hint = f"{comma}a schedule reads like 0.1*5:0.01"
        raise ValueError(f"{entry.strip()!r} is not a number or number*epochs; {hint}")
    return value, repeats


def _of(allowed: Callable[[float], bool], rule: str, *, curves: bool = True) -> PlainValidator:
    def validate(written: Any) -> Schedule:
        schedule = parse_schedule(written)
        if isinstance(schedule, Curve) and not curves:
            raise ValueError("cannot follow a curve; give a list or {values, every}")
        for value in schedule.values:
            if not allowed(value):
                raise ValueError(f"must be {rule}, not {value:g}")
        return schedule

    listed = float | str | list[float | str] | BySamples
    return PlainValidator(validate, json_schema_input_type=listed | Curve if curves else listed)


_written = PlainSerializer(lambda schedule: schedule.written())

RateSchedule = Annotated[Schedule, _of(lambda v: v >= 0, "0 or more"), _written]
FractionSchedule = Annotated[Schedule, _of(lambda v: 0 <= v < 1, "from 0 to below 1"), _written]
SizeSchedule = Annotated[
    Steps,
    _of(lambda v: 1 <= v < 2**31 and v == int(v), "a whole number above 0", curves=False),
    _written,
]
