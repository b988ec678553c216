"""Which trials of a large sweep are checked before it starts."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from expctl.core.randomness import generator
from expctl.sweeps.space import Axis, Values
from expctl.sweeps.trials import is_seed

CHECKED = 32
"""So many trials, or values of one key, are all checked."""
_SPREAD, _DRAWN = 5, 400


def telling_values(axis: Axis) -> list[Any]:
    """A key's values. Of a long row of numbers, the ends, zero and some between."""
    if len(values := list(axis.extremes)) <= CHECKED:
        return values
    kept = [value for value in values if type(value) not in (int, float) or value == 0]
    for kind in (int, float):
        row = sorted(value for value in values if type(value) is kind and value)
        kept += dict.fromkeys([*row[:3], *row[:: len(row) // _SPREAD + 1], *row[-2:]])
    return kept


def sample(axes: Sequence[Axis]) -> Iterator[Values]:
    """Trials that hold all telling values, and then as many pairs of them as `CHECKED` allows.

    Keys of one section go first, since they limit each other, as a width does its heads.
    """
    rows = [telling_values(axis) for axis in axes]
    sections = {n: a.key.partition(".")[0] for n, a in enumerate(axes) if not is_seed(a.key)}
    weights = {
        (a, b): len(axes) ** 2 if sections[a] == sections[b] else 1
        for a, b in itertools.combinations(sections, 2)
    }

    def pairs(point: Sequence[int]) -> set[tuple[int, ...]]:
        return {(a, b, point[a], point[b]) for a, b in weights}

    points = [[n % len(row) for row in rows] for n in range(max(map(len, rows)))]
    drawn = generator(0, "sample").integers([len(row) for row in rows], size=(_DRAWN, len(rows)))
    covered = {pair for point in points for pair in pairs(point)}
    pool = [(point, pairs(point) - covered) for point in drawn.tolist()]
    while len(points) < CHECKED:
        point, new = max(pool, key=lambda each: sum(weights[p[0], p[1]] for p in each[1]))
        if not new:
            break
        points.append(point)
        pool = [(other, left - new) for other, left in pool]
    for point in points:
        yield {axis.key: row[n] for axis, row, n in zip(axes, rows, point, strict=True)}
