"""What an action has to work with while it runs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

from expctl.actions.context.base import CommandContext
from expctl.actions.context.networks import (
    learned_outline,
    source_for,
)
from expctl.actions.context.stored_models import stored_model
from expctl.core.errors import ExpctlError
from expctl.core.settings import stored_type
from expctl.core.streams import Stream
from expctl.core.timing import spending
from expctl.data.dataset import DataSet
from expctl.evaluation.scoring import Evaluation
from expctl.graph.model import Model
from expctl.parallel.communicator import Communicator
from expctl.runs.monitor import Monitor

log = logging.getLogger(__name__)


@dataclass
class Job(CommandContext):
    """Gives a running command the model and the data that it has declared."""

    communicator: Communicator = field(default_factory=Communicator)
    """The ranks that run this action together."""
    monitor: Monitor = field(default_factory=Monitor)

    @cached_property
    def evaluation(self) -> Evaluation:
        """Scores and predicts with this job's precision and ranks."""
        settings = self.command.settings
        return Evaluation(settings.precision, self.communicator, settings.seed)

    def stored_model(self, path: str, key: str = "model_path") -> Model:
        return stored_model(self.resolve(path), self.source)

    def saved_model(self, path: str, key: str = "model_path") -> Model:
        model = super().saved_model(path, key)
        if self.command.network.nodes and model.origin in ("svd", "other"):
            log.info("%s has a graph of its own, so `network` is not used.", self.resolve(path))
        return model

    def network(
        self, start: Model | None = None, known: Mapping[str, Stream] | None = None
    ) -> Model:
        """`network` with its first values and no statistics. `known` streams are not learned."""
        settings, network = self.command.settings, self.command.network
        with spending("reading"):
            nodes = self.declared.nodes
            outline = learned_outline(network, self.source, self.data_set, nodes, start, known)
        dtype = stored_type(settings.precision)
        first = Model.initial(outline.graph, outline.streams, settings.seed, dtype)
        return replace(outline, tensors=first.tensors)

    def model(self) -> Model:
        """The command's model. Statistics that it lacks come from `train`, if there is any."""
        model = super().model()
        needed = [
            node.name
            for node in model.graph.needed(self.declared.nodes(model.graph))
            if node.is_precomputed and node.name not in model.tensors
        ]
        if not needed:
            return model
        if not self.source.data_sets:
            owner = model.graph[needed[0]].owner
            raise ExpctlError(f"{owner} has no statistics yet; train the model first")
        data_set = "train" if "train" in self.source.data_sets else self.data_set
        model, data = self.open(data_set, model, model.graph.inputs(needed, precomputed=False))
        assert data is not None
        return self.evaluation.precomputed(model, data, needed)

    def data(self, model: Model, data_set: str | None = None) -> tuple[Model, DataSet | None]:
        """The declared streams of a data set, by default of the command's own, as `open` gives."""
        data_set = data_set or self.data_set
        return self.open(data_set, model, self.declared.streams(model)[data_set])

    def open(
        self, data_set: str, model: Model, streams: Sequence[str]
    ) -> tuple[Model, DataSet | None]:
        """The model on the axes of these inputs, and their data. No streams need no data."""
        if not streams:
            return model, None
        with spending("reading"):
            source = source_for(self.source, model)
            if self.must_be_unseen(data_set):
                source.check_unseen(data_set, model.streams, streams)
            data = source.open(data_set, {name: model.streams[name] for name in streams})
        return replace(model, graph=model.graph.reading(data.streams)), data

    def with_learned_streams(
        self, model: Model, data_set: str, names: Sequence[str], known: Mapping[str, Stream]
    ) -> Model:
        """A saved model, with classes and encodings for those of its streams that have none."""
        model = replace(model, streams={**model.streams, **known})
        bare = [
            n for n in names if model.streams[n].labels is None and not model.streams[n].encoding
        ]
        with spending("reading"):
            learned = source_for(self.source, model).describe(data_set, bare) if bare else {}
        fitting = {
            name: replace(stream, shape=model.streams[name].shape)
            for name, stream in learned.items()
            if prod(stream.shape or ()) == model.graph[name].size
        }
        return replace(model, streams={**model.streams, **fitting})
