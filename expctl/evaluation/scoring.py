"""Running a model over a data set without changing it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from expctl.core.progress import bar
from expctl.core.schedules import constant
from expctl.core.settings import Precision, stored_type
from expctl.core.streams import Array
from expctl.core.timing import spending
from expctl.data.batching.order import Minibatches, Order
from expctl.data.columns import Column
from expctl.data.dataset import DataSet
from expctl.evaluation.diagnosis import Diagnosis
from expctl.evaluation.intervals import Resampling
from expctl.evaluation.moments import Moments
from expctl.evaluation.quantiles import quantiles_of
from expctl.evaluation.read_ahead import read_ahead, side_by_side
from expctl.evaluation.scorer import Scorer
from expctl.evaluation.scores import Scores
from expctl.evaluation.totals import Spans, Totals, added_up
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.ops.stateful import mean, quantiles
from expctl.parallel.communicator import Communicator
from expctl.runs.display import cntk_log

if TYPE_CHECKING:
    from expctl.backends.tf.evaluator import Evaluator

T = TypeVar("T")

_ELEMENTS_AT_ONCE = 2**22
"""Sizes a minibatch where its size is free: large products, and values that stay in the cache."""
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 32, 4096
_RECORDS_COMPARED = 256


@dataclass(frozen=True)
class Prediction:
    """Some nodes' values for one minibatch."""

    records: Array
    samples: int
    values: dict[str, Column]
    gradients: dict[str, Column] = field(default_factory=dict)


def _widest(model: Model, data: DataSet, nodes: Sequence[str]) -> int:
    """The most elements in a sample of any value. A sparse stream may only be looked up."""
    needed = [node for node in model.graph.needed(nodes) if node.axis or node.name in nodes]
    whole = {*nodes, *(x for node in needed if not node.definition.looks_up for x in node.inputs)}
    widths = {name: data.width(name) for name in data.streams if name not in whole}
    return max(widths.get(node.name) or node.size for node in needed)


