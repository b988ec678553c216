"""`adapt`: train a saved model further, held near its own outputs by KL regularisation."""

from collections.abc import Mapping
from dataclasses import replace

from pydantic import Field

from expctl.actions.context.job import Job
from expctl.actions.context.preview import Preview
from expctl.actions.train.base import TrainingAction, refuse_own_input
from expctl.actions.train.checks import training_streams
from expctl.actions.train.results import FirstValues
from expctl.core.options import FilePath
from expctl.core.streams import Stream
from expctl.graph.decomposition import outside_training
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node

_COPY = "original/"


class Adapt(TrainingAction):
    """Train on labels mixed with the original model's posteriors: (1 − λ)·labels + λ·p."""

    original_model_path: FilePath
    """The model to start from, and to stay near."""
    reference_node: str | None = None
    """The node of that model that holds posteriors. No softmax is applied to it."""
    kl_weight: float = Field(default=0, ge=0, le=1)
    """λ: 0 is plain training, and 1 keeps the original's outputs."""

    def outline(self, preview: Preview) -> Model:
        path = self.original_model_path
        refuse_own_input(preview, "original_model_path", path)
        model = preview.saved_model(path, "original_model_path")
        reference = self.reference_node
        if not reference and self.kl_weight:
            preview.problem("reference_node", "kl_weight needs it: the node that holds posteriors")
        for name in preview.nodes("reference_node", model, [reference] if reference else []):
            if misfit := _misfit(model.graph, name):
                preview.problem("reference_node", misfit)
        return model

    def first_model(self, job: Job, known: Mapping[str, Stream]) -> tuple[Model, FirstValues]:
        path = job.resolve(self.original_model_path)
        saved = job.saved_model(path)
        model = job.with_learned_streams(saved, self.data, training_streams(saved), known)
        return model, FirstValues(original_model=path)

    def trained_model(self, model: Model) -> Model:
        if not self.kl_weight or self.reference_node is None:
            return model
        graph, labels = model.graph, _labels(model.graph, self.reference_node)
        assert labels is not None
        copied = {n.name: n for n in graph.needed([self.reference_node]) if not n.is_input}
        nodes = [_frozen(node, copied) for node in copied.values()]
        mixed, weight = f"{_COPY}~labels", self.kl_weight
        for part, source, share in (
            ("own", labels.name, 1 - weight),
            ("kept", _COPY + self.reference_node, weight),
        ):
            nodes.append(Node(f"{mixed} {part} share", "constant", (), {"value": share}))
            nodes.append(Node(f"{mixed} {part}", "multiply", (source, nodes[-1].name)))
        nodes.append(Node(mixed, "add", (f"{mixed} own", f"{mixed} kept")))
        nodes += [
            node
            if node.is_precomputed
            else replace(node, inputs=tuple(mixed if x == labels.name else x for x in node.inputs))
            for node in graph
        ]
        tensors = {_COPY + name: value for name, value in model.tensors.items() if name in copied}
        return replace(model, graph=graph.with_nodes(nodes), tensors={**model.tensors, **tensors})


def _labels(graph: Graph, reference: str) -> Node | None:
    """The first stream that the criterion needs and the posteriors do not."""
    features = graph.inputs([reference])
    return next((graph[x] for x in graph.inputs(graph.reported[:1]) if x not in features), None)


def _misfit(graph: Graph, reference: str) -> str | None:
    """Why the node cannot be mixed with the labels."""
    labels, shape = _labels(graph, reference), graph[reference].shape
    if labels is None:
        return f"{reference} depends on all of the criterion's streams, so none holds labels"
    if labels.shape is not None and shape not in (None, labels.shape):
        return f"{reference} does not have the shape of {labels.name}, {list(labels.shape)}"
    return None


def _frozen(node: Node, copied: dict[str, Node]) -> Node:
    """A copy that neither learns nor drops anything out."""
    inputs = tuple(_COPY + name if name in copied else name for name in node.inputs)
    copy = replace(node, name=_COPY + node.name, inputs=inputs)
    if node.is_parameter:
        return replace(copy, attrs={**node.attrs, "learning_rate_multiplier": 0})
    return outside_training(copy)
