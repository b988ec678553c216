"""`train`: fit `network`, or a saved model, to a data set."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from expctl.actions.context.job import Job
from expctl.actions.context.networks import declared_outline
from expctl.actions.context.preview import Preview
from expctl.actions.train.base import TrainingAction, refuse_own_input
from expctl.actions.train.checks import training_streams
from expctl.actions.train.results import FirstValues, LoadedValues
from expctl.actions.train.starting_values import InitFrom, Matching
from expctl.core.errors import ExpctlError
from expctl.core.foreign_tensors import ONLY_VALUES, foreign_shapes, foreign_tensors
from expctl.core.options import FilePath
from expctl.core.settings import stored_type
from expctl.core.streams import Array, Stream
from expctl.core.tensor_files import is_foreign
from expctl.data.source import Source
from expctl.graph.graph import Graph
from expctl.graph.model import Model
from expctl.graph.node import Node
from expctl.graph.options import NetworkOptions
from expctl.graph.transforms.factoring import factor_names


class Train(TrainingAction):
    """Train with `sgd`, saving each epoch beside `model_path`."""

    init_from: FilePath | InitFrom | None = None
    """A model, safetensors or npz whose values to start from, wherever name and shape match."""
    init_graph: bool | None = None
    """Train the graph of `init_from`, not `network`. Default: if there is no network, or if the
    model is `network` after `svd`."""

    @property
    def _start(self) -> InitFrom | None:
        return InitFrom(path=self.init_from) if isinstance(self.init_from, str) else self.init_from

    def _takes_graph(self, network: NetworkOptions, source: Source, saved: Model) -> bool:
        if self.init_graph is not None or not network.nodes:
            return self.init_graph is not False
        return saved.origin == "svd" and any(
            factor_names(node.name)[0] in saved.graph
            for node in declared_outline(network, source).graph.parameters
        )

    def outline(self, preview: Preview) -> Model:
        if (start := self._start) is None:
            if self.init_graph:
                preview.problem("init_graph", "needs init_from")
            return preview.network()
        refuse_own_input(preview, "init_from", start.path)
        if not preview.will_be_made(start.path) and is_foreign(start.path):
            return self._outline_for_tensors(preview, start)
        saved = preview.stored_model(start.path, "init_from")
        if self._takes_graph(preview.command.network, preview.source, saved):
            if start != InitFrom(path=start.path):
                message = "rename and layout are for a `network`, and the model's graph is trained"
                preview.problem("init_from", message)
            return saved
        model = preview.network(saved)
        if self.init_graph is None and (changed := _differences(model.graph, saved.graph)):
            message = (
                f"network is trained, and {start.path} differs from it in "
                f"{', '.join(changed):.200}; true trains that model's graph, with its freezes and "
                "wiring, and false takes only its values"
            )
            preview.warn("init_graph", message)
        shapes = {node.name: node.shape for node in saved.graph.stored}
        hint = "to train that model as it is, set init_graph: true"
        _check_matching(preview, Matching(start, shapes, model), hint, foreign=False)
        return model

    def _outline_for_tensors(self, preview: Preview, start: InitFrom) -> Model:
        """The network that starts from another program's file."""
        if self.init_graph or not preview.command.network.nodes:
            raise preview.refusal("init_from", f"{start.path} is no expctl model: {ONLY_VALUES}")
        preview.reads("init_from", start.path)
        model = preview.network()
        try:
            shapes = foreign_shapes(start.path)
        except ExpctlError as error:
            raise preview.refusal("init_from", str(error)) from error
        ours = ", ".join(node.name for node in model.graph.stored)
        hint = f"it has {', '.join(shapes):.200}, and the network {ours:.200}; see init_from.rename"
        _check_matching(preview, Matching(start, shapes, model), hint, foreign=True)
        return model

    def first_model(self, job: Job, known: Mapping[str, Stream]) -> tuple[Model, FirstValues]:
        if (start := self._start) is None:
            return job.network(None, known), FirstValues()
        tensors: Iterable[tuple[str, Array]]
        if foreign := is_foreign(path := job.resolve(start.path)):
            saved, model = Model(Graph()), job.network(None, known)
            shapes, tensors = foreign_shapes(path), foreign_tensors(path)
        else:
            saved = job.stored_model(path)
            if self._takes_graph(job.command.network, job.source, saved):
                model = job.with_learned_streams(saved, self.data, training_streams(saved), known)
            else:
                model = job.network(saved, known)
            shapes, tensors = {n: x.shape for n, x in saved.tensors.items()}, saved.tensors.items()
        matching = Matching(start, shapes, model)
        if foreign:
            matching.check_layout()
        values = matching.values(tensors, stored_type(job.command.settings.precision))
        loaded = LoadedValues(
            path=path,
            loaded=[node.name for node in model.graph.stored if node.name in values],
            not_loaded=[node.name for node in model.graph.stored if node.name not in values],
            unused=[name for name in shapes if name not in matching.fitting],
            relabelled=[
                name
                for name, stream in model.streams.items()
                if name in saved.streams and saved.streams[name].labels not in (None, stream.labels)
            ],
            misfits=matching.misfits,
        )
        first = replace(model, tensors={**model.tensors, **values}, pretrained=saved.pretrained)
        return first, FirstValues(loaded)


def _check_matching(preview: Preview, matching: Matching, hint: str, *, foreign: bool) -> None:
    try:
        if foreign:
            matching.check_layout()
        if not matching.fitting:
            raise ExpctlError(f"no parameter of {matching.start.path} fits the network; {hint}")
    except ExpctlError as error:
        preview.problem("init_from", str(error))


def _differences(network: Graph, saved: Graph) -> list[str]:
    """Nodes that both have but that compute or learn otherwise, as after `edit`."""

    def work(node: Node) -> object:
        return node.op, node.inputs, node.attrs.get("learning_rate_multiplier")

    changed = [n.owner for n in network if n.name in saved and work(n) != work(saved[n.name])]
    if saved.criterion not in (None, network.criterion):
        changed.append("its criterion")
    return list(dict.fromkeys(changed))
