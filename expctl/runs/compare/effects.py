"""Which keys mattered: an analysis of variance of the order in which trials came out."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from expctl.core.randomness import generator
from expctl.core.streams import Array
from expctl.runs.compare.table import spelled

NONE_MATTERED = "No key's own effect stands out from the noise of these trials."

_FALSE_ALARMS = 0.05
"""How often, at most, any key is called beyond noise when none has an effect."""
_BANDS, _FEWEST_IN_BAND = 4, 3
_FEWEST_LEFT = 2
"""The degrees of freedom that it takes to say anything about noise."""
_ROUNDING = 1 / 12
"""The variance that a place in an order has from being a whole number."""
_DRAWS = 100_000


@dataclass(frozen=True)
class Effect:
    """How much one key, on its own, decided the order of the trials."""

    key: str
    share: float | None
    """Of the variance in that order, beyond what chance gives. None if too few trials tell."""
    verdict: Literal["mattered", "within noise", "too few trials"]
    best: str | None = None
    """The value, or band of values, that came out best, if the key mattered."""


def effects(
    values: Sequence[Mapping[str, Any]], losses: Sequence[Any], seeds: Sequence[Any] = ()
) -> list[Effect]:
    """Each varied key's effect, largest first. `losses` need only have an order; lower is better.

    A key is judged with all others held in the fit, so that a large effect hides no small one.
    What keys do only together counts as noise. Trials with equal `seeds` may share their luck.
    """
    levels = {key: _levels([each[key] for each in values]) for key in (values[0] if values else ())}
    if not (levels := {key: names for key, names in levels.items() if len(set(names)) > 1}):
        return []
    places = _places(losses)
    columns = {key: _basis([each[key] for each in values], names) for key, names in levels.items()}
    shared = [np.ones((len(places), 1)), *([_columns(list(map(str, seeds)))] if seeds else [])]
    if sum(each.shape[1] - 1 for each in columns.values()) >= len(places) - _FEWEST_LEFT:
        return [Effect(key, None, "too few trials") for key in levels]
    left, rank = _residuals(places, [*shared, *columns.values()])
    freedom, total = len(places) - rank, float(np.var(places)) * len(places)
    found = []
    for key, names in levels.items():
        others = [each for other, each in columns.items() if other != key]
        without, lower_rank = _residuals(places, [*shared, *others])
        if freedom < _FEWEST_LEFT or not (own := rank - lower_rank):
            found.append(Effect(key, None, "too few trials"))
            continue
        noise, gain = max(left @ left / freedom, _ROUNDING), without @ without - left @ left
        share = max(float(gain - own * noise), 0) / (total or 1)
        by_chance = generator(0, "effects").f(own, freedom, _DRAWS)
        if np.mean(by_chance >= gain / own / noise) < _FALSE_ALARMS / len(levels):
            means = without @ (members := _columns(names)) / members.sum(axis=0)
            best = list(dict.fromkeys(names))[int(np.argmin(means))]
            found.append(Effect(key, share, "mattered", best))
        else:
            found.append(Effect(key, share, "within noise"))
    return sorted(found, key=lambda each: (each.verdict != "mattered", -(each.share or 0)))


def sentence(found: Sequence[Effect]) -> str | None:
    """The effects in words, for a terminal."""
    if not (judged := [each for each in found if each.share is not None]):
        return None
    mattered = [f"{e.key} ({e.share:.0%})" for e in judged if e.verdict == "mattered"]
    if not mattered:
        return NONE_MATTERED
    quiet = [each.key for each in judged if each.verdict != "mattered"]
    said = f"Keys that mattered, with their share of the ranking: {', '.join(mattered)}."
    return f"{said} Within noise: {', '.join(quiet)}." if quiet else said


def _levels(values: Sequence[Any]) -> list[str]:
    """A name for each value. Numbers that are seldom tried twice are named by their band."""
    numbers = all(type(value) in (int, float) for value in values)
    distinct = len({json.dumps(value, sort_keys=True) for value in values})
    if not numbers or distinct <= max(_BANDS, min(len(values) // _FEWEST_IN_BAND, 3 * _BANDS)):
        return [spelled(value) for value in values]
    count = max(min(_BANDS, len(values) // _FEWEST_IN_BAND), 2)
    bands = np.searchsorted(np.sort(values), values) * count // len(values)
    names = {}
    for band in set(bands):
        inside = [value for value, own in zip(values, bands, strict=True) if own == band]
        names[band] = " to ".join(dict.fromkeys(map(spelled, (min(inside), max(inside)))))
    return [names[band] for band in bands]


def _basis(values: Sequence[Any], names: Sequence[str]) -> Array:
    """What a key can explain. Bands would hide a steady trend, so their numbers get a curve."""
    if (count := len(set(names))) == len(set(map(spelled, values))):
        return _columns(names)
    return np.vander(_places(values) / len(values) - 0.5, count)


def _places(losses: Sequence[Any]) -> Array:
    """Each one's place in their order. Equal ones share the mean of their places."""
    steps = {loss: step for step, loss in enumerate(sorted(set(losses)))}
    counts = np.bincount(own := [steps[loss] for loss in losses])
    places: Array = (np.cumsum(counts) - (counts - 1) / 2)[own]
    return places


def _columns(names: Sequence[str]) -> Array:
    """A column of ones and zeros for each name."""
    columns: Array = np.equal.outer(names, list(dict.fromkeys(names))).astype(float)
    return columns


def _residuals(places: Array, columns: Sequence[Array]) -> tuple[Array, int]:
    """What a least-squares fit leaves, and the degrees of freedom that it used."""
    design = np.hstack(columns)
    weights, _, rank, _ = np.linalg.lstsq(design, places)
    return places - design @ weights, int(rank)
