"""The log's lines about training and scoring, in the words that CNTK's users parse."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from expctl.graph.graph import Graph
from expctl.graph.ops.criteria import classification_error
from expctl.runs.display.log import ROUTINE
from expctl.runs.training_results import SpanResult

log = logging.getLogger(__name__)


class Scored(Protocol):
    """Some nodes' scores, and their counts of samples."""

    @property
    def graph(self) -> Graph: ...
    @property
    def values(self) -> Mapping[str, float]: ...
    @property
    def counts(self) -> Mapping[str, int]: ...
    @property
    def samples(self) -> int: ...


def worded(scores: Scored, *, perplexity: bool = False) -> str:
    """The scores in CNTK's words, such as `ce = 0.25000000 * 100; errs = 7.000% * 100`."""
    parts = []
    for name, value in scores.values.items():
        node = scores.graph[name]
        percent = node.is_a(classification_error) and name.endswith("s")
        shown = f"{_number(100 * value, 2, 3)}%" if percent else _number(value, 0, 8)
        parts.append(f"{name} = {shown} * {scores.counts[name]}")
        if perplexity and node.definition.log_loss:
            # A sample may hold several choices of a class, over which the node is summed.
            each = value / math.prod(scores.graph[node.inputs[1]].known_shape[:-1])
            parts.append(f"perplexity = {math.exp(each) if each < 700 else math.inf:.8f}")
    return "; ".join(parts)


def _number(value: float, width: int, digits: int) -> str:
    exponential = "e" in f"{value:.{digits}g}"
    return f"{value:{width}.{digits}{'e' if exponential else 'f'}}"


def scored_span(first: int, last: int, scores: Scored) -> None:
    log.info("Minibatch[%d-%d]: %s", first, last, worded(scores))


def scored(heading: str, minibatches: int, scores: Scored) -> None:
    """The screen keeps a line that has a heading, since the last table may not show it."""
    log.info(
        "%sFinal Results: Minibatch[1-%d]: %s",
        heading,
        minibatches,
        worded(scores, perplexity=True),
        extra=None if heading else ROUTINE,
    )


@dataclass(frozen=True)
class EpochLines:
    """The lines of one epoch. A `rate` is per sample, and `on_mean` is a `learning_rate`."""

    epoch: int
    """The epoch's number, counted from 1."""
    max_epochs: int

    @property
    def _label(self) -> str:
        return f"Epoch[{self.epoch:2d} of {self.max_epochs}]"

    def began(
        self, rate: float, on_mean: float | None, kept: float, samples: int, size: float
    ) -> None:
        """The first update, of `samples` where a full one has `size`, keeps this much velocity."""
        log.debug(
            "Starting Epoch %d: learning rate per sample = %f  effective momentum = %f  "
            "momentum as time constant = %.1f samples%s",
            self.epoch,
            rate,
            kept ** (size / samples),
            -samples / math.log(kept) if 0 < kept < 1 else 0,
            _as_written(on_mean),
        )

    def span(
        self, first: int, count: int, span: SpanResult, scores: Scored, seconds: float
    ) -> None:
        """The minibatches of a span, from `first` of the epoch's `count`, are done."""
        norms, rate = span.gradient_norm, span.learning_rate_per_sample
        log.info(
            " %s-Minibatch[%4d-%4d, %2.2f%%]: %s; time = %.4fs; samplesPerSecond = %.1f%s%s",
            self._label,
            first,
            span.minibatch,
            100 * span.minibatch / count,
            worded(scores),
            seconds,
            scores.samples / seconds,
            _as_written(span.learning_rate) or f"; learningRatePerSample = {rate:.8g}",
            "".join(f"; gradientNorm({name}) = {norm:.4g}" for name, norm in norms.items()),
        )

    def trained(
        self, scores: Scored, seen: int, rate: float, on_mean: float | None, seconds: float
    ) -> None:
        log.info(
            "Finished %s: [Training] %s; totalSamplesSeen = %d; learningRatePerSample = %.8g; "
            "epochTime=%.6gs%s",
            self._label,
            worded(scores),
            seen,
            rate,
            seconds,
            _as_written(on_mean),
            extra=ROUTINE,
        )

    def validated(self, scores: Scored) -> None:
        log.info("Finished %s: [Validate] %s", self._label, worded(scores), extra=ROUTINE)


def _as_written(on_mean: float | None) -> str:
    return "" if on_mean is None else f"; learningRate = {on_mean:.8g}"


def parallel_epoch(
    method: str, rank: int, ranks: int, bits: int | None = None, buffered: bool = False
) -> None:
    facts = f"myRank = {rank}, numNodes = {ranks}"
    log.debug(
        "Starting minibatch loop, %sSGD training (%s)%s, distributed reading is ENABLED.",
        method.title().replace("_", ""),
        facts if bits is None else f"{facts}, numGradientBits = {bits}",
        ", BufferedAsyncGradientAggregation is ENABLED" * buffered,
    )


def tried(rate: float, size: int | None, criterion: float) -> None:
    log.debug(
        "Trial at learningRatePerSample = %.8g, minibatchSize = %s: %.8g",
        rate,
        size or "as scheduled",
        criterion,
    )


def rate_found(epoch: int, rate: float, on_mean: float | None) -> None:
    chosen = f"{rate:.8g}{_as_written(on_mean)}"
    log.info("The search before epoch %d chose learningRatePerSample = %s", epoch, chosen)


def size_found(epoch: int, size: int) -> None:
    log.info("Epoch %d has minibatchSize = %d", epoch, size)


def rate_changed(rate: float, on_mean: float | None, *, reduced: bool) -> None:
    how = "reduced" if reduced else "increased"
    log.info("learnRatePerSample %s to %.8g%s", how, rate, _as_written(on_mean))


def rolled_back(model: Path) -> None:
    log.info(
        "Loading (rolling back to) previous model with best training-criterion value: %s.", model
    )
