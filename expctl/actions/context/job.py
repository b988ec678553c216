"""What an action has to work with while it runs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

from expctl.actions.base import Command
from expctl.actions.context.best import resolve_best
from expctl.actions.context.networks import (
    Roots,
    default_data_set,
    learned_outline,
    no_nodes,
    source_for,
    under_network,
)
from expctl.actions.context.stored_models import stored_model
from expctl.core.settings import stored_type
from expctl.core.streams import VALIDATION, Stream
from expctl.core.timing import spending
from expctl.data.dataset import DataSet
from expctl.data.source import Source
from expctl.evaluation.scoring import Evaluation
from expctl.graph.model import Model
from expctl.graph.node import PRECOMPUTED
from expctl.parallel.communicator import Communicator
from expctl.runs.monitor import Monitor, Result

log = logging.getLogger(__name__)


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

    def stored_model(self, path: str) -> Model:
        """The model in a file, as it is."""
        return stored_model(self.resolve(path), self.source)

    def saved_model(self, path: str) -> Model:
        """The model in a file, with what the command's `network` adds to it."""
        saved, network = self.stored_model(path), self.command.network
        if network.nodes and saved.origin in ("svd", "other"):
            log.info("%s has a graph of its own, so `network` is not used.", self.resolve(path))
        return under_network(saved, self.resolve(path), network, self.source)

    def model(self, data_set: str | None = None, roots: Roots = no_nodes) -> Model:
        """The command's model: `model_path`, or with null a fresh `network`.

        Statistics that the roots need and it lacks come from `train`, if there is such data.
        """
        path = self.model_path
        model = self.network(data_set, roots) if path is None else self.saved_model(path)
        needed = [
            node.name
            for node in model.graph.needed(roots(model.graph))
            if node.op in PRECOMPUTED and node.name not in model.tensors
        ]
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

    def network(
        self,
        data_set: str | None = None,
        roots: Roots = no_nodes,
        start: Model | None = None,
        known: Mapping[str, Stream] | None = None,
    ) -> Model:
        """A model of `network` with its first values, and no statistics yet."""
        settings, network = self.command.settings, self.command.network
        with spending("reading"):
            data_set = data_set or default_data_set(self.source)
            outline = learned_outline(network, self.source, data_set, roots, start, known)
        dtype = stored_type(settings.precision)
        first = Model.initial(outline.graph, outline.streams, settings.seed, dtype)
        return replace(outline, tensors=first.tensors)

    def data(
        self, data_set: str, model: Model, streams: Sequence[str]
    ) -> tuple[Model, DataSet | None]:
        """These inputs of the model, and the model on their axes. No streams need no data."""
        if not streams:
            return model, None
        with spending("reading"):
            source = source_for(self.source, model)
            if not self.command.action.trains or data_set == VALIDATION:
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
