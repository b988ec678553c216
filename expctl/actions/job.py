"""What an action has to work with while it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

from expctl.actions.base import Command
from expctl.actions.best import resolve_best
from expctl.actions.networks import Roots, default_data_set, learned_outline, no_nodes
from expctl.core.settings import stored_type
from expctl.core.timing import spending
from expctl.data.dataset import DataSet
from expctl.data.source import Source
from expctl.graph.model import Model, load_model
from expctl.graph.node import PRECOMPUTED
from expctl.graph.roles import stream_roles
from expctl.parallel.communicator import Communicator
from expctl.runs.monitor import Monitor, Result
from expctl.training.evaluation import Evaluation


@dataclass(frozen=True)
class Job:
    command: Command
    communicator: Communicator = field(default_factory=Communicator)
    """The ranks that run this action together."""
    monitor: Monitor = field(default_factory=Monitor)
    results: Sequence[Result] = ()
    """Of the commands before this one."""

    @cached_property
    def source(self) -> Source:
        settings = self.command.settings
        return Source(self.command.reader, settings.seed, settings.precision)

    @cached_property
    def evaluation(self) -> Evaluation:
        """Scores and predicts with this job's precision and ranks."""
        return Evaluation(self.command.settings.precision, self.communicator)

    def resolve(self, model_path: str) -> str:
        """The file that a path such as `best:cv.err` stands for."""
        return resolve_best(model_path, self.results)

    @property
    def model_path(self) -> str | None:
        """The file of the command's model, which its result records as `model`."""
        return self.command.model_path and self.resolve(self.command.model_path)

    def model(self, data_set: str | None = None, roots: Roots = no_nodes) -> Model:
        """The command's model: `model_path`, or with null a fresh `network`.

        A fresh one gets the statistics that the roots need from `train`, if there is such data.
        """
        if self.model_path is not None:
            return load_model(self.model_path)
        model = self.network(data_set, roots)
        needed = [n.name for n in model.graph.needed(roots(model.graph)) if n.op in PRECOMPUTED]
        if not needed:
            return model
        source = (
            "train"
            if "train" in self.source.data_sets
            else data_set or default_data_set(self.source)
        )
        model, data = self.data(source, model, model.graph.inputs(needed, precomputed=False))
        assert data is not None
        return self.evaluation.precomputed(model, data, needed)

    def network(self, data_set: str | None = None, roots: Roots = no_nodes) -> Model:
        """A model of `network` with its first values, and no statistics yet."""
        settings = self.command.settings
        with spending("reading"):
            data_set = data_set or default_data_set(self.source)
            outline = learned_outline(self.command.network, self.source, data_set, roots)
        dtype = stored_type(settings.precision)
        return Model.initial(outline.graph, outline.streams, settings.seed, dtype)

    def data(
        self, data_set: str, model: Model, streams: Sequence[str]
    ) -> tuple[Model, DataSet | None]:
        """These inputs of the model, and the model on their axes. No streams need no data."""
        if not streams:
            return model, None
        with spending("reading"):
            source = self.source.for_roles(stream_roles(model.graph))
            data = source.open(data_set, {name: model.streams[name] for name in streams})
        return replace(model, graph=model.graph.reading(data.streams)), data

    def with_learned_streams(self, model: Model, data_set: str, names: Sequence[str]) -> Model:
        """A saved model, with classes and encodings for those of its streams that have none."""
        bare = [
            n for n in names if model.streams[n].labels is None and not model.streams[n].encoding
        ]
        with spending("reading"):
            learned = self.source.describe(data_set, bare) if bare else {}
        fitting = {
            name: replace(stream, shape=model.streams[name].shape)
            for name, stream in learned.items()
            if prod(stream.shape or ()) == model.graph[name].size
        }
        return replace(model, streams={**model.streams, **fitting})
