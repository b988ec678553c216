"""`test`: score some nodes of a model on a data set."""

from dataclasses import dataclass, replace
from typing import Any

from expctl.actions.context.baseline import with_baseline
from expctl.actions.context.best import directions_for
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.networks import source_for
from expctl.actions.context.preview import Preview
from expctl.actions.context.results import ResultFields
from expctl.actions.context.scoring import ScoringAction
from expctl.actions.context.tracing import TraceNodes, trace
from expctl.actions.write.fold import fold_predictions_path, write_fold_predictions
from expctl.data.dataset import DataSet
from expctl.data.splits.description import describe_split
from expctl.evaluation.confusion import MAX_CLASSES, comparing_node, confusion
from expctl.evaluation.details import records_hash, storable
from expctl.evaluation.diagnosis import Diagnosis
from expctl.evaluation.scores import Scores
from expctl.graph.graph import Graph
from expctl.metrics.base import Direction
from expctl.runs.monitor import Result


@dataclass(frozen=True)
class TestResult(ResultFields):
    """A model's scores on a data set."""

    model: str | None
    samples: int
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    directions: dict[str, Direction]
    baseline: dict[str, float] | None = None
    split: dict[str, Any] | None = None
    predictions: str | None = None
    confusion: dict[str, Any] | None = None
    details: dict[str, Any] | None = None
    """What reports and comparisons need. The run stores it apart, in details.json."""


class Test(ScoringAction):
    """Score the model at `model_path`, with a 95% interval and a baseline for each score."""

    confusion: bool | str = False
    """Also report a confusion matrix, with precision, recall and F1 for each class. A name picks
    the `classification_error` or `cross_entropy_with_softmax` node whose inputs are compared."""
    trace_nodes: TraceNodes = {}
    """Nodes whose values to log, each as `real`, `category` or `sparse`."""

    def declare(self, command: CommandSpec) -> Declaration:
        path = fold_predictions_path(command, self.data)
        return replace(super().declare(command), writes={"predictions": path} if path else {})

    def computed(self, graph: Graph) -> list[str]:
        named = [self.confusion] if isinstance(self.confusion, str) else []
        return [*self.scored(graph), *self.trace_nodes, *named]

    def check(self, preview: Preview) -> None:
        model = preview.model()
        preview.nodes("trace_nodes", model, self.trace_nodes)
        if self.confusion:
            node = comparing_node(model.graph, self.confusion, self.scored(model.graph))
            if node is None or node.axis is None:
                message = "needs a classification_error or cross_entropy_with_softmax node"
                preview.problem("confusion", message)
            elif (classes := (model.graph[node.inputs[1]].shape or (1,))[-1]) > MAX_CLASSES:
                preview.problem("confusion", f"{classes:,} classes; the limit is {MAX_CLASSES:,}")
        self.check_nodes(preview, model)

    def run(self, job: Job) -> TestResult:
        model, data = job.data(job.model())
        if self.trace_nodes and job.communicator.is_main:
            nodes, size = list(self.trace_nodes), self.minibatch_size
            for part in job.evaluation.predict(
                model, data, nodes, minibatch_size=size, epoch_size=self.epoch_size
            ):
                for name, kind in self.trace_nodes.items():
                    trace(name, kind, part.values[name])
        known = directions_for(job.command, model.graph)
        diagnosis = Diagnosis(model, self.scored(model.graph), known) if data else None
        twinned, twins = with_baseline(job, model, self.scored(model.graph))
        scores = self.score(job, twinned, data, resampled=True, twins=twins, diagnosis=diagnosis)
        intervals = {name: estimate.interval() for name, estimate in scores.estimates.items()}
        node = self.confusion and comparing_node(
            model.graph, self.confusion, self.scored(model.graph)
        )
        matrix = None
        if node and data:
            matrix = confusion(job.evaluation, model, data, node, self.epoch_size)
        split, predictions = None, job.declared.writes.get("predictions")
        if data and job.communicator.is_main:
            split = describe_split(source_for(job.source, model), self.data, data, model.trained_on)
            if predictions:
                write_fold_predictions(job, model, data, predictions)
        return TestResult(
            model=job.model_path,
            samples=scores.samples,
            metrics=scores.values,
            intervals={name: list(ends) for name, ends in intervals.items() if ends},
            directions={name: known[name] for name in scores.values if name in known},
            baseline=dict(scores.baseline) or None,
            split=split,
            predictions=predictions,
            confusion=matrix,
            details=self._details(job, data, scores, diagnosis) if data and diagnosis else None,
        )

    def _details(self, job: Job, data: DataSet, scores: Scores, diagnosis: Diagnosis) -> Result:
        return {
            "data_set": self.data,
            "records": records_hash(data, self.epoch_size),
            "resamples": {name: storable(found) for name, found in scores.estimates.items()},
            **diagnosis.result(data, job.communicator),
        }
