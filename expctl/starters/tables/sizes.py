"""How large a table's network is, and how long it trains. `benchmarks/tables.py` measures it."""

from dataclasses import dataclass
from math import sqrt

from expctl.data.encoders.calendars import CALENDAR
from expctl.starters.experiment import HOLDOUT
from expctl.starters.tables.reading import Reading
from expctl.starters.tables.survey import TableSurvey

_HIDDEN = 128
_PRODUCTS = 3e11
"""The multiplications of all forward passes, unless ten epochs need more: a minute on one core."""
_MOST_BINS = 8192
"""Of all columns together."""
_WIDEST = 1024
"""About the most numbers that the embeddings of all columns have together."""
_MOST_FOR_MEMBERS = 4096
"""Inputs and classes. Each member has its own of both, so with more there is only one."""


@dataclass(frozen=True)
class Sizes:
    bins: int
    embedding: int
    """The numbers that stand for each feature. With 1, it is only normalised."""
    hidden: int
    members: int
    minibatch: int
    epochs: int
    patience: int


def sizes_for(table: TableSurvey, reading: Reading) -> Sizes:
    rows = reading.rows * (1 - 2 * HOLDOUT)
    numbers = len(table.features) - len(table.categories) + len(CALENDAR) * len(table.dates)
    embedding = min(max(_WIDEST // max(numbers, 1), 1), 8)
    inputs = numbers * embedding + sum(len(column.values) for column in table.categories)
    classes = sum(len(target.classes) for target in reading.targets)
    members = 8 if inputs + classes <= _MOST_FOR_MEMBERS else 1
    minibatch = 32 if rows < 2000 else 64 if rows < 10_000 else 256
    bins = min(round(1.4 * sqrt(rows)), 255, _MOST_BINS // max(numbers, 1))
    products = members * _HIDDEN * (inputs + _HIDDEN + classes) + numbers * bins * embedding
    affordable = max(round(_PRODUCTS / (products * rows)), 10)
    epochs = min(200 if rows < 300 else 80 if rows < 2000 else 40, affordable)
    return Sizes(bins, embedding, _HIDDEN, members, minibatch, epochs, max(epochs // 2, 10))
