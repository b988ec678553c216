"""The update that an `sgd` section means, in words and formulas, as `check` prints it."""

from collections.abc import Iterator

from expctl.core.schedules import Curve, Schedule
from expctl.core.wording import first_few
from expctl.graph.graph import Graph
from expctl.optim.options import UpdateOptions
from expctl.training.learners import Learners
from expctl.training.options import SgdOptions

_NAMES_SHOWN = 4


def update_lines(sgd: SgdOptions, graph: Graph) -> Iterator[str]:
    """Of the first full update. Learners come in the order in which they move."""
    learners, size = Learners.of(sgd, graph), int(sgd.sizes.values[0]) * sgd.accumulate
    samples = None if sgd.minibatch_records else size
    counted = f"{size:,} samples" if samples else f"{size:,} records"
    yield f"g is the gradient of the criterion's mean over {counted}"
    for objective in learners.objectives:
        for number in sorted(set(objective.chain_of.values())):
            names = [name for name, own in objective.chain_of.items() if own == number]
            options, every = learners.options[number], learners.every.get(number)
            is_all = len(names) == len(graph.parameters)
            who = "all parameters" if is_all else first_few(names, _NAMES_SHOWN)
            when = f", in one update of {every}" if every else ""
            yield f"{who}: {options.optimizer} on {objective.criterion}{when}"
            yield f"  lr = {_rate(options, samples)}"
            for transform in learners.chains[number].transforms:
                yield from (f"  {line}" for line in transform.formula(samples))
    if sgd.average:
        yield f"validated and saved: mean = {sgd.average:g}·mean + {1 - sgd.average:g}·w"


def _rate(options: UpdateOptions, samples: int | None) -> str:
    if options.learning_rate_per_sample:
        return f"{samples or 'its samples'} times {_course(options.learning_rate_per_sample)}"
    return _course(options.learning_rate) if options.learning_rate else "what auto_adjust finds"


def _course(rate: Schedule) -> str:
    if not isinstance(rate, Curve):
        return f"{rate.values[0]:g}" + f" at first, and {rate.values[-1]:g} at last" * (
            len(rate.values) > 1
        )
    warm, unit = (rate.warmup_steps, "update") if rate.warmup_steps else (rate.warmup, "epoch")
    rise = f"{rate.start:g} to {rate.peak:g} in {warm:g} {unit}{'s' * (warm != 1)}"
    fall = f", then {rate.decay} to {rate.final:g}" * (rate.decay != "none")
    return (rise if warm else f"{rate.peak:g}") + fall
