"""From the values that a backend computes for each minibatch to the scores of a data set."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from expctl.backends.measures import Measures, Wanted
from expctl.core.errors import Problem, Refusal
from expctl.core.streams import Array
from expctl.core.timing import spending
from expctl.data.columns import Column
from expctl.evaluation.diagnosis import Diagnosis
from expctl.evaluation.intervals import Estimate, Resampling
from expctl.evaluation.scores import Scores
from expctl.evaluation.tally import Tally
from expctl.graph.analysis.classes import labels_of
from expctl.graph.analysis.directions import node_bounds
from expctl.graph.functions import find_op
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.metrics.base import Metric, Samples
from expctl.metrics.mean import Mean
from expctl.parallel.communicator import Communicator

logger = logging.getLogger(__name__)


def metric_problems(model: Model, names: Iterable[str]) -> Iterator[Problem]:
    """The whole-set metrics among some nodes that cannot work with their classes' names."""
    if any(node.shape is None for node in model.graph):
        return
    for node in (model.graph[name] for name in names if model.graph.is_whole_set(name)):
        try:
            _metric(node).check_class_names(labels_of(model, node.inputs[0]))
        except ValueError as error:
            yield Problem(f"network.nodes.{node.owner}", f"{node.source or node.op}: {error}")


def _metric(node: Node) -> Metric[Any]:
    kind = find_op(node.op).metric
    return kind(**node.attrs) if kind else Mean()


class Scorer:
    """One pass of one rank over a data set.

    The backend sums the averaged nodes itself, as it does in training, so they are tallied here
    only to be resampled. For whole-set metrics it gives the values of their arguments.
    """

    def __init__(
        self,
        model: Model,
        names: Sequence[str],
        resampling: Resampling | None,
        diagnosis: Diagnosis | None = None,
        twins: Mapping[str, str] | None = None,
    ) -> None:
        if problems := list(metric_problems(model, names)):
            raise Refusal(problems)
        graph, self._names, self._resampling = model.graph, names, resampling
        self._twins = twins or {}
        scored = [*names, *self._twins.values()]
        averaged = [name for name in scored if not graph.is_whole_set(name)]
        resampled = [name for name in names if resampling and name in averaged]
        tallied = [name for name in scored if name in resampled or name not in averaged]
        self._tallies = {name: Tally(name, _metric(graph[name])) for name in tallied}
        self._inputs = {name: graph[name].inputs for name in tallied if name not in averaged}
        self._class_names = {name: labels_of(model, x[0]) for name, x in self._inputs.items()}
        reducing = {
            name: Node(f"{name}~reduced", op, graph[name].inputs)
            for name, tally in self._tallies.items()
            if (op := tally.metric.reduced_by)
        }
        self._inputs |= {name: (node.name,) for name, node in reducing.items()}
        self.graph = graph.with_nodes([*graph, *reducing.values()]) if reducing else graph
        arguments = dict.fromkeys(x for inputs in self._inputs.values() for x in inputs)
        self._diagnosis = diagnosis
        arguments |= dict.fromkeys(diagnosis.nodes if diagnosis else ())
        self.wanted = Wanted((*averaged,), (*resampled,), (*arguments,))

    def update(self, records: Array, measures: Measures) -> None:
        """Add a minibatch."""
        resampling = self._resampling
        blocks = resampling.blocks[records] if resampling else np.zeros(len(records), np.uint16)
        whole = {name: Column(x.dense(), x.offsets) for name, x in measures.values.items()}
        if self._diagnosis:
            self._diagnosis.update(records, replace(measures, values=whole))
        for name, tally in self._tallies.items():
            columns = (
                [whole[x] for x in self._inputs[name]]
                if name in self._inputs
                else [measures.terms[name]]
            )
            samples = _samples(columns, blocks, resampling.block_count if resampling else 1)
            tally.update(replace(samples, class_names=self._class_names.get(name)))

    def scores(self, means: Scores, communicator: Communicator) -> Scores:
        """The scores of all nodes, given those of the averaged ones. The same on every rank."""
        if not self._tallies:
            return self.without_twins(means)
        with spending("communicating"):
            by_rank = communicator.gather_all([tally.seen for tally in self._tallies.values()])
        found = None
        if communicator.is_main:
            for others in by_rank[1:]:
                for tally, seen in zip(self._tallies.values(), others, strict=True):
                    tally.merge(seen)
            found = self._results(means)
        return self.without_twins(Scores(means.graph, *communicator.broadcast(found) or ()))

    def without_twins(self, scores: Scores) -> Scores:
        """The scores of the nodes that were asked for, in order, with the twins' as baseline."""
        counts = {name: scores.counts[name] for name in self._names if name in scores.counts}
        values = {name: scores.values[name] for name in counts if counts[name]}
        twins = {name: scores.values.get(twin, math.nan) for name, twin in self._twins.items()}
        baseline = {name: value for name, value in twins.items() if math.isfinite(value)}
        return replace(scores, values=values, counts=counts, baseline=baseline)

    def _results(
        self, means: Scores
    ) -> tuple[dict[str, float], dict[str, int], dict[str, Estimate]]:
        values, counts = dict(means.values), dict(means.counts)
        estimates = {}
        bounds = node_bounds(self.graph) if self._resampling else {}
        for name, tally in self._tallies.items():
            asked = name in self._names
            estimate = tally.estimate(self._resampling) if self._resampling and asked else None
            if name in self._inputs:
                counts[name] = tally.seen.samples
                values[name] = estimate.value if estimate else tally.result()
                if asked and math.isnan(values[name]):
                    logger.warning("%s is undefined, since %s.", name, tally.why_undefined)
            if estimate and name in values:
                moved = estimate.resampled + (values[name] - estimate.value)
                estimates[name] = replace(
                    estimate, value=values[name], resampled=moved, bounds=bounds[name]
                )
        return values, counts, estimates


def _samples(columns: Sequence[Column], record_blocks: Array, block_count: int) -> Samples:
    """The columns with a row for each sample, and in one shape where they are of one size."""
    lengths = next((x.lengths for x in columns if x.offsets is not None), None)
    shape, inputs = columns[-1].rows.shape[1:], []
    for column in columns:
        rows = column.dense()
        if column.offsets is None:
            rows = np.broadcast_to(rows, (len(record_blocks), *rows.shape[1:]))
            rows = rows if lengths is None else rows.repeat(lengths, 0)
        alike = math.prod(rows.shape[1:]) == math.prod(shape)
        inputs.append(rows.reshape(len(rows), *shape) if alike else rows)
    if lengths is None:
        return Samples(tuple(inputs), record_blocks, block_count)
    starts = (np.cumsum(lengths) - lengths)[lengths > 0]
    return Samples(tuple(inputs), record_blocks.repeat(lengths), block_count, starts)
