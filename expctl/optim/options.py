"""The flat keys of an update: those of the rate, of every optimiser and of every addition."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, create_model
from pydantic.fields import FieldInfo

from expctl.core.options import Options
from expctl.core.schedules import Moment, RateSchedule
from expctl.core.streams import Array
from expctl.optim import OPTIMIZERS
from expctl.optim.additions import AFTER, BEFORE
from expctl.optim.base import Transform

if TYPE_CHECKING:
    _OptimizerName = str
else:
    _OptimizerName = Literal[tuple(OPTIMIZERS)]


class _RateOptions(Options):
    alternatives: ClassVar[tuple[tuple[str, str], ...]] = (
        ("learning_rate", "learning_rate_per_sample"),
    )

    optimizer: _OptimizerName = "sgd"
    """The update rule."""
    learning_rate: RateSchedule | None = None
    """The rate on the gradient of the criterion's mean, for a full minibatch. A schedule."""
    learning_rate_per_sample: RateSchedule | None = None
    """The rate on the summed gradient. A schedule."""


RATE_KEYS = tuple(_RateOptions.model_fields)
"""The keys that belong to no transform."""


def transforms_of(optimizer: str) -> list[type[Transform]]:
    """The chain of an optimiser, in order. One that has an addition's key does that work itself."""
    own = OPTIMIZERS[optimizer]
    before, after = (
        [each for each in side if each.switch not in own.model_fields] for side in (BEFORE, AFTER)
    )
    return [*before, own, *after]


def _flat_field(owners: dict[str, FieldInfo]) -> tuple[Any, Any]:
    """One key for its fields by optimiser, where "" stands for an addition.

    It has the first one's type. Unless they agree on a default, null leaves it to each its own.
    """
    first = next(iter(owners.values()))
    agree = all(not f.is_required() and f.default == first.default for f in owners.values())
    meanings: dict[str, list[str]] = defaultdict(list)
    for name, field in owners.items():
        own = "" if agree or field.is_required() else f" (default {field.default})"
        meanings[field.description or ""] += [name + own] if name else []
    description = " ".join(
        f"{', '.join(names)}: {text[:1].lower()}{text[1:]}" if names else text
        for text, names in meanings.items()
    )
    kind = first.rebuild_annotation()
    default = first.default if agree else None
    return kind if agree else kind | None, Field(default=default, description=description)


def _flat_options() -> type[_RateOptions]:
    owners: dict[str, dict[str, FieldInfo]] = defaultdict(dict)
    transforms = [*(("", each) for each in (*BEFORE, *AFTER)), *OPTIMIZERS.items()]
    for name, transform in transforms:
        for key, field in transform.model_fields.items():
            if key not in RATE_KEYS:
                owners[key][name] = field
    fields: dict[str, Any] = {key: _flat_field(found) for key, found in owners.items()}
    flat: type[_RateOptions] = create_model("FlatKeys", __base__=_RateOptions, **fields)
    pairs = (pair for _, transform in transforms for pair in transform.alternatives)
    flat.alternatives = tuple(dict.fromkeys([*flat.alternatives, *pairs]))
    return flat


if TYPE_CHECKING:
    _FlatOptions = _RateOptions
else:
    _FlatOptions = _flat_options()


class UpdateOptions(_FlatOptions):
    """An update rule with its rates."""

    def rate_per_sample(self, moment: Moment, sizes: Array) -> Array:
        """The scheduled rate of updates of these configured sizes; 0 if the keys give none."""
        if self.learning_rate is not None:
            return np.asarray(self.learning_rate.at(moment) / sizes)
        if self.learning_rate_per_sample is not None:
            return self.learning_rate_per_sample.at(moment)
        return np.zeros(len(sizes))
