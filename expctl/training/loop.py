"""The training loop: step, validate, save."""

import time
from dataclasses import replace

from expctl.backends.tf.optimizers.step import TrainingStep
from expctl.core.signals import Interrupted, StopRequest, stop_signals
from expctl.evaluation.scoring import Evaluation
from expctl.parallel.communicator import Communicator
from expctl.runs.monitor import Monitor
from expctl.runs.training_results import EpochResult, TrainingResult
from expctl.training.auto_adjust.adjuster import AutoAdjuster
from expctl.training.auto_adjust.probes import Probes
from expctl.training.checkpoints.resuming import resumed_state
from expctl.training.checkpoints.saver import Saver
from expctl.training.chunking import ChunkReader
from expctl.training.distributed.agreement import agreed_signal, check_alike
from expctl.training.distributed.choice import MethodByEpoch
from expctl.training.divergence import Replay, is_finite
from expctl.training.epoch_log import EpochLog
from expctl.training.epochs import Epoch, EpochPlanner
from expctl.training.spec import TrainingSpec
from expctl.training.state import TrainingState


class Trainer:
    """Takes a `TrainingState` from the first one to the last. Every rank runs it."""

    def __init__(self, spec: TrainingSpec, ranks: Communicator, monitor: Monitor) -> None:
        self.spec, self.ranks, self.monitor = spec, ranks, monitor
        self.model, self.triggers = spec.model, spec.triggers
        self.planner = EpochPlanner(spec)
        self.step = TrainingStep(spec.model.graph, spec.data, spec.step_spec)
        self.methods = MethodByEpoch(spec, ChunkReader(spec, self.planner, self.step), ranks)
        self.adjuster = AutoAdjuster.of(spec, Probes(self.planner, self.methods).criterion)
        self.evaluation = Evaluation(spec.settings.precision, ranks, spec.settings.seed)
        self.saver = Saver(spec, ranks, self.methods.own_parts)

    def train(self) -> TrainingResult:
        state = self._first_state()
        self.monitor.training_began(self.planner.duration.epochs, self.saver.epochs)
        if spans := self.saver.checkpoints.spans(state.progress):
            self.monitor.logged(spans)
        with stop_signals(wait=True) as stop:
            while not self.triggers.finishes(state.progress):
                state = self.adjuster.before_epoch(state)
                if not state.progress.stopped:
                    now = state.progress
                    epoch = self.planner.epoch(now.epoch, now.control, now.position)
                    log = EpochLog(self.spec, self.planner, epoch, now)
                    state = self._step_until_validation(state, epoch, log, stop)
                    state = self._validate_and_save(state, epoch, log)
                if signal := agreed_signal(stop, self.ranks):
                    raise Interrupted(signal)
        result = self.saver.final(state.model(self.model), state.progress)
        self.monitor.training_ended(result.epochs)
        return result

    def _first_state(self) -> TrainingState:
        """The latest checkpoint's state, or a new one. Also completes the model's statistics."""
        check_alike(self.spec.identity, self.ranks)
        state = resumed_state(self.spec, self.saver.checkpoints, self.planner)
        self.saver.begin(state)
        model = state.model(self.model) if state else self.model
        statistics = [node.name for node in model.graph.precomputed]
        self.model = self.evaluation.precomputed(model, self.spec.data, statistics)
        return state or TrainingState(self.step.first_state(self.model.tensors))

    def _step_until_validation(
        self, state: TrainingState, epoch: Epoch, log: EpochLog, stop: StopRequest
    ) -> TrainingState:
        """Train a chunk at a time. A state that is not finite fails, unless it is rolled back."""
        graph, began = self.model.graph, time.perf_counter() - state.progress.seconds
        method = self.methods.of_epoch(epoch.number)
        for done in method.train(state, epoch):
            good, before = state, state.progress
            now = before.after(done.sums, seconds=time.perf_counter() - began)
            state = replace(done.state, progress=now)
            if spans := log.stepped(before.minibatch, done.figures):
                self.saver.spans += spans
                self.monitor.logged(spans)
            if not is_finite(state, method):
                if self.adjuster.may_roll_back(state):
                    break
                raise Replay(method, epoch, self.spec.data).error(good, state)
            del good  # Its tensors would otherwise outlast the next chunk.
            totals, fraction = now.totals(graph), now.minibatch / len(epoch.minibatches)
            samples = totals.samples - before.totals(graph).samples
            self.monitor.stepped(epoch.number + 1, fraction, samples, totals.means)
            if self.triggers.validates(now.minibatch, len(epoch.minibatches)):
                break
            signal = agreed_signal(stop, self.ranks)
            if signal or self.triggers.saves(before.minibatch, now.minibatch):
                self.saver.checkpoint(state)
            if signal:
                raise Interrupted(signal)
        return state

    def _validate_and_save(
        self, state: TrainingState, epoch: Epoch, log: EpochLog
    ) -> TrainingState:
        """End an epoch: score its model, judge it, and then keep it or roll back."""
        model, progress = state.model(self.model), state.progress
        finite = is_finite(state, self.methods.of_epoch(epoch.number))
        totals, scores = progress.totals(model.graph), None
        log.trained(progress)
        if finite and self.spec.validation is not None:
            scores = self.evaluation.score(model, self.spec.validation, model.graph.reported)
            log.validated(scores)
        validation = scores.values if scores else None
        result = EpochResult(
            progress.epoch + 1, totals.samples, progress.seconds, totals.means, validation
        )

        state, rolled_back = self.adjuster.after_epoch(state, result if finite else None)
        if rolled_back:
            self.saver.roll_back(state)
            return state
        ended = state.progress.next_epoch(result.samples, epoch.end)
        ended = ended.changed(cut_short=progress if epoch.cut_short else None)
        state = replace(state, progress=self.spec.selection.after(result, ended))
        self.saver.epoch(model, result, state)
        self.monitor.epoch_ended(self.saver.epochs)
        return state
