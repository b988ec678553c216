"""Adam's and Adadelta's moments in checkpoints of format 1.

They are of the summed gradient over the samples, and not over the criterion's count. Left so, the
squares would lag behind the larger gradients, and the next steps be several times too long.
"""

import numpy as np

from expctl.backends.tf.stepper import SLOT
from expctl.graph.analysis.counting import criterion_counts_apart
from expctl.training.state import TrainingState
from expctl.training.worker import Worker

_POWERS = {"adam": {"velocity": 1, "squares": 2}, "adadelta": {"squares": 2}}


def with_moments_of_the_mean(state: TrainingState, worker: Worker) -> TrainingState:
    """The state with moments of the criterion's mean; the same object if they already are."""
    learners, progress = worker.learners, state.progress
    powers = {
        f"{SLOT}{name}/{slot}": power
        for name, number in learners.learner_of.items()
        for slot, power in _POWERS.get(learners.options[number].optimizer, {}).items()
    }
    terms = progress.samples + (progress.sums[0][1] if progress.sums else 0)
    if not (powers and terms and criterion_counts_apart(worker.spec.model.graph)):
        return state
    begun = worker.epoch(progress.epoch, size=progress.control.size).minibatches
    samples = (
        progress.epoch * worker.order.epoch_samples + begun.samples[: progress.minibatch].sum()
    )
    ratio = float(samples / terms)
    tensors = {
        name: np.asarray(np.asarray(x) * ratio ** powers[name]) if name in powers else x
        for name, x in state.tensors.items()
    }
    anchor = state.anchor and with_moments_of_the_mean(state.anchor, worker)
    return TrainingState(tensors, progress, anchor)
