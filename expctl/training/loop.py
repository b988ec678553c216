"""The epoch loop."""

import logging
import math
import time
from dataclasses import replace
from functools import partial

import numpy as np

from expctl.core.signals import Interrupted, StopRequest, stop_signals
from expctl.evaluation.scoring import Evaluation
from expctl.evaluation.totals import Totals, added_up
from expctl.graph.model import Model
from expctl.parallel.communicator import Communicator
from expctl.runs.monitor import Monitor, Result
from expctl.training.auto_adjust.controller import Controller
from expctl.training.checkpoints.format1_moments import with_moments_of_the_mean
from expctl.training.checkpoints.model_files import epoch_path
from expctl.training.checkpoints.saver import Saver, model_at
from expctl.training.distributed.team import Team
from expctl.training.epoch_log import EpochLog
from expctl.training.options import AutoAdjust
from expctl.training.selection import Selection
from expctl.training.spec import TrainingSpec
from expctl.training.state import Control, Progress, TrainingState
from expctl.training.worker import Epoch, Worker

logger = logging.getLogger(__name__)


class Trainer:
    def __init__(self, spec: TrainingSpec, communicator: Communicator, monitor: Monitor) -> None:
        self.spec, self.monitor, self.graph = spec, monitor, spec.model.graph
        self.evaluation = Evaluation(spec.settings.precision, communicator)
        self.selection = Selection.of(self.graph, spec.sgd)
        auto = spec.sgd.auto_adjust or AutoAdjust()
        judged = self.selection.directions.get(auto.metric or self.graph.reported[0])
        self.controller = Controller(spec.sgd, auto, maximize=judged == "higher")
        self.worker = Worker(spec)
        self.team = Team(self.worker, communicator)
        self.store = Saver(spec, self.team)
        self.model = spec.model
        self.epochs: list[Result] = []

    def train(self) -> Result:
        state = self._first_state()
        self.monitor.training_began(self.spec.max_epochs, self.epochs)
        with stop_signals(wait=True) as stop:
            while state.progress.epoch < self.spec.max_epochs and not state.progress.stopped:
                state = self._epoch(state, stop)
                if signal := self.team.stop_signal(stop):
                    raise Interrupted(signal)
        return self._finish(state)

    def _first_state(self) -> TrainingState:
        spec, state = self.spec, None
        self.team.check_alike()
        if spec.settings.make_mode:
            spec.check_continues()
            state = self.store.checkpoints.load()
        if state:
            self.model = model_at(self.model, state)
            self.epochs = self.store.checkpoints.epochs(state.progress.epoch)
            state = self.selection.continued(state, self.epochs)
            if spec.began_in_format1:
                state, before = with_moments_of_the_mean(state, self.worker), state
                if state is not before:
                    logger.warning(
                        "This training began when Adam and Adadelta took the mean gradient over "
                        "steps; it goes on under the mean over records."
                    )
            epoch, minibatch = state.progress.epoch, state.progress.minibatch
            if epoch == spec.max_epochs or state.progress.stopped:
                logger.info("No further training is necessary.")
            else:
                logger.info("Continuing with epoch %d, minibatch %d.", epoch + 1, minibatch + 1)
        self.team.ranks.barrier()
        self.store.begin(state)
        statistics = [node.name for node in self.graph.precomputed]
        self.model = self.evaluation.precomputed(self.model, spec.data, statistics)
        return state or TrainingState(
            self.worker.stepper.initial_state(self.model.tensors), Progress()
        )

    def _epoch(self, state: TrainingState, stop: StopRequest) -> TrainingState:
        """Choose the rate and size, train, validate, judge and save."""
        number, options = state.progress.epoch, self.controller.options
        if not state.progress.minibatch:
            if options.rate == "after_epoch" and options.rollback and state.anchor is None:
                state = replace(state, anchor=state)
            verdict = self.controller.before(state.progress, partial(self._trial, state))
            if verdict.stop:
                return state.changed(stopped=verdict.stop)
            state = state.changed(control=verdict.control)
        epoch = self.worker.epoch(number, state.progress.control.rate, state.progress.control.size)
        log = EpochLog(self.worker, epoch, state.progress.minibatch)
        state, totals = self._minibatches(state, epoch, log, stop)

        model, progress = model_at(self.model, state), state.progress
        finite = _is_finite(totals) and all(np.isfinite(x).all() for x in model.tensors.values())
        if not finite and not (state.anchor and self.controller.judges(number)):
            raise self.team.divergence(progress, criterion=not _is_finite(totals))
        result = {
            "epoch": number + 1,
            "samples": totals.samples,
            "seconds": progress.seconds,
            "metrics": totals.means,
        }
        log.trained(totals, progress.samples + totals.samples, progress.seconds)
        scores = self._validate(model, log) if finite else None

        value = self.controller.value(totals.means, scores) if finite else math.nan
        anchor = state.anchor.progress.control if state.anchor else Control()
        verdict = self.controller.after(number, progress.control, anchor, value)
        if verdict.roll_back and state.anchor:
            return self._roll_back(
                state.anchor.changed(control=verdict.control, stopped=verdict.stop)
            )
        progress = progress.changed(
            epoch=number + 1,
            minibatch=0,
            sums=None,
            seconds=0,
            samples=progress.samples + totals.samples,
            control=verdict.control,
            stopped=verdict.stop,
        )
        if scores is not None:
            result["validation"] = scores
            progress = self.selection.after_validation(progress, scores)
        state = TrainingState(
            state.tensors, progress, state.anchor if (number + 1) % options.interval else None
        )
        self.store.epoch(model, result, state)
        self.epochs.append(result)
        self.monitor.epoch_ended(self.epochs)
        return state

    def _minibatches(
        self, state: TrainingState, epoch: Epoch, log: EpochLog, stop: StopRequest
    ) -> tuple[TrainingState, Totals]:
        """Train to the end of the epoch, or until the criterion is no longer finite."""
        names, done, every = (
            self.graph.averaged,
            state.progress.minibatch,
            self.spec.sgd.checkpoint_every,
        )
        totals = Totals(
            self.graph, names, np.array(state.progress.sums or [[0.0, 0.0]] * len(names))
        )
        began, count = time.perf_counter() - state.progress.seconds, len(epoch.minibatches)
        for tensors, sums in self.team.run(state.tensors, epoch, done):
            before, totals = totals, replace(totals, table=added_up(totals.table, sums)[-1])
            log.minibatches(done, sums)
            first, done, seconds = done, done + len(sums), time.perf_counter() - began
            state = replace(state, tensors=tensors).changed(
                minibatch=done, sums=totals.table.tolist(), seconds=seconds
            )
            if not _is_finite(totals):
                break
            self.monitor.stepped(
                epoch.number + 1, done / count, totals.samples - before.samples, totals.means
            )
            signal = self.team.stop_signal(stop)
            if done < count and (signal or (every and done // every > first // every)):
                self.store.checkpoint(state)
                if signal:
                    raise Interrupted(signal)
        return state, totals

    def _trial(self, state: TrainingState, rate: float, size: int | None, samples: int) -> float:
        """The mean criterion over the coming epoch's first samples. The state stays as it is."""
        epoch = self.worker.epoch(state.progress.epoch, rate, size)
        starts = epoch.minibatches.starts
        stop = int(np.searchsorted(starts, starts[:1].sum() + samples))
        table = np.zeros((len(self.graph.averaged), 2))
        for _, sums in self.team.run(state.tensors, epoch, 0, stop):
            table = added_up(table, sums)[-1]
        mean = float(table[0, 0]) / max(float(table[0, 1]), 1)
        logger.debug(
            "Trial at learningRatePerSample = %.8g, minibatchSize = %s: %.8g",
            rate,
            size or "as scheduled",
            mean,
        )
        return mean if math.isfinite(mean) else math.nan

    def _validate(self, model: Model, log: EpochLog) -> dict[str, float] | None:
        if self.spec.validation is None:
            return None
        scores = self.evaluation.score(model, self.spec.validation, self.graph.reported)
        log.validated(scores)
        return scores.values

    def _roll_back(self, state: TrainingState) -> TrainingState:
        logger.info(
            "Loading (rolling back to) previous model with best training-criterion value: %s.",
            epoch_path(self.spec.model_path, state.progress.epoch),
        )
        self.store.roll_back(state)
        self.epochs = [epoch for epoch in self.epochs if epoch["epoch"] <= state.progress.epoch]
        return state

    def _finish(self, state: TrainingState) -> Result:
        spec, progress = self.spec, state.progress
        result: Result = {"model": spec.model_path, "epochs": self.epochs}
        result["directions"] = self.selection.directions
        if progress.stopped:
            logger.info("Training ends after epoch %d: %s.", progress.epoch, progress.stopped)
            result["stopped"] = progress.stopped
        if progress.best:
            result["best"] = {
                name: best.model_dump() | {"path": str(epoch_path(spec.model_path, best.epoch))}
                for name, best in progress.best.items()
            }
        if restored := self.selection.restored(progress):
            logger.info("The final model is that of epoch %d, the best by validation.", restored)
            result["final_epoch"] = restored
        self.store.final(model_at(self.model, state), restored)
        self.monitor.training_ended(self.epochs)
        return result


def _is_finite(totals: Totals) -> bool:
    return math.isfinite(totals.table[0, 0])
