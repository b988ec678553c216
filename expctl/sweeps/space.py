"""The keys that a sweep varies, from Hydra's sweep grammar or from `sweep.params`."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from hydra.core.override_parser import types as grammar
from pydantic import JsonValue

from expctl.config import tree
from expctl.config.compose import Composer
from expctl.config.hydra.grammar import plain_value
from expctl.config.literals import swept
from expctl.config.overrides import (
    Override,
    by_hydra,
    key_path,
    parse_value,
    split_outside_brackets,
)
from expctl.config.sweep_options import MAX_TRIALS, Range
from expctl.config.validation import validated
from expctl.core.errors import Refusal
from expctl.core.options import Options
from expctl.core.randomness import generator
from expctl.sweeps.trials import canonical

Values = dict[str, Any]
"""One value for each swept key."""

_NOT_SWEPT = ("hydra", "sweep", "run_dir", "objective", "defaults")


class Axis(Options):
    """One swept key or group."""

    key: str
    choices: tuple[JsonValue, ...] = ()
    range: Range | None = None
    is_group: bool = False

    @property
    def extremes(self) -> Sequence[Any]:
        """The values to check ahead of time."""
        return (self.range.low, self.range.high) if self.range else self.choices

    @property
    def countable(self) -> Sequence[Any] | None:
        """Every value of the key; None for a range of fractions."""
        if self.range is None:
            return self.choices
        low, high = self.range.low, self.range.high
        return range(low, high + 1) if isinstance(low, int) and isinstance(high, int) else None


def grid(axes: Sequence[Axis]) -> list[Values]:
    """Every combination, the last key changing fastest."""
    for axis in axes:
        if axis.range:
            raise Refusal.of(axis.key, "a range needs a search: set sweep.method to tpe or random")
    if (count := math.prod(len(axis.choices) for axis in axes)) > MAX_TRIALS:
        message = f"{count:,} combinations, and the limit is {MAX_TRIALS:,}; search instead"
        raise Refusal.of("sweep", f"{message}, with sweep.method=tpe")
    keys = [axis.key for axis in axes]
    combinations = itertools.product(*(axis.choices for axis in axes))
    return [dict(zip(keys, values, strict=True)) for values in combinations]


def declared(params: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The entries of `sweep.params`, whether their keys are dotted or nested."""
    for key, written in params.items():
        if isinstance(written, Mapping) and not written.keys() & Range.model_fields.keys():
            yield from declared(written, f"{prefix}{key}.")
        elif written is not None:
            yield prefix + key.lstrip("+"), written


def read_axis(key: str, written: Any, composer: Composer, seed: int) -> Axis:
    """A swept key, from a list, a `{low, high, log}` or text in Hydra's grammar."""
    if key_path(key)[0].partition("/")[0] in _NOT_SWEPT:
        raise Refusal.of(key, "is the same for all trials, and cannot be swept")
    if isinstance(written, str):
        written = _by_grammar(key, written, composer, seed)
    if isinstance(written, Mapping):
        return Axis(key=key, range=validated(Range, written, key_path(key)))
    choices = _distinct(written if isinstance(written, list) else [written])
    if not choices:
        raise Refusal.of(key, "has no values to sweep")
    is_group = all(composer.is_choice(Override(key, choice)) for choice in choices)
    return Axis(key=key, choices=choices, is_group=is_group)


def with_numbers(axes: Sequence[Axis], configs: Sequence[tree.Config]) -> tuple[Axis, ...]:
    """The axes, with a var's `1e-3` as a number unless a config or a choice makes text of it."""
    users = [*configs, {"swept": [list(axis.choices) for axis in axes]}]

    def settled(axis: Axis) -> Axis:
        choices = _distinct([swept(choice, key_path(axis.key), users) for choice in axis.choices])
        return axis.model_copy(update={"choices": choices})

    return tuple(map(settled, axes))


def _distinct(choices: Sequence[Any]) -> tuple[Any, ...]:
    return tuple({canonical(choice): choice for choice in choices}.values())


def _by_grammar(key: str, text: str, composer: Composer, seed: int) -> Any:
    parsed, parts = by_hydra(text), split_outside_brackets(text)
    if len(parts) > 1 or parsed is None or not parsed.is_sweep_override():
        return [parse_value(key, part) for part in parts]
    if listed := re.fullmatch(r"\s*choice\(([^=]*)\)\s*", text):  # Hydra would read 1.10 as 1.1.
        return [parse_value(key, part) for part in split_outside_brackets(listed[1])]
    sweep: Any = parsed.value()
    if isinstance(sweep, grammar.IntervalSweep):
        return {"low": sweep.start, "high": sweep.end, "log": "log" in sweep.tags}
    if isinstance(sweep, grammar.Glob):
        return sweep.filter(composer.options(key))
    if isinstance(sweep, grammar.RangeSweep):
        choices = _steps(key, sweep)
    else:
        choices = [plain_value(choice) for choice in sweep.list]
    order = generator(seed, "sweep", key).permutation(len(choices)) if sweep.shuffle else None
    return choices if order is None else [choices[position] for position in order]


def _steps(key: str, sweep: grammar.RangeSweep) -> list[Any]:
    """A range's values, counted in decimal so that range(0.1, 0.4, 0.1) ends with 0.3."""
    bounds = (sweep.start, sweep.stop, sweep.step)
    start, stop, step = (Decimal(str(bound)) for bound in bounds)
    if not (step and all(bound.is_finite() for bound in (start, stop, step))):
        raise Refusal.of(key, "a range needs finite bounds and a step other than 0")
    if (count := math.ceil((stop - start) / step)) > MAX_TRIALS:
        raise Refusal.of(key, f"has {count:,} values, and the limit is {MAX_TRIALS:,}")
    kind = int if all(isinstance(bound, int) for bound in bounds) else float
    return [kind(start + position * step) for position in range(count)]
