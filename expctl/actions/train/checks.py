"""Checks of the `sgd` section against a network, which `train` and `adapt` share."""

from collections.abc import Sequence

from expctl.actions.context.preview import Preview
from expctl.backends.step import Objective
from expctl.core.schedules import Steps
from expctl.core.streams import VALIDATION
from expctl.evaluation.scorer import metric_problems
from expctl.graph.analysis.statistics import lone_samples, stale_statistics
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.ops.axes import softmax
from expctl.graph.ops.stateful import dropout
from expctl.training.learners import Learners
from expctl.training.options import MAX_EPOCHS, SgdOptions


def training_roots(graph: Graph, criteria: Sequence[str] = ()) -> list[str]:
    own = (name for name in criteria if name in graph)
    return [*graph.reported, *own, *(node.name for node in graph.precomputed)]


def training_streams(model: Model) -> list[str]:
    """The streams that the reported nodes need, and those of statistics not yet computed."""
    graph = model.graph
    missing = [node.name for node in graph.precomputed if node.name not in model.tensors]
    return list(
        dict.fromkeys(graph.records_from(graph.reported) + graph.inputs(missing, precomputed=False))
    )


def check_sgd(preview: Preview) -> None:
    """Check the keys of `sgd` that need no network."""
    sgd = preview.command.sgd
    if not (sgd.max_epochs or sgd.max_steps):
        preview.problem("sgd.max_epochs", "training needs it, or max_steps")
    if (epochs := sgd.known_epochs or 0) > MAX_EPOCHS:
        preview.problem("sgd.validate_every", f"makes {epochs:,} epochs, of {MAX_EPOCHS:,} at most")
    if sgd.minibatch_records and sgd.truncation_length:
        hint = "give minibatch_size: the sequences side by side, times truncation_length"
        preview.problem("sgd.minibatch_records", f"does not work with truncation_length; {hint}")
    _check_method(preview, sgd)
    for key, reason in sgd.parallel.idle_keys().items():
        preview.warn(f"sgd.parallel.{key}", f"has no effect {reason}")
    if epochs and sgd.parallel.start_epoch > epochs:
        preview.warn("sgd.parallel.start_epoch", "is after the last epoch")
    if sgd.early_stopping and VALIDATION not in preview.source.data_sets:
        hint = "add reader.files.validation or reader.holdout.validation"
        preview.problem("sgd.early_stopping", f"needs a validation set; {hint}")
    if auto := sgd.auto_adjust:
        schedules = [sgd.sizes, sgd.learning_rate or sgd.learning_rate_per_sample]
        if not all(isinstance(s, Steps) and s.every is None for s in schedules if s):
            message = "takes over from lists by epoch, not from a curve or a schedule by samples"
            preview.problem("sgd.auto_adjust", message)
        if auto.rate == "none" and not auto.minibatch:
            preview.problem("sgd.auto_adjust", "does nothing; set rate or minibatch")
        for key, needed in auto.idle_keys().items():
            preview.warn(f"sgd.auto_adjust.{key}", f"has no effect without {needed}")
        for key in ("truncation_length", "validate_every"):
            if auto.minibatch and getattr(sgd, key):
                preview.problem("sgd.auto_adjust.minibatch", f"does not work with {key}")


def _check_method(preview: Preview, sgd: SgdOptions) -> None:
    """Refuse what the parallel method cannot do as the keys say."""
    if preview.command.settings.parallel_train is False:
        return
    if sgd.average and (method := sgd.parallel.method) != "data_parallel":
        reason = (
            f"needs one set of weights after each update, but in {method} each rank has its own"
        )
        preview.problem("sgd.average", f"{reason}; use data_parallel")
    if sgd.criteria and sgd.parallel.buffered_async and sgd.parallel.method == "data_parallel":
        reason = "a learner with a criterion must see the updates before its own"
        preview.problem("sgd.parallel.buffered_async", f"applies updates late, but {reason}")