def samples_at_once(model: Model, data: DataSet, nodes: Sequence[str], most: int) -> int:
    """A minibatch size that bounds the memory of the widest value.

    Where a value depends on the other records, it is the same for every network.
    """
    ops = (node.definition for node in model.graph.needed(nodes))
    if any(op.whole_minibatch and op.direction for op in ops):
        return -(-_RECORDS_COMPARED * Order(data).pass_samples // len(data))
    return min(max(_ELEMENTS_AT_ONCE // _widest(model, data, nodes), _FEWEST_AT_ONCE), most)


def in_file_order(
    model: Model, data: DataSet, nodes: Sequence[str], size: int | None, epoch_size: int = 0
) -> Minibatches:
    """The first `epoch_size` samples, or all. Without a size, one that suits the network."""
    order, most = Order(data), _MOST_AT_ONCE
    ops = [node.definition for node in model.graph.needed(nodes)]
    # A loop over one sequence is all overhead.
    if any(op.delay for op in ops) and not any(op.pairs_steps for op in ops):
        most = max(most, _FEWEST_AT_ONCE * order.pass_samples // len(data))
    size = size or samples_at_once(model, data, nodes, most)
    return replace(order, epoch_size=min(epoch_size, order.pass_samples)).epoch(0, constant(size))


@dataclass(frozen=True)
class Evaluation:
    """Ranks take whole minibatches in turn, so their totals equal those of one process."""

    precision: Precision = "float"
    communicator: Communicator = field(default_factory=Communicator)
    seed: int = 0
    """What random ops draw by, together with a record's number."""

    def evaluator(self, model: Model, data: DataSet | None, nodes: Sequence[str]) -> "Evaluator":
        from expctl.backends.tf.evaluator import Evaluator

        return Evaluator(model, nodes, data, self.precision, seed=self.seed)

    def predict(
        self,
        model: Model,
        data: DataSet | None,
        nodes: Sequence[str],
        *,
        minibatch_size: int | None = None,
        epoch_size: int = 0,
        gradients: bool = False,
        shared: bool = False,
    ) -> Iterator[Prediction]:
        """Each minibatch in file order; with `shared`, only this rank's."""
        evaluator = self.evaluator(model, data, nodes)

        def computed(chunk: Any) -> tuple[dict[str, Column], dict[str, Column]]:
            return evaluator.gradients(chunk) if gradients else (evaluator.values(chunk), {})

        if data is None:
            yield Prediction(np.zeros(1, np.int64), 1, *computed(evaluator.tensors_of({})))
            return
        minibatches = in_file_order(model, data, nodes, minibatch_size, epoch_size)
        for number, found in self._each(computed, evaluator, data, minibatches, shared):
            records = minibatches[number : number + 1].records
            yield Prediction(records, int(minibatches.samples[number]), *found)

    def _each(
        self,
        compute: Callable[[Any], T],
        evaluator: "Evaluator",
        data: DataSet,
        minibatches: Minibatches,
        shared: bool,
    ) -> Iterator[tuple[int, T]]:
        """Each minibatch's number, and what is computed from its tensors."""

        def read(number: int) -> Any:
            records = minibatches[number : number + 1].records
            return evaluator.tensors_of(data.take(records), records, capacity)

        capacity = evaluator.capacity(data, minibatches)
        rank, ranks = (self.communicator.rank, self.communicator.size) if shared else (0, 1)
        numbers = range(rank, len(minibatches), ranks)
        results = side_by_side(compute, read_ahead(read, numbers), evaluator.at_once)
        return zip(numbers, results, strict=True)

    def score(
        self,
        model: Model,
        data: DataSet | None,
        nodes: Sequence[str],
        *,
        minibatch_size: int | None = None,
        epoch_size: int = 0,
        resampled: bool = False,
        twins: Mapping[str, str] | None = None,
        diagnosis: Diagnosis | None = None,
        spans: Spans | None = None,
        heading: str = "",
    ) -> Scores:
        """The nodes' scores on a data set, which are also logged.

        With `resampled` they have estimates, from the data's groups or else its records.
        `twins` are the nodes that give some of them a baseline.
        """
        minibatches = resampling = None
        if data is not None:
            minibatches = in_file_order(model, data, nodes, minibatch_size, epoch_size)
            if resampled:
                count, groups = len(minibatches.records), data.groups()
                resampling = Resampling.of(count, None if groups is None else groups[:count])
        scorer = Scorer(model, nodes, resampling, diagnosis, twins)
        sums = self._minibatch_sums(scorer, replace(model, graph=scorer.graph), data, minibatches)

        def means(table: Array) -> Scores:
            return Totals(model.graph, scorer.wanted.totals, table).scores

        for first, last, table in spans.add(0, sums) if spans and scorer.wanted.totals else ():
            cntk_log.scored_span(first, last, scorer.without_twins(means(table)))
        table = added_up(np.zeros(sums.shape[1:]), sums)[-1]
        scores = scorer.scores(means(table), self.communicator)
        cntk_log.scored(heading, len(sums), scores)
        return scores

    def _minibatch_sums(
        self, scorer: Scorer, model: Model, data: DataSet | None, minibatches: Minibatches | None
    ) -> Array:
        """Show the scorer this rank's minibatches. Gives all ranks' [minibatch, node, total]."""
        evaluator = self.evaluator(model, data, scorer.wanted.roots)
        measure = partial(evaluator.measures, wanted=scorer.wanted)
        if data is None or minibatches is None:
            return measure(evaluator.tensors_of({})).totals[None]
        sums = np.zeros((len(minibatches), len(scorer.wanted.totals), 2))
        with bar("scoring", len(minibatches)) as advance:
            for number, found in self._each(measure, evaluator, data, minibatches, True):
                sums[number] = found.totals
                scorer.update(minibatches[number : number + 1].records, found)
                advance(self.communicator.size)
        with spending("communicating"):
            return self.communicator.sum(sums)

    def moments(
        self, model: Model, data: DataSet, sizes: Mapping[str, int], epoch_size: int = 0
    ) -> dict[str, Moments]:
        """Each node's mean and variance, with its samples cut into rows of the given size."""
        found = {name: Moments.of_nothing(size) for name, size in sizes.items()}
        widths = [(name in data.streams and data.width(name)) or 0 for name in sizes]
        at_once = None
        if all(widths):  # Sparse streams stay sparse, so only their entries count.
            at_once = min(max(_ELEMENTS_AT_ONCE // sum(widths), _FEWEST_AT_ONCE), _MOST_AT_ONCE)
        for prediction in self.predict(
            model, data, list(sizes), minibatch_size=at_once, epoch_size=epoch_size, shared=True
        ):
            for name, size in sizes.items():
                found[name] += Moments.of(prediction.values[name].rows, size)
        with spending("communicating"):
            first, *others = self.communicator.gather_all(found)
        return {name: sum((other[name] for other in others), first[name]) for name in sizes}

    def _quantiles(self, model: Model, data: DataSet, node: Node) -> Array:
        (name,), bins = node.inputs, node.attrs["bins"]

        def passes() -> Iterator[tuple[Array, Column]]:
            for found in self.predict(model, data, [name], shared=True):
                yield found.records, found.values[name]

        size, samples = model.graph[name].size, Order(data).pass_samples
        return quantiles_of(passes, size, bins, samples, self.communicator)

    def precomputed(self, model: Model, data: DataSet, names: Sequence[str]) -> Model:
        """The model with the values of these statistics, where it has none yet."""
        graph, tensors = model.graph, dict(model.tensors)
        needed = graph.needed(names, precomputed=False)
        missing = {n.name: n for n in needed if n.is_precomputed and n.name not in tensors}
        limits = np.finfo(np.dtype(stored_type(self.precision)))
        while missing:
            # A statistic of something that is itself normalised needs a pass of its own.
            ready = [
                node
                for node in missing.values()
                if not any(other.name in missing for other in graph.needed(node.inputs))
            ]
            sizes = {node.inputs[0]: node.size for node in ready if not node.is_a(quantiles)}
            known = replace(model, tensors=tensors)
            moments = self.moments(known, data, sizes) if sizes else {}
            for node in ready:
                (source,) = missing.pop(node.name).inputs
                if node.is_a(quantiles):
                    value = self._quantiles(known, data, node)
                elif node.is_a(mean):
                    value = moments[source].mean
                else:
                    # A kernel may round equal inputs differently, by their place in the minibatch.
                    rounding = 0 if graph[source].is_input else 2 * float(limits.eps)
                    value = moments[source].inverse_deviation(rounding)
                value = np.minimum(value, limits.max).astype(limits.dtype)
                tensors[node.name] = value.reshape(node.known_shape)
        return replace(model, tensors=tensors)
