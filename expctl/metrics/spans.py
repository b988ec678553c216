"""F1 of the entities that tags such as B-PER, I-PER and O mark in sequences."""

import re
from functools import lru_cache

import numpy as np

from expctl.core.streams import Array
from expctl.metrics.base import Argument, Samples, Scarcity, independent, metric
from expctl.metrics.classes import ClassMetric, true_classes
from expctl.metrics.summed import SummedMetric, share

_INSIDE = re.compile(r"([BIESLU])(?:-(.+))?")
_OUTSIDE = re.compile(r"O|<.*>")
"""Marks such as `<s>` and `<unk>` are in no entity either."""


@metric("span_f1")
class SpanF1(ClassMetric, SummedMetric):
    """F1 of the entities in B-/I-/O tags, as conlleval counts them: an entity is right if its
    type, its first step and its last step are."""

    needs_sequences = True

    def check(self, *arguments: Argument) -> None:
        super().check(*arguments)
        if len((z := arguments[1]).shape) != 1:
            raise ValueError(f"{z}, not one score for each tag")

    def check_class_names(self, names: tuple[str, ...] | None) -> None:
        if names is None:
            raise ValueError("the tags have no names; give a stream with `categorical: true`")
        for name in names:
            if not (_INSIDE.fullmatch(name) or _OUTSIDE.fullmatch(name)):
                raise ValueError(f"the tag {name!r} is not O, B-<type> or I-<type>")

    def terms(self, samples: Samples) -> Array:
        """At each step: whether a right, a true and a predicted entity begin there."""
        labels, z = samples.inputs
        tags, labelled = true_classes(labels)
        true_type, true_end = _entities(tags, labelled, samples)
        predicted_type, predicted_end = _entities(z.argmax(1), labelled, samples)
        right = (true_end > 0) & (true_end == predicted_end) & (true_type == predicted_type)
        return np.stack([right, true_end > 0, predicted_end > 0], 1)

    def score(self, sums: Array) -> Array:
        return share(2 * sums[:, 0], sums[:, 1] + sums[:, 2])

    def scarcity(self, state: Array, group_size: float) -> Scarcity:
        return Scarcity(support=float(independent(state[:, 1], group_size)))


def _entities(tags: Array, labelled: Array, samples: Samples) -> tuple[Array, Array]:
    """Each step's type, and the step after the entity that begins there, or 0 if none does."""
    types, opens, closes = (table[tags] for table in _tag_tables(samples.class_names))
    types = types * labelled
    breaks = opens | np.r_[True, closes[:-1] | (types[1:] != types[:-1])]
    breaks[samples.starts] = True
    firsts, ends = np.flatnonzero(breaks), np.zeros(len(tags), np.intp)
    ends[firsts] = np.r_[firsts[1:], len(tags)]
    return types, ends * (types > 0)


@lru_cache(maxsize=8)
def _tag_tables(names: tuple[str, ...]) -> tuple[Array, Array, Array]:
    """For each tag: its type's number, 0 outside; whether it opens; whether it closes."""
    numbers: dict[str | None, int] = {}
    matches = [_INSIDE.fullmatch(name) for name in names]
    types = [numbers.setdefault(m[2], len(numbers) + 1) if m else 0 for m in matches]
    letters = [m[1] if m else "O" for m in matches]
    return np.array(types), np.isin(letters, list("BSU")), np.isin(letters, list("ESLU"))