def check_training(preview: Preview, model: Model) -> None:
    sgd, graph = preview.command.sgd, model.graph
    if graph.criterion is None:
        raise preview.refusal("network.criterion", "training needs it: the node to minimise")
    if graph[graph.criterion].axis is None:
        raise preview.refusal(
            "network.criterion", f"{graph.criterion} does not depend on any stream"
        )
    preview.uses(model)
    if VALIDATION in preview.source.data_sets:
        preview.finds_best(model, graph.reported)
    for key in ("early_stopping", "auto_adjust"):
        if (metric := getattr(getattr(sgd, key), "metric", None)) not in (None, *graph.reported):
            preview.problem(
                f"sgd.{key}.metric", f"{metric} is not among {', '.join(graph.reported)}"
            )
    preview.problems += metric_problems(model, graph.reported)
    if (auto := sgd.auto_adjust) and auto.metric in {*graph.reported} - {*graph.averaged}:
        validated = auto.use_validation and VALIDATION in preview.source.data_sets
        message = f"{auto.metric} is scored only on a validation set, and none is used here"
        if not validated:
            preview.problem("sgd.auto_adjust.metric", message)
    learners, settings = Learners.of(sgd, graph), preview.command.settings
    _check_learners(preview, sgd, graph, learners)
    keys = [f"sgd.learners.{n}.criterion" for n, own in enumerate(sgd.learners) if own.criterion]
    for key, objective in zip([*keys, "network.criterion"], learners.objectives, strict=True):
        if key in keys and not objective.chain_of:
            message = (
                f"{objective.criterion} depends on none of the learner's parameters that learn"
            )
            preview.problem(key, message)
        _check_criterion(preview, key, graph, objective, learners)
    preview.problems += stale_statistics(graph, learners.learner_of, graph)
    ranks = 1 if settings.parallel_train is False else settings.ranks or 1
    size, length = int(min(sgd.sizes.values)), None if sgd.minibatch_records else 1
    preview.problems += lone_samples(graph, size, ranks, length)
    needed = graph.needed(graph.averaged)
    free = [node for node in needed if node.is_a(dropout) and node.attrs.get("rate") is None]
    if sgd.dropout_rate and not free:
        preview.warn(
            "sgd.dropout_rate", "has no effect: there is no dropout(x) without its own rate"
        )
    if free and not sgd.dropout_rate:
        preview.warn(
            f"network.nodes.{free[0].owner}", "dropout has no rate, and sgd.dropout_rate is not set"
        )
    declared, reader = preview.source.declared(), preview.command.reader
    sequences = any(declared[node.name].axis for node in needed if node.name in declared)
    if reader.bucket and (sgd.truncation_length or not (sequences and reader.shuffle)):
        preview.warn("reader.bucket", "has an effect only on whole sequences that are shuffled")
    if sgd.truncation_length:
        _check_truncation(preview, graph.reading({n: declared[n] for n in declared if n in graph}))


def _check_criterion(
    preview: Preview, key: str, graph: Graph, objective: Objective, learners: Learners
) -> None:
    """Slips with which training runs, but learns badly or not at all."""
    criterion = graph[objective.criterion]
    if objective.chain_of and (flat := _without_gradient(graph, objective)):
        message = f"{flat.op} has no gradient, so nothing is learned"
        preview.problem(key, f"{message}; make {criterion.name} a metric")
    for node in graph.needed([criterion.name]):
        if node.definition.classifies and node.definition.log_loss:
            key, (labels, z) = f"network.nodes.{node.owner}", (graph[x] for x in node.inputs[:2])
            if z.is_input and not labels.is_input:
                learned = any(x.name in learners.learner_of for x in graph.needed([labels.name]))
                report = preview.problem if learned and not labels.is_a(softmax) else preview.warn
                report(key, f"{node.op} takes the labels first, and then the scores")
            elif z.is_a(softmax):
                preview.warn(key, f"{z.owner} is a softmax, and {node.op} applies another")


def _without_gradient(graph: Graph, objective: Objective) -> Node | None:
    """A node that stops the criterion's gradient, if it reaches no parameter that learns."""
    stopping, seen, pending = None, set(), [objective.criterion]
    while pending:
        if (name := pending.pop()) in objective.chain_of:
            return None
        if name not in seen and not (node := graph[name]).is_precomputed:
            seen.add(name)
            if not node.definition.differentiable:
                stopping = stopping or node
            else:
                pending += node.inputs
    return stopping


def _check_learners(preview: Preview, sgd: SgdOptions, graph: Graph, learners: Learners) -> None:
    if not learners.learner_of and all(node.shape is not None for node in graph):
        preview.problem(
            "network.criterion", f"{graph.criterion} depends on no parameter that learns"
        )
    searches = sgd.auto_adjust and sgd.auto_adjust.rate == "before_epoch"
    used = [learners.options[number] for number in set(learners.learner_of.values())]
    if not searches and not all(
        each.learning_rate or each.learning_rate_per_sample for each in used
    ):
        preview.problem("sgd.learning_rate", "training needs it, or learning_rate_per_sample")
    for key, reason in learners.idle_keys():
        preview.warn(f"sgd.{key}", f"has no effect {reason}")


def _check_truncation(preview: Preview, graph: Graph) -> None:
    needed = graph.needed(graph.averaged)
    axes = {node.axis for node in needed if node.is_input and node.is_sequence}
    if len(axes) != 1:
        preview.problem(
            "sgd.truncation_length", f"needs streams on one sequence axis, not {len(axes)}"
        )
    for node in needed:
        of_sequence = node.axis and any(graph[name].is_sequence for name in node.inputs)
        if of_sequence and not node.definition.fits_windows:
            message = f"{node.op} in {node.owner} needs the whole sequence, not a window of it"
            preview.problem("sgd.truncation_length", message)
