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
    """The lines of one epoch of training. Rates are per sample."""

    epoch: int
    """The epoch's number, counted from 1."""
    max_epochs: int

    @property
    def _label(self) -> str:
        return f"Epoch[{self.epoch:2d} of {self.max_epochs}]"

    def began(self, rate: float, kept: float, samples: int, size: int) -> None:
        """The first update, of `samples` where a full one has `size`, keeps this much velocity."""
        log.debug(
            "Starting Epoch %d: learning rate per sample = %f  effective momentum = %f  "
            "momentum as time constant = %.1f samples",
            self.epoch,
            rate,
            kept ** (size / samples),
            -samples / math.log(kept) if 0 < kept < 1 else 0,
        )

    def span(self, first: int, last: int, count: int, scores: Scored, seconds: float) -> None:
        """Minibatches `first` to `last` of the epoch's `count` are done."""
        log.info(
            " %s-Minibatch[%4d-%4d, %2.2f%%]: %s; time = %.4fs; samplesPerSecond = %.1f",
            self._label,
            first,
            last,
            100 * last / count,
            worded(scores),
            seconds,
            scores.samples / seconds,
        )

    def trained(self, scores: Scored, seen: int, rate: float, seconds: float) -> None:
        log.info(
            "Finished %s: [Training] %s; totalSamplesSeen = %d; learningRatePerSample = %.8g; "
            "epochTime=%.6gs",
            self._label,
            worded(scores),
            seen,
            rate,
            seconds,
            extra=ROUTINE,
        )

    def validated(self, scores: Scored) -> None:
        log.info("Finished %s: [Validate] %s", self._label, worded(scores), extra=ROUTINE)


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


def rate_found(epoch: int, rate: float) -> None:
    log.info("The search before epoch %d chose learningRatePerSample = %.8g", epoch, rate)


def size_found(epoch: int, size: int) -> None:
    log.info("Epoch %d has minibatchSize = %d", epoch, size)


def rate_changed(rate: float, *, reduced: bool) -> None:
    log.info("learnRatePerSample %s to %.8g", "reduced" if reduced else "increased", rate)


def rolled_back(model: Path) -> None:
    log.info(
        "Loading (rolling back to) previous model with best training-criterion value: %s.", model
    )
