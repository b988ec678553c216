"""`train`: fit `network`, or a saved model, to a data set."""

from collections.abc import Mapping
from dataclasses import replace

from expctl.actions.context.job import Job
from expctl.actions.context.networks import declared_outline
from expctl.actions.context.preview import Preview
from expctl.actions.train.base import TrainingAction, refuse_own_input
from expctl.actions.train.checks import training_streams
from expctl.actions.train.results import FirstValues, LoadedValues
from expctl.core.options import FilePath
from expctl.core.streams import Stream
from expctl.data.source import Source
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.options import NetworkOptions
from expctl.graph.transforms.factoring import factor_names


class Train(TrainingAction):
    """Train with `sgd`, saving each epoch beside `model_path`."""

    init_from: FilePath | None = None
    """A model whose values to start from, wherever name and shape match."""
    init_graph: bool | None = None
    """Train the graph of `init_from`, not `network`. Default: if there is no network, or if the
    model is `network` after `svd`."""

    def _takes_graph(self, network: NetworkOptions, source: Source, saved: Model) -> bool:
        if self.init_graph is not None or not network.nodes:
            return self.init_graph is not False
        return saved.origin == "svd" and any(
            factor_names(node.name)[0] in saved.graph
            for node in declared_outline(network, source).graph.parameters
        )

    def outline(self, preview: Preview) -> Model:
        if self.init_from is None:
            if self.init_graph:
                preview.problem("init_graph", "needs init_from")
            return preview.network()
        refuse_own_input(preview, "init_from", self.init_from)
        saved = preview.stored_model(self.init_from, "init_from")
        if self._takes_graph(preview.command.network, preview.source, saved):
            return saved
        model = preview.network(saved)
        if self.init_graph is None and (changed := _differences(model.graph, saved.graph)):
            message = (
                f"network is trained, and {self.init_from} differs from it in "
                f"{', '.join(changed):.200}; true trains that model's graph, with its freezes and "
                "wiring, and false takes only its values"
            )
            preview.warn("init_graph", message)
        shapes = [
            (n.shape, saved.graph[n.name].shape)
            for n in model.graph.stored
            if n.name in saved.graph
        ]
        if not any(None in pair or pair[0] == pair[1] for pair in shapes):
            hint = "to train that model as it is, set init_graph: true"
            preview.problem(
                "init_from", f"no parameter of {self.init_from} fits the network; {hint}"
            )
        return model

    def first_model(self, job: Job, known: Mapping[str, Stream]) -> tuple[Model, FirstValues]:
        if self.init_from is None:
            return job.network(None, known), FirstValues()
        path = job.resolve(self.init_from)
        saved = job.stored_model(path)
        if self._takes_graph(job.command.network, job.source, saved):
            model = job.with_learned_streams(saved, self.data, training_streams(saved), known)
        else:
            model = job.network(saved, known)
        fitting = {
            node.name: saved.tensors[node.name]
            for node in model.graph.stored
            if node.name in saved.tensors and saved.tensors[node.name].shape == node.shape
        }
        loaded = LoadedValues(
            path=path,
            loaded=list(fitting),
            not_loaded=[node.name for node in model.graph.stored if node.name not in fitting],
            unused=[name for name in saved.tensors if name not in fitting],
            relabelled=[
                name
                for name, stream in model.streams.items()
                if name in saved.streams and saved.streams[name].labels not in (None, stream.labels)
            ],
        )
        return replace(model, tensors={**model.tensors, **fitting}), FirstValues(loaded)


def _differences(network: Graph, saved: Graph) -> list[str]:
    """Nodes that both have but that compute or learn otherwise, as after `edit`."""

    def work(node: Node) -> object:
        return node.op, node.inputs, node.attrs.get("learning_rate_multiplier")

    changed = [n.owner for n in network if n.name in saved and work(n) != work(saved[n.name])]
    if saved.criterion not in (None, network.criterion):
        changed.append("its criterion")
    return list(dict.fromkeys(changed))
