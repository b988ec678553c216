"""A fold's predictions for its `test` records, which the sweep of all folds joins."""

from expctl.actions.context.command import CommandSpec
from expctl.actions.context.job import Job
from expctl.actions.write.outputs import describe_output, input_rows, record_numbers
from expctl.data.dataset import DataSet
from expctl.data.writers import WRITERS
from expctl.data.writers.base import Minibatch, Output
from expctl.data.writers.options import FormatOptions, Kind
from expctl.data.writers.sinks import writing
from expctl.evaluation.confusion import MAX_CLASSES, comparing_node
from expctl.graph.analysis.roles import stream_roles
from expctl.graph.model import Model

SUFFIX = ".predictions.csv"


def fold_predictions_path(command: CommandSpec, data_set: str) -> str | None:
    """Where a fold's predictions go; None if the data set is no fold."""
    is_fold = command.reader.split.folds and data_set == "test"
    return command.default_path(SUFFIX) if is_fold else None


def write_fold_predictions(job: Job, model: Model, data: DataSet, path: str) -> None:
    """The targets and the outputs, as the csv writer has them, and last each record's `row`."""
    outputs = _outputs(model, data)
    axes = {output.axis for output in outputs if output.axis}
    rows = input_rows(data, axes, 0)
    if rows is None:
        rows = record_numbers(data)
    keyed = bool(axes) or data.record_keys is not None
    names = [output.name for output in outputs]
    with writing() as stack:
        writer = WRITERS["csv"].open(path, outputs, FormatOptions(), stack)
        for number, found in enumerate(job.evaluation.predict(model, data, names)):
            keys = data.keys(found.records) if keyed else None
            writer.write(Minibatch(number, found.values, keys, rows=rows.take(found.records)))
        writer.finish()


def _outputs(model: Model, data: DataSet) -> list[Output]:
    """A table has the steps of one axis, so what lies on another than the first is left out."""
    graph, roles = model.graph, stream_roles(model.graph)
    classifier = comparing_node(graph, True, graph.reported)
    compared = classifier.inputs if classifier else ()
    criterion = graph[graph.criterion].inputs if graph.criterion else graph.reported
    candidates = (graph.outputs, compared[1:], criterion, data.streams)
    predicted = next(
        filter(None, ([n for n in c if _is_known(model, data, n)] for c in candidates))
    )
    targets = [name for name in data.streams if roles.get(name) == "target"]
    axis = next((graph[name].axis for name in predicted if graph[name].is_sequence), None)
    outputs = []
    for name in dict.fromkeys([*targets, *predicted]):
        node, labelled = graph[name], name in targets and bool(model.streams[name].labels)
        is_class = node.size > 1 and (labelled or bool(classifier and node.size > MAX_CLASSES))
        kind: Kind = "category" if is_class else "real"
        if not node.is_sequence or node.axis == axis:
            outputs.append(describe_output(model, name, "", kind, None, learned=True))
    return outputs


def _is_known(model: Model, data: DataSet, name: str) -> bool:
    """Whether a node has a value for each record, from the streams and statistics at hand."""
    graph = model.graph
    statistics = {node.name for node in graph.needed([name]) if node.is_precomputed}
    fed = set(graph.inputs([name])) <= data.streams.keys() and statistics <= model.tensors.keys()
    return fed and graph[name].axis is not None and not graph.is_whole_set(name)
