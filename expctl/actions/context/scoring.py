"""The keys and the work that `test` and `cv` share."""

from collections.abc import Sequence
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from expctl.actions.base import Action
from expctl.actions.context.command import CommandSpec, Declaration
from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.core.options import OneOrMore
from expctl.data.dataset import DataSet
from expctl.evaluation.scorer import metric_problems
from expctl.evaluation.scores import Scores
from expctl.evaluation.totals import Spans
from expctl.graph.analysis.statistics import stale_scores
from expctl.graph.graph import Graph
from expctl.graph.model import Model


class ScoringAction(Action):
    """An action that scores nodes of a model on a data set."""

    all_ranks = True
    computes = True

    data: str = "test"
    """The data set to score."""
    eval_nodes: OneOrMore[str] = ()
    """The nodes to score. Default: the criterion and the metrics."""
    minibatch_size: PositiveInt | None = None
    """Samples at a time, which changes only speed and memory. Default: by the network's size."""
    epoch_size: NonNegativeInt = 0
    """Score only so many first samples; 0 is all."""
    log_every: NonNegativeInt | None = None
    """Log a line for every so many minibatches. Default: 100 if `trace_level` is above 0."""
    log_first: NonNegativeInt = 0
    """Log a line for each of the first so many minibatches."""

    def declare(self, command: CommandSpec) -> Declaration:
        return Declaration(nodes=self.computed, data=self.data)

    def computed(self, graph: Graph) -> Sequence[str]:
        """The nodes that are scored, and any others whose values are needed."""
        return self.scored(graph)

    def scored(self, graph: Graph) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.eval_nodes)) or graph.reported

    def check_nodes(self, preview: Preview, model: Model) -> None:
        nodes = preview.nodes("eval_nodes", model, self.scored(model.graph), whole_set=True)
        preview.problems += metric_problems(model, nodes)
        if not self.scored(model.graph):
            preview.problem(
                "eval_nodes", "the network has no criterion or metrics, so name the nodes"
            )
        for node in map(model.graph.__getitem__, nodes):
            if node.shape is not None and node.size != 1:
                preview.problem(
                    "eval_nodes", f"{node.name} is {list(node.shape)}, not one number per sample"
                )
        if preview.command.model_path:
            preview.problems += stale_scores(model.graph, nodes)

    def score(self, job: Job, model: Model, data: DataSet | None, **options: Any) -> Scores:
        """The scores by this action's keys. `options` are further ones of `Evaluation.score`."""
        traced = job.command.settings.trace_level > 0
        return job.evaluation.score(
            model,
            data,
            self.scored(model.graph),
            minibatch_size=self.minibatch_size,
            epoch_size=self.epoch_size,
            spans=Spans(100 * traced if self.log_every is None else self.log_every, self.log_first),
            **options,
        )
