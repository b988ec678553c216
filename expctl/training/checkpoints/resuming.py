"""Going on from the latest checkpoint."""

import logging
from dataclasses import replace

from expctl.training.checkpoints.files import Checkpoints
from expctl.training.checkpoints.format1_moments import with_moments_of_the_mean
from expctl.training.epochs import EpochPlanner
from expctl.training.spec import TrainingSpec
from expctl.training.state import Position, TrainingState

logger = logging.getLogger(__name__)


def resumed_state(
    spec: TrainingSpec, checkpoints: Checkpoints, planner: EpochPlanner
) -> TrainingState | None:
    """The state that a training goes on from, or None if it begins afresh. All ranks call it."""
    if not spec.settings.make_mode:
        return None
    spec.check_continues()
    if (state := checkpoints.load()) is None:
        return None
    if (
        begun := state.progress.cut_short
    ) and state.progress.position.updates != spec.sgd.max_steps:
        state = replace(state, progress=begun)
    state = spec.selection.continued(state, checkpoints.epochs(state.progress.epoch))
    if spec.began_in_format1:
        state = _with_position(state, planner)
        state, before = with_moments_of_the_mean(state, spec, planner), state
        if state is not before:
            logger.warning(
                "This training began when Adam and Adadelta took the mean gradient over "
                "steps; it goes on under the mean over records."
            )
    if spec.triggers.finishes(progress := state.progress):
        logger.info("No further training is necessary.")
    else:
        logger.info(
            "Continuing with epoch %d, minibatch %d.", progress.epoch + 1, progress.minibatch + 1
        )
    return state


def _with_position(state: TrainingState, planner: EpochPlanner) -> TrainingState:
    """Format 1 did not count updates."""
    position = Position(updates=round(planner.duration.updates_by(state.progress.epoch)))
    anchor = state.anchor and _with_position(state.anchor, planner)
    return replace(state.changed(position=position), anchor=anchor)
