"""Format 1 divided `learning_rate` by `minibatch_size`, whatever the criterion counted."""

from itertools import accumulate
from math import gcd
from typing import Any

from expctl.core.schedules import Curve, Schedule, Steps
from expctl.training.options import SgdOptions

ON_THE_MEAN = ("adam", "adadelta")
"""The optimisers whose step is not in proportion to the gradient. They keep their rate."""


def same_steps(sgd: SgdOptions) -> dict[str, Any]:
    """The keys to lay over a section of format 1, for a criterion that counts something else."""
    changes: dict[str, Any] = {}
    if sgd.learning_rate is not None and sgd.optimizer not in ON_THE_MEAN:
        changes["learning_rate_per_sample"] = _per_sample(sgd.learning_rate, sgd)
    learners = [learner.model_dump(exclude_unset=True) for learner in sgd.learners]
    for keys, learner in zip(learners, sgd.learners, strict=True):
        inherits = not keys.keys() & {"learning_rate", "learning_rate_per_sample"}
        if (rate := sgd.learning_rate if inherits else learner.learning_rate) is None:
            continue
        if keys.get("optimizer", sgd.optimizer) in ON_THE_MEAN:
            keys["learning_rate"] = rate.written()
        else:
            keys.pop("learning_rate", None)
            keys["learning_rate_per_sample"] = _per_sample(rate, sgd)
    return changes | ({"learners": learners} if learners else {})


def _per_sample(rate: Schedule, sgd: SgdOptions) -> Any:
    """Where no one schedule can hold the quotient, it is that for the last minibatch size."""
    sizes, last = sgd.minibatch_size, sgd.minibatch_size.values[-1] * sgd.accumulate
    if isinstance(rate, Curve):
        return rate.written() | {
            key: getattr(rate, key) / last for key in ("start", "peak", "final")
        }
    one_rate = len(rate.values) == 1 and not sgd.auto_adjust
    if len(sizes.values) == 1 or (bool(rate.every) != bool(sizes.every) and not one_rate):
        return Steps(tuple(v / last for v in rate.values), rate.repeats, rate.every).written()
    unit = gcd(rate.every or 0, sizes.every or 0) or 1

    def ends(steps: Steps) -> list[int]:
        return [end * (steps.every or unit) // unit for end in accumulate(steps.repeats)]

    def at(steps: Steps, end: int) -> float:
        found = (value for value, own in zip(steps.values, ends(steps), strict=True) if end <= own)
        return next(found, steps.values[-1])

    steered = sgd.auto_adjust and sgd.auto_adjust.rate != "none"  # from where the rates end
    cuts = sorted(c for c in {*ends(rate), *ends(sizes)} if not steered or c <= ends(rate)[-1])
    values = tuple(at(rate, cut) / (at(sizes, cut) * sgd.accumulate) for cut in cuts)
    repeats = tuple(end - begin for begin, end in zip([0, *cuts], cuts, strict=False))
    return Steps(values, repeats, unit if sizes.every else None).written()
