"""Adam's and Adadelta's moments in checkpoints of format 1.

They are of the summed gradient over the samples, and not over the criterion's count. Left so, the
squares would lag behind the larger gradients, and the next steps be several times too long.
"""

from dataclasses import replace

import numpy as np

from expctl.graph.analysis.counting import criterion_counts_apart
from expctl.training.epochs import EpochPlanner
from expctl.training.spec import TrainingSpec
from expctl.training.state import TrainingState

_POWERS = {"adam": {"velocity": 1, "squares": 2}, "adadelta": {"squares": 2}}


def with_moments_of_the_mean(
    state: TrainingState, spec: TrainingSpec, planner: EpochPlanner
) -> TrainingState:
    """The state with moments of the criterion's mean; the same object if they already are."""
    learners, progress = spec.learners, state.progress
    powers = {
        (parameter, name): power
        for parameter, number in learners.learner_of.items()
        for name, power in _POWERS.get(learners.options[number].optimizer, {}).items()
    }
    terms = progress.samples + (progress.sums[0][1] if progress.sums else 0)
    if not (powers and terms and criterion_counts_apart(spec.model.graph)):
        return state
    begun = planner.epoch(progress.epoch, progress.control).minibatches
    samples = (
        progress.epoch * planner.order.epoch_samples + begun.samples[: progress.minibatch].sum()
    )
    ratio = float(samples / terms)
    optimizer = {parameter: dict(kept) for parameter, kept in state.step.optimizer.items()}
    for (parameter, name), power in powers.items():
        if kept := optimizer.get(parameter):
            kept[name] = np.asarray(kept[name] * ratio**power)
    anchor = state.anchor and with_moments_of_the_mean(state.anchor, spec, planner)
    return replace(state, step=state.step._replace(optimizer=optimizer), anchor=anchor)
